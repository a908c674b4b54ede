//! SNS's protocol: a form in, and XML out.

use std::collections::BTreeMap;

use axum::response::Response;
use serde_json::{Value, json};

use super::rules::Batch;

/// A `PublishBatch`, as the batch that its subscription makes of it. `None` for any other action.
pub(super) fn read(body: &[u8]) -> Option<Batch> {
    let form: BTreeMap<_, _> = url::form_urlencoded::parse(body).collect();
    let get = |key: &str| form.get(key).map(|value| &**value);
    get("Action").filter(|&action| action == "PublishBatch")?;
    let entries = (1..).map_while(|n| {
        let get = |key: &str| get(&format!("PublishBatchRequestEntries.member.{n}.{key}"));
        let attributes = (1..).map_while(|n| {
            let get = |key: &str| get(&format!("MessageAttributes.entry.{n}.{key}"));
            let value =
                json!({"DataType": get("Value.DataType"), "StringValue": get("Value.StringValue")});
            Some((get("Name")?, value))
        });
        Some(json!({
            "Id": get("Id")?,
            "MessageBody": get("Message"),
            "MessageAttributes": BTreeMap::from_iter(attributes),
            "MessageGroupId": get("MessageGroupId"),
            "MessageDeduplicationId": get("MessageDeduplicationId"),
        }))
    });
    let batch = json!({"QueueUrl": get("TopicArn"), "Entries": Vec::from_iter(entries)});
    Some(serde_json::from_value(batch).expect("a whole PublishBatch"))
}

/// From SQS's two lists.
pub(super) fn results(lists: &Value) -> Response {
    let list = |name: &str| {
        let members = lists[name]
            .as_array()
            .expect("a list")
            .iter()
            .map(|member| {
                let fields = member.as_object().expect("an entry").iter();
                let fields =
                    fields.map(|(name, value)| tag(name, value.to_string().trim_matches('"')));
                tag("member", &String::from_iter(fields))
            });
        tag(name, &String::from_iter(members))
    };
    let result = tag(
        "PublishBatchResult",
        &(list("Successful") + &list("Failed")),
    );
    response(200, tag("PublishBatchResponse", &result))
}

pub(super) fn topic_attributes() -> Response {
    let result = tag("GetTopicAttributesResult", &tag("Attributes", ""));
    response(200, tag("GetTopicAttributesResponse", &result))
}

pub(super) fn error(status: u16, code: &str, text: &str) -> Response {
    let error = tag("Error", &(tag("Code", code) + &tag("Message", text)));
    response(status, tag("ErrorResponse", &error))
}

fn tag(name: &str, content: &str) -> String {
    format!("<{name}>{content}</{name}>")
}

fn response(status: u16, body: String) -> Response {
    let builder = Response::builder()
        .status(status)
        .header("content-type", "text/xml");
    builder.body(body.into()).expect("a response")
}
