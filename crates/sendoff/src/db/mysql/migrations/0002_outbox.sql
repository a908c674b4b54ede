-- Without a strict sql_mode, MySQL cuts a long key to fit, and turns a bad time into zero. A new CHECK
-- against that would block inserts while the table is copied, and a trigger needs SUPER. So the rules
-- here are expressions that are NULL for a good row. For a bad row they pass the reason to
-- UUID_TO_BIN, which fails in every sql_mode and quotes it.
--
-- Inserts queue behind an ALTER that waits for an open transaction, so it must give up soon.
SET SESSION lock_wait_timeout = 1;

-- A default runs only for new rows, so stored rows that have a zero time stay readable.
ALTER TABLE `{table}` ALTER routed_to SET DEFAULT (UUID_TO_BIN(CASE
  WHEN CHAR_LENGTH(aggregate_type) > 255 THEN 'aggregate_type is longer than 255 characters'
  WHEN CHAR_LENGTH(aggregate_id) > 255 THEN 'aggregate_id is longer than 255 characters'
  WHEN CHAR_LENGTH(event_type) > 255 THEN 'event_type is longer than 255 characters'
  WHEN CHAR_LENGTH(idempotency_key) > 255 THEN 'idempotency_key is longer than 255 characters'
  WHEN DAYOFMONTH(scheduled_at) NOT BETWEEN 1 AND COALESCE(DAYOFMONTH(LAST_DAY(scheduled_at)), 0)
    THEN 'scheduled_at is not a time like 2030-01-31 09:00:00'
  WHEN COALESCE(DAYOFMONTH(created_at), 0) NOT BETWEEN 1 AND COALESCE(DAYOFMONTH(LAST_DAY(created_at)), 0)
    THEN 'created_at is not a time like 2030-01-31 09:00:00'
  WHEN status = 'PENDING' AND processed_at IS NOT NULL THEN 'processed_at must be NULL while PENDING'
END)), ALGORITHM = INPLACE, LOCK = NONE;

-- A virtual column takes no space. It also runs for an UPDATE, and for an INSERT that sets routed_to.
-- Like the CHECKs, it tests only pending rows, which keeps the relay's UPDATE cheap.
-- A table that has an index on an expression does without it, because MySQL would copy that table.
SET @sendoff_statement = IF(
  EXISTS (SELECT 1 FROM information_schema.columns
    WHERE table_schema = DATABASE() AND table_name = '{table}' AND column_name = 'row_check')
  OR EXISTS (SELECT 1 FROM information_schema.statistics
    WHERE table_schema = DATABASE() AND table_name = '{table}' AND expression IS NOT NULL),
  'DO 0',
  'ALTER TABLE `{table}` ADD COLUMN row_check BINARY(16) AS (UUID_TO_BIN(CASE
    WHEN status <> ''PENDING'' THEN NULL
    WHEN CHAR_LENGTH(aggregate_type) > 255 THEN ''aggregate_type is longer than 255 characters''
    WHEN CHAR_LENGTH(aggregate_id) > 255 THEN ''aggregate_id is longer than 255 characters''
    WHEN CHAR_LENGTH(event_type) > 255 THEN ''event_type is longer than 255 characters''
    WHEN CHAR_LENGTH(idempotency_key) > 255 THEN ''idempotency_key is longer than 255 characters''
    WHEN processed_at IS NOT NULL THEN ''processed_at must be NULL while PENDING''
  END)) VIRTUAL /*!80023 INVISIBLE */, ALGORITHM = INPLACE, LOCK = NONE');

PREPARE sendoff_statement FROM @sendoff_statement;

EXECUTE sendoff_statement;

DEALLOCATE PREPARE sendoff_statement;

-- The archive must have room for whatever the outbox can hold.
ALTER TABLE `{table}_archive`
  MODIFY aggregate_type VARCHAR(256) NOT NULL,
  MODIFY aggregate_id VARCHAR(256) NOT NULL,
  MODIFY event_type VARCHAR(256) NOT NULL,
  MODIFY idempotency_key VARCHAR(256);

-- With room for one more character, a key that was cut is still too long for the rules above.
-- MySQL widens a column in place only if no enforced CHECK reads a DATETIME, so those rules have taken
-- over two CHECKs. It also needs the unchanged LONGTEXT and MEDIUMTEXT to be spelled as TEXT(n).
ALTER TABLE `{table}`
  ALTER CHECK {table}_pending_unprocessed NOT ENFORCED,
  ALTER CHECK {table}_created_at NOT ENFORCED,
  MODIFY aggregate_type VARCHAR(256) NOT NULL,
  MODIFY aggregate_id VARCHAR(256) NOT NULL,
  MODIFY event_type VARCHAR(256) NOT NULL,
  MODIFY idempotency_key VARCHAR(256),
  MODIFY payload TEXT(1000000000) NOT NULL,
  MODIFY headers TEXT(4000000),
  ALGORITHM = INPLACE, LOCK = NONE;

SET SESSION lock_wait_timeout = DEFAULT;
