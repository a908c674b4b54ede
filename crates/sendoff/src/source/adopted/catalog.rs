//! What the database says of a table: its columns, indexes and checks.

use super::column::{Column, Kind, allowed_words};
use crate::Table;
use crate::db::Dialect;
use crate::db::driver::Row;
use crate::error::{Error, ErrorKind, Result};
use crate::store::sql::SqlStore;

/// SQLite's own row number, which no catalog lists.
pub(super) const ROWID: &str = "rowid";

pub(super) struct Catalog {
    pub dialect: Dialect,
    pub table: Table,
    pub columns: Vec<Column>,
    pub indexes: Vec<Index>,
    /// MySQL's storage engine.
    pub engine: Option<String>,
}

pub(super) struct Index {
    pub name: String,
    /// An expression's name is empty.
    pub columns: Vec<String>,
    pub is_unique: bool,
    /// The condition of a partial index.
    pub only_where: Option<String>,
}

impl Index {
    pub fn on(name: &str, columns: &[&str], is_unique: bool) -> Self {
        Self {
            name: name.to_owned(),
            columns: columns.iter().map(|&name| name.to_owned()).collect(),
            is_unique,
            only_where: None,
        }
    }

    pub fn has_at(&self, place: usize, column: &Column) -> bool {
        self.columns.get(place) == Some(&column.name)
    }

    /// Whether it finds every row by this column.
    pub fn starts_with(&self, column: &Column) -> bool {
        self.has_at(0, column) && self.only_where.is_none()
    }
}

impl Catalog {
    pub fn column(&self, name: &str) -> Option<&Column> {
        let all = || self.columns.iter();
        (all().find(|column| column.name == name))
            .or_else(|| all().find(|column| column.name.eq_ignore_ascii_case(name)))
    }

    pub fn is_indexed(&self, column: &Column) -> bool {
        (self.indexes.iter()).any(|index| index.columns.contains(&column.name))
    }

    /// The index that finds one row by a column.
    pub fn unique_index(&self, column: &Column) -> Option<&Index> {
        let leading = self.indexes.iter().filter(|ix| ix.starts_with(column));
        // A partitioned table's key also has the column that it is partitioned by.
        let unique =
            leading.filter(|ix| column.is_numbered || ix.is_unique && ix.columns.len() == 1);
        unique.max_by_key(|index| (index.name == "PRIMARY", index.is_unique))
    }

    /// Why a column cannot serve as one of ours. The text continues the column's name.
    pub fn misfit(&self, ours: &str, column: &Column) -> Option<String> {
        // SQLite has no type for times.
        let may_be_time = self.dialect == Dialect::Sqlite && column.kind == Kind::Text;
        if let Some(wanted) = column.wanted_type(ours)
            && !(may_be_time && ours.ends_with("_at"))
        {
            let declared = &column.declared;
            return Some(format!("has the type {declared}, and must be {wanted}"));
        }
        let why = match ours {
            "id" | "message_id" if self.unique_index(column).is_none() => "has no unique index",
            "id" if column.is_nullable => "can be null",
            "created_at" | "scheduled_at" if column.changes_itself => "changes at every update",
            _ => return None,
        };
        Some(why.to_owned())
    }

    /// A refusal of the table. The error's text must end with what to do.
    pub fn unfit(&self, reasons: &[String]) -> Error {
        let text = match reasons {
            [reason] => format!("cannot relay from {}: {reason}", self.table),
            _ => format!(
                "cannot relay from {}:\n  {}",
                self.table,
                reasons.join("\n  ")
            ),
        };
        Error::new(ErrorKind::UnfitTable, text)
    }
}

