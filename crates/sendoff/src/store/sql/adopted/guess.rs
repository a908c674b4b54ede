//! Guesses a source from a table's names, types and rows. What is set already stays.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::super::SqlStore;
use super::Layout;
use super::advice::SOURCE;
use super::alter::Additions;
use super::catalog::{Catalog, ROWID};
use super::column::{Column, Kind, quoted_words};
use super::words::can_hold;
use crate::Status::{self, Completed, Failed, Pending, Processing};
use crate::error::Result;
use crate::{Adoption, Finding, Severity, Source};

/// Names that a flag has, or a time.
const FLAGS: &str = "processed published sent delivered dispatched isprocessed ispublished issent";

/// The usual names of each column, likeliest first, in lower case and without underscores.
const NAMES: [(&str, &str); 17] = [
    ("id", "id"),
    ("message_id", "messageid outboxid eventid uuid id"),
    ("aggregate_type", "aggregatetype entitytype resourcetype"),
    (
        "aggregate_id",
        "aggregateid aggregatekey entityid resourceid streamid partitionkey messagekey eventkey key",
    ),
    (
        "event_type",
        "eventtype type messagetype eventname event kind topic subject routingkey name",
    ),
    (
        "payload",
        "payload eventpayload body messagebody eventdata data content message",
    ),
    ("idempotency_key", "idempotencykey deduplicationid dedupkey"),
    ("headers", "headers"),
    (
        "scheduled_at",
        "scheduledat scheduledfor availableat notbefore runat sendat deliverat processafter",
    ),
    ("max_retries", "maxretries maxattempts"),
    (
        "created_at",
        "createdat createdon createddate created insertedat occurredat occurredon timestamp",
    ),
    (
        "status",
        "status state outboxstatus eventstatus messagestatus deliverystatus publishstatus",
    ),
    (
        "retry_count",
        "retrycount retries attempts attemptcount tries",
    ),
    (
        "processed_at",
        "processedat sentat publishedat deliveredat dispatchedat completedat processedon senton publishedon \
         processeddate sendoffprocessedat",
    ),
    (
        "error_message",
        "errormessage lasterror lasterrormessage error failurereason",
    ),
    (
        "updated_at",
        "updatedat updatedon modifiedat lastmodifiedat",
    ),
    ("version", "version lockversion rowversion"),
];

const WORDS: [(Status, &str); 4] = [
    (
        Pending,
        "pending new created ready init waiting queued unsent unpublished scheduled retry retrying",
    ),
    (
        Processing,
        "processing inprogress sending publishing running claimed locked",
    ),
    (
        Completed,
        "completed complete sent published processed delivered dispatched done success succeeded",
    ),
    (Failed, "failed failure fail error dead deadletter"),
];

fn squeezed(name: &str) -> String {
    name.to_lowercase().replace(['_', '-', ' '], "")
}

struct Guess {
    source: Source,
    remarks: BTreeMap<String, String>,
    /// By our names.
    found: BTreeMap<&'static str, Column>,
}

impl Guess {
    fn is_free(&self, column: &Column) -> bool {
        let named = self.source.columns.values();
        let mut taken = named.chain(self.found.values().map(|column| &column.name));
        !taken.any(|name| name.eq_ignore_ascii_case(&column.name))
    }

