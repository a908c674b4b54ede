//! Runs the example as its README does.

use std::process::Stdio;

use sendoff_testkit::{Backend, MotoRules, TestDatabase, eventually, in_time};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

struct Crawler {
    _process: Child,
    lines: Lines<BufReader<ChildStdout>>,
    url: String,
    db: TestDatabase,
}

impl Crawler {
    async fn start(variables: &[(&str, &str)]) -> Self {
        let db = TestDatabase::create(Backend::MySql).await;
        let mut command = Command::new(env!("CARGO_BIN_EXE_crawler"));
        command.env_clear().envs(variables.iter().copied());
        command
            .env("DATABASE_URL", db.url())
            .env("LISTEN", "127.0.0.1:0");
        let mut process = command
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let first = in_time("its address", lines.next_line()).await.unwrap();
        let url = first.unwrap().replace("listening on ", "http://");
        Self {
            _process: process,
            lines,
            url,
            db,
        }
    }

    /// A request with a body is a POST.
    async fn call(&self, path: &str, body: Option<Value>) -> (u16, Value) {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let url = format!("{}{path}", self.url);
        let request = body.map_or_else(|| client.get(&url), |body| client.post(&url).json(&body));
        let reply = request.send().await.unwrap();
        (
            reply.status().as_u16(),
            reply.json().await.unwrap_or_default(),
        )
    }

    async fn register(&self, cron: &str) -> (u16, Value) {
        let new = json!({"name": "매일", "cron": cron, "site": "shop.example.com"});
        self.call("/sellers/7/schedules", Some(new)).await
    }
}

#[tokio::test]
#[ignore = "needs MySQL; run scripts/test"]
async fn a_registered_schedule_starts_a_crawl() {
    let mut crawler = Crawler::start(&[]).await;
    for (cron, status) in [
        ("0 25 * * *", 400),
        ("0 3 1 1 ? 2199", 200),
        ("@daily", 409),
    ] {
        assert_eq!(crawler.register(cron).await.0, status);
    }
    assert_eq!(
        crawler.db.count("SELECT COUNT(*) FROM crawled_sites").await,
        1
    );
    crawler
        .db
        .execute("UPDATE outbox_schedules SET due_at = 0")
        .await;
    let crawl = in_time("a crawl", crawler.lines.next_line()).await.unwrap();
    assert_eq!(
        crawl.unwrap(),
        r#"crawling "shop.example.com" for seller 7, as of 1970-01-01T00:00:00Z"#
    );

    for verb in ["pause", "resume"] {
        crawler
            .call(&format!("/schedules/1/{verb}"), Some(json!({})))
            .await;
    }
    let (_, history) = crawler.call("/schedules/1/history", None).await;
    assert_eq!(history["items"][0]["old_value"], "INACTIVE");
}

#[tokio::test]
#[ignore = "needs MySQL and moto; run scripts/test"]
async fn with_a_target_it_makes_a_rule() {
    let moto = MotoRules::new("eventbridge", "sa-east-1");
    let crawler = Crawler::start(&[
        ("CRAWLER_TARGET_ARN", &moto.target_arn()),
        ("AWS_ENDPOINT_URL", moto.url()),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ])
    .await;
    assert_eq!(crawler.register("0 3 * * ? *").await.1["status"], "PENDING");
    let first = async || crawler.call("/sellers/7/schedules", None).await.1["items"][0].take();
    eventually("its rule", async || first().await["status"] == "ACTIVE").await;
    let name = first().await["rule_name"].as_str().unwrap().to_owned();
    assert_eq!(
        moto.all(&name).await[&name]["expression"],
        "cron(0 3 * * ? *)"
    );
}
