//! An adopted table's own words for the statuses.

use std::collections::BTreeMap;

use super::column::{Column, Kind};
use crate::{Source, Status};

pub(super) struct Words {
    pub column: Column,
    by_status: BTreeMap<Status, Vec<String>>,
    /// The application may know no such word, so it is written only where the source names it.
    writes_processing: bool,
}

impl Words {
    pub fn new(column: Column, source: &Source, problems: &mut Vec<String>) -> Self {
        let mut by_status = BTreeMap::new();
        for status in Status::ALL {
            let key = format!("source.statuses.{status}").to_lowercase();
            let words = match source.statuses.get(&status) {
                Some(words) => words.iter().map(|word| spelled(&column, word)).collect(),
                None => {
                    let own = status.as_str().to_owned();
                    let is_taken = source.statuses.values().flatten().any(|word| *word == own);
                    Vec::from_iter((!is_taken && can_hold(&column, &own)).then_some(own))
                }
            };
            let (name, declared) = (&column.name, &column.declared);
            for word in words.iter().filter(|word| !can_hold(&column, word)) {
                let allowed = match column.labels.as_slice() {
                    [] => format!("fits its type, {declared}"),
                    labels => format!("is among {labels:?}"),
                };
                problems.push(format!(
                    "{key} has {word:?}, which the column {name} cannot hold; name a value that {allowed}"
                ));
            }
            if words.is_empty() && matches!(status, Status::Pending | Status::Completed) {
                let meaning = if status == Status::Pending {
                    "unsent"
                } else {
                    "sent"
                };
                problems.push(format!(
                    "it is not known which value of the column {name} means {meaning}; set {key}"
                ));
            }
            by_status.insert(status, words);
        }
        Self {
            column,
            by_status,
            writes_processing: source.statuses.contains_key(&Status::Processing),
        }
    }

    pub fn of(&self, status: Status) -> &[String] {
        &self.by_status[&status]
    }

    /// The word to write for a status. What has no word of its own stays pending.
    pub fn written(&self, status: Status) -> &str {
        let is_written = status != Status::Processing || self.writes_processing;
        let own = self.of(status).first().filter(|_| is_written);
        own.or(self.of(Status::Pending).first())
            .map_or("", String::as_str)
    }

    pub fn literal(&self, word: &str) -> String {
        match self.column.kind {
            // A quoted digit would be its character's code in a BIT.
            Kind::Integer => word.to_owned(),
            _ => format!("'{word}'"),
        }
    }
}

fn spelled(column: &Column, word: &str) -> String {
    match word {
        "false" if column.is_numeric() => "0",
        "true" if column.is_numeric() => "1",
        word => word,
    }
    .to_owned()
}

pub(super) fn can_hold(column: &Column, word: &str) -> bool {
    match column.kind {
        Kind::Boolean => ["0", "1"].contains(&word),
        Kind::Integer => word.parse::<i32>().is_ok(),
        _ if column.labels.is_empty() => word.chars().count() <= column.length(),
        _ => column.labels.iter().any(|label| label == word),
    }
}
