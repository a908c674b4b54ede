-- Statuses that their outbox rows could not take. Each counts in place of its row's, until it can be written.
CREATE TABLE IF NOT EXISTS `{table}_deferred_status` (
  row_id BIGINT PRIMARY KEY,
  message_id CHAR(36) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  status VARCHAR(20) NOT NULL,
  retry_count BIGINT NOT NULL,
  error TEXT,
  routed_to MEDIUMTEXT,
  reopens SMALLINT NOT NULL,
  cause TEXT NOT NULL,
  deferred_at BIGINT NOT NULL
) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

-- What each relay has seen make no progress. It takes no lock, because a lock may be the cause.
CREATE TABLE IF NOT EXISTS `{table}_relay_stalls` (
  reporter BIGINT PRIMARY KEY,
  expires_at BIGINT NOT NULL,
  stalls MEDIUMTEXT NOT NULL
) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin;
