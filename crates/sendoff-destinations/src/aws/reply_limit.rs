use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::BeforeDeserializationInterceptorContextMut as Context;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::config_bag::ConfigBag;
use http_body_util::Limited;

/// The longest real reply, a page of 100 rules, has about half of this.
const REPLY_BYTES: usize = 256 * 1024;

/// The SDK reads a whole reply into memory, however long a wrong endpoint makes it.
#[derive(Debug)]
pub(crate) struct ReplyLimit;

impl Intercept for ReplyLimit {
    fn name(&self) -> &'static str {
        "ReplyLimit"
    }

    fn modify_before_deserialization(
        &self,
        context: &mut Context<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response_mut();
        let body = Limited::new(response.take_body(), REPLY_BYTES);
        *response.body_mut() = SdkBody::from_body_1_x(body);
        Ok(())
    }
}
