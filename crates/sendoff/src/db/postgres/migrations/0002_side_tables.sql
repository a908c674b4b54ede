-- Statuses that their outbox rows could not take. Each counts in place of its row's, until it can be written.
CREATE TABLE IF NOT EXISTS "{table}_deferred_status" (
  row_id BIGINT PRIMARY KEY,
  message_id TEXT COLLATE "C" NOT NULL,
  status VARCHAR(20) NOT NULL,
  retry_count BIGINT NOT NULL,
  error TEXT,
  routed_to TEXT,
  reopens SMALLINT NOT NULL,
  cause TEXT NOT NULL,
  deferred_at BIGINT NOT NULL
);

-- What each relay has seen make no progress. It takes no lock, because a lock may be the cause.
CREATE TABLE IF NOT EXISTS "{table}_relay_stalls" (
  reporter BIGINT PRIMARY KEY,
  expires_at BIGINT NOT NULL,
  stalls TEXT NOT NULL
);
