-- What the adopted table has no column or word for. Times are microseconds since 1970.
CREATE TABLE IF NOT EXISTS `{table}_outcomes` (
  row_id BIGINT PRIMARY KEY,
  message_id CHAR(36) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  status VARCHAR(20) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  retry_count BIGINT NOT NULL,
  seen_at BIGINT NOT NULL,
  processed_at BIGINT,
  error TEXT,
  routed_to VARCHAR(4000) CHARACTER SET ascii,
  KEY by_status (status, processed_at)
) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `{table}_archive` (archive_id BIGINT AUTO_INCREMENT PRIMARY KEY)
ENGINE = InnoDB SELECT * FROM `{table}` WHERE 1 = 0;
