//! Classifies the errors that AWS returns.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use hyper_util::client::legacy::Error as ClientError;
use sendoff_core::{Failure, FailureKind};

use crate::error_response::ErrorResponse;
use crate::network;

/// Maps a service's error code and text to a kind of failure, and advice for the operator.
pub(crate) type CodeClassifier = fn(&str, &str) -> Option<(FailureKind, &'static str)>;

/// The failure of a whole request.
pub(crate) fn request_failure<E>(
    peer: &str,
    error: &SdkError<E, HttpResponse>,
    classify_code: CodeClassifier,
) -> Failure
where
    E: Error + ProvideErrorMetadata + 'static,
{
    let Some(response) = error.raw_response() else {
        return no_answer(peer, error);
    };
    if response.status().is_success() && matches!(error, SdkError::ResponseError(_)) {
        // A parser's error can quote the reply.
        let cause = network::causes(error).last().unwrap_or(error);
        let reason = format!("{peer} sent a response that is cut short or unreadable");
        return Failure::unavailable(reason).with_detail(cause);
    }
    let text = error.message();
    let refusal = ErrorResponse {
        status: response.status().as_u16(),
        location: response.headers().get("location"),
        retry_after: response.headers().get("retry-after"),
        body: (text.map(str::as_bytes).or(response.body().bytes())).unwrap_or_default(),
    };
    match error.code() {
        Some(code) => {
            let (kind, reason) = classify(peer, code, text.unwrap_or_default(), classify_code);
            refusal.failure(kind.unwrap_or(refusal.kind()), reason)
        }
        None => refusal.by_status(peer),
    }
}

fn no_answer(peer: &str, error: &(dyn Error + 'static)) -> Failure {
    // Check this first, because fetching credentials can cause connection errors too.
    if let Some(cause) = network::causes(error).find(|cause| cause.is::<CredentialsError>()) {
        let reason = format!(
            "there are no usable AWS credentials for {peer}; give the process a role, \
             AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        );
        let causes: Vec<_> = network::causes(cause).map(ToString::to_string).collect();
        return Failure::new(FailureKind::Unreachable, reason).with_detail(causes.join(": "));
    }
    match network::causes(error).find_map(|cause| cause.downcast_ref::<ClientError>()) {
        Some(cause) if !cause.is_connect() => network::broken_connection(peer, error),
        _ => network::no_connection(peer, error),
    }
}

/// Returns the kind of failure, if the code decides it, and the reason to report.
pub(crate) fn classify(
    peer: &str,
    code: &str,
    text: &str,
    classify_code: CodeClassifier,
) -> (Option<FailureKind>, String) {
    // The code is logged, so reject anything that does not look like one.
    let is_code = |c: char| c.is_ascii_alphanumeric() || c == '.';
    if code.is_empty() || code.len() > 80 || !code.chars().all(is_code) {
        return (None, format!("{peer} answered with an unknown error"));
    }
    let code = code.trim_start_matches("AWS.SimpleQueueService.");
    let stem = code.trim_end_matches("Exception");
    match classify_common_code(stem).or_else(|| classify_code(stem, text)) {
        Some((kind, advice)) => (Some(kind), format!("{peer} answered {code}; {advice}")),
        None => (None, format!("{peer} answered {code}")),
    }
}

fn classify_common_code(code: &str) -> Option<(FailureKind, &'static str)> {
    use FailureKind::{Throttled, Unavailable, Unreachable};

    Some(match code {
        _ if code.contains("Throttl") || code == "RequestLimitExceeded" => {
            (Throttled, "lower the rate, or raise the quota")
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
        "InvalidAction" | "UnknownOperation" => (Unreachable, "check the endpoint"),
        "OptInRequired" => (Unreachable, "enable the service for the account"),
        "RequestTimeout" | "ServiceUnavailable" => (Unavailable, "wait for it to recover"),
        _ => return None,
    })
}
