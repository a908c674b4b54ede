use std::fmt;
use std::str::FromStr;

use subtle::ConstantTimeEq;

use crate::InvalidSetting;

/// There is no rate limit on guesses, so a token must be long.
const MIN_LENGTH: usize = 16;

/// The secret that callers send as `Authorization: Bearer`. Make one with `parse`.
///
/// ```
/// use sendoff_admin::Token;
///
/// assert!("7c1f0a9be24d4c6fa3d85e10".parse::<Token>().is_ok());
/// assert!("admin".parse::<Token>().is_err());
/// ```
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// Compares in constant time, so that the timing reveals only the token's length.
    pub(crate) fn matches(&self, offered: &str) -> bool {
        self.0.as_bytes().ct_eq(offered.as_bytes()).into()
    }
}

impl FromStr for Token {
    type Err = InvalidSetting;

    /// # Errors
    /// If the text has fewer than 16 characters, or one that is not visible ASCII.
    fn from_str(text: &str) -> Result<Self, InvalidSetting> {
        if text.len() < MIN_LENGTH || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(InvalidSetting(format!(
                "a token must have at least {MIN_LENGTH} ASCII characters and no spaces; \
                 `openssl rand -hex 32` makes one"
            )));
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
