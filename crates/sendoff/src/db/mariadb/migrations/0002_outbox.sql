-- The archive must have room for whatever the outbox can hold.
ALTER TABLE `{table}_archive`
  MODIFY aggregate_type VARCHAR(256) NOT NULL,
  MODIFY aggregate_id VARCHAR(256) NOT NULL,
  MODIFY event_type VARCHAR(256) NOT NULL,
  MODIFY idempotency_key VARCHAR(256);

-- Without a strict sql_mode, MariaDB cuts a long key to fit, and turns a bad time into zero. With room
-- for one more character, a key that was cut is still too long, and the default below refuses it.
--
-- A new CHECK would block inserts while the table is copied, and a trigger needs SUPER. A default is
-- set at once, and runs for each new row. This one is NULL for a good row. For a bad row it overflows
-- a number, which fails in every sql_mode and quotes the reason.
--
-- Inserts queue behind an ALTER that waits for an open transaction, so it gives up after a second.
ALTER TABLE `{table}` WAIT 1
  MODIFY aggregate_type VARCHAR(256) NOT NULL,
  MODIFY aggregate_id VARCHAR(256) NOT NULL,
  MODIFY event_type VARCHAR(256) NOT NULL,
  MODIFY idempotency_key VARCHAR(256),
  ALTER routed_to SET DEFAULT (CASE
    WHEN CHAR_LENGTH(aggregate_type) > 255 THEN ~0 + ASCII('aggregate_type is longer than 255 characters')
    WHEN CHAR_LENGTH(aggregate_id) > 255 THEN ~0 + ASCII('aggregate_id is longer than 255 characters')
    WHEN CHAR_LENGTH(event_type) > 255 THEN ~0 + ASCII('event_type is longer than 255 characters')
    WHEN CHAR_LENGTH(idempotency_key) > 255 THEN ~0 + ASCII('idempotency_key is longer than 255 characters')
    WHEN DAYOFMONTH(scheduled_at) NOT BETWEEN 1 AND COALESCE(DAYOFMONTH(LAST_DAY(scheduled_at)), 0)
      THEN ~0 + ASCII('scheduled_at is not a time like 2030-01-31 09:00:00')
    WHEN DAYOFMONTH(created_at) NOT BETWEEN 1 AND COALESCE(DAYOFMONTH(LAST_DAY(created_at)), 0)
      THEN ~0 + ASCII('created_at is not a time like 2030-01-31 09:00:00')
  END),
  ALGORITHM = INSTANT;
