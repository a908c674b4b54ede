//! Errors as problem details (RFC 9457).

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use sendoff::ErrorKind;
use serde_json::json;

const MEDIA_TYPE: HeaderValue = HeaderValue::from_static("application/problem+json");

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub(crate) struct Problem {
    status: StatusCode,
    /// Names the thing and the value, and says what to do.
    pub detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self {
            status,
            detail: detail.into(),
        }
    }

    pub fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, detail)
    }

    pub fn internal(error: impl std::fmt::Display) -> Self {
        let detail = format!("Sendoff could not answer: {error}; please report this");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, detail)
    }
}

impl From<sendoff::Error> for Problem {
    fn from(error: sendoff::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidInput | ErrorKind::InvalidSchedule => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::IllegalChange
            | ErrorKind::InUse
            | ErrorKind::NameTaken
            | ErrorKind::StaleVersion => StatusCode::CONFLICT,
            ErrorKind::NothingMatched => StatusCode::UNPROCESSABLE_ENTITY,
            // A database problem, which the client cannot fix.
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let body = json!({
            "type": "about:blank",
            "title": self.status.canonical_reason(),
            "status": self.status.as_u16(),
            "detail": self.detail,
        });
        let content_type = [(header::CONTENT_TYPE, MEDIA_TYPE)];
        let mut response = (self.status, content_type, body.to_string()).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            let scheme = HeaderValue::from_static("Bearer");
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, scheme);
        }
        response
    }
}

/// Converts axum's own error responses to problem details.
pub(crate) fn from_axum_error(response: Response) -> Response {
    let (status, headers) = (response.status(), response.headers());
    if status.as_u16() < 400 || headers.get(header::CONTENT_TYPE) == Some(&MEDIA_TYPE) {
        return response;
    }
    let detail = match status {
        StatusCode::NOT_FOUND => "there is no such route; api/openapi.json lists the routes",
        StatusCode::METHOD_NOT_ALLOWED => {
            "this route does not accept that method; the Allow header lists the methods it accepts"
        }
        _ => "the path cannot be decoded; percent-encode it as UTF-8",
    };
    let mut problem = Problem::new(status, detail).into_response();
    if let Some(allowed) = headers.get(header::ALLOW) {
        problem.headers_mut().insert(header::ALLOW, allowed.clone());
    }
    problem
}
