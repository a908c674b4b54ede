//! A column of an adopted table, and what its type is good for.

use crate::db::Dialect;

/// The limit of a default [`RetryPolicy`](crate::RetryPolicy), and of most hand-written outboxes.
const USUAL_MAX_RETRIES: i64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Integer,
    /// PostgreSQL's. The others' booleans are integers.
    Boolean,
    Text,
    Enum,
    Json,
    Uuid,
    BinaryUuid,
    Binary,
    /// A date and a time of day, in the source's zone.
    LocalTime,
    Instant,
    Other,
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub name: String,
    /// Its type, as the database spells it.
    pub declared: String,
    pub kind: Kind,
    pub is_nullable: bool,
    /// The database counts it up.
    pub is_numbered: bool,
    /// MySQL's `ON UPDATE`.
    pub changes_itself: bool,
    /// Its character set has every character.
    pub is_unicode: bool,
    pub default: Option<String>,
    /// The only words that its type or a `CHECK` allows. Empty if there is no such list.
    pub labels: Vec<String>,
}

impl Column {
    pub fn new(dialect: Dialect, name: &str, declared: &str) -> Self {
        let kind = kind(dialect, &declared.to_lowercase());
        Self {
            name: name.to_owned(),
            declared: declared.to_owned(),
            kind,
            is_nullable: true,
            is_numbered: false,
            changes_itself: false,
            is_unicode: true,
            default: None,
            labels: match kind {
                Kind::Enum => quoted_words(declared),
                _ => Vec::new(),
            },
        }
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self.kind, Kind::Integer | Kind::Boolean)
    }

    /// How many characters a text column holds, or for some types how many bytes.
    pub fn length(&self) -> usize {
        let digits = self.declared.split(['(', ')']).nth(1);
        match digits.and_then(|digits| digits.parse().ok()) {
            Some(length) => length,
            None if self.declared == "tinytext" => 255,
            None => usize::MAX,
        }
    }

    /// The default of an integer column. PostgreSQL may add quotes and a cast, and SQLite brackets.
    pub fn default_number(&self) -> Option<i64> {
        let number = self.default.as_deref()?.split("::").next()?;
        number.trim_matches(['(', ')', '\'', ' ']).parse().ok()
    }

    /// What a `max_retries` column has where the writer had no limit in mind. That is its default,
    /// or the usual limit if it has none and must be filled.
    pub fn unset_max_retries(&self) -> Option<i64> {
        let usual = (!self.is_nullable).then_some(USUAL_MAX_RETRIES);
        self.default_number().or(usual)
    }

    /// Whether a time column's type is sure to keep milliseconds.
    pub fn keeps_milliseconds(&self, dialect: Dialect) -> bool {
        match self.length() {
            usize::MAX => dialect == Dialect::Postgres,
            digits => digits >= 3 && self.kind != Kind::Text,
        }
    }

    /// A number that an integer column is sure to hold.
    pub fn largest(&self) -> u32 {
        match self.declared.split(['(', ' ']).next() {
            Some("tinyint") => 127,
            Some("smallint" | "mediumint") => 32_767,
            _ => i32::MAX.unsigned_abs(),
        }
    }

    /// What its type should be to serve as one of ours, unless it is that.
    pub fn wanted_type(&self, ours: &str) -> Option<&'static str> {
        use Kind::*;
        let (kinds, wanted): (&[Kind], _) = match ours {
            "id" | "max_retries" | "retry_count" | "version" => (&[Integer], "an integer"),
            "message_id" => (&[Text, Uuid, BinaryUuid], "a UUID or text"),
            "payload" => (&[Text, Json, Binary], "JSON or text"),
            "headers" => (&[Text, Json], "JSON or text"),
            "status" => (&[Text, Enum, Integer, Boolean], "a word or a number"),
            "error_message" => (&[Text], "text"),
            _ if ours.ends_with("_at") => (&[LocalTime, Instant], "a date and time"),
            _ => (&[Text, Enum, Integer, Uuid, BinaryUuid], "text or a number"),
        };
        (!kinds.contains(&self.kind)).then_some(wanted)
    }
}

fn kind(dialect: Dialect, declared: &str) -> Kind {
    let (is_mysql, is_sqlite) = (dialect.is_mysql(), dialect == Dialect::Sqlite);
    match declared.split(['(', ' ']).next().unwrap_or_default() {
        "tinyint" | "smallint" | "mediumint" | "int" | "integer" | "bigint" => Kind::Integer,
        "bit" if is_mysql && declared == "bit(1)" => Kind::Integer,
        "boolean" | "bool" if is_sqlite => Kind::Integer,
        "boolean" => Kind::Boolean,
        "char" | "varchar" | "nvarchar" | "character" | "citext" | "clob" | "tinytext" | "text"
        | "mediumtext" | "longtext" => Kind::Text,
        "" | "uuid" | "string" if is_sqlite => Kind::Text,
        "enum" => Kind::Enum,
        "json" | "jsonb" => Kind::Json,
        "uuid" => Kind::Uuid,
        "binary" if declared == "binary(16)" => Kind::BinaryUuid,
        "varbinary" | "blob" | "mediumblob" | "longblob" => Kind::Binary,
        "timestamp" if is_mysql || declared.ends_with(" with time zone") && !is_sqlite => {
            Kind::Instant
        }
        "timestamp" | "timestamptz" | "datetime" => Kind::LocalTime,
        _ => Kind::Other,
    }
}

/// What is between single quotes in a piece of SQL.
pub(super) fn quoted_words(sql: &str) -> Vec<String> {
    // MySQL's catalog puts a backslash before each quote.
    let words = sql.split('\'').skip(1).step_by(2);
    words.map(|word| word.replace('\\', "")).collect()
}

/// The column and the words of a `CHECK` that is nothing but a list of allowed words.
pub(super) fn allowed_words(check: &str) -> Option<(String, Vec<String>)> {
    let unquoted: Vec<_> = check.split('\'').step_by(2).collect();
    let unquoted = unquoted.join(" ").to_lowercase();
    let names = unquoted.split(|c: char| !c.is_alphanumeric() && c != '_');
    let names: Vec<_> = names.filter(|name| !["", "check"].contains(name)).collect();
    let has = |keywords: &[&str]| names.iter().any(|name| keywords.contains(name));
    let is_list = has(&["in", "any"]) && !has(&["or", "and", "not"]);
    is_list.then(|| (names[0].to_owned(), quoted_words(check)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_list_limits_the_words() {
        for check in [
            r"(`state` in (_utf8mb4\'NEW\',_utf8mb4\'or\'))",
            "`state` in ('NEW','or')",
            "CHECK (((state)::text = ANY ((ARRAY['NEW'::character varying, 'or'::character varying])::text[])))",
        ] {
            let words = vec!["NEW".to_owned(), "or".to_owned()];
            assert_eq!(allowed_words(check), Some(("state".into(), words)));
        }
        for check in [
            "state NOT IN ('A', 'B')",
            "state IN ('A') OR sent_at IS NULL",
            "state <> 'A'",
            "",
        ] {
            assert_eq!(allowed_words(check), None, "{check}");
        }
    }
}
