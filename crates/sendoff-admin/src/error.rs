use std::fmt;

/// Why a string is not a valid [`Token`](crate::Token) or [`Namespace`](crate::Namespace). The
/// error never contains the token.
#[derive(Debug)]
pub struct InvalidSetting(pub(crate) String);

impl fmt::Display for InvalidSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for InvalidSetting {}
