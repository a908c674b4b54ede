//! An adopted table's values as ours, and ours as its. A statement calls the table `t`.

use std::time::SystemTime;

use jiff::Timestamp;
use jiff::tz::Offset;
use sendoff_core::MessageId;
use sha2::{Digest, Sha256};

use super::Layout;
use super::column::{Column, Kind};
use crate::Status;
use crate::db::Dialect;
use crate::model::RowId;
use crate::source::message_row::NOT_A_TIME;
use crate::time::{self, HOUR, MILLISECOND, Micros, SECOND};

/// A made-up message id ends with so many bits of its row's number.
const ROW_BITS: u32 = 60;
/// The zone's changes are known this far either side of the present.
const ZONE_REACH: Micros = 5 * 366 * 24 * HOUR;
/// The start of the year 9998, for PostgreSQL's `infinity`.
const LATEST: Micros = 253_339_228_800 * SECOND;
/// Many writers fill both times from their clock, for a message that is due at once.
const SAME_MOMENT: Micros = 100 * MILLISECOND;
/// A column of whole seconds rounds a time up by as much as this.
const ROUNDING: Micros = 500 * MILLISECOND;

impl Layout {
    pub(super) fn of(&self, column: &Column) -> String {
        format!("t.{}", self.dialect.quote(&column.name))
    }

    pub(super) fn text(&self, column: &Column) -> String {
        match column.kind {
            Kind::BinaryUuid => {
                let hex = format!("LOWER(HEX({}))", self.of(column));
                let part = |(from, length): (u8, u8)| format!("SUBSTR({hex}, {from}, {length})");
                let parts = [(1, 8), (9, 4), (13, 4), (17, 4), (21, 12)].map(part);
                format!("CONCAT({})", parts.join(", '-', "))
            }
            _ => self.as_text(&self.of(column)),
        }
    }

    pub(super) fn as_text(&self, value: &str) -> String {
        match self.dialect.is_mysql() {
            true => format!("CAST({value} AS CHAR CHARACTER SET utf8mb4)"),
            false => format!("CAST({value} AS text)"),
        }
    }

    /// Text that equals only itself, whatever its column's collation.
    pub(super) fn exact(&self, text: &str) -> String {
        let collation = match self.dialect {
            Dialect::MySql => "utf8mb4_0900_bin",
            Dialect::MariaDb => "utf8mb4_nopad_bin",
            Dialect::Postgres => "\"C\"",
            Dialect::Sqlite => "BINARY",
        };
        format!("{} COLLATE {collation}", self.as_text(text))
    }

    /// A null is sent as JSON's. What cannot be read becomes empty, which fails its message.
    pub(super) fn payload(&self, column: &Column) -> String {
        let is_ready =
            column.kind == Kind::Binary || column.kind == Kind::Text && column.is_unicode;
        let text = match is_ready && self.dialect.is_mysql() {
            true => self.of(column),
            false => format!("COALESCE({}, '')", self.text(column)),
        };
        format!(
            "CASE WHEN {} IS NULL THEN 'null' ELSE {text} END",
            self.of(column)
        )
    }

    /// The row's own UUID, or else one that is made up.
    pub(super) fn message_id(&self) -> String {
        let made_up = self.made_up_id();
        let id = match self.column("message_id") {
            None => made_up,
            Some(column) => {
                let text = self.text(column);
                let is_uuid = match column.kind {
                    Kind::Text => self.is_uuid(&text),
                    _ => format!("{} IS NOT NULL", self.of(column)),
                };
                format!("CASE WHEN {is_uuid} THEN LOWER({text}) ELSE {made_up} END")
            }
        };
        // As in the side tables, so that their indexes serve.
        match self.dialect.is_mysql() {
            true => format!("CAST({id} AS CHAR(36) CHARACTER SET ascii) COLLATE ascii_bin"),
            false => self.exact(&id),
        }
    }

    /// Cheaper than a regular expression, which SQLite does not have either.
    fn is_uuid(&self, text: &str) -> String {
        let digits = format!("REPLACE({text}, '-', '')");
        let is_hex = match self.dialect {
            Dialect::MySql | Dialect::MariaDb => format!("UNHEX({digits}) IS NOT NULL"),
            Dialect::Postgres | Dialect::Sqlite => {
                format!("LTRIM({digits}, '0123456789abcdefABCDEF') = ''")
            }
        };
        format!(
            "{text} LIKE '________-____-____-____-____________' AND LENGTH({digits}) = 32 AND {is_hex}"
        )
    }

