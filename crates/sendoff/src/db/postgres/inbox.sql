CREATE TABLE IF NOT EXISTS "{table}" (
  consumer TEXT COLLATE "C" NOT NULL,
  message_id TEXT COLLATE "C" NOT NULL,
  received_at TIMESTAMPTZ NOT NULL DEFAULT clock_timestamp(),
  PRIMARY KEY (consumer, message_id)
);

CREATE INDEX IF NOT EXISTS {table}_by_time ON "{table}" (received_at);