impl SqlStore {
    pub(super) async fn catalog(&mut self) -> Result<Catalog> {
        let columns = self.columns_of("").await?;
        let mut catalog = Catalog {
            dialect: self.dialect(),
            table: self.connection.table.clone(),
            columns,
            indexes: self.indexes_with_columns().await?,
            engine: None,
        };
        if catalog.columns.is_empty() {
            return Err(catalog.unfit(&[format!(
                "the database {} has no such table; check its name, and this user's rights on it",
                self.connection.address()
            )]));
        }
        if ["idempotency_key", "routed_to"].map(|name| catalog.column(name).is_some()) == [true; 2]
        {
            let reason = "Sendoff made it, so it needs no adopting; use it without a [source]";
            return Err(catalog.unfit(&[reason.to_owned()]));
        }
        let (table, quoted) = (self.connection.table.clone(), self.name(""));
        let mut checks = self.texts(match catalog.dialect {
            Dialect::MySql => format!(
                "SELECT c.check_clause FROM information_schema.table_constraints t \
                 JOIN information_schema.check_constraints c USING (constraint_schema, constraint_name) \
                 WHERE t.table_schema = DATABASE() AND t.table_name = '{table}'"
            ),
            Dialect::MariaDb => format!(
                "SELECT check_clause FROM information_schema.check_constraints \
                 WHERE constraint_schema = DATABASE() AND table_name = '{table}'"
            ),
            Dialect::Postgres => format!(
                "SELECT pg_get_constraintdef(oid) FROM pg_constraint \
                 WHERE conrelid = to_regclass('{quoted}') AND contype = 'c'"
            ),
            Dialect::Sqlite => format!("SELECT sql FROM sqlite_master WHERE lower(name) = '{table}'"),
        })
        .await?;
        if catalog.dialect == Dialect::Sqlite {
            let definition = checks.concat();
            add_rowid(&mut catalog, &definition);
            checks = checks_in(&definition);
        } else if catalog.dialect.is_mysql() {
            let sql = format!(
                "SELECT engine FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = '{table}'"
            );
            catalog.engine = self.texts(sql).await?.pop();
        }
        for (name, words) in checks.iter().filter_map(|check| allowed_words(check)) {
            let is_it = |column: &&mut Column| column.name.to_lowercase() == name;
            if let Some(column) = catalog.columns.iter_mut().find(is_it) {
                column.labels = words;
            }
        }
        Ok(catalog)
    }

    /// Those of the table, or with a suffix of a side table. None if it is not there.
    pub(super) async fn columns_of(&mut self, suffix: &str) -> Result<Vec<Column>> {
        self.connection.connect().await?;
        let (dialect, table) = (self.dialect(), format!("{}{suffix}", self.connection.table));
        let sql = match dialect {
            Dialect::MySql | Dialect::MariaDb => format!(
                "SELECT column_name, column_type, is_nullable = 'YES', extra, column_default, character_set_name \
                 FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = '{table}' \
                 ORDER BY ordinal_position"
            ),
            // An enum is spelled as MySQL does, and a domain as its base type.
            Dialect::Postgres => format!(
                "SELECT CAST(a.attname AS text), CASE y.typtype WHEN 'd' THEN format_type(y.typbasetype, y.typtypmod) \
                 WHEN 'e' THEN (SELECT 'enum(' || string_agg(quote_literal(enumlabel), ',' ORDER BY enumsortorder) || ')' \
                 FROM pg_enum WHERE enumtypid = y.oid) ELSE format_type(a.atttypid, a.atttypmod) END, \
                 CAST(NOT a.attnotnull AS integer), CASE WHEN a.attidentity <> '' OR pg_get_expr(d.adbin, d.adrelid) \
                 LIKE 'nextval(%' THEN 'auto_increment' END, pg_get_expr(d.adbin, d.adrelid), NULL \
                 FROM pg_attribute a JOIN pg_type y ON y.oid = a.atttypid \
                 LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum \
                 WHERE a.attrelid = to_regclass('\"{table}\"') AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"
            ),
            Dialect::Sqlite => format!(
                "SELECT name, type, NOT (\"notnull\" OR pk), CASE WHEN pk AND lower(type) = 'integer' \
                 AND MAX(pk) OVER () = 1 THEN 'auto_increment' END, dflt_value, NULL \
                 FROM pragma_table_info('{table}') ORDER BY cid"
            ),
        };
        let read = |row: &dyn Row| {
            let extra = row.text(3)?.to_lowercase();
            Ok(Column {
                is_nullable: row.int(2)? != 0,
                is_numbered: extra.contains("auto_increment"),
                changes_itself: extra.contains("on update"),
                default: row.optional_text(4).ok().flatten().map(str::to_owned),
                is_unicode: row.optional_text(5)?.is_none_or(|set| set == "utf8mb4"),
                ..Column::new(dialect, row.text(0)?, row.text(1)?)
            })
        };
        self.connection.fetch(sql, read).await
    }