    /// A UUID of version 8. Its first half is the stored `created_at` plus a hash of the table's
    /// name, which tells it from another table's row of that number, and from a later row's. Its
    /// second half is the number. Where `created_at` is missing or too coarse to tell it from another
    /// database's row, the seed is added. Receivers remember these, so this must never change.
    fn made_up_id(&self) -> String {
        let digest = Sha256::digest(self.table.as_str());
        let hash = digest
            .iter()
            .take(7)
            .fold(0, |hash, &byte| hash << 8 | i64::from(byte));
        let seed = self.id_seed.unwrap_or(0);
        let created = match self.column("created_at") {
            Some(column) if column.keeps_milliseconds(self.dialect) => {
                format!("COALESCE({}, {seed})", self.stored_micros(column))
            }
            Some(column) => format!("COALESCE({}, 0) + {seed}", self.stored_micros(column)),
            None => seed.to_string(),
        };
        let hex = |number: String| match self.dialect {
            Dialect::MySql | Dialect::MariaDb => format!("LOWER(HEX({number}))"),
            Dialect::Postgres => format!("to_hex({number})"),
            Dialect::Sqlite => format!("printf('%x', {number})"),
        };
        // The constants give them 15 and 16 digits.
        let time = hex(format!("{created} + {}", (1 << 58) + hash));
        let top = 1_i64 << ROW_BITS;
        let row = hex(format!("({} & {}) + {top}", self.of(&self.id), top - 1));
        let parts = [
            format!("SUBSTR({time}, 1, 8)"),
            "'-'".into(),
            format!("SUBSTR({time}, 9, 4)"),
            "'-8'".into(),
            format!("SUBSTR({time}, 13, 3)"),
            "'-8'".into(),
            format!("SUBSTR({row}, 2, 3)"),
            "'-'".into(),
            format!("SUBSTR({row}, 5, 12)"),
        ];
        match self.dialect.is_mysql() {
            true => format!("CONCAT({})", parts.join(", ")),
            false => format!("({})", parts.join(" || ")),
        }
    }

    /// The ways in which a column can have a UUID, separated by commas.
    pub(super) fn spellings(column: &Column, id: MessageId) -> String {
        match column.kind {
            Kind::BinaryUuid => format!("x'{:032x}'", id.as_u128()),
            _ => format!("'{id}', '{}'", id.to_string().to_uppercase()),
        }
    }

    /// A time in microseconds, as if its zone were UTC.
    pub(super) fn stored_micros(&self, column: &Column) -> String {
        let (dialect, time) = (self.dialect, self.of(column));
        match dialect {
            Dialect::Postgres => format!(
                "CASE WHEN {time} > '9998-01-01' THEN {LATEST} WHEN {time} < '0002-01-01' THEN 0 ELSE {} END",
                dialect.micros(&time)
            ),
            // Whatever the session's zone is.
            _ if column.kind == Kind::Instant => {
                dialect.integer(&format!("UNIX_TIMESTAMP({time}) * {SECOND}"))
            }
            _ => dialect.micros(&time),
        }
    }

    /// A time in microseconds since 1970. The zone's rules are spelled out, because MySQL seldom
    /// has them and SQLite never. A time that is repeated or left out counts as the later one, so
    /// that nothing is sent early.
    pub(super) fn micros(&self, column: &Column) -> String {
        let stored = self.stored_micros(column);
        if column.kind == Kind::Instant {
            return stored;
        }
        let now = time::from_system(SystemTime::now());
        let start = timestamp(now - ZONE_REACH);
        let (mut offset, mut cases) = (shift(self.zone.to_offset(start)), String::new());
        // SQLite has applied the offset that a text ends with.
        if self.dialect == Dialect::Sqlite {
            let text = self.of(column);
            cases += &format!("WHEN {text} GLOB '*[Zz]' OR {text} GLOB '*:*[+-]*' THEN 0 ");
        }
        for change in self.zone.following(start) {
            let (at, next) = (change.timestamp().as_microsecond(), shift(change.offset()));
            if at > now + ZONE_REACH {
                break;
            }
            let is_before = self.dialect.compare_time(&self.of(column), "<", at + next);
            cases += &format!("WHEN {is_before} THEN {offset} ");
            offset = next;
        }
        match cases.is_empty() {
            true => format!("({stored} - ({offset}))"),
            false => format!("({stored} - CASE {cases}ELSE {offset} END)"),
        }
    }

