-- Producers bring their own SQLite, so this uses only functions that old versions have too.
-- CHECKs also run on UPDATE, so only pending rows pay for them.
CREATE TABLE IF NOT EXISTS "{table}" (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  message_id TEXT COLLATE NOCASE NOT NULL UNIQUE DEFAULT (printf('%08x-%04x-7%03x-%04x-%012x',
    CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) >> 16,
    CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) & 0xffff,
    random() & 0xfff, 0x8000 | (random() & 0x3fff), random() & 0xffffffffffff)),
  aggregate_type TEXT NOT NULL,
  aggregate_id TEXT NOT NULL,
  event_type TEXT NOT NULL,
  payload TEXT NOT NULL,
  idempotency_key TEXT UNIQUE,
  headers TEXT,
  scheduled_at TEXT,
  max_retries INTEGER,
  created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
  status TEXT NOT NULL DEFAULT 'PENDING',
  retry_count INTEGER NOT NULL DEFAULT 0,
  processed_at TEXT,
  error_message TEXT,
  routed_to TEXT,
  CONSTRAINT {table}_status CHECK (status = 'PENDING' OR status = 'PROCESSING' OR status = 'COMPLETED' OR status = 'FAILED'),
  CONSTRAINT {table}_pending_unprocessed CHECK (status <> 'PENDING' OR processed_at IS NULL),
  CONSTRAINT {table}_not_blank CHECK (status <> 'PENDING' OR (
    trim(aggregate_type, char(9, 10, 11, 12, 13, 32)) <> ''
    AND trim(aggregate_id, char(9, 10, 11, 12, 13, 32)) <> ''
    AND trim(event_type, char(9, 10, 11, 12, 13, 32)) <> ''
    AND trim(idempotency_key, char(9, 10, 11, 12, 13, 32)) <> '')),
  CONSTRAINT {table}_at_most_255 CHECK (status <> 'PENDING' OR
    max(length(aggregate_type), length(aggregate_id), length(event_type), length(coalesce(idempotency_key, ''))) <= 255),
  CONSTRAINT {table}_payload_json CHECK (status <> 'PENDING' OR (
    typeof(payload) = 'text' AND json_valid(payload) AND instr(CAST(payload AS BLOB), x'00') = 0)),
  CONSTRAINT {table}_headers_object CHECK (status <> 'PENDING' OR headers IS NULL OR (
    typeof(headers) = 'text' AND json_valid(headers) AND json_type(headers) = 'object')),
  CONSTRAINT {table}_message_id_uuid CHECK (status <> 'PENDING' OR (
    typeof(message_id) = 'text' AND message_id GLOB '????????-????-????-????-????????????'
    AND length(CAST(replace(message_id, '-', '') AS BLOB)) = 32 AND message_id NOT GLOB '*[^-0-9a-fA-F]*')),
  CONSTRAINT {table}_times CHECK (status <> 'PENDING' OR (
    julianday(created_at) IS NOT NULL AND (scheduled_at IS NULL OR julianday(scheduled_at) IS NOT NULL))),
  CONSTRAINT {table}_max_retries CHECK (max_retries IS NULL OR (typeof(max_retries) = 'integer' AND max_retries >= 0))
);

CREATE INDEX IF NOT EXISTS {table}_by_status ON "{table}" (status, processed_at);

CREATE INDEX IF NOT EXISTS {table}_by_aggregate ON "{table}" (aggregate_id, aggregate_type);

CREATE TABLE IF NOT EXISTS "{table}_archive" (
  archive_id INTEGER PRIMARY KEY,
  archived_at TEXT NOT NULL,
  id BIGINT NOT NULL,
  message_id TEXT NOT NULL,
  aggregate_type TEXT NOT NULL,
  aggregate_id TEXT NOT NULL,
  event_type TEXT NOT NULL,
  payload TEXT NOT NULL,
  idempotency_key TEXT,
  headers TEXT,
  scheduled_at TEXT,
  max_retries INTEGER,
  created_at TEXT NOT NULL,
  status TEXT NOT NULL,
  retry_count INTEGER NOT NULL,
  processed_at TEXT,
  error_message TEXT,
  routed_to TEXT
);
