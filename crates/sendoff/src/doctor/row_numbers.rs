//! Order comes from row numbers, so a row that is inserted later must get a higher one.

use crate::db::Dialect;
use crate::error::{Error, ErrorKind, Result};
use crate::store::sql::SqlStore;
use crate::store::{ClusterRows, Session};
use crate::{Finding, Severity};

const CHECK: &str = "order";
const UNORDERED: &str = "set `ordered = false` for every destination";

/// They answer as MySQL or PostgreSQL, and each of their nodes numbers rows by itself. Each is
/// known by a part of its version, or of the names of the extensions that follow that.
const CLUSTERS: [(&str, &str); 7] = [
    ("-TiDB-", "TiDB"),
    ("OceanBase", "OceanBase"),
    ("CockroachDB", "CockroachDB"),
    ("-YB-", "YugabyteDB"),
    ("[bdr]", "a cluster of BDR"),
    ("[pgactive]", "a cluster of pgactive"),
    ("[spock]", "a cluster of Spock"),
];

/// Why row numbers may not rise, and what to do.
struct Doubt {
    cause: String,
    remedy: String,
}

impl SqlStore {
    /// For a relay that has an ordered destination.
    pub async fn require_rising_rows(mut self) -> Result<()> {
        let doubt = self.doubt().await;
        self.close().await;
        doubt?.map_or(Ok(()), |Doubt { cause, remedy }| {
            Err(Error::new(
                ErrorKind::Database,
                format!("{cause}; {remedy}"),
            ))
        })
    }

    pub(crate) async fn row_numbers(&mut self) -> Result<Vec<Finding>> {
        let Some(Doubt { cause, remedy }) = self.doubt().await? else {
            return Ok(Vec::new());
        };
        let cluster = self.cluster().await?;
        let ordered: Vec<_> = cluster.registered().map(|row| row.rules.ordered).collect();
        // One that is still to be registered is ordered by default.
        let matters = ordered.is_empty() || ordered.contains(&true);
        let finding = Finding::new(CHECK, Severity::Problem, cause, remedy);
        Ok(matters.then_some(finding).into_iter().collect())
    }

    async fn doubt(&mut self) -> Result<Option<Doubt>> {
        self.connection.connect().await?;
        let doubt = match self.dialect() {
            Dialect::MySql | Dialect::MariaDb => {
                match self.distributed_engine("SELECT VERSION()").await? {
                    None => self.several_writers().await?,
                    found => found,
                }
            }
            Dialect::Postgres => {
                let sql =
                    "SELECT version() UNION ALL SELECT concat('[', extname, ']') FROM pg_extension";
                match self.distributed_engine(sql).await? {
                    None => self.unfit_sequence().await?,
                    found => found,
                }
            }
            Dialect::Sqlite => None,
        };
        Ok(doubt.map(|Doubt { cause, remedy }| Doubt {
            cause: format!(
                "the messages of {} cannot be kept in order: {cause}",
                self.connection.table
            ),
            remedy: format!("{remedy}, or {UNORDERED}"),
        }))
    }

    async fn distributed_engine(&mut self, sql: &str) -> Result<Option<Doubt>> {
        let about = self.texts(sql.to_owned()).await?.concat();
        Ok(cluster_of(&about).map(|name| Doubt {
            cause: format!("the database is {name}, whose nodes each number rows by themselves"),
            remedy: "keep the outbox on a database with one writer".to_owned(),
        }))
    }

    /// Writers keep out of each other's numbers by taking steps. Galera and multi-primary Group
    /// Replication set the step by themselves, and circular replication needs it set by hand.
    async fn several_writers(&mut self) -> Result<Option<Doubt>> {
        let sql = "SELECT @@global.auto_increment_increment".to_owned();
        let step = self.connection.fetch(sql, |row| row.int(0)).await?.pop();
        Ok(step.filter(|&step| step > 1).map(|step| Doubt {
            cause: format!(
                "auto_increment_increment is {step}, as where several servers take writes \
                 and each numbers rows by itself"
            ),
            remedy:
                "send all writes to one server and SET GLOBAL auto_increment_increment = 1 there \
                     (on Galera, with wsrep_auto_increment_control off)"
                    .to_owned(),
        }))
    }

    /// The column's sequence is its own, or any that its default calls.
    async fn unfit_sequence(&mut self) -> Result<Option<Doubt>> {
        let layout = self.fit().await?;
        let column = layout.map_or(self.dialect().quote("id"), |layout| layout.row_column());
        let sql = format!(
            "SELECT CAST(a.attname AS text), CAST(CAST(s.seqrelid AS regclass) AS text), s.seqcache, s.seqincrement \
             FROM pg_attribute a JOIN pg_sequence s ON \
               s.seqrelid = to_regclass(pg_get_serial_sequence('{name}', a.attname)) OR s.seqrelid IN ( \
                 SELECT p.refobjid FROM pg_attrdef d JOIN pg_depend p ON p.objid = d.oid \
                 WHERE p.classid = to_regclass('pg_attrdef') AND d.adrelid = a.attrelid AND d.adnum = a.attnum) \
             WHERE a.attrelid = to_regclass('{name}') AND a.attnum > 0 AND NOT a.attisdropped \
             AND (s.seqcache > 1 OR s.seqincrement < 0)",
            name = self.name("")
        );
        let dialect = self.dialect();
        let doubts = self.connection.fetch(sql, |row| {
            let (sequence, cache, step) = (row.text(1)?, row.int(2)?, row.int(3)?);
            let (fault, mend) = match step < 0 {
                true => ("counts down".to_owned(), "INCREMENT 1 NO MAXVALUE"),
                false => (
                    format!("has CACHE {cache}, so each connection numbers rows by itself"),
                    "CACHE 1",
                ),
            };
            let doubt = Doubt {
                cause: format!("its sequence {sequence} {fault}"),
                remedy: format!("run ALTER SEQUENCE {sequence} {mend}"),
            };
            Ok((dialect.quote(row.text(0)?) == column).then_some(doubt))
        });
        Ok(doubts.await?.into_iter().flatten().next())
    }
}

fn cluster_of(about: &str) -> Option<&'static str> {
    let found = CLUSTERS.iter().find(|(mark, _)| about.contains(mark));
    found.map(|(_, name)| *name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_is_known_by_its_version_or_its_extension() {
        for (about, name) in [
            ("8.0.11-TiDB-v8.5.0", Some("TiDB")),
            ("CockroachDB CCL v24.3.1 (x86_64)", Some("CockroachDB")),
            ("PostgreSQL 15.2-YB-2.25.0.0-b0", Some("YugabyteDB")),
            (
                "PostgreSQL 17.2[plpgsql][spock]",
                Some("a cluster of Spock"),
            ),
            ("PostgreSQL 17.2[plpgsql][citus]", None),
            ("11.4.2-MariaDB-1", None),
        ] {
            assert_eq!(cluster_of(about), name, "{about}");
        }
    }
}