    /// Null for a message that was due when it was made, or that has been tried. Otherwise a
    /// writer's fast clock, an hour that is repeated or the old worker's backoff would postpone it
    /// and let a later one pass.
    pub(super) fn scheduled_at(&self, column: &Column) -> String {
        let mut at = self.micros(column);
        // SQLite's columns take anything, and its date functions give null for what is no time.
        if self.dialect == Dialect::Sqlite {
            let stored = self.of(column);
            at = format!("COALESCE({at}, CASE WHEN {stored} NOT IN ('', 0) THEN {NOT_A_TIME} END)");
        }
        let mut is_due = self.signs_of_an_attempt();
        // Routing a message erases those signs, and its time must not come back into force.
        is_due.push(format!(
            "s.status = 'PROCESSING' AND s.routed_to <> '' AND {at} > {}",
            self.dialect.now()
        ));
        if let Some(created) = self.column("created_at") {
            let is_rounded =
                self.dialect != Dialect::Sqlite && !column.keeps_milliseconds(self.dialect);
            let margin = SAME_MOMENT + if is_rounded { ROUNDING } else { 0 };
            let [scheduled, created] =
                [column, created].map(|time| match column.kind == created.kind {
                    true => self.stored_micros(time),
                    false => self.micros(time),
                });
            is_due.push(format!("ABS({scheduled} - {created}) < {margin}"));
        }
        format!("CASE WHEN {} THEN NULL ELSE {at} END", is_due.join(" OR "))
    }

    /// Conditions, of which any shows that an unsent row has been tried. Its time had come then, so
    /// a later `scheduled_at` is only the old worker's backoff or lease.
    pub(super) fn signs_of_an_attempt(&self) -> Vec<String> {
        let mut signs = Vec::new();
        // A row that has failed under Sendoff, and was then reset by hand, may have a new time.
        let is_unfinished = "COALESCE(s.status, 'PROCESSING') = 'PROCESSING'";
        if let Some(count) = self.column("retry_count") {
            let at_first = count.default_number().unwrap_or(0);
            signs.push(format!(
                "{is_unfinished} AND {} > {at_first}",
                self.of(count)
            ));
        }
        if let Some(error) = self.column("error_message") {
            signs.push(format!("{is_unfinished} AND {} <> ''", self.of(error)));
        }
        if let Some(words) = &self.words {
            let is_retry = |word: &&String| word.to_lowercase().starts_with("retry");
            let retries = words.of(Status::Pending).iter().filter(is_retry);
            // Sendoff may write these values itself, but never without an outcome.
            signs.extend(retries.chain(words.of(Status::Processing)).map(|word| {
                let (status, word) = (self.of(&words.column), words.literal(word));
                format!("s.row_id IS NULL AND {status} = {word}")
            }));
        }
        signs
    }

    /// Null where the writer chose no limit, so that the configuration applies.
    pub(super) fn max_retries(&self, column: &Column) -> String {
        let limit = self.dialect.integer(&self.of(column));
        match column.unset_max_retries() {
            Some(default) => format!("NULLIF({limit}, {default})"),
            None => limit,
        }
    }

    /// An instant as a value for a column.
    pub(super) fn time(&self, column: &Column, at: Micros) -> String {
        match column.kind {
            Kind::Instant if self.dialect.is_mysql() => {
                format!("FROM_UNIXTIME({}.{:06})", at / SECOND, at % SECOND)
            }
            Kind::Instant => format!("'{}'", self.dialect.time(at)),
            // PostgreSQL ignores the literal's zone here.
            _ => format!(
                "'{}'",
                self.dialect
                    .time(at + shift(self.zone.to_offset(timestamp(at))))
            ),
        }
    }
}

/// The rows for which this id could have been made up.
pub(super) fn rows_behind(id: MessageId) -> impl Iterator<Item = RowId> {
    let is_made_up = (id.as_u128() >> 76) & 0xf == 8;
    let low = (id.as_u128() & ((1 << ROW_BITS) - 1)) as RowId;
    let highs = if is_made_up { -8..8 } else { 0..0 };
    highs.map(move |high: RowId| high << ROW_BITS | low)
}

pub(super) fn timestamp(at: Micros) -> Timestamp {
    Timestamp::from_microsecond(at).unwrap_or_default()
}

pub(super) fn shift(offset: Offset) -> Micros {
    Micros::from(offset.seconds()) * SECOND
}