    async fn indexes_with_columns(&mut self) -> Result<Vec<Index>> {
        let table = &self.connection.table;
        let on_mysql = |is_usable: &str| {
            format!(
                "SELECT index_name, column_name, non_unique = 0, NULL FROM information_schema.statistics \
                 WHERE table_schema = DATABASE() AND table_name = '{table}' AND index_type = 'BTREE' AND {is_usable} \
                 ORDER BY index_name, seq_in_index"
            )
        };
        let sql = match self.dialect() {
            Dialect::MySql => on_mysql("is_visible = 'YES'"),
            Dialect::MariaDb => on_mysql("ignored = 'NO'"),
            Dialect::Postgres => format!(
                "SELECT CAST(c.relname AS text), CAST(a.attname AS text), CAST(i.indisunique AS integer), \
                 pg_get_expr(i.indpred, i.indrelid) FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid \
                 CROSS JOIN LATERAL unnest(CAST(i.indkey AS int2[])) WITH ORDINALITY k (attnum, place) \
                 LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum \
                 WHERE i.indrelid = to_regclass('\"{table}\"') AND i.indisvalid AND k.place <= i.indnkeyatts \
                 ORDER BY 1, k.place"
            ),
            Dialect::Sqlite => format!(
                "SELECT l.name, c.name, l.\"unique\", CASE WHEN l.partial THEN \
                 (SELECT substr(sql, instr(upper(sql), 'WHERE')) FROM sqlite_master m WHERE m.name = l.name) END \
                 FROM pragma_index_list('{table}') l, pragma_index_info(l.name) c ORDER BY 1, c.seqno"
            ),
        };
        let read = |row: &dyn Row| {
            Ok(Index {
                only_where: row.optional_text(3)?.map(str::to_owned),
                ..Index::on(row.text(0)?, &[row.text(1)?], row.int(2)? != 0)
            })
        };
        let mut indexes: Vec<Index> = Vec::new();
        for part in self.connection.fetch(sql, read).await? {
            match indexes.last_mut() {
                Some(index) if index.name == part.name => index.columns.extend(part.columns),
                _ => indexes.push(part),
            }
        }
        Ok(indexes)
    }
}

/// An `INTEGER PRIMARY KEY` is the row number under another name.
fn add_rowid(catalog: &mut Catalog, definition: &str) {
    let definition = definition.to_lowercase();
    let options = definition.rsplit(')').next().unwrap_or_default();
    if options.contains(ROWID) || !definition.starts_with("create table") {
        return;
    }
    if !catalog.columns.iter().any(|column| column.is_numbered) {
        catalog.columns.push(Column {
            is_nullable: false,
            is_numbered: true,
            ..Column::new(Dialect::Sqlite, ROWID, "INTEGER")
        });
    }
    let numbered = catalog.columns.iter().filter(|column| column.is_numbered);
    let index = |column: &Column| Index::on("PRIMARY", &[&column.name], true);
    catalog.indexes.extend(numbered.map(index));
}

/// SQLite keeps only the text of the `CREATE TABLE`.
fn checks_in(definition: &str) -> Vec<String> {
    let lower = definition.to_ascii_lowercase();
    let check = |(at, word): (usize, &str)| {
        let (rest, mut depth) = (definition[at + word.len()..].trim_start(), 0);
        let end = rest.find(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            depth == 0
        })?;
        Some(rest[..end].to_owned())
    };
    lower.match_indices("check").filter_map(check).collect()
}
