//! Guesses a source from a table's names, types and rows. What is set already stays.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::Layout;
use super::advice::SOURCE;
use super::alter::Additions;
use super::catalog::{Catalog, ROWID};
use super::column::{Column, Kind, quoted_words};
use super::words::can_hold;
use super::zone::ObservedOffset;
use crate::Status::{self, Completed, Failed, Pending, Processing};
use crate::error::Result;
use crate::store::sql::SqlStore;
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

fn max_retries_remark(column: &Column) -> String {
    match column.unset_max_retries() {
        Some(usual) => format!("to override [retry] in rows where it is not {usual}"),
        None => "to override [retry] in rows where it is not null".into(),
    }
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
                (Some(column), _) if ours == "version" && catalog.is_indexed(column) => {
                    self.leave_out(ours, "an index has it, so it is no lock");
                    continue;
                }
                (Some(column), _) if ours == "version" => (
                    column.name.as_str(),
                    r#"to be a lock, which updates raise; else set "" here"#.into(),
                ),
                (Some(column), _) if ours == "max_retries" => {
                    (column.name.as_str(), max_retries_remark(column))
                }
                (Some(column), _) if column.name.eq_ignore_ascii_case(ours) => {
                    (column.name.as_str(), String::new())
                }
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
            self.source
                .columns
                .insert(ours.to_owned(), theirs.to_owned());
            if !remark.is_empty() {
                self.remarks.insert(format!("columns.{ours}"), remark);
            }
        }
    }

    fn leave_out(&mut self, ours: &str, reason: &str) {
        self.found.remove(ours);
        self.source.columns.insert(ours.to_owned(), String::new());
        let remark = format!("to be none, because {reason}");
        self.remarks.insert(format!("columns.{ours}"), remark);
    }

    /// The column for one of ours, unless the user has named it.
    fn guessed(&self, ours: &str) -> Option<Column> {
        let is_guess = self.remarks.contains_key(&format!("columns.{ours}"));
        self.found.get(ours).filter(|_| is_guess).cloned()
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

    /// Sets the zone if the rows show it. Otherwise tells the user to, if the table needs one.
    fn time_zone(&mut self, layout: &Layout, observed: Option<ObservedOffset>) -> Option<Finding> {
        let is_local = |(ours, column): (&&str, &Column)| {
            ours.ends_with("_at") && column.kind != Kind::Instant
        };
        if self.source.time_zone.is_some() || !self.found.iter().any(is_local) {
            return None;
        }
        let schedule = layout.zoneless_schedule();
        let evidence = match observed {
            None => "the rows do not show their time zone".to_owned(),
            Some(observed) => {
                let label = observed.label();
                if let Some(name) = observed.zone_name(schedule.is_some()) {
                    self.source.time_zone = Some(name);
                    let remark = format!("from the newest row, which is at {label}");
                    self.remarks.insert("time_zone".into(), remark);
                    return None;
                }
                format!(
                    "the newest row is at {label}, which does not tell its daylight saving rules"
                )
            }
        };
        let (severity, outcome) = match schedule {
            Some(column) => (
                Severity::Problem,
                format!("{} cannot be read without one", column.name),
            ),
            None => (Severity::Advice, "times are taken as UTC".to_owned()),
        };
        let remedy = r#"set source.time_zone to the zone that the application writes in, such as "UTC" or "America/New_York""#;
        let text = format!("{evidence}, and {outcome}");
        Some(Finding::new(SOURCE, severity, text, remedy))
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
            source: self.connection.table.source().cloned().unwrap_or_default(),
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
            guess.aggregate_type(self.connection.table.as_str(), &seen);
        }
        let additions = Additions::new(&mut catalog, &mut guess.source, |ours| {
            guess.found.contains_key(ours)
        });
        let layout = Layout::new(&catalog, &guess.source, false)?;
        let alter = additions.sql(&layout);
        // The rows cannot be read through a layout that has columns which are yet to be added.
        let mut observed = None;
        if alter.is_none() {
            self.check_against_rows(&mut guess, &layout).await?;
            observed = self.observed_offset(&layout).await?;
        }
        let missing_zone = guess.time_zone(&layout, observed);

        let layout = Layout::new(&catalog, &guess.source, false)?;
        let mut findings = Vec::from_iter(missing_zone);
        findings.extend(additions.findings(&layout));
        findings.extend(match alter {
            Some(_) => layout.advice(),
            None => self.adopted_findings(&layout).await?,
        });
        let unused = catalog
            .columns
            .iter()
            .filter(|column| guess.is_free(column) && column.name != ROWID);
        let unused: Vec<_> = unused.map(|column| format!("{:?}", column.name)).collect();
        if !unused.is_empty() {
            let text = format!(
                "these columns are neither read nor written: {}",
                unused.join(", ")
            );
            let remedy = "name one under source.columns if it tells whether or when to send";
            findings.push(Finding::new(SOURCE, Severity::Advice, text, remedy));
        }
        Ok(Adoption {
            source: guess.source,
            guesses: guess.remarks,
            alter,
            findings,
        })
    }

    /// Takes back the columns whose names mislead, as their values show.
    async fn check_against_rows(&mut self, guess: &mut Guess, layout: &Layout) -> Result<()> {
        if let Some(limit) = guess.guessed("max_retries")
            && !limit.is_nullable
            && limit.default.is_none()
            && let [Some(only)] = self.values_of(&limit).await?.as_slice()
            && only.parse().ok() != limit.unset_max_retries()
        {
            let reason = format!("every row has {only}; set retry.max_retries to keep that");
            guess.leave_out("max_retries", &reason);
        }
        if let Some(version) = guess.guessed("version") {
            // A lock's counter is the same in all rows that no worker has updated.
            let tried = layout.signs_of_an_attempt().into_iter();
            let untried = tried.map(|sign| format!(" AND CASE WHEN {sign} THEN 1 ELSE 0 END = 0"));
            let condition = layout.says(&[Pending]) + &untried.collect::<String>();
            if self.values_where(layout, &version, &condition).await?.len() > 1 {
                guess.leave_out("version", "new rows differ in it, so it is no lock");
            }
        }
        Ok(())
    }
}
