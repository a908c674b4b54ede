//! Infers from an adopted table's newest row which time zone the application writes in.

use jiff::tz::{self, TimeZone};
use sendoff_core::MessageId;

use super::Layout;
use super::times::{offset_at, timestamp};
use crate::db::Connection;
use crate::db::adopted::ColumnKind;
use crate::db::driver::Row;
use crate::error::Result;
use crate::time::{HOUR, MILLISECOND, Micros, SECOND};

/// Every zone's offset from UTC is a multiple of this.
const QUARTER_HOUR: Micros = HOUR / 4;
/// A row's time may be this much before the instant that it is compared with. A wider window would
/// more often mistake a row that is some hours old for a new row from a zone further west.
const EARLIER: Micros = 60 * SECOND;
/// A row's time may be this much after that instant, since clocks differ and some columns round up.
const LATER: Micros = 5 * SECOND;
const LARGEST_OFFSET: Micros = 14 * HOUR;
const YEAR: Micros = 366 * 24 * HOUR;

/// How far the table's times were from UTC at one instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ObservedOffset {
    pub at: Micros,
    pub offset: Micros,
}

impl ObservedOffset {
    /// Returns `None` if the newest row does not show its offset.
    pub async fn read(connection: &mut Connection, layout: &Layout) -> Result<Option<Self>> {
        let created = layout.column("created_at");
        let Some(created) = created.filter(|column| column.kind != ColumnKind::Instant) else {
            return Ok(None);
        };
        let sql = format!(
            "SELECT {}, {}, {} FROM {} ORDER BY {} DESC LIMIT 1",
            layout.stored_micros(created),
            layout.message_id(),
            layout.dialect.now(),
            layout.table_by_row(),
            layout.row()
        );
        let read = |row: &dyn Row| {
            let (stored, id, now) = (row.optional_int(0)?, row.text(1)?.parse().ok(), row.int(2)?);
            Ok((stored.zip(id)).and_then(|(stored, id)| Self::of_row(stored, id, now)))
        };
        Ok(connection.fetch(sql, read).await?.pop().flatten())
    }

    /// Returns `None` unless `stored` is the time of day that some zone had at that instant.
    fn between(stored: Micros, at: Micros) -> Option<Self> {
        let ahead = stored.checked_sub(at)?;
        let offset = (ahead.checked_add(QUARTER_HOUR / 2)?).div_euclid(QUARTER_HOUR) * QUARTER_HOUR;
        let is_close = (-EARLIER..=LATER).contains(&(ahead - offset));
        (is_close && offset.abs() <= LARGEST_OFFSET).then_some(Self { at, offset })
    }

    /// Compares a row's stored `created_at` with the instant at which the row was written.
    ///
    /// A UUID of version 7 starts with that instant. With any other id, the row is assumed to have
    /// been written just now. That assumption proves nothing west of UTC, where a new row looks the
    /// same as a row in UTC that is some hours old.
    fn of_row(stored: Micros, id: MessageId, now: Micros) -> Option<Self> {
        let bits = id.as_u128();
        match (bits >> 76) & 0xf {
            7 => Self::between(stored, (bits >> 80) as Micros * MILLISECOND),
            _ => Self::between(stored, now).filter(|observed| observed.offset >= 0),
        }
    }

    pub fn matches(self, zone: &TimeZone) -> bool {
        offset_at(zone, self.at) == self.offset
    }

    /// The offset as text, such as `UTC+09:00`.
    pub fn label(self) -> String {
        let (sign, minutes) = (
            if self.offset < 0 { '-' } else { '+' },
            self.offset.abs() / (60 * SECOND),
        );
        format!("UTC{sign}{:02}:{:02}", minutes / 60, minutes % 60)
    }

    /// Names a zone that always has this offset.
    ///
    /// With `must_be_certain`, it returns `None` if some zone at this offset changes its clocks,
    /// because a wrong guess would send messages an hour early for months. UTC is always safe to
    /// assume, because the zones that leave it for the summer move ahead of it.
    pub fn zone_name(self, must_be_certain: bool) -> Option<String> {
        if self.offset == 0 {
            return Some("UTC".into());
        }
        let (mut fixed, mut may_change) = (Vec::new(), false);
        for name in tz::db().available() {
            let zone = TimeZone::get(name.as_str()).ok();
            let Some(zone) = zone.filter(|zone| self.matches(zone)) else {
                continue;
            };
            match zone.following(timestamp(self.at)).next() {
                Some(change) if change.timestamp() < timestamp(self.at + YEAR) => may_change = true,
                _ => fixed.push(name.to_string()),
            }
        }
        // The names under `Etc` do not imply a place.
        let best = fixed
            .into_iter()
            .min_by_key(|name| (!name.starts_with("Etc/"), name.clone()));
        best.filter(|_| !(must_be_certain && may_change))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 15 January 2025, at 12:00 UTC.
    const WINTER: Micros = 1_736_942_400 * SECOND;

    #[test]
    fn a_row_shows_its_offset_by_its_uuid_or_by_being_new() {
        let plain = MessageId::from_u128(1);
        let timed = MessageId::from_u128(((WINTER / MILLISECOND) as u128) << 80 | 7 << 76);
        let label = |ahead: Micros, id, age: Micros| {
            ObservedOffset::of_row(WINTER + ahead, id, WINTER + age).map(ObservedOffset::label)
        };
        assert_eq!(label(9 * HOUR, plain, SECOND).unwrap(), "UTC+09:00");
        assert_eq!(label(9 * HOUR, plain, 90 * SECOND), None);
        assert_eq!(label(-5 * HOUR, plain, SECOND), None);
        assert_eq!(label(-7 * HOUR / 2, timed, YEAR).unwrap(), "UTC-03:30");
        assert_eq!(label(YEAR, timed, 0), None);
    }

    #[test]
    fn an_offset_names_a_zone_only_where_no_clocks_change() {
        let name = |hours: Micros, must_be_certain| {
            let (at, offset) = (WINTER, hours * HOUR);
            ObservedOffset { at, offset }.zone_name(must_be_certain)
        };
        assert_eq!(name(0, true).unwrap(), "UTC");
        assert_eq!(name(9, true).unwrap(), "Etc/GMT-9");
        assert_eq!([name(1, true), name(-5, true)], [None, None]);
        assert_eq!(name(-5, false).unwrap(), "Etc/GMT+5");
    }
}
