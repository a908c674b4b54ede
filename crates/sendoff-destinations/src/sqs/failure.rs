//! Whose fault an answer from SQS is.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_sqs::operation::send_message_batch::SendMessageBatchOutput;
use hyper_util::client::legacy::Error as ClientError;
use sendoff_core::{Failure, FailureKind};

use crate::http::{self, Refusal};

/// The failure of a whole request.
pub(super) fn of_request<E>(peer: &str, error: &SdkError<E>) -> Failure
where
    E: Error + ProvideErrorMetadata + 'static,
{
    let Some(response) = error.raw_response() else {
        return no_answer(peer, error);
    };
    if response.status().is_success() && matches!(error, SdkError::ResponseError(_)) {
        // A parser's error can quote the reply.
        let cause = http::causes(error).last().unwrap_or(error);
        let reason = format!("{peer} gave an answer that is cut short or unreadable");
        return Failure::unavailable(reason).with_detail(cause);
    }
    let text = error.message();
    let refusal = Refusal {
        status: response.status().as_u16(),
        location: response.headers().get("location"),
        retry_after: response.headers().get("retry-after"),
        body: (text.map(str::as_bytes).or(response.body().bytes())).unwrap_or_default(),
    };
    match error.code() {
        Some(code) => {
            let (kind, reason) = judge(peer, code, text.unwrap_or_default());
            refusal.failure(kind.unwrap_or(refusal.kind()), reason)
        }
        None => refusal.by_status(peer),
    }
}

/// The outcome of one entry. Only a message id from SQS is an acceptance.
pub(super) fn of_entry(
    peer: &str,
    id: &str,
    reply: &SendMessageBatchOutput,
) -> Result<(), Failure> {
    if let Some(failed) = reply.failed().iter().find(|entry| entry.id() == id) {
        let text = failed.message().unwrap_or_default();
        let (kind, reason) = judge(peer, failed.code(), text);
        let kind = kind.unwrap_or(if failed.sender_fault() {
            FailureKind::Rejected
        } else {
            FailureKind::Error
        });
        return Err(Failure::new(kind, reason).with_detail(http::excerpt(text.as_bytes())));
    }
    let mut successful = reply.successful().iter();
    if successful.any(|entry| entry.id() == id && !entry.message_id().is_empty()) {
        return Ok(());
    }
    let reason = format!("{peer} left the message out of its answer");
    Err(Failure::new(FailureKind::Error, reason))
}

fn no_answer(peer: &str, error: &(dyn Error + 'static)) -> Failure {
    // First, because fetching credentials has connection errors of its own.
    if let Some(cause) = http::causes(error).find(|cause| cause.is::<CredentialsError>()) {
        let reason = format!(
            "there are no usable AWS credentials for {peer}; give the process a role, \
             AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        );
        let causes: Vec<_> = http::causes(cause).map(ToString::to_string).collect();
        return Failure::new(FailureKind::Unreachable, reason).with_detail(causes.join(": "));
    }
    match http::causes(error).find_map(|cause| cause.downcast_ref::<ClientError>()) {
        Some(cause) if !cause.is_connect() => http::broken_connection(peer, error),
        _ => http::no_connection(peer, error),
    }
}

/// The kind, if the code decides it, and the reason.
fn judge(peer: &str, code: &str, text: &str) -> (Option<FailureKind>, String) {
    // The code is logged, so it must not be able to carry anything else.
    let is_code = |c: char| c.is_ascii_alphanumeric() || c == '.';
    if code.is_empty() || code.len() > 80 || !code.chars().all(is_code) {
        return (None, format!("{peer} answered with an unknown error"));
    }
    let code = code.trim_start_matches("AWS.SimpleQueueService.");
    match meaning(code.trim_end_matches("Exception"), text) {
        Some((kind, advice)) => (Some(kind), format!("{peer} answered {code}; {advice}")),
        None => (None, format!("{peer} answered {code}")),
    }
}

/// Many errors have two codes: the present one, and that of the older protocol.
fn meaning(code: &str, text: &str) -> Option<(FailureKind, &'static str)> {
    use FailureKind::{Permanent, Throttled, Unavailable, Unreachable};

    let too_large = "make the message smaller, or raise the queue's MaximumMessageSize";
    Some(match code {
        _ if code.contains("Throttl") => (Throttled, "lower the rate, or raise the quota"),
        _ if code.starts_with("Kms") || code.starts_with("KMS") => (
            Unreachable,
            "check the queue's KMS key, and the right to use it",
        ),
        "QueueDoesNotExist" | "NonExistentQueue" | "InvalidAddress" => (
            Unreachable,
            "create the queue, or correct its URL and region",
        ),
        "AccessDenied" | "NotAuthorized" | "OptInRequired" => {
            (Unreachable, "allow sqs:SendMessage on the queue")
        }
        "ExpiredToken"
        | "IncompleteSignature"
        | "InvalidClientTokenId"
        | "InvalidSecurity"
        | "InvalidSignature"
        | "MissingAuthenticationToken"
        | "RequestExpired"
        | "SignatureDoesNotMatch"
        | "UnrecognizedClient" => (Unreachable, "check the credentials, the clock and HTTPS"),
        "InvalidAction" | "UnknownOperation" | "UnsupportedOperation" => {
            (Unreachable, "check the queue's URL and the endpoint")
        }
        "ServiceUnavailable" => (Unavailable, "wait for it to recover"),
        "InvalidMessageContents" => (Permanent, "remove the characters that SQS forbids"),
        // This blames a message only once it has been sent alone.
        "BatchRequestTooLong" => (Permanent, too_large),
        // A queue's own size limit has no code of its own.
        "InvalidParameterValue" if text.contains("must be shorter than") => (Permanent, too_large),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use aws_sdk_sqs::error::ConnectorError;
    use aws_sdk_sqs::operation::send_message_batch::SendMessageBatchError;

    use super::*;

    #[test]
    fn missing_credentials_are_the_destinations_fault() {
        let cause = CredentialsError::provider_error("the helper printed hunter2");
        let error = SdkError::dispatch_failure(ConnectorError::other(cause.into(), None));
        let failure = of_request::<SendMessageBatchError>("SQS", &error);
        assert_eq!(failure.kind(), FailureKind::Unreachable);
        assert!(failure.reason().contains("AWS_ACCESS_KEY_ID"));
        assert!(!failure.reason().contains("hunter2"));
    }
}
