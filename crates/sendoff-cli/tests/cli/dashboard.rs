//! The dashboard in Chromium. The script plays the user, and this plays the rest of the world.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sendoff_testkit::{Backend, Receiver, Reply, Request, TestDatabase};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::{Process, Project, column, insert};

const SCRIPTS: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../sendoff-admin/dashboard/test"
);
const TOKEN: &str = "a-token-for-this-test";
/// More than one batch of a change.
const ORDERS: usize = 600;
const EVENTS: [&str; 2] = ["ORDER_CREATED", "ORDER_PAID"];
const MARKUP: &str =
    "<img src=x onerror=alert(1)> &amp; 100%_#?/WWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWW";
/// Every line of this payload would change if it were parsed and printed again.
const PAYLOAD: &str = "{ \"z\":1.10,\r\n\t\"big\": 12345678901234567890123,\n\
    \"a\": \"</pre><img src=x onerror=alert(1)> \\u00e9 é 📦\" }";

#[tokio::test]
#[ignore = "needs Node.js, Chromium and npm packages; see CONTRIBUTING.md"]
async fn an_engineer_finds_the_cause_and_releases_the_messages() {
    let fixed = Arc::new(AtomicBool::new(false));
    let is_fixed = fixed.clone();
    let receiver = Receiver::start(move |_| {
        if is_fixed.load(Ordering::SeqCst) {
            Reply::ok()
        } else {
            Reply::status(422).body(format!("unknown currency {MARKUP}"))
        }
    })
    .await;
    let (mut project, db) = Project::migrated(Backend::Sqlite, &config(&receiver)).await;
    save_orders(&db).await;
    save_schedules(&project).await;
    project.run("run --until-empty").await.succeeds();

    let scene = json!({"orders": ORDERS, "markup": MARKUP, "payload": PAYLOAD});
    let (relay, mut user) = start(&mut project, "on-call.js", scene).await;

    let all = ORDERS * EVENTS.len();
    let mut favours = BufReader::new(user.stdout.take().unwrap()).lines();
    let mut answers = user.stdin.take().unwrap();
    while let Some(favour) = favours.next_line().await.unwrap() {
        match favour.as_str() {
            "fix the receiver" => {
                // The first message of each order was tried once, and the one with markup.
                assert_eq!(receiver.requests().len(), ORDERS + 1);
                fixed.store(true, Ordering::SeqCst);
            }
            "check the order" => {
                receiver.wait_for_accepted(all).await;
                assert_in_order(&receiver.accepted(), 1..=ORDERS);
            }
            "check the replay" => {
                receiver.wait_for_accepted(all + EVENTS.len()).await;
                assert_in_order(&receiver.accepted()[all..], [42]);
            }
            "save a late order" => insert(&db, "outbox", "late", "{}").await,
            _ => panic!("the script asked for {favour:?}"),
        }
        answers.write_all(b"done\n").await.unwrap();
    }
    assert!(user.wait().await.unwrap().success(), "see stderr");
    receiver.wait_for_accepted(all + EVENTS.len() + 2).await;
    relay.terminate().await.succeeds().hides(TOKEN);
}

#[tokio::test]
#[ignore = "needs Node.js, Chromium and npm packages; see CONTRIBUTING.md"]
async fn actions_concern_exactly_what_they_name_on_sqlite() {
    actions_concern_exactly_what_they_name(Backend::Sqlite).await;
}

#[tokio::test]
#[ignore = "needs MySQL, Node.js, Chromium and npm packages; see CONTRIBUTING.md"]
async fn actions_concern_exactly_what_they_name_on_mysql() {
    actions_concern_exactly_what_they_name(Backend::MySql).await;
}

