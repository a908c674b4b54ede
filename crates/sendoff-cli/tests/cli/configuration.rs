//! The configuration file, and what is said when it is wrong.

use crate::support::{Outcome, Project, SECRET};

/// Reads the configuration, and connects to nothing.
async fn check(toml: impl AsRef<[u8]>) -> Outcome {
    Project::with_config(toml).run("migrate --print").await
}

#[tokio::test]
async fn every_problem_is_reported_at_once_with_its_line() {
    let outcome = check(
        r#"database = "oracle://localhost/shop"
table = ["orders", "orders"]

[relay]
leese = "10s"
batch_size = 0
poll_interval = 25

[retry]
multiplier = 0.5

[retention]
failed_action = "archve"

[datadog]
namespace = "Shop"

[destinations.billing]
type = "webhook"
secret = "${BILLING_SECRET}"
queue_url = "x"
format = "avro"
shards = 64

[destinations.files]
type = "pulsar"
topic = "files"
ordered = ["yes"]
"#,
    )
    .await;
    let expected = r#"error: the configuration has 15 problems
  sendoff.toml:1: database must start with mysql://, mariadb://, postgres:// or sqlite://
  sendoff.toml:2: table has orders twice; remove one
  sendoff.toml:5: relay.leese is not a known key; did you mean lease?
  sendoff.toml:6: relay.batch_size is 0; it must be from 1 to 10000
  sendoff.toml:7: relay.poll_interval is "25"; it must be a time with a unit, such as "250ms", "10s", "5m", "1h" or "7d"
  sendoff.toml:10: retry.multiplier is 0.5; it must be from 1 to 1000
  sendoff.toml:13: retention.failed_action is "archve"; it must be archive or delete; did you mean archive?
  sendoff.toml:15: datadog is not a known key; the keys here are database, database_password, database_auth, database_region, max_connections, table, source, outboxes, retry, retention, relay, admin, cloudwatch, log, secrets, schedules, destinations
  sendoff.toml:18: destinations.billing.url is missing; add it, or set SENDOFF_DESTINATIONS__BILLING__URL
  sendoff.toml:20: destinations.billing.secret needs the variable BILLING_SECRET, which is not set; set it, or give a default with `:-`
  sendoff.toml:21: destinations.billing.queue_url is not a known key; the keys here are type, format, cloudevents_mode, cloudevents_source, url, secret, method, headers, body, success_statuses, message_failure_statuses, success_reply, oauth2, ca, client_certificate, client_key, allow_http, proxy, events, aggregates, where, start_paused, announcements, concurrency, rate_limit, timeout, limits_per_outbox, ordered, on_failure, shards, outage_after, retry
  sendoff.toml:22: destinations.billing.format is "avro"; it must be raw or cloudevents
  sendoff.toml:23: destinations.billing.shards is 64; it must be from 1 to 256, and at most `concurrency`
  sendoff.toml:26: destinations.files.type is "pulsar"; it must be webhook or sqs or sns or eventbridge or kafka or nats or amqp or redis or stdout or discard
  sendoff.toml:28: destinations.files.ordered has a list where one value belongs
"#;
    assert_eq!(outcome.exits(2).stderr, expected);
    assert_eq!(outcome.stdout, "");
}

#[tokio::test]
async fn each_kind_of_bad_value_is_named() {
    let discard = "[destinations.d]\ntype = 'discard'";
    for (toml, said) in [
        (
            "table = 'Orders'",
            "table is not usable: the table name \"Orders\"",
        ),
        ("table = []", "table is an empty list"),
        (
            "relay = 5",
            "relay must be a table; set its keys under [relay]",
        ),
        ("relay.enabled = 'no'", "it must be true or false"),
        (
            "relay.lease.x = 1",
            "relay.lease has a table where a value belongs",
        ),
        ("retry.max_retries = -1", "4294967295, or \"unlimited\""),
        ("retention.completed = 'never'", "or \"forever\""),
        ("admin.listen = 8780", "an IP address and a port"),
        (
            "log.level = 'verbose'",
            "it must be error, warn, info, debug or trace",
        ),
        (
            "[destinations]\ntype = 'stdout'",
            "a destination needs a name",
        ),
        (
            "[[destinations]]\ntype = 'stdout'",
            "destinations must be a table",
        ),
        (
            "[destinations.'a b']\ntype = 'stdout'",
            "name is \"a b\"; it must be 1 to 64",
        ),
        (
            &format!("{discard}\nevents = 'A,B'"),
            "or a list written as",
        ),
        (&format!("{discard}\nevents = []"), "one or more patterns"),
        (&format!("{discard}\nrate_limit = 100"), "such as \"100/s\""),
        (
            &format!("{discard}\nretry.multiplier = nan"),
            "d.retry.multiplier is NaN",
        ),
    ] {
        let mut project = Project::with_config(format!("database = 'sqlite://x.db'\n{toml}"));
        project.unset("SENDOFF_ADMIN__LISTEN");
        let outcome = project.run("migrate --print").await;
        outcome.exits(2).says("has 1 problem\n").says(said);
    }
    check("database = 'sqlite::memory:'")
        .await
        .exits(2)
        .says("must name a file");
}

