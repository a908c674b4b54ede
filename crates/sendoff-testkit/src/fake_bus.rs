use std::future::ready;
use std::sync::{Arc, Mutex};

use axum::response::Response;
use futures_util::FutureExt;
use sendoff_core::MessageId;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::server::Server;

/// A strict EventBridge on loopback, which knows `PutEvents` and `DescribeEventBus`.
///
/// It has the buses `default` and [`BUS`](Self::BUS). As AWS does, it accepts the events for any
/// other, and drops them. An event whose `Detail` has the member `fail` fails with that code.
pub struct FakeBus {
    server: Server,
    accepted: Arc<Mutex<Vec<BusEvent>>>,
}

/// An entry of `PutEvents`.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
#[expect(missing_docs, reason = "AWS's names")]
pub struct BusEvent {
    pub event_bus_name: String,
    pub source: String,
    pub detail_type: String,
    pub detail: String,
    pub resources: Vec<String>,
    pub time: f64,
}

impl BusEvent {
    /// The resources, as names and values.
    pub fn fields(&self) -> impl Iterator<Item = (String, String)> {
        let pairs = self
            .resources
            .iter()
            .filter_map(|resource| resource.split_once('='));
        pairs.map(|(name, value)| {
            (
                name.trim_start_matches("header.").to_owned(),
                value.to_owned(),
            )
        })
    }

    fn bytes(&self) -> usize {
        let texts = [&self.source, &self.detail_type, &self.detail];
        14 + texts
            .into_iter()
            .chain(&self.resources)
            .map(String::len)
            .sum::<usize>()
    }
}

impl FakeBus {
    /// The bus that someone has created.
    pub const BUS: &str = "orders";

    /// Starts one.
    pub async fn start() -> Self {
        let accepted = Arc::<Mutex<Vec<_>>>::default();
        let kept = accepted.clone();
        let server = Server::start(move |head, body| {
            let request: Value = serde_json::from_slice(&body).expect("JSON");
            let reply = match head.headers["x-amz-target"].as_bytes() {
                b"AWSEvents.PutEvents" => put(&request, &mut kept.lock().unwrap()),
                _ if request["Name"] == "forbidden" => Err("AccessDeniedException"),
                _ if exists(request["Name"].as_str()) => {
                    Ok(json!({"Arn": "arn:aws:events:::event-bus/any"}))
                }
                _ => Err("ResourceNotFoundException"),
            };
            let status = if reply.is_ok() { 200 } else { 400 };
            let body = reply.unwrap_or_else(|code| json!({"__type": code, "message": "Refused."}));
            let response = Response::builder()
                .status(status)
                .header("content-type", "application/x-amz-json-1.1");
            ready(response.body(body.to_string().into()).ok()).boxed()
        });
        Self { server, accepted }
    }

    /// The endpoint.
    pub fn url(&self) -> String {
        self.server.origin()
    }

    /// The events on its buses, in order.
    pub fn accepted(&self) -> Vec<BusEvent> {
        self.accepted.lock().unwrap().clone()
    }

    /// While it is down, it has no connections and takes none.
    pub async fn set_down(&self, is_down: bool) {
        match is_down {
            true => self.server.stop_listening().await,
            false => self.server.listen(),
        }
    }
}

fn exists(bus: Option<&str>) -> bool {
    matches!(bus, Some("default" | FakeBus::BUS))
}

fn put(request: &Value, accepted: &mut Vec<BusEvent>) -> Result<Value, &'static str> {
    let events =
        Vec::<BusEvent>::deserialize(&request["Entries"]).map_err(|_| "SerializationException")?;
    let fits = |event: &BusEvent| {
        event.detail_type.chars().count() <= 128
            && event
                .resources
                .iter()
                .all(|text| text.chars().count() <= 2048)
    };
    let bytes: usize = events.iter().map(BusEvent::bytes).sum();
    if !(1..=10).contains(&events.len()) || bytes >= 1 << 20 || !events.iter().all(fits) {
        return Err("ValidationException");
    }
    let results = Vec::from_iter(events.into_iter().map(|event| {
        let code = match serde_json::from_str(&event.detail) {
            Ok(Value::Object(mut members)) => members.remove("fail"),
            _ => Some("MalformedDetail".into()),
        };
        if let Some(code) = code {
            return json!({"ErrorCode": code, "ErrorMessage": "Refused."});
        }
        if exists(Some(&event.event_bus_name)) {
            accepted.push(event);
        }
        json!({"EventId": MessageId::generate()})
    }));
    let failed = results
        .iter()
        .filter(|result| result["EventId"].is_null())
        .count();
    Ok(json!({"FailedEntryCount": failed, "Entries": results}))
}
