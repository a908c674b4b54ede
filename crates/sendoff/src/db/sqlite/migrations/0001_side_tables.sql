-- The relay's own tables. Their times are microseconds since 1970, by the database's clock.
-- This one's row is the lock under which the others change.
CREATE TABLE IF NOT EXISTS "{table}_control" (
  id INTEGER PRIMARY KEY,
  version BIGINT NOT NULL
);

INSERT INTO "{table}_control" (id, version) VALUES (1, 0) ON CONFLICT DO NOTHING;

CREATE TABLE IF NOT EXISTS "{table}_relays" (
  id BIGINT PRIMARY KEY,
  started_at BIGINT NOT NULL,
  expires_at BIGINT NOT NULL,
  last_write BIGINT NOT NULL,
  offers TEXT NOT NULL,
  claims TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS "{table}_destinations" (
  id INTEGER PRIMARY KEY,
  name VARCHAR(64) NOT NULL UNIQUE,
  rules TEXT NOT NULL,
  deaths TEXT NOT NULL,
  standing VARCHAR(20) NOT NULL,
  epoch BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS "{table}_scheduled" (
  row_id BIGINT PRIMARY KEY,
  message_id TEXT NOT NULL,
  due_at BIGINT NOT NULL,
  reason VARCHAR(20) NOT NULL
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS {table}_scheduled_by_due ON "{table}_scheduled" (due_at, row_id);

CREATE TABLE IF NOT EXISTS "{table}_lines" (
  destination INTEGER NOT NULL,
  line BIGINT NOT NULL,
  head BIGINT NOT NULL,
  length BIGINT NOT NULL,
  due_at BIGINT,
  tried SMALLINT NOT NULL,
  PRIMARY KEY (destination, line)
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS {table}_lines_by_due ON "{table}_lines" (destination, due_at);

CREATE TABLE IF NOT EXISTS "{table}_deliveries" (
  message_id TEXT NOT NULL,
  destination INTEGER NOT NULL,
  row_id BIGINT NOT NULL,
  line BIGINT NOT NULL,
  place BIGINT,
  state VARCHAR(20) NOT NULL,
  attempts BIGINT NOT NULL,
  retry_count BIGINT NOT NULL,
  tried_at BIGINT,
  first_failed_at BIGINT,
  blamed SMALLINT NOT NULL,
  suspect SMALLINT NOT NULL,
  error TEXT,
  replays BIGINT NOT NULL,
  replayed_at BIGINT,
  skipped_at BIGINT,
  PRIMARY KEY (message_id, destination)
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS {table}_deliveries_by_place ON "{table}_deliveries" (place);
