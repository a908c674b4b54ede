-- Cron schedules. Times are microseconds since 1970, by the database's clock.
CREATE TABLE IF NOT EXISTS "{table}_schedules" (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  owner TEXT NOT NULL,
  name TEXT NOT NULL,
  cron TEXT NOT NULL,
  time_zone TEXT NOT NULL,
  event_type TEXT NOT NULL,
  payload TEXT,
  status TEXT NOT NULL,
  runner TEXT NOT NULL,
  rule_name TEXT,
  error TEXT,
  version BIGINT NOT NULL,
  starts_at BIGINT NOT NULL,
  due_at BIGINT,
  created_at BIGINT NOT NULL,
  updated_at BIGINT NOT NULL,
  CONSTRAINT {table}_schedules_by_name UNIQUE (owner, name),
  CONSTRAINT {table}_schedules_by_rule UNIQUE (rule_name)
);

CREATE INDEX IF NOT EXISTS {table}_schedules_by_owner ON "{table}_schedules" (owner, status);

CREATE INDEX IF NOT EXISTS {table}_schedules_by_status ON "{table}_schedules" (status);

CREATE INDEX IF NOT EXISTS {table}_schedules_by_due ON "{table}_schedules" (due_at);

CREATE TABLE IF NOT EXISTS "{table}_schedule_history" (
  id INTEGER PRIMARY KEY,
  schedule_id BIGINT NOT NULL,
  field TEXT NOT NULL,
  old_value TEXT,
  new_value TEXT,
  changed_at BIGINT NOT NULL
);

CREATE INDEX IF NOT EXISTS {table}_schedule_history_time ON "{table}_schedule_history" (schedule_id, changed_at);

-- A row to lock, which is there also for an owner who has no schedule.
CREATE TABLE IF NOT EXISTS "{table}_schedule_owners" (
  owner TEXT PRIMARY KEY
);

-- Tells this outbox's rules from all others in an AWS account.
CREATE TABLE IF NOT EXISTS "{table}_schedule_prefix" (
  id INTEGER PRIMARY KEY,
  prefix VARCHAR(40) NOT NULL
);

INSERT INTO "{table}_schedule_prefix" (id, prefix) VALUES (1, 'sendoff-' || lower(hex(randomblob(6))))
ON CONFLICT DO NOTHING;
