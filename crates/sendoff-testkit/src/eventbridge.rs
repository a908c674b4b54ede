use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::server_url;

/// EventBridge's rules or its Scheduler, on the moto server in `SENDOFF_TEST_AWS`.
///
/// Give each test a region of its own, because moto cannot list rules while others change them.
#[derive(Debug)]
pub struct MotoRules {
    url: String,
    runner: &'static str,
    region: &'static str,
    client: reqwest::Client,
}

impl MotoRules {
    /// `runner` is `eventbridge` or `eventbridge-scheduler`. Panics if the variable is not set.
    pub fn new(runner: &'static str, region: &'static str) -> Self {
        let client = reqwest::Client::builder().no_proxy();
        let client = client.timeout(Duration::from_secs(60)).build();
        Self {
            url: server_url("SENDOFF_TEST_AWS"),
            runner,
            region,
            client: client.expect("an HTTP client"),
        }
    }

    /// The endpoint.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// A FIFO queue in its region. It need not exist, since moto fires nothing.
    pub fn target_arn(&self) -> String {
        format!("arn:aws:sqs:{}:123456789012:crawls.fifo", self.region)
    }

    /// The `[schedules]` table that leads here.
    pub fn toml(&self) -> String {
        format!(
            "[schedules]\nrunner = '{}'\ntarget_arn = '{}'\nendpoint = '{}'\nrate_limit = '500/s'\n\
             role_arn = 'arn:aws:iam::123456789012:role/crawls'\n",
            self.runner,
            self.target_arn(),
            self.url
        )
    }

    /// The rules whose names start with `prefix`, each with `expression`, `time_zone`, `state`
    /// and `targets`, which is a list of ARN, input and message group.
    pub async fn all(&self, prefix: &str) -> BTreeMap<String, Value> {
        let (mut all, mut token) = (BTreeMap::new(), None);
        loop {
            let (page, key) = if self.runner == "eventbridge" {
                let request = json!({"NamePrefix": prefix, "NextToken": token});
                (self.events("ListRules", request).await, "Rules")
            } else {
                let query = url::form_urlencoded::Serializer::new(String::new())
                    .extend_pairs(token.iter().map(|token| ("NextToken", token)))
                    .append_pair("NamePrefix", prefix)
                    .finish();
                (
                    self.scheduler("GET", &format!("?{query}"), json!({})).await,
                    "Schedules",
                )
            };
            for listed in page[key].as_array().expect("a list") {
                let name = listed["Name"].as_str().expect("a Name");
                all.insert(name.to_owned(), self.describe(name, listed).await);
            }
            token = page["NextToken"].as_str().map(str::to_owned);
            if token.is_none() {
                return all;
            }
        }
    }

    async fn describe(&self, name: &str, listed: &Value) -> Value {
        let (rule, targets) = if self.runner == "eventbridge" {
            let found = self
                .events("ListTargetsByRule", json!({"Rule": name}))
                .await;
            (listed.clone(), found["Targets"].clone())
        } else {
            let found = self.scheduler("GET", &format!("/{name}"), json!({})).await;
            (found.clone(), json!([found["Target"]]))
        };
        let target =
            |t: &Value| json!([t["Arn"], t["Input"], t["SqsParameters"]["MessageGroupId"]]);
        json!({
            "expression": rule["ScheduleExpression"],
            "time_zone": rule["ScheduleExpressionTimezone"].as_str().unwrap_or("UTC"),
            "state": rule["State"],
            "targets": Vec::from_iter(targets.as_array().expect("a list").iter().map(target)),
        })
    }

    /// Calls an action of EventBridge, such as `PutRule`.
    pub async fn events(&self, action: &str, body: Value) -> Value {
        let request = (self.client.post(&self.url))
            .header("content-type", "application/x-amz-json-1.1")
            .header("x-amz-target", format!("AWSEvents.{action}"));
        self.send("events", request.body(body.to_string())).await
    }

    /// Calls the Scheduler. `rest` follows `/schedules`.
    pub async fn scheduler(&self, method: &str, rest: &str, body: Value) -> Value {
        let method: Method = method.parse().expect("a method");
        let request = self
            .client
            .request(method, format!("{}/schedules{rest}", self.url));
        self.send("scheduler", request.json(&body)).await
    }

    async fn send(&self, service: &str, request: reqwest::RequestBuilder) -> Value {
        let request = request.header("authorization", crate::moto_signature(self.region, service));
        let reply = request.send().await.expect("an answer from moto");
        let status = reply.status();
        let body = reply.text().await.expect("an answer from moto");
        assert!(status.is_success(), "moto refused: {body}");
        serde_json::from_str(&body).unwrap_or_default()
    }
}
