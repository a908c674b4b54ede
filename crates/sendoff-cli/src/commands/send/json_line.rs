//! One line of a `--file`.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::columns::Columns;

/// Raw values keep the payload's bytes, and let an error name its key. An optional key can be null.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    #[serde(borrow)]
    aggregate_type: Option<&'a RawValue>,
    aggregate_id: Option<&'a RawValue>,
    event_type: Option<&'a RawValue>,
    payload: &'a RawValue,
    message_id: Option<&'a RawValue>,
    idempotency_key: Option<&'a RawValue>,
    headers: Option<&'a RawValue>,
    scheduled_at: Option<&'a RawValue>,
    max_retries: Option<&'a RawValue>,
}

const SHAPE: &str = "each line must be one whole JSON object";

pub fn json_object<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    // serde would also fill the fields from an array, by position.
    if !text.trim_start().starts_with('{') {
        return Err(format!("this does not start with {{; {SHAPE}"));
    }
    serde_json::from_str(text).map_err(describe)
}

pub fn parse(text: &str) -> Result<Columns, String> {
    let line: Line = json_object(text)?;
    Ok(Columns {
        aggregate_type: scalar("aggregate_type", line.aggregate_type)?,
        aggregate_id: scalar("aggregate_id", line.aggregate_id)?,
        event_type: scalar("event_type", line.event_type)?,
        payload: Some(line.payload.get().to_owned()),
        message_id: scalar("message_id", line.message_id)?,
        idempotency_key: scalar("idempotency_key", line.idempotency_key)?,
        headers: line.headers.map(|json| json.get().to_owned()),
        scheduled_at: scalar("scheduled_at", line.scheduled_at)?,
        max_retries: scalar("max_retries", line.max_retries)?,
    })
}

/// A string, or the digits of an integer. `42.0` is refused: it may or may not mean the id `42`.
fn scalar(key: &str, value: Option<&RawValue>) -> Result<Option<String>, String> {
    let Some(json) = value.map(RawValue::get) else {
        return Ok(None);
    };
    if json
        .bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'-')
    {
        return Ok(Some(json.to_owned()));
    }
    serde_json::from_str(json).map_err(|_| format!("{key} must be a Unicode string or an integer"))
}

/// The parser saw this line alone, so its "line 1" would mislead.
fn describe(error: serde_json::Error) -> String {
    let text = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    let what = text.trim_end_matches(&position);
    if error.is_data() {
        format!("{what:.400}")
    } else {
        format!(
            "this is not JSON: {what} at byte {}; {SHAPE}",
            error.column()
        )
    }
}