    fn find<'a>(&self, catalog: &'a Catalog, ours: &str, names: &str) -> Option<&'a Column> {
        let free = || catalog.columns.iter().filter(|column| self.is_free(column));
        let fits = |column: &&Column| catalog.misfit(ours, column).is_none();
        let named = |names: &str| -> Vec<&Column> {
            let with = |name| free().filter(move |column| squeezed(&column.name) == name);
            names.split(' ').flat_map(with).collect()
        };
        let (usual, flags) = (named(names), named(FLAGS));
        match ours {
            "id" => free()
                .filter(|column| column.is_numbered)
                .chain(usual)
                .find(fits),
            // Without these it would send the wrong rows, so one that does not fit is refused.
            "status" => usual
                .into_iter()
                .chain(flags.into_iter().filter(|c| c.is_numeric()))
                .next(),
            "processed_at" => usual.into_iter().chain(flags).next(),
            "scheduled_at" => usual.into_iter().next(),
            "aggregate_id" => usual.into_iter().find(fits).or_else(|| {
                let is_key = |column: &&Column| {
                    column.name.ends_with("_id") && catalog.unique_index(column).is_none()
                };
                let is_indexed = |column: &&Column| {
                    catalog
                        .indexes
                        .iter()
                        .any(|index| index.starts_with(column))
                };
                let keys = || free().filter(is_key).filter(fits);
                keys()
                    .find(is_indexed)
                    .or(keys().next().filter(|_| keys().count() == 1))
            }),
            _ => usual.into_iter().find(fits),
        }
    }

    fn columns(&mut self, catalog: &Catalog) {
        for (ours, names) in NAMES {
            if let Some(name) = self.source.columns.get(ours) {
                self.found
                    .extend(catalog.column(name).map(|column| (ours, column.clone())));
                continue;
            }
            let found = self.find(catalog, ours, names);
            let (theirs, remark) = match (found, catalog.column(ours)) {
                (Some(column), _) if ours == "version" => (
                    column.name.as_str(),
                    r#"to be a lock, which updates raise; else set "" here"#.into(),
                ),
                (Some(column), _) if column.name.eq_ignore_ascii_case(ours) => ("", String::new()),
                (Some(column), _) if ours == "id" => {
                    (column.name.as_str(), "to give the order".into())
                }
                (Some(column), _) => (column.name.as_str(), "from its name".into()),
                (None, Some(namesake)) if !["id", "event_type", "payload"].contains(&ours) => {
                    let why = catalog.misfit(ours, namesake).unwrap_or("is in use".into());
                    (
                        "",
                        format!("to be none, because {ours} {}", why.escape_debug()),
                    )
                }
                (None, _) => continue,
            };
            self.found
                .extend(found.map(|column| (ours, column.clone())));
            if !remark.is_empty() {
                self.source
                    .columns
                    .insert(ours.to_owned(), theirs.to_owned());
                self.remarks.insert(format!("columns.{ours}"), remark);
            }
        }
    }

    fn set_words(&mut self, status: Status, words: Vec<String>, remark: &str) {
        if let Entry::Vacant(entry) = self.source.statuses.entry(status) {
            entry.insert(words);
            self.remarks.insert(
                format!("statuses.{status}").to_lowercase(),
                remark.to_owned(),
            );
        }
    }

    /// `seen` has the values that the rows have.
    fn statuses(&mut self, column: &Column, mut seen: Vec<String>) {
        if column.is_numeric() {
            // Other numbers could mean anything.
            if FLAGS.split(' ').any(|flag| flag == squeezed(&column.name)) {
                self.set_words(Pending, vec!["0".into()], "from the column's name");
                self.set_words(Completed, vec!["1".into()], "from the column's name");
            }
            return;
        }
        // MySQL gives a default without quotes.
        let default = column.default.as_deref().filter(|text| *text != "NULL");
        seen.extend(default.map(|text| quoted_words(text).pop().unwrap_or(text.to_owned())));
        seen.extend(column.labels.iter().cloned());
        seen.sort_unstable();
        seen.dedup();
        let is_lower = seen
            .iter()
            .any(|word| word.to_uppercase() != *word && word.to_lowercase() == *word);
        seen.retain(|word| {
            !self
                .source
                .statuses
                .values()
                .flatten()
                .any(|set| set == word)
        });
        for (status, usual) in WORDS {
            let spellings = |usual: &str| {
                seen.extract_if(.., |word| squeezed(word) == usual)
                    .collect::<Vec<_>>()
            };
            let words: Vec<_> = usual.split(' ').flat_map(spellings).collect();
            if !words.is_empty() {
                self.set_words(status, words, "from the table's words");
            }
        }
        // A word that is not understood may well be the one for sent rows.
        if !seen.is_empty() {
            self.set_words(Completed, Vec::new(), "");
        }
        let sent = self
            .found
            .get("processed_at")
            .map(|time| squeezed(&time.name));
        let is_named_so = |word: &&str| sent.as_ref().is_some_and(|name| name.starts_with(*word));
        let sent = ["sent", "published", "delivered"]
            .into_iter()
            .find(is_named_so);
        for (status, word) in [
            (Pending, "pending"),
            (Completed, sent.unwrap_or("completed")),
            (Failed, "failed"),
        ] {
            let word = if is_lower {
                word.to_owned()
            } else {
                word.to_uppercase()
            };
            let words = Vec::from_iter(can_hold(column, &word).then_some(word));
            self.set_words(status, words, "blindly, since no row shows it");
        }
    }

    fn aggregate_type(&mut self, table: &str, event_types: &[String]) {
        let key = self
            .found
            .get("aggregate_id")
            .and_then(|column| column.name.strip_suffix("_id"));
        let mut starts: Vec<_> = event_types
            .iter()
            .filter_map(|name| name.split(['_', '.']).next())
            .collect();
        starts.dedup();
        let (name, remark) = match (key, starts.as_slice()) {
            (Some(key), _) if !["aggregate", "entity"].contains(&key) => {
                (key, "from the aggregate's column")
            }
            (_, [start])
                if event_types[0] != *start
                    && Source::default()
                        .aggregate_type(start)
                        .problems()
                        .is_empty() =>
            {
                (*start, "from the event types")
            }
            _ => (table, "from the table's name"),
        };
        self.source.aggregate_type = Some(name.to_uppercase());
        self.remarks.insert("aggregate_type".into(), remark.into());
    }
}

