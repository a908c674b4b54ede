CREATE TABLE `outbox` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `message_id` char(36) CHARACTER SET ascii COLLATE ascii_general_ci NOT NULL DEFAULT (lower(concat(insert(lpad(hex((timestampdiff(MICROSECOND,_utf8mb4'1970-01-01',utc_timestamp(3)) DIV 1000)),12,_utf8mb4'0'),9,0,_utf8mb4'-'),_utf8mb4'-7',right(hex(random_bytes(2)),3),_utf8mb4'-',hex((128 | (ascii(random_bytes(1)) & 63))),hex(random_bytes(1)),_utf8mb4'-',hex(random_bytes(6))))),
  `aggregate_type` varchar(256) COLLATE utf8mb4_0900_bin NOT NULL,
  `aggregate_id` varchar(256) COLLATE utf8mb4_0900_bin NOT NULL,
  `event_type` varchar(256) COLLATE utf8mb4_0900_bin NOT NULL,
  `payload` longtext COLLATE utf8mb4_0900_bin NOT NULL,
  `idempotency_key` varchar(256) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `headers` mediumtext COLLATE utf8mb4_0900_bin,
  `scheduled_at` datetime(6) DEFAULT NULL,
  `max_retries` int DEFAULT NULL,
  `created_at` datetime(6) DEFAULT (utc_timestamp(6)),
  `status` varchar(20) CHARACTER SET ascii COLLATE ascii_bin NOT NULL DEFAULT 'PENDING',
  `retry_count` int NOT NULL DEFAULT '0',
  `processed_at` datetime(6) DEFAULT NULL,
  `error_message` text COLLATE utf8mb4_0900_bin,
  `routed_to` varchar(4000) CHARACTER SET ascii COLLATE ascii_general_ci DEFAULT (uuid_to_bin((case when (char_length(`aggregate_type`) > 255) then _utf8mb4'aggregate_type is longer than 255 characters' when (char_length(`aggregate_id`) > 255) then _utf8mb4'aggregate_id is longer than 255 characters' when (char_length(`event_type`) > 255) then _utf8mb4'event_type is longer than 255 characters' when (char_length(`idempotency_key`) > 255) then _utf8mb4'idempotency_key is longer than 255 characters' when (dayofmonth(`scheduled_at`) not between 1 and coalesce(dayofmonth(last_day(`scheduled_at`)),0)) then _utf8mb4'scheduled_at is not a time like 2030-01-31 09:00:00' when (coalesce(dayofmonth(`created_at`),0) not between 1 and coalesce(dayofmonth(last_day(`created_at`)),0)) then _utf8mb4'created_at is not a time like 2030-01-31 09:00:00' when ((`status` = _ascii'PENDING') and (`processed_at` is not null)) then _utf8mb4'processed_at must be NULL while PENDING' end))),
  `row_check` binary(16) GENERATED ALWAYS AS (uuid_to_bin((case when (`status` <> _ascii'PENDING') then NULL when (char_length(`aggregate_type`) > 255) then _utf8mb4'aggregate_type is longer than 255 characters' when (char_length(`aggregate_id`) > 255) then _utf8mb4'aggregate_id is longer than 255 characters' when (char_length(`event_type`) > 255) then _utf8mb4'event_type is longer than 255 characters' when (char_length(`idempotency_key`) > 255) then _utf8mb4'idempotency_key is longer than 255 characters' when (`processed_at` is not null) then _utf8mb4'processed_at must be NULL while PENDING' end))) VIRTUAL /*!80023 INVISIBLE */,
  PRIMARY KEY (`id`),
  UNIQUE KEY `by_message_id` (`message_id`),
  UNIQUE KEY `by_idempotency_key` (`idempotency_key`),
  KEY `by_status` (`status`,`processed_at`),
  KEY `by_aggregate` (`aggregate_id`,`aggregate_type`),
  CONSTRAINT `outbox_created_at` CHECK ((`created_at` is not null)) /*!80016 NOT ENFORCED */,
  CONSTRAINT `outbox_headers_object` CHECK (((`status` <> _ascii'PENDING') or (`headers` is null) or json_schema_valid(_utf8mb4'{"type": "object", "additionalProperties": {"type": "string"}}',`headers`))),
  CONSTRAINT `outbox_max_retries` CHECK ((`max_retries` >= 0)),
  CONSTRAINT `outbox_message_id_uuid` CHECK (((`status` <> _ascii'PENDING') or regexp_like(`message_id`,_ascii'^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'))),
  CONSTRAINT `outbox_not_blank` CHECK (((`status` <> _ascii'PENDING') or (regexp_like(`aggregate_type`,_utf8mb4'[^[:space:]]') and regexp_like(`aggregate_id`,_utf8mb4'[^[:space:]]') and regexp_like(`event_type`,_utf8mb4'[^[:space:]]') and regexp_like(`idempotency_key`,_utf8mb4'[^[:space:]]')))),
  CONSTRAINT `outbox_payload_json` CHECK (((`status` <> _ascii'PENDING') or (json_valid(`payload`) and (locate(0x00,cast(`payload` as char charset binary)) = 0)))),
  CONSTRAINT `outbox_pending_unprocessed` CHECK (((`status` <> _ascii'PENDING') or (`processed_at` is null))) /*!80016 NOT ENFORCED */,
  CONSTRAINT `outbox_status` CHECK ((`status` in (_ascii'PENDING',_ascii'PROCESSING',_ascii'COMPLETED',_ascii'FAILED')))
) ENGINE=InnoDB AUTO_INCREMENT=9 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin ROW_FORMAT=DYNAMIC;
INSERT INTO `outbox` (`id`, `message_id`, `aggregate_type`, `aggregate_id`, `event_type`, `payload`, `idempotency_key`, `headers`, `scheduled_at`, `max_retries`, `created_at`, `status`, `retry_count`, `processed_at`, `error_message`, `routed_to`) VALUES (2,'01a2c26b-034c-745e-98ea-d667f263db89','SHOP','2','ORDER','{\"was\": \"completed\"}','once',NULL,NULL,NULL,'2026-12-29 15:28:42.829888','COMPLETED',0,'2026-12-29 15:28:43.256019',NULL,'3');
INSERT INTO `outbox` (`id`, `message_id`, `aggregate_type`, `aggregate_id`, `event_type`, `payload`, `idempotency_key`, `headers`, `scheduled_at`, `max_retries`, `created_at`, `status`, `retry_count`, `processed_at`, `error_message`, `routed_to`) VALUES (3,'01a2c26b-0390-731c-bc42-ead39e53d405','SHOP','3','INVOICE','{\"was\": \"failed\"}',NULL,NULL,NULL,NULL,'2026-12-29 15:28:42.896914','FAILED',1,'2026-12-29 15:28:43.256019','the webhook\'s URL needs {payload.absent}, which the payload does not have','2');
INSERT INTO `outbox` (`id`, `message_id`, `aggregate_type`, `aggregate_id`, `event_type`, `payload`, `idempotency_key`, `headers`, `scheduled_at`, `max_retries`, `created_at`, `status`, `retry_count`, `processed_at`, `error_message`, `routed_to`) VALUES (4,'01a2c26b-03d3-7441-8778-0e61628d6583','SHOP','3','INVOICE','{\"was\": \"held\"}',NULL,NULL,NULL,NULL,'2026-12-29 15:28:42.963768','PROCESSING',0,NULL,NULL,'2');
INSERT INTO `outbox` (`id`, `message_id`, `aggregate_type`, `aggregate_id`, `event_type`, `payload`, `idempotency_key`, `headers`, `scheduled_at`, `max_retries`, `created_at`, `status`, `retry_count`, `processed_at`, `error_message`, `routed_to`) VALUES (5,'01a2c26b-0417-74bc-a2fd-08ce27a88077','SHOP','4','INVOICE','{\"was\": \"skipped\"}',NULL,NULL,NULL,NULL,'2026-12-29 15:28:43.031410','COMPLETED',1,'2026-12-29 15:28:43.346451',NULL,'2');
INSERT INTO `outbox` (`id`, `message_id`, `aggregate_type`, `aggregate_id`, `event_type`, `payload`, `idempotency_key`, `headers`, `scheduled_at`, `max_retries`, `created_at`, `status`, `retry_count`, `processed_at`, `error_message`, `routed_to`) VALUES (6,'01a2c26b-045c-75b0-ac35-f482954ad1e0','SHOP','5','AUDIT','{\"was\": \"paused\"}',NULL,NULL,NULL,NULL,'2026-12-29 15:28:43.101105','PROCESSING',0,NULL,NULL,'1');
INSERT INTO `outbox` (`id`, `message_id`, `aggregate_type`, `aggregate_id`, `event_type`, `payload`, `idempotency_key`, `headers`, `scheduled_at`, `max_retries`, `created_at`, `status`, `retry_count`, `processed_at`, `error_message`, `routed_to`) VALUES (7,'01a2c26b-049f-75cf-a211-0dbfe8105b16','SHOP','6','ORDER','{\"was\": \"scheduled\"}',NULL,NULL,'2200-01-01 00:00:00.000000',NULL,'2026-12-29 15:28:43.167516','PROCESSING',0,NULL,NULL,NULL);
INSERT INTO `outbox` (`id`, `message_id`, `aggregate_type`, `aggregate_id`, `event_type`, `payload`, `idempotency_key`, `headers`, `scheduled_at`, `max_retries`, `created_at`, `status`, `retry_count`, `processed_at`, `error_message`, `routed_to`) VALUES (8,'01a2c26b-059a-7111-8852-3ff73b2b4544','SHOP','주문 7','ORDER','{\"was\": \"pending\"}',NULL,'{\"tenant\":\"acme\"}',NULL,NULL,'2026-12-29 15:28:43.418982','PENDING',0,NULL,NULL,NULL);
CREATE TABLE `outbox_archive` (
  `archive_id` bigint NOT NULL AUTO_INCREMENT,
  `archived_at` datetime(6) NOT NULL,
  `id` bigint NOT NULL,
  `message_id` char(36) CHARACTER SET ascii COLLATE ascii_general_ci NOT NULL,
  `aggregate_type` varchar(256) COLLATE utf8mb4_0900_bin NOT NULL,
  `aggregate_id` varchar(256) COLLATE utf8mb4_0900_bin NOT NULL,
  `event_type` varchar(256) COLLATE utf8mb4_0900_bin NOT NULL,
  `payload` longtext COLLATE utf8mb4_0900_bin NOT NULL,
  `idempotency_key` varchar(256) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `headers` mediumtext COLLATE utf8mb4_0900_bin,
  `scheduled_at` datetime(6) DEFAULT NULL,
  `max_retries` int DEFAULT NULL,
  `created_at` datetime(6) NOT NULL,
  `status` varchar(20) COLLATE utf8mb4_0900_bin NOT NULL,
  `retry_count` int NOT NULL,
  `processed_at` datetime(6) DEFAULT NULL,
  `error_message` text COLLATE utf8mb4_0900_bin,
  `routed_to` varchar(4000) CHARACTER SET ascii COLLATE ascii_general_ci DEFAULT NULL,
  PRIMARY KEY (`archive_id`)
) ENGINE=InnoDB AUTO_INCREMENT=2 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin ROW_FORMAT=DYNAMIC;
INSERT INTO `outbox_archive` VALUES (1,'2026-12-29 15:28:42.689372',1,'01a2c26b-0204-7419-931d-41111d2fbf3f','SHOP','1','INVOICE','{\"was\": \"archived\"}',NULL,NULL,NULL,NULL,'2026-12-29 15:28:42.500943','FAILED',1,'2026-12-29 15:28:42.587717','the webhook\'s URL needs {payload.absent}, which the payload does not have','2');
CREATE TABLE `outbox_control` (
  `id` int NOT NULL,
  `version` bigint NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `outbox_control` VALUES (1,10);
CREATE TABLE `outbox_deferred_status` (
  `row_id` bigint NOT NULL,
  `message_id` char(36) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `status` varchar(20) COLLATE utf8mb4_bin NOT NULL,
  `retry_count` bigint NOT NULL,
  `error` text COLLATE utf8mb4_bin,
  `routed_to` mediumtext COLLATE utf8mb4_bin,
  `reopens` smallint NOT NULL,
  `cause` text COLLATE utf8mb4_bin NOT NULL,
  `deferred_at` bigint NOT NULL,
  PRIMARY KEY (`row_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `outbox_deliveries` (
  `message_id` char(36) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `destination` int NOT NULL,
  `row_id` bigint NOT NULL,
  `line` bigint NOT NULL,
  `place` bigint DEFAULT NULL,
  `state` varchar(20) COLLATE utf8mb4_bin NOT NULL,
  `attempts` bigint NOT NULL,
  `retry_count` bigint NOT NULL,
  `tried_at` bigint DEFAULT NULL,
  `first_failed_at` bigint DEFAULT NULL,
  `blamed` smallint NOT NULL,
  `suspect` smallint NOT NULL,
  `error` text COLLATE utf8mb4_bin,
  `replays` bigint NOT NULL,
  `replayed_at` bigint DEFAULT NULL,
  `skipped_at` bigint DEFAULT NULL,
  PRIMARY KEY (`message_id`,`destination`),
  KEY `by_place` (`place`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `outbox_deliveries` VALUES ('01a2c26b-0390-731c-bc42-ead39e53d405',2,3,8408540184709933134,4204270092354966567,'FAILED',1,1,1798558123253326,1798558123253654,0,0,'the webhook\'s URL needs {payload.absent}, which the payload does not have',0,NULL,NULL);
INSERT INTO `outbox_deliveries` VALUES ('01a2c26b-03d3-7441-8778-0e61628d6583',2,4,8408540184709933134,4204270092354966568,'WAITING',0,0,NULL,NULL,0,0,NULL,0,NULL,NULL);
INSERT INTO `outbox_deliveries` VALUES ('01a2c26b-0417-74bc-a2fd-08ce27a88077',2,5,2718894845648952298,NULL,'SKIPPED',1,1,1798558123253327,1798558123253636,0,0,'the webhook\'s URL needs {payload.absent}, which the payload does not have',0,NULL,1798558123346451);
INSERT INTO `outbox_deliveries` VALUES ('01a2c26b-045c-75b0-ac35-f482954ad1e0',1,6,499936869481978483,249968434740989241,'WAITING',0,0,NULL,NULL,0,0,NULL,0,NULL,NULL);
CREATE TABLE `outbox_destinations` (
  `id` int NOT NULL,
  `name` varchar(64) COLLATE utf8mb4_bin NOT NULL,
  `rules` mediumtext COLLATE utf8mb4_bin NOT NULL,
  `deaths` text COLLATE utf8mb4_bin NOT NULL,
  `standing` varchar(20) COLLATE utf8mb4_bin NOT NULL,
  `epoch` bigint NOT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `name` (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `outbox_destinations` VALUES (1,'audit','{\"filters\":[{\"events\":[\"AUDIT\"],\"aggregates\":[\"*\"]}],\"ordered\":true,\"shards\":1}','[0]','PAUSED',0);
INSERT INTO `outbox_destinations` VALUES (2,'billing','{\"filters\":[{\"events\":[\"INVOICE\"],\"aggregates\":[\"*\"]}],\"ordered\":true,\"shards\":1}','[0]','ACTIVE',0);
INSERT INTO `outbox_destinations` VALUES (3,'orders','{\"filters\":[{\"events\":[\"ORDER\"],\"aggregates\":[\"*\"]}],\"ordered\":true,\"shards\":1}','[0]','ACTIVE',0);
CREATE TABLE `outbox_lines` (
  `destination` int NOT NULL,
  `line` bigint NOT NULL,
  `head` bigint NOT NULL,
  `length` bigint NOT NULL,
  `due_at` bigint DEFAULT NULL,
  `tried` smallint NOT NULL,
  PRIMARY KEY (`destination`,`line`),
  KEY `by_due` (`destination`,`due_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `outbox_lines` VALUES (1,499936869481978483,249968434740989241,1,1798558123256014,0);
INSERT INTO `outbox_lines` VALUES (2,8408540184709933134,4204270092354966567,2,NULL,1);
CREATE TABLE `outbox_migrations` (
  `version` int NOT NULL,
  `oldest_reader` int NOT NULL,
  `applied_at` bigint NOT NULL,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;
INSERT INTO `outbox_migrations` VALUES (1,1,1798558122375628);
INSERT INTO `outbox_migrations` VALUES (2,1,1798558122422128);
CREATE TABLE `outbox_relay_stalls` (
  `reporter` bigint NOT NULL,
  `expires_at` bigint NOT NULL,
  `stalls` mediumtext COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`reporter`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `outbox_relays` (
  `id` bigint NOT NULL,
  `started_at` bigint NOT NULL,
  `expires_at` bigint NOT NULL,
  `last_write` bigint NOT NULL,
  `offers` mediumtext COLLATE utf8mb4_bin NOT NULL,
  `claims` mediumtext COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
CREATE TABLE `outbox_schedule_history` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `schedule_id` bigint NOT NULL,
  `field` varchar(20) COLLATE utf8mb4_bin NOT NULL,
  `old_value` mediumtext COLLATE utf8mb4_bin,
  `new_value` mediumtext COLLATE utf8mb4_bin,
  `changed_at` bigint NOT NULL,
  PRIMARY KEY (`id`),
  KEY `by_time` (`schedule_id`,`changed_at`)
) ENGINE=InnoDB AUTO_INCREMENT=16 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `outbox_schedule_history` VALUES (1,1,'owner',NULL,'7',1798558123482655);
INSERT INTO `outbox_schedule_history` VALUES (2,1,'name',NULL,'active',1798558123482655);
INSERT INTO `outbox_schedule_history` VALUES (3,1,'cron',NULL,'0 3 1 1 ? 2100-2199',1798558123482655);
INSERT INTO `outbox_schedule_history` VALUES (4,1,'time_zone',NULL,'Asia/Seoul',1798558123482655);
INSERT INTO `outbox_schedule_history` VALUES (5,1,'event_type',NULL,'ORDER',1798558123482655);
INSERT INTO `outbox_schedule_history` VALUES (6,1,'runner',NULL,'local',1798558123482655);
INSERT INTO `outbox_schedule_history` VALUES (7,1,'status',NULL,'ACTIVE',1798558123482655);
INSERT INTO `outbox_schedule_history` VALUES (8,2,'owner',NULL,'7',1798558123553333);
INSERT INTO `outbox_schedule_history` VALUES (9,2,'name',NULL,'inactive',1798558123553333);
INSERT INTO `outbox_schedule_history` VALUES (10,2,'cron',NULL,'0 3 1 1 ? 2100-2199',1798558123553333);
INSERT INTO `outbox_schedule_history` VALUES (11,2,'time_zone',NULL,'Asia/Seoul',1798558123553333);
INSERT INTO `outbox_schedule_history` VALUES (12,2,'event_type',NULL,'ORDER',1798558123553333);
INSERT INTO `outbox_schedule_history` VALUES (13,2,'runner',NULL,'local',1798558123553333);
INSERT INTO `outbox_schedule_history` VALUES (14,2,'status',NULL,'ACTIVE',1798558123553333);
INSERT INTO `outbox_schedule_history` VALUES (15,2,'status','ACTIVE','INACTIVE',1798558123620286);
CREATE TABLE `outbox_schedule_owners` (
  `owner` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  PRIMARY KEY (`owner`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin ROW_FORMAT=DYNAMIC;
INSERT INTO `outbox_schedule_owners` VALUES ('7');
CREATE TABLE `outbox_schedule_prefix` (
  `id` int NOT NULL,
  `prefix` varchar(40) COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `outbox_schedule_prefix` VALUES (1,'sendoff-d0baf1a21c28');
CREATE TABLE `outbox_scheduled` (
  `row_id` bigint NOT NULL,
  `message_id` char(36) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
  `due_at` bigint NOT NULL,
  `reason` varchar(20) COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`row_id`),
  KEY `by_due` (`due_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
INSERT INTO `outbox_scheduled` VALUES (7,'01a2c26b-049f-75cf-a211-0dbfe8105b16',7258118400000000,'SCHEDULED');
CREATE TABLE `outbox_schedules` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `owner` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `name` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `cron` varchar(256) COLLATE utf8mb4_0900_bin NOT NULL,
  `time_zone` varchar(64) COLLATE utf8mb4_0900_bin NOT NULL,
  `event_type` varchar(255) COLLATE utf8mb4_0900_bin NOT NULL,
  `payload` mediumtext COLLATE utf8mb4_0900_bin,
  `status` varchar(20) COLLATE utf8mb4_0900_bin NOT NULL,
  `runner` varchar(32) COLLATE utf8mb4_0900_bin NOT NULL,
  `rule_name` varchar(64) COLLATE utf8mb4_0900_bin DEFAULT NULL,
  `error` text COLLATE utf8mb4_0900_bin,
  `version` bigint NOT NULL,
  `starts_at` bigint NOT NULL,
  `due_at` bigint DEFAULT NULL,
  `created_at` bigint NOT NULL,
  `updated_at` bigint NOT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `by_name` (`owner`,`name`),
  UNIQUE KEY `by_rule` (`rule_name`),
  KEY `by_owner` (`owner`,`status`),
  KEY `by_status` (`status`),
  KEY `by_due` (`due_at`)
) ENGINE=InnoDB AUTO_INCREMENT=3 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin ROW_FORMAT=DYNAMIC;
INSERT INTO `outbox_schedules` VALUES (1,'7','active','0 3 1 1 ? 2100-2199','Asia/Seoul','ORDER',NULL,'ACTIVE','local',NULL,NULL,1,1798558123482655,4102423200000000,1798558123482655,1798558123482655);
INSERT INTO `outbox_schedules` VALUES (2,'7','inactive','0 3 1 1 ? 2100-2199','Asia/Seoul','ORDER',NULL,'INACTIVE','local',NULL,NULL,2,1798558123553333,NULL,1798558123553333,1798558123620286);
