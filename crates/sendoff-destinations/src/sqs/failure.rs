//! Classifies the error codes of SQS.

use sendoff_core::FailureKind;

/// Many errors have two codes: the present one, and that of the older protocol.
pub(super) fn classify_code(code: &str, text: &str) -> Option<(FailureKind, &'static str)> {
    use FailureKind::{Permanent, Unreachable};

    let too_large = "make the message smaller, or raise the queue's MaximumMessageSize";
    Some(match code {
        _ if code.starts_with("Kms") || code.starts_with("KMS") => (
            Unreachable,
            "check the queue's KMS key, and permission to use it",
        ),
        "QueueDoesNotExist" | "NonExistentQueue" | "InvalidAddress" => (
            Unreachable,
            "create the queue, or correct its URL and region",
        ),
        "AccessDenied" | "NotAuthorized" => (Unreachable, "allow sqs:SendMessage on the queue"),
        "UnsupportedOperation" => (Unreachable, "check the queue's URL and the endpoint"),
        "InvalidMessageContents" => (Permanent, "remove the characters that SQS forbids"),
        // A batch that gets this error is resent one message at a time, so only an oversized
        // message fails.
        "BatchRequestTooLong" => (Permanent, too_large),
        // A queue's own size limit has no code of its own.
        "InvalidParameterValue" if text.contains("must be shorter than") => (Permanent, too_large),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use aws_credential_types::provider::error::CredentialsError;
    use aws_sdk_sqs::error::{ConnectorError, SdkError};
    use aws_sdk_sqs::operation::send_message_batch::SendMessageBatchError;

    use super::*;
    use crate::aws::failure::request_failure;

    #[test]
    fn missing_credentials_are_the_destinations_fault() {
        let cause = CredentialsError::provider_error("the helper printed hunter2");
        let error = SdkError::dispatch_failure(ConnectorError::other(cause.into(), None));
        let failure = request_failure::<SendMessageBatchError>("SQS", &error, classify_code);
        assert_eq!(failure.kind(), FailureKind::Unreachable);
        assert!(failure.reason().contains("AWS_ACCESS_KEY_ID"));
        assert!(!failure.reason().contains("hunter2"));
    }
}
