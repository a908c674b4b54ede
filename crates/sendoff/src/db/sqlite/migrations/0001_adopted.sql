-- What the adopted table has no column or word for. Times are microseconds since 1970.
CREATE TABLE IF NOT EXISTS "{table}_outcomes" (
  row_id BIGINT PRIMARY KEY,
  message_id TEXT NOT NULL,
  status TEXT NOT NULL,
  retry_count BIGINT NOT NULL,
  seen_at BIGINT NOT NULL,
  processed_at BIGINT,
  error TEXT,
  routed_to TEXT
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS {table}_outcomes_by_status ON "{table}_outcomes" (status, processed_at);

CREATE TABLE IF NOT EXISTS "{table}_archive" AS SELECT * FROM "{table}" WHERE 1 = 0;
