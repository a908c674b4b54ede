use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderName, StatusCode};
use axum::response::Response;
use futures_util::future::{BoxFuture, pending};
use futures_util::{FutureExt, StreamExt, stream};

/// What a [`Receiver`](crate::Receiver) does with a request.
#[must_use]
pub struct Reply {
    /// `None` closes the connection.
    pub(crate) response: Option<Response>,
    pub(crate) wait: Option<BoxFuture<'static, ()>>,
}

impl Reply {
    /// Status 200.
    pub fn ok() -> Self {
        Self::status(200)
    }

    /// This status, and no body. Any 2xx accepts the request.
    pub fn status(status: u16) -> Self {
        let mut response = Response::new(Body::empty());
        *response.status_mut() = StatusCode::from_u16(status).expect("an HTTP status");
        Self {
            response: Some(response),
            wait: None,
        }
    }

    /// Closes the connection without an answer.
    pub fn hang_up() -> Self {
        Self {
            response: None,
            wait: None,
        }
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self::hang_up().after(pending())
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        let name: HeaderName = name.parse().expect("a header name");
        let value = value.parse().expect("a header value");
        self.response().headers_mut().append(name, value);
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        *self.response().body_mut() = Body::from(body.into());
        self
    }

    /// Sends body for as long as the client reads.
    pub fn endless_body(mut self) -> Self {
        let chunk = Ok::<_, Infallible>(Bytes::from("and so on ".repeat(1000)));
        *self.response().body_mut() = Body::from_stream(stream::repeat(chunk));
        self
    }

    /// Sends the start of a body, and then nothing more.
    pub fn stalled_body(mut self, start: impl Into<Bytes>) -> Self {
        let start = stream::iter([Ok::<_, Infallible>(start.into())]);
        *self.response().body_mut() = Body::from_stream(start.chain(stream::pending()));
        self
    }

    /// Answers after this long.
    pub fn delay(self, delay: Duration) -> Self {
        self.after(tokio::time::sleep(delay))
    }

    /// Answers once `event` is done.
    pub fn after(mut self, event: impl Future<Output = ()> + Send + 'static) -> Self {
        self.wait = Some(event.boxed());
        self
    }

    fn response(&mut self) -> &mut Response {
        self.response.as_mut().expect("a reply with a status")
    }
}
