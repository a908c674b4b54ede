//! Checks the server's version, and the settings that put messages at risk or slow the relay.

use std::collections::BTreeMap;

use sendoff_core::limits;

use crate::Severity::{Advice, Problem, Warning};
use crate::db::{Connection, Dialect};
use crate::error::Result;
use crate::{Finding, Severity};

const CHECK: &str = "settings";
const MAY_LOSE: &str = "a crash can lose commits whose messages were already sent";

/// Values by name. A setting that the server does not have reads as empty.
struct Settings(BTreeMap<String, String>);

impl Settings {
    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn is(&self, name: &str, values: &[&str]) -> bool {
        (values.iter()).any(|value| self.get(name).eq_ignore_ascii_case(value))
    }
}

struct Rule {
    name: &'static str,
    is_broken: fn(&Settings, &str) -> bool,
    severity: Severity,
    effect: &'static str,
    remedy: &'static str,
}

const MYSQL: &[Rule] = &[
    Rule {
        name: "read_only",
        is_broken: |all, name| !all.is(name, &["OFF", ""]),
        severity: Problem,
        effect: "no relay can record its deliveries",
        remedy: "connect to the primary",
    },
    Rule {
        name: "innodb_read_only",
        is_broken: |all, name| all.is(name, &["ON"]),
        severity: Problem,
        effect: "no relay can record its deliveries",
        remedy: "connect to the writer; on Aurora, that is the cluster's endpoint",
    },
    Rule {
        name: "transaction_read_only",
        is_broken: |all, name| all.is(name, &["ON"]),
        severity: Problem,
        effect: "no relay can record its deliveries",
        remedy: "set it to OFF, or connect to the primary",
    },
    Rule {
        name: "binlog_format",
        is_broken: |all, name| all.is("log_bin", &["ON"]) && all.is(name, &["STATEMENT"]),
        severity: Problem,
        effect: "InnoDB refuses the relay's READ COMMITTED writes",
        remedy: "set it to ROW or MIXED",
    },
    Rule {
        name: "innodb_flush_log_at_trx_commit",
        is_broken: |all, name| all.is(name, &["0", "2"]),
        severity: Warning,
        effect: MAY_LOSE,
        remedy: "set it to 1",
    },
    Rule {
        name: "sync_binlog",
        is_broken: |all, name| all.is("log_bin", &["ON"]) && !all.is(name, &["1"]),
        severity: Warning,
        effect: MAY_LOSE,
        remedy: "set it to 1",
    },
    Rule {
        name: "max_allowed_packet",
        is_broken: |all, name| {
            (all.get(name).parse()).is_ok_and(|bytes: usize| bytes <= limits::PAYLOAD_BYTES)
        },
        severity: Advice,
        effect: "the largest payloads, of 16 MiB, do not fit",
        remedy: "set it to 64M if your payloads come near that size",
    },
];

/// These matter only for a table that is polled, because a healthy message of the log has no status.
const MYSQL_POLLING: &[Rule] = &[Rule {
    name: "binlog_row_image",
    is_broken: |all, name| all.is("log_bin", &["ON"]) && all.is(name, &["FULL"]),
    severity: Advice,
    effect: "each change of a message's status writes two more copies of its payload to the binary log",
    remedy: "set it to NOBLOB or MINIMAL, unless change capture or flashback needs whole rows",
}];

const POSTGRES: &[Rule] = &[
    Rule {
        name: "transaction_read_only",
        is_broken: |all, name| all.is(name, &["on"]),
        severity: Problem,
        effect: "no relay can record its deliveries",
        remedy: "connect to the primary",
    },
    Rule {
        name: "fsync",
        is_broken: |all, name| all.is(name, &["off"]),
        severity: Warning,
        effect: MAY_LOSE,
        remedy: "set it to on",
    },
    Rule {
        name: "synchronous_commit",
        is_broken: |all, name| all.is(name, &["off"]),
        severity: Warning,
        effect: MAY_LOSE,
        remedy: "set it to on",
    },
    Rule {
        name: "autovacuum",
        is_broken: |all, name| all.is(name, &["off"]),
        severity: Warning,
        effect: "the outbox grows and its scans slow down",
        remedy: "set it to on",
    },
    Rule {
        name: "track_counts",
        is_broken: |all, name| all.is(name, &["off"]),
        severity: Warning,
        effect: "autovacuum never processes the outbox",
        remedy: "set it to on",
    },
];

const SQLITE: &[Rule] = &[Rule {
    name: "journal_mode",
    is_broken: |all, name| !all.is(name, &["wal"]),
    severity: Warning,
    effect: "the relay's reads and the application's writes wait for each other",
    remedy: "run PRAGMA journal_mode = WAL, and make sure that no connection sets another mode",
}];

