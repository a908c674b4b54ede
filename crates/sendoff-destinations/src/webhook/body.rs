use reqwest::Method;
use sendoff_core::{Failure, SavedMessage, limits};

use crate::placeholders::{Escape, IN_URL, Template};
use crate::{Format, SetupError};

const PLACE: &str = "the body";

/// Leaves room for the largest payload with every byte percent-encoded.
const MAX_BYTES: usize = 4 * limits::PAYLOAD_BYTES;

#[derive(Clone)]
pub(super) enum Body {
    /// The payload, if the method is one that has a body.
    Usual,
    Empty,
    Template(Template),
}

impl Body {
    pub(super) fn parse(text: &str, content_type: &str) -> Result<Self, SetupError> {
        if text.is_empty() {
            return Ok(Self::Empty);
        }
        let kind = content_type.split(';').next().unwrap_or_default();
        let template = match kind.trim().to_ascii_lowercase().as_str() {
            kind if kind.ends_with("/json") || kind.ends_with("+json") => {
                Template::parse_json(text, PLACE)?
            }
            // Trim, because the line break that ends a multi-line TOML string would become part of
            // the last value.
            "application/x-www-form-urlencoded" => {
                Template::parse(text.trim(), PLACE, Escape::Percent(IN_URL))?
            }
            "text/plain" => Template::parse(text, PLACE, Escape::Nothing)?,
            kind => {
                let template = Template::parse(text, PLACE, Escape::Nothing)?;
                if !template.is_fixed() {
                    return Err(SetupError(format!(
                        "{PLACE} has placeholders, which cannot be escaped for {kind:?}; use JSON, \
                         application/x-www-form-urlencoded or text/plain"
                    )));
                }
                template
            }
        };
        Ok(Self::Template(template))
    }

    /// `None` where the method expects no body and there is none.
    pub(super) fn of(
        &self,
        message: &SavedMessage,
        method: &Method,
        format: &Format,
    ) -> Result<Option<String>, Failure> {
        Ok(match self {
            Self::Template(template) => Some(template.fill(message, MAX_BYTES)?),
            _ if matches!(*method, Method::GET | Method::DELETE) => None,
            Self::Usual => Some(format.body(message)?.into_owned()),
            Self::Empty => Some(String::new()),
        })
    }
}
