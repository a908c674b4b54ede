use aws_sdk_sqs::config::interceptors::BeforeDeserializationInterceptorContextMut as Context;
use aws_sdk_sqs::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_sqs::error::BoxError;
use aws_smithy_types::body::SdkBody;
use http_body_util::Limited;

/// A real reply to ten entries has a few kilobytes.
const REPLY_BYTES: usize = 256 * 1024;

/// The SDK reads a whole reply into memory, however long a wrong endpoint makes it.
#[derive(Debug)]
pub(super) struct ReplyLimit;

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