#[tokio::test]
async fn a_syntax_error_does_not_hide_the_other_problems() {
    let toml = "database = 'sqlite://x.db\n[relay]\nlease = 10s\nbatch_size = 0\n";
    let outcome = check(toml).await;
    outcome.exits(2).says("has 3 problems");
    outcome.says("sendoff.toml:1: this is not valid TOML");
    outcome.says("sendoff.toml:3: this is not valid TOML");
    outcome.says("sendoff.toml:4: relay.batch_size is 0");
}

#[tokio::test]
async fn no_problem_shows_a_secret() {
    let hook = "database = 'sqlite://x.db'\n[destinations.d]\ntype = 'webhook'";
    let url = "url = 'http://127.0.0.1/hunter2'";
    let queue = "database = 'sqlite://x.db'\n[destinations.d]\ntype = 'sqs'";
    for toml in [
        "database = mysql://app:hunter2@127.0.0.1/shop",
        "database = \"mysql://app:hunter2@127.0.0.1/shop",
        "database = 'mysq://app:hunter2@127.0.0.1/shop'",
        "database = 'mysql://app:hunter2@127.0.0.1:port/shop'",
        "database = 'mysql://app:a@hunter2/b@127.0.0.1/shop'",
        "database = 'mysql://app:12#hunter2@127.0.0.1/shop'",
        "database = 'mysql://app:hunter2@127.0.0.1/shop?ssl-mode=maybe'",
        "databse = 'mysql://app:hunter2@127.0.0.1/shop'",
        "database_password = hunter2",
        "database_password = \"hunter2\\q\"",
        "database_password = 'hunter2${hunter2'",
        "database_password = ['hunter2']",
        "database_password = 'hunter2'\ndatabase_password = 'hunter2'",
        &format!("{hook}\nurl = 'htp://127.0.0.1/hunter2'"),
        &format!("{hook}\nurl = '127.0.0.1/hunter2'"),
        &format!("{hook}\nurl = 'http://127.0.0.1:port/hunter2'"),
        &format!("{hook}\nevents = ['',\n{url}"),
        &format!("{hook}\n{url}\nsecret = 'hunter2!'"),
        &format!("{hook}\n{url}\nsecret = ['{SECRET}', 'whsec_hunter2!']"),
        &format!("{hook}\n{url}\nsecret =\nwhsec_hunter2="),
        &format!("{queue}\nqueue_url = 'ftp://me:hunter2@127.0.0.1/1/q'"),
        &format!(
            "{queue}\nqueue_url = 'http://127.0.0.1/1/q'\nendpoint = 'ftp://me:hunter2@127.0.0.1'"
        ),
    ] {
        check(toml)
            .await
            .exits(2)
            .says("sendoff.toml:")
            .hides("hunter2")
            .hides(SECRET);
    }
}

#[tokio::test]
async fn a_bom_and_crlf_work_and_lines_keep_their_numbers() {
    let toml = "\u{feff}database = 'sqlite://x.db'\r\n\r\ntable = 'orders'\r\n";
    check(toml).await.succeeds().prints("orders_migrations");
    let outcome = check(format!("{toml}lease = '1s'\r\n")).await;
    outcome
        .exits(2)
        .says("sendoff.toml:4: lease is not a known key");
}

#[tokio::test]
async fn a_key_cannot_steer_the_terminal() {
    let outcome = check("\"\\u001b[2J\" = 1").await;
    outcome
        .exits(2)
        .says(r"\u{1b}[2J is not a known key")
        .hides("\x1b");
}

#[tokio::test]
async fn the_flag_beats_the_variable_which_beats_the_default_file() {
    let toml = |table| format!("database = 'sqlite://x.db'\ntable = '{table}'");
    let mut project = Project::with_config(toml("by_default"));
    project.write("variable.toml", toml("by_variable"));
    project.write("flag.toml", toml("by_flag"));

    project.run("migrate --print").await.prints("by_default");
    project.set("SENDOFF_CONFIG", "");
    project.run("migrate --print").await.prints("by_default");
    project.set("SENDOFF_CONFIG", "variable.toml");
    project.run("migrate --print").await.prints("by_variable");
    project
        .run("--config flag.toml migrate --print")
        .await
        .prints("by_flag");
    project
        .run("migrate --print --config flag.toml")
        .await
        .prints("by_flag");
}