pub(super) async fn check(connection: &mut Connection) -> Result<Vec<Finding>> {
    let sql = match connection.dialect {
        Dialect::MySql | Dialect::MariaDb => "SHOW GLOBAL VARIABLES",
        Dialect::Postgres => {
            "SELECT name, setting FROM pg_settings \
             UNION ALL SELECT 'version', current_setting('server_version')"
        }
        Dialect::Sqlite => {
            "SELECT 'journal_mode', journal_mode FROM pragma_journal_mode \
             UNION ALL SELECT 'version', sqlite_version()"
        }
    };
    let pairs = connection.fetch(sql.to_owned(), |row| {
        // The value of a setting that no rule uses may not be UTF-8.
        let value = row.text(1).unwrap_or_default();
        Ok((row.text(0)?.to_owned(), value.to_owned()))
    });
    let settings = Settings(pairs.await?.into_iter().collect());
    let address = connection.address();
    let mut findings = vec![version(
        connection.dialect,
        settings.get("version"),
        &address,
    )];
    let rules = rules(connection.dialect, connection.table.reads_log());
    findings.extend(apply_rules(rules, &settings));
    Ok(findings)
}

fn version(dialect: Dialect, version: &str, address: &str) -> Finding {
    let (name, oldest) = (
        dialect.definition().name,
        dialect.definition().oldest_version,
    );
    let numbers = version.split(|c: char| !c.is_ascii_digit());
    let numbers: Vec<u32> = numbers.map_while(|number| number.parse().ok()).collect();
    let text = format!("{address} is {name} {version}");
    if numbers.as_slice() >= oldest {
        return Finding::ok("database", text);
    }
    let oldest: Vec<_> = oldest.iter().map(u32::to_string).collect();
    let remedy = format!("upgrade it to {} or later", oldest.join("."));
    Finding::new("database", Problem, text, remedy)
}

fn rules(dialect: Dialect, reads_log: bool) -> &'static [&'static [Rule]] {
    match dialect {
        Dialect::MySql | Dialect::MariaDb if reads_log => &[MYSQL],
        Dialect::MySql | Dialect::MariaDb => &[MYSQL, MYSQL_POLLING],
        Dialect::Postgres => &[POSTGRES],
        Dialect::Sqlite => &[SQLITE],
    }
}

fn apply_rules(rules: &[&[Rule]], settings: &Settings) -> Vec<Finding> {
    let rules = rules.iter().copied().flatten();
    let broken = rules.filter(|rule| (rule.is_broken)(settings, rule.name));
    let mut findings: Vec<_> = broken
        .map(|rule| {
            let (name, value) = (rule.name, settings.get(rule.name));
            let text = format!("{name} is {value}, so {}", rule.effect);
            Finding::new(CHECK, rule.severity, text, rule.remedy)
        })
        .collect();
    if findings.is_empty() {
        findings.push(Finding::ok(CHECK, "the server's settings suit an outbox"));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first word of each finding that is not ok, which is its setting's name.
    fn flagged(dialect: Dialect, settings: &str) -> Vec<String> {
        let pairs = settings.split(' ').filter_map(|pair| pair.split_once('='));
        let settings = Settings(pairs.map(|(k, v)| (k.into(), v.into())).collect());
        let findings = apply_rules(rules(dialect, false), &settings).into_iter();
        let flagged = findings.filter(|finding| finding.severity != Severity::Ok);
        let name = |finding: Finding| finding.text.split(' ').next().unwrap().to_owned();
        flagged.map(name).collect()
    }

    #[test]
    fn the_binary_logs_settings_matter_only_while_it_is_on() {
        let lax = "sync_binlog=0 binlog_format=STATEMENT binlog_row_image=FULL";
        assert_eq!(
            flagged(Dialect::MySql, &format!("log_bin=ON {lax}")),
            ["binlog_format", "sync_binlog", "binlog_row_image"]
        );
        assert!(flagged(Dialect::MySql, &format!("log_bin=OFF {lax}")).is_empty());
    }

    #[test]
    fn each_other_rule_tells_a_good_value_from_a_bad_one() {
        for (dialect, name, good, bad) in [
            (Dialect::MySql, "read_only", "OFF", "ON"),
            (Dialect::MySql, "innodb_read_only", "OFF", "ON"),
            (Dialect::MySql, "transaction_read_only", "OFF", "ON"),
            (Dialect::MySql, "innodb_flush_log_at_trx_commit", "1", "2"),
            (Dialect::MySql, "max_allowed_packet", "67108864", "16777216"),
            (Dialect::Postgres, "transaction_read_only", "off", "on"),
            (Dialect::Postgres, "fsync", "on", "off"),
            (Dialect::Postgres, "synchronous_commit", "local", "off"),
            (Dialect::Postgres, "autovacuum", "on", "off"),
            (Dialect::Postgres, "track_counts", "on", "off"),
            (Dialect::Sqlite, "journal_mode", "wal", "delete"),
        ] {
            assert!(flagged(dialect, &format!("{name}={good}")).is_empty());
            assert_eq!(flagged(dialect, &format!("{name}={bad}")), [name]);
        }
    }

    #[test]
    fn a_version_is_compared_by_its_numbers() {
        for (dialect, text, severity) in [
            (Dialect::MySql, "8.0.20-log", Problem),
            (Dialect::MySql, "8.0.21", Severity::Ok),
            (Dialect::MariaDb, "10.6.18-MariaDB", Problem),
            (Dialect::MariaDb, "11.4.2-MariaDB-1", Severity::Ok),
            (Dialect::Postgres, "9.6.24", Problem),
            (Dialect::Postgres, "18beta1", Severity::Ok),
        ] {
            assert_eq!(version(dialect, text, "db").severity, severity, "{text}");
        }
    }
}
