//! MySQL's SQL for adopted tables.

use crate::db::Dialect;
use crate::db::adopted::{
    AdoptedSql, ColumnKind, Renumbering, RowDeletion, RowNumbering, SentAtColumn, dollar_path,
    plain_join,
};
use crate::time::SECOND;

const TIME_TYPE: &str = "datetime(6)";

pub(crate) const SQL: AdoptedSql = AdoptedSql {
    select_columns,
    select_indexes: |table| select_indexes(table, "is_visible = 'YES'"),
    select_checks,
    lists_checks: true,
    has_schemas: true,
    select_engine: Some(select_engine),
    select_partitioning: Some(|table| {
        select_engine(table) + " AND create_options LIKE '%partitioned%'"
    }),

    special_type: |first_word, declared| match first_word {
        "bit" if declared == "bit(1)" => Some(ColumnKind::Integer),
        "timestamp" => Some(ColumnKind::Instant),
        _ => None,
    },
    has_time_types: true,
    plain_time_keeps_milliseconds: false,
    compares_without_case: true,
    has_implicit_rowid: false,

    index_hint: Some(|index| format!(" FORCE INDEX ({index})")),
    indexes_end_with_primary_key: true,
    prefers_partial_index: false,
    scan_joins_table_again: true,
    scan_needs_range: false,
    join_outcome: plain_join,
    delete_rows,

    as_text,
    as_bytes: |value, _| format!("CAST({value} AS BINARY)"),
    bytes_as_text: str::to_owned,
    json_at: |document, keys, _| {
        let (text, path) = (as_text(document), dollar_path(keys));
        as_text(&format!(
            "CASE WHEN JSON_VALID({text}) THEN JSON_EXTRACT({text}, {path}) END"
        ))
    },
    unquote_json: |json| format!("JSON_UNQUOTE(NULLIF({json}, 'null'))"),
    is_large_object: None,
    exact_collation: "utf8mb4_0900_bin",
    as_message_id: |id| format!("CAST({id} AS CHAR(36) CHARACTER SET ascii) COLLATE ascii_bin"),
    value_as_text: |kind| match kind {
        // The sum turns a BIT into its number.
        ColumnKind::Integer => "CAST(word + 0 AS CHAR)",
        _ => "word",
    },
    reads_payload_uncast: true,
    is_hex: |digits| format!("UNHEX({digits}) IS NOT NULL"),
    to_hex: |number| format!("LOWER(HEX({number}))"),
    concat: |parts| format!("CONCAT({})", parts.join(", ")),
    stored_micros: |time, kind| match kind {
        // UNIX_TIMESTAMP does not depend on the session's time zone.
        ColumnKind::Instant => {
            Dialect::MySql.integer(&format!("UNIX_TIMESTAMP({time}) * {SECOND}"))
        }
        _ => Dialect::MySql.micros(time),
    },
    has_own_offset: None,
    instant_literal: |at| format!("FROM_UNIXTIME({}.{:06})", at / SECOND, at % SECOND),
    random_seed: "CAST(CONV(HEX(RANDOM_BYTES(7)), 16, 10) AS SIGNED)",

    create_index: "CREATE INDEX",
    create_partitioned_index: "CREATE INDEX",
    time_type: TIME_TYPE,
    row_numbering: Some(RowNumbering {
        column_definition: "bigint NOT NULL AUTO_INCREMENT UNIQUE",
        add_to_partitioned: |table, row| {
            format!(
                "ALTER TABLE {table} ADD {row} bigint NOT NULL AUTO_INCREMENT, ADD KEY ({row}), ALGORITHM = COPY;"
            )
        },
        partitioned_needs_grant: false,
        add_and_renumber,
    }),
    add_sent_at,
};

fn as_text(value: &str) -> String {
    format!("CAST({value} AS CHAR CHARACTER SET utf8mb4)")
}

fn select_columns(table: &str) -> String {
    format!(
        "SELECT column_name, column_type, is_nullable = 'YES', extra, column_default, character_set_name \
         FROM information_schema.columns WHERE {table} \
         ORDER BY ordinal_position"
    )
}

pub(crate) fn select_indexes(table: &str, is_usable: &str) -> String {
    format!(
        "SELECT index_name, column_name, non_unique = 0, NULL FROM information_schema.statistics \
         WHERE {table} AND index_type = 'BTREE' AND {is_usable} \
         ORDER BY index_name, seq_in_index"
    )
}

fn select_checks(table: &str) -> String {
    format!(
        "SELECT c.check_clause FROM information_schema.table_constraints t \
         JOIN information_schema.check_constraints c USING (constraint_schema, constraint_name) \
         WHERE {table}"
    )
}

fn select_engine(table: &str) -> String {
    format!("SELECT engine FROM information_schema.tables WHERE {table}")
}

fn delete_rows(deletion: &RowDeletion) -> String {
    let (table, index) = (deletion.table, deletion.row_index);
    let has_rows = deletion.has_rows;
    format!("DELETE /*+ INDEX(t {index}) */ FROM {table} t WHERE {has_rows}")
}

fn add_and_renumber(renumbering: &Renumbering) -> String {
    let (table, row) = (renumbering.table, renumbering.row_column);
    format!(
        "LOCK TABLES {table} WRITE;\n{}\n\
         SELECT MAX({row}) INTO @last FROM {table};\n\
         UPDATE {table} SET {row} = (@last := @last + 1) {};\n\
         UNLOCK TABLES;",
        renumbering.add_column, renumbering.unsent_in_order
    )
}

fn add_sent_at(column: &SentAtColumn) -> Vec<String> {
    let (table, name) = (column.table, column.name);
    vec![
        format!("LOCK TABLES {table} WRITE;"),
        column.alter_table([
            format!("ADD {name} {TIME_TYPE} DEFAULT CURRENT_TIMESTAMP(6)"),
            format!("ADD INDEX {} {}", column.index_name, column.index),
        ]),
        format!("ALTER TABLE {table} MODIFY {name} {TIME_TYPE} NULL DEFAULT NULL;"),
        "UNLOCK TABLES;".into(),
    ]
}