async fn actions_concern_exactly_what_they_name(backend: Backend) {
    // The first error is part of the second.
    let receiver = Receiver::start(|request| match request.header("sendoff-event-type") {
        Some("CLOSED") => Reply::status(400).body("refused: the customer is closed"),
        _ => Reply::status(400).body("refused"),
    })
    .await;
    let (mut project, db) = Project::migrated(backend, &config(&receiver)).await;
    let row = |order| {
        let (event, created_at) = match order {
            1..=3 => ("CLOSED", format!("2020-01-01 {}:30:00", 12 + order)),
            _ => ("PAID", "2021-01-01 00:00:00".into()),
        };
        format!("('ORDER', '{order}', '{event}', '{{}}', '{created_at}')")
    };
    db.execute(format!(
        "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload, created_at) VALUES {}",
        Vec::from_iter((1..=1103).map(row)).join(", ")
    ))
    .await;
    for table in ["outbox", "refunds"] {
        let add = format!(
            "sendoff schedule add --table {table} --owner 7 --name 'of {table}' --event-type DUE \
             --cron '0 3 1 7 ? 2100-2199' --time-zone Asia/Seoul"
        );
        project.shell(&add).await.succeeds();
    }
    project.run("run --until-empty").await.succeeds();
    // So that the retried messages stay where the script has put them.
    project
        .run("destination pause billing --table outbox")
        .await
        .succeeds();

    let (relay, mut user) = start(&mut project, "exact-actions.js", json!({})).await;
    assert!(user.wait().await.unwrap().success(), "see stderr");
    relay.terminate().await.succeeds();
    let failed = "SELECT event_type FROM outbox WHERE status = 'FAILED'";
    assert_eq!(column(&db, failed).await, ["CLOSED"; 3]);
    for (table, status) in [("outbox", "ACTIVE"), ("refunds", "INACTIVE")] {
        let sql = format!("SELECT status FROM {table}_schedules");
        assert_eq!(column(&db, &sql).await, [status]);
    }
}

/// Two tables, and a webhook whose first refusal fails a message.
fn config(receiver: &Receiver) -> String {
    format!(
        "table = ['outbox', 'refunds']\n\
         retry.max_retries = 1\n\
         relay.lease = '2m'\n\
         admin.token = '{TOKEN}'\n\
         destinations.audit.type = 'discard'\n\
         destinations.billing = {{ type = 'webhook', url = '{}', timeout = '1m' }}",
        receiver.url()
    )
}

/// Starts a relay that serves the dashboard, and a script that plays its user.
async fn start(project: &mut Project, script: &str, mut scene: Value) -> (Process, Child) {
    project.set("SENDOFF_ADMIN__LISTEN", "127.0.0.1:0");
    let mut relay = project.start("run");
    let serving = relay.logged("serving /healthz").await;
    scene["origin"] = format!("http://{}", serving["address"].as_str().unwrap()).into();
    scene["token"] = TOKEN.into();
    let user = Command::new("node")
        .args([format!("{SCRIPTS}/{script}"), scene.to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .expect("Node.js, which scripts/servers tools installs");
    (relay, user)
}

async fn save_orders(db: &TestDatabase) {
    let orders = (1..=ORDERS)
        .flat_map(|order| EVENTS.map(|event| format!("('ORDER', '{order}', '{event}', '{{}}')")));
    let (markup, payload) = (db.literal(MARKUP), db.literal(PAYLOAD));
    let odd = format!("({markup}, {markup}, {markup}, {payload})");
    let rows: Vec<_> = orders.chain([odd]).collect();
    db.execute(format!(
        "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload) VALUES {}",
        rows.join(", ")
    ))
    .await;
}

/// One with markup, and enough others for a second page. None fires during the test.
async fn save_schedules(project: &Project) {
    let line = |owner: &str, name: &str| {
        json!({"owner": owner, "name": name, "cron": "0 3 1 7 ? 2100-2199", "event_type": "DUE", "payload": MARKUP})
            .to_string()
    };
    let others = (0..60).map(|n| line("7", &format!("crawl {n}")));
    let lines: Vec<_> = others.chain([line(MARKUP, MARKUP)]).collect();
    project.write("schedules.jsonl", lines.join("\n"));
    let add = "schedule add --table outbox --file schedules.jsonl";
    project.run(add).await.succeeds();
}

/// These orders arrived and nothing else, each event once and in its order.
fn assert_in_order(requests: &[Arc<Request>], orders: impl IntoIterator<Item = usize>) {
    let mut arrived = BTreeMap::<_, Vec<_>>::new();
    for request in requests {
        let [order, event] = ["sendoff-aggregate-id", "sendoff-event-type"]
            .map(|name| request.header(name).unwrap());
        arrived.entry(order.to_owned()).or_default().push(event);
    }
    let expected = orders
        .into_iter()
        .map(|order| (order.to_string(), EVENTS.to_vec()));
    assert_eq!(arrived, expected.collect());
}
