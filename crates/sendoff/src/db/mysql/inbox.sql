CREATE TABLE IF NOT EXISTS `{table}` (
  consumer VARCHAR(255) NOT NULL,
  message_id VARCHAR(255) NOT NULL,
  received_at DATETIME(6) DEFAULT (UTC_TIMESTAMP(6)),
  PRIMARY KEY (consumer, message_id),
  KEY by_time (received_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_0900_bin;

CREATE TABLE IF NOT EXISTS `{table}_locks` (slot INTEGER PRIMARY KEY) ENGINE = InnoDB;

INSERT IGNORE INTO `{table}_locks` (slot)
WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 99)
SELECT a.i * 100 + b.i FROM n a, n b ORDER BY 1;