impl SqlStore {
    pub async fn adopt(mut self) -> Result<Adoption> {
        let adoption = self.guess().await;
        self.connection.close().await;
        adoption
    }

    async fn guess(&mut self) -> Result<Adoption> {
        self.require_utf8().await?;
        let mut catalog = self.catalog().await?;
        let mut guess = Guess {
            source: self.table.source().cloned().unwrap_or_default(),
            remarks: BTreeMap::new(),
            found: BTreeMap::new(),
        };
        guess.columns(&catalog);
        let usable = |ours| {
            guess
                .found
                .get(ours)
                .filter(|column| catalog.misfit(ours, column).is_none())
                .cloned()
        };
        let (status, event_type) = (usable("status"), usable("event_type"));
        if let Some(column) = status {
            let seen = self.values_of(&column).await?;
            guess.statuses(&column, seen.into_iter().flatten().collect());
        }
        if let Some(column) = event_type
            && guess.source.aggregate_type.is_none()
            && !guess.found.contains_key("aggregate_type")
        {
            let seen: Vec<_> = self
                .values_of(&column)
                .await?
                .into_iter()
                .flatten()
                .collect();
            guess.aggregate_type(self.table.as_str(), &seen);
        }
        if guess.source.time_zone.is_none() {
            guess.source.time_zone = Some("UTC".into());
            let is_local = |(ours, column): (&&str, &Column)| {
                ours.ends_with("_at") && column.kind != Kind::Instant
            };
            if guess.found.iter().any(is_local) {
                let remark = r#"blindly; for local times name their zone, as in "Asia/Seoul""#;
                guess.remarks.insert("time_zone".into(), remark.into());
            }
        }
        let unused = catalog
            .columns
            .iter()
            .filter(|column| guess.is_free(column) && column.name != ROWID);
        let unused: Vec<_> = unused.map(|column| format!("{:?}", column.name)).collect();

        let Guess {
            mut source,
            remarks,
            found,
        } = guess;
        let additions = Additions::new(&mut catalog, &mut source, |ours| found.contains_key(ours));
        let layout = Layout::new(&catalog, &source, false)?;
        let (alter, mut findings) = (additions.sql(&layout), additions.findings(&layout));
        findings.extend(match alter {
            Some(_) => layout.advice(),
            None => self.adopted_findings(&layout).await?,
        });
        if !unused.is_empty() {
            let text = format!(
                "these columns are neither read nor written: {}",
                unused.join(", ")
            );
            let remedy = "name one under source.columns if it tells whether or when to send";
            findings.push(Finding::new(SOURCE, Severity::Advice, text, remedy));
        }
        Ok(Adoption {
            source,
            guesses: remarks,
            alter,
            findings,
        })
    }
}
