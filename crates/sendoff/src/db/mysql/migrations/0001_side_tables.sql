-- The relay's own tables. Their times are microseconds since 1970, by the database's clock.
-- This one's row is the lock under which the others change.
CREATE TABLE IF NOT EXISTS `{table}_control` (
  id INTEGER PRIMARY KEY,
  version BIGINT NOT NULL
) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

INSERT INTO `{table}_control` (id, version) VALUES (1, 0) ON DUPLICATE KEY UPDATE id = id;

CREATE TABLE IF NOT EXISTS `{table}_relays` (
  id BIGINT PRIMARY KEY,
  started_at BIGINT NOT NULL,
  expires_at BIGINT NOT NULL,
  last_write BIGINT NOT NULL,
  offers MEDIUMTEXT NOT NULL,
  claims MEDIUMTEXT NOT NULL
) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `{table}_destinations` (
  id INTEGER PRIMARY KEY,
  name VARCHAR(64) NOT NULL UNIQUE,
  rules MEDIUMTEXT NOT NULL,
  deaths TEXT NOT NULL,
  standing VARCHAR(20) NOT NULL,
  epoch BIGINT NOT NULL
) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `{table}_scheduled` (
  row_id BIGINT PRIMARY KEY,
  message_id CHAR(36) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  due_at BIGINT NOT NULL,
  reason VARCHAR(20) NOT NULL,
  KEY by_due (due_at)
) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `{table}_lines` (
  destination INTEGER NOT NULL,
  line BIGINT NOT NULL,
  head BIGINT NOT NULL,
  length BIGINT NOT NULL,
  due_at BIGINT,
  tried SMALLINT NOT NULL,
  PRIMARY KEY (destination, line),
  KEY by_due (destination, due_at)
) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `{table}_deliveries` (
  message_id CHAR(36) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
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
  PRIMARY KEY (message_id, destination),
  KEY by_place (place)
) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
