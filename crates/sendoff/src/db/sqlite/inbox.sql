CREATE TABLE IF NOT EXISTS "{table}" (
  consumer TEXT NOT NULL,
  message_id TEXT NOT NULL,
  received_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
  PRIMARY KEY (consumer, message_id)
);

CREATE INDEX IF NOT EXISTS {table}_by_time ON "{table}" (received_at);
