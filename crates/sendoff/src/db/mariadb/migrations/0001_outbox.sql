-- Adding a CHECK later copies the table. They also run on UPDATE, so only pending rows pay for them.
CREATE TABLE IF NOT EXISTS `{table}` (
  id BIGINT AUTO_INCREMENT PRIMARY KEY,
  message_id CHAR(36) CHARACTER SET ascii NOT NULL DEFAULT (LOWER(CONCAT(
    INSERT(LPAD(HEX(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000), 12, '0'), 9, 0, '-'),
    '-7', RIGHT(HEX(RANDOM_BYTES(2)), 3),
    '-', HEX(128 | ASCII(RANDOM_BYTES(1)) & 63), HEX(RANDOM_BYTES(1)),
    '-', HEX(RANDOM_BYTES(6))))),
  aggregate_type VARCHAR(255) NOT NULL,
  aggregate_id VARCHAR(255) NOT NULL,
  event_type VARCHAR(255) NOT NULL,
  payload LONGTEXT NOT NULL,
  idempotency_key VARCHAR(255),
  headers MEDIUMTEXT,
  scheduled_at DATETIME(6),
  max_retries INT,
  created_at DATETIME(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6)),
  status VARCHAR(20) CHARACTER SET ascii COLLATE ascii_bin NOT NULL DEFAULT 'PENDING',
  retry_count INT NOT NULL DEFAULT 0,
  processed_at DATETIME(6),
  error_message TEXT,
  routed_to VARCHAR(4000) CHARACTER SET ascii,
  UNIQUE KEY by_message_id (message_id),
  UNIQUE KEY by_idempotency_key (idempotency_key),
  KEY by_status (status, processed_at),
  KEY by_aggregate (aggregate_id, aggregate_type),
  CONSTRAINT {table}_status CHECK (status IN ('PENDING', 'PROCESSING', 'COMPLETED', 'FAILED')),
  CONSTRAINT {table}_pending_unprocessed CHECK (status <> 'PENDING' OR processed_at IS NULL),
  CONSTRAINT {table}_not_blank CHECK (status <> 'PENDING' OR (
    aggregate_type REGEXP '[^[:space:]]' AND aggregate_id REGEXP '[^[:space:]]'
    AND event_type REGEXP '[^[:space:]]' AND idempotency_key REGEXP '[^[:space:]]')),
  -- JSON_VALID refuses 32 levels of nesting, so what it refuses is checked against JSON's grammar.
  -- The pattern has ~ for a backslash, whose meaning in a string depends on the SQL mode.
  CONSTRAINT {table}_payload_json CHECK (status <> 'PENDING' OR (
    LOCATE(0x00, CAST(payload AS BINARY)) = 0 AND (JSON_VALID(payload) OR payload REGEXP REPLACE(CONCAT(
      '~A(?&value)~z(?(DEFINE)(?<gap>[ ~t~r~n]*+)',
      '(?<text>"(?:[^"~~~x00-~x1f]++|~~["~~/bfnrt]|~~u[0-9a-fA-F]{4})*+")',
      '(?<pair>(?&gap)(?&text)(?&gap):(?&value))',
      '(?<value>(?&gap)(?>(?&text)|true|false|null|-?(?:0|[1-9][0-9]*+)(?:[.][0-9]++)?(?:[eE][-+]?[0-9]++)?',
      '|~[(?>(?&value)(?:,(?&value))*+|(?&gap))~]|~{(?>(?&pair)(?:,(?&pair))*+|(?&gap))~})(?&gap)))'
    ), '~', CHAR(92 USING utf8mb4))))),
  CONSTRAINT {table}_headers_object CHECK (status <> 'PENDING' OR headers IS NULL OR
    (JSON_VALID(headers) AND JSON_TYPE(headers) = 'OBJECT')),
  CONSTRAINT {table}_message_id_uuid CHECK (status <> 'PENDING' OR
    message_id REGEXP '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'),
  CONSTRAINT {table}_max_retries CHECK (max_retries >= 0)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_nopad_bin;

CREATE TABLE IF NOT EXISTS `{table}_archive` (
  archive_id BIGINT AUTO_INCREMENT PRIMARY KEY,
  archived_at DATETIME(6) NOT NULL,
  id BIGINT NOT NULL,
  message_id CHAR(36) CHARACTER SET ascii NOT NULL,
  aggregate_type VARCHAR(255) NOT NULL,
  aggregate_id VARCHAR(255) NOT NULL,
  event_type VARCHAR(255) NOT NULL,
  payload LONGTEXT NOT NULL,
  idempotency_key VARCHAR(255),
  headers MEDIUMTEXT,
  scheduled_at DATETIME(6),
  max_retries INT,
  created_at DATETIME(6) NOT NULL,
  status VARCHAR(20) NOT NULL,
  retry_count INT NOT NULL,
  processed_at DATETIME(6),
  error_message TEXT,
  routed_to VARCHAR(4000) CHARACTER SET ascii
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4 COLLATE = utf8mb4_nopad_bin;
