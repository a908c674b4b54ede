-- Cron schedules. Times are microseconds since 1970, by the database's clock.
-- MySQL and MariaDB each read only their own name for the collation that compares exactly.
CREATE TABLE IF NOT EXISTS `{table}_schedules` (
  id BIGINT AUTO_INCREMENT PRIMARY KEY,
  owner VARCHAR(255) NOT NULL,
  name VARCHAR(255) NOT NULL,
  cron VARCHAR(256) NOT NULL,
  time_zone VARCHAR(64) NOT NULL,
  event_type VARCHAR(255) NOT NULL,
  payload MEDIUMTEXT,
  status VARCHAR(20) NOT NULL,
  runner VARCHAR(32) NOT NULL,
  rule_name VARCHAR(64),
  error TEXT,
  version BIGINT NOT NULL,
  starts_at BIGINT NOT NULL,
  due_at BIGINT,
  created_at BIGINT NOT NULL,
  updated_at BIGINT NOT NULL,
  UNIQUE KEY by_name (owner, name),
  UNIQUE KEY by_rule (rule_name),
  KEY by_owner (owner, status),
  KEY by_status (status),
  KEY by_due (due_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4
  /*!80000 COLLATE = utf8mb4_0900_bin */ /*M! COLLATE = utf8mb4_nopad_bin */;

CREATE TABLE IF NOT EXISTS `{table}_schedule_history` (
  id BIGINT AUTO_INCREMENT PRIMARY KEY,
  schedule_id BIGINT NOT NULL,
  field VARCHAR(20) NOT NULL,
  old_value MEDIUMTEXT,
  new_value MEDIUMTEXT,
  changed_at BIGINT NOT NULL,
  KEY by_time (schedule_id, changed_at)
) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

-- A row to lock, which is there also for an owner who has no schedule.
CREATE TABLE IF NOT EXISTS `{table}_schedule_owners` (
  owner VARCHAR(255) PRIMARY KEY
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4
  /*!80000 COLLATE = utf8mb4_0900_bin */ /*M! COLLATE = utf8mb4_nopad_bin */;

-- Tells this outbox's rules from all others in an AWS account.
CREATE TABLE IF NOT EXISTS `{table}_schedule_prefix` (
  id INTEGER PRIMARY KEY,
  prefix VARCHAR(40) NOT NULL
) ENGINE = InnoDB CHARSET = utf8mb4 COLLATE = utf8mb4_bin;

INSERT INTO `{table}_schedule_prefix` (id, prefix) VALUES (1, CONCAT('sendoff-', LOWER(HEX(RANDOM_BYTES(6)))))
ON DUPLICATE KEY UPDATE id = id;
