use std::fmt;

/// Why a text is no [`Token`](crate::Token) or [`Namespace`](crate::Namespace). It never has the
/// token in it.
#[derive(Debug)]
pub struct InvalidSetting(pub(crate) String);

impl fmt::Display for InvalidSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for InvalidSetting {}