#[tokio::test]
async fn a_file_that_is_missing_or_unreadable_says_what_to_do() {
    let project = Project::new();
    let outcome = project.run("status").await;
    outcome
        .exits(2)
        .says("set SENDOFF_DATABASE")
        .says("`sendoff init`");
    let outcome = project.run("status --config absent.toml").await;
    outcome
        .exits(2)
        .says("cannot read the configuration absent.toml");
    check(b"\xff\xfed\0")
        .await
        .exits(2)
        .says("save it as UTF-8");
}

#[tokio::test]
async fn a_file_beyond_the_limit_is_refused_unread() {
    let padded = |bytes: usize| {
        let start = "database = 'sqlite://x.db'\n#";
        start.to_owned() + &"x".repeat(bytes - start.len())
    };
    check(padded(1 << 20)).await.succeeds();
    check(padded((1 << 20) + 1))
        .await
        .exits(2)
        .says("over 1 MiB");

    let toml = "database = 'sqlite://x.db'
        destinations.d = { type = 'webhook', url = 'https://localhost', ca = 'ca.pem' }";
    let project = Project::with_config(toml);
    project.write("ca.pem", padded((1 << 20) + 1));
    project.run("run").await.exits(2).says("over 1 MiB");
}

#[tokio::test]
async fn keys_that_contradict_each_other_are_refused() {
    let hook = "type = 'webhook'\nurl = 'http://u:hunter2@localhost";
    let kafka = "type = 'kafka'\nbrokers = 'localhost'\ntopic = 't'";
    let ca = sendoff_testkit::Authority::create("ours").read("ca.pem");
    let cases = [
        (format!("{hook}/a#b'"), "%23"),
        (
            format!("{hook}'\nheaders.Authorization = 'hunter2'"),
            "remove one",
        ),
        (format!("{hook}'\nca = '''{ca}'''"), "https://"),
        (
            "type = 'nats'\nurl = 'nats://localhost'\nsubject = 's'\n\
             credentials = 'seed'\nnkey = 'SUB'"
                .to_owned(),
            "remove one",
        ),
        (
            format!("{kafka}\ntls = true\nproperties.security_protocol = 'plaintext'"),
            "remove one",
        ),
        (
            format!(
                "{kafka}\nusername = 'u'\npassword = 'p'\nproperties.sasl_password = 'hunter2'"
            ),
            "remove one",
        ),
        (
            format!("{kafka}\nproperties.sasl_password = 'hunter2'"),
            "has no effect",
        ),
        (
            format!("{kafka}\nproperties.ssl_ca_location = 'ca.pem'"),
            "has no effect",
        ),
    ];
    let is_built = |(keys, _): &(String, _)| cfg!(feature = "kafka") || !keys.contains("kafka");
    for (keys, advice) in cases.into_iter().filter(is_built) {
        let project = Project::with_config(format!(
            "database = 'sqlite://x.db'\n[destinations.d]\n{keys}"
        ));
        project.write("seed", "SUA");
        let outcome = project.run("migrate --print").await;
        outcome.exits(2).says(advice).hides("hunter2");
    }
}

#[tokio::test]
async fn a_key_that_has_no_effect_gets_a_warning() {
    let target = "schedules.target_arn = 'arn:aws:sqs:us-east-1:1:q'";
    for (keys, name) in [
        (
            "retry = { max_retries = 5, give_up_after = '1h' }",
            "retry.max_retries",
        ),
        (
            "retention = { failed = 'forever', failed_action = 'delete' }",
            "retention.failed_action",
        ),
        (
            "destinations.d = { type = 'discard', ordered = false, on_failure = 'hold' }",
            "destinations.d.on_failure",
        ),
        (target, "schedules.target_arn"),
        (
            &format!("{target}\nschedules.runner = 'eventbridge'\nschedules.group = 'g'"),
            "schedules.group",
        ),
    ] {
        let outcome = check(format!("database = 'sqlite://x.db'\n{keys}")).await;
        outcome.succeeds().says(&format!("{name} has no effect"));
    }
    let mut project = Project::with_config("database = 'sqlite://x.db'");
    project.set("SENDOFF_WORKER__LEASE", "1s");
    let outcome = project.run("migrate --print").await;
    outcome
        .succeeds()
        .says("SENDOFF_WORKER__LEASE sets nothing");

    let mut project = Project::with_config("database = '${SENDOFF_DATABASE_URL}'");
    project.set("SENDOFF_DATABASE_URL", "sqlite://x.db");
    project.set("SENDOFF_TOKEN", "hunter2");
    let outcome = project.run("migrate --print").await;
    outcome.succeeds().says("SENDOFF_TOKEN sets nothing");
    outcome.hides("SENDOFF_DATABASE_URL").hides("hunter2");
}
