//! OAuth2's client credentials grant, which is section 4.4 of RFC 6749.

mod cache;
mod endpoint;

use std::fmt;

use url::Url;

pub(super) use self::cache::TokenCache;
use crate::{SetupError, urls};

/// The OAuth2 client as which a [`Webhook`](crate::Webhook) gets its access tokens.
///
/// Concurrent sends share one token. It is renewed before it expires, and once after a 401. While
/// no token can be had, the destination is unreachable.
///
/// ```
/// use sendoff_destinations::{OAuth2, Webhook};
///
/// let client = OAuth2::new("https://login.example.com/token", "shop", "secret")?
///     .scopes(["orders:write"])?;
/// let webhook = Webhook::builder("https://crm.example.com/orders")?.oauth2(client).build()?;
/// # Ok::<(), sendoff_destinations::SetupError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct OAuth2 {
    token_url: Url,
    client_id: String,
    client_secret: String,
    scopes: Vec<String>,
    audience: Option<String>,
}

impl OAuth2 {
    /// White space around the id and the secret is ignored, since a file often ends in a line break.
    ///
    /// # Errors
    /// When the URL is not an HTTP or HTTPS one, or has a user or a fragment. When the id or the
    /// secret is empty.
    pub fn new(token_url: &str, client_id: &str, client_secret: &str) -> Result<Self, SetupError> {
        let (what, example) = ("the token URL", "https://login.example.com/oauth2/token");
        let token_url = urls::parse_http(token_url, what, example)?;
        if token_url.authority().contains('@') || token_url.fragment().is_some() {
            return Err(SetupError(format!(
                "{what} has a user or a fragment; write it like {example}"
            )));
        }
        let required = |what: &str, text: &str| match text.trim() {
            "" => Err(SetupError(format!(
                "the client {what} is empty; set the one that the OAuth2 server issued"
            ))),
            text => Ok(text.to_owned()),
        };
        Ok(Self {
            token_url,
            client_id: required("id", client_id)?,
            client_secret: required("secret", client_secret)?,
            scopes: Vec::new(),
            audience: None,
        })
    }

    /// Asks for these scopes, in place of the server's default. A text can hold several, separated
    /// by spaces.
    ///
    /// # Errors
    /// When one has a character that OAuth2 forbids.
    pub fn scopes(
        mut self,
        scopes: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, SetupError> {
        let is_allowed = |c: char| c.is_ascii_graphic() && !matches!(c, '"' | '\\');
        self.scopes.clear();
        for text in scopes {
            for scope in text.as_ref().split_whitespace() {
                if !scope.chars().all(is_allowed) {
                    return Err(SetupError(format!(
                        "the scope {scope:?} is malformed; use ASCII without quotes or backslashes"
                    )));
                }
                self.scopes.push(scope.to_owned());
            }
        }
        Ok(self)
    }

    /// Sends the parameter `audience`, with which some servers choose the API that a token is for.
    pub fn audience(mut self, audience: impl Into<String>) -> Self {
        self.audience = Some(audience.into());
        self
    }

    pub(super) fn is_exposed(&self) -> bool {
        urls::is_exposed(&self.token_url)
    }

    pub(super) fn origin(&self) -> String {
        urls::origin(&self.token_url)
    }

    pub(super) fn client_secret(&self) -> &str {
        &self.client_secret
    }
}

impl fmt::Debug for OAuth2 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth2")
            .field("origin", &self.origin())
            .finish_non_exhaustive()
    }
}
