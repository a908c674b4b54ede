//! Formats messages for the text of a failed assertion.

use std::fmt::Write;

use sendoff_core::Message;
use sendoff_core::enqueue::Syntax;

use crate::Record;

const MAX_MESSAGES: usize = 20;
const MAX_PAYLOAD_CHARS: usize = 500;

/// Returns the number of messages, followed by a line for each message.
pub(super) fn list(records: Vec<&Record>) -> String {
    let mut text = match records.len() {
        0 => "no messages".to_owned(),
        1 => "1 message:".to_owned(),
        count => format!("{count} messages:"),
    };
    for record in records.iter().take(MAX_MESSAGES) {
        let (row, status, message) = (record.row, record.status, describe(&record.message));
        let _ = write!(text, "\n  #{row} {status} {message}");
        if let Some(error) = &record.error_message {
            let (count, error) = (record.retry_count, printable(error));
            let _ = write!(text, "\n    retry_count {count}: {error}");
        }
    }
    if records.len() > MAX_MESSAGES {
        let _ = write!(text, "\n  and {} more", records.len() - MAX_MESSAGES);
    }
    text
}

pub(super) fn describe(message: &Message) -> String {
    let mut text = format!(
        "{} of {} {:?} ",
        message.event_type(),
        message.aggregate_type(),
        message.aggregate_id()
    );
    let mut payload = message.payload().chars();
    text.extend(payload.by_ref().take(MAX_PAYLOAD_CHARS));
    text.extend(payload.next().map(|_| '…'));

    let headers = Some(message.headers()).filter(|headers| !headers.is_empty());
    let time = |at| Syntax::Sqlite.time(at);
    let optional = [
        (message.chosen_id()).map(|id| format!(", id {id}")),
        (message.idempotency_key()).map(|key| format!(", key {key:?}")),
        headers.map(|headers| format!(", headers {headers:?}")),
        (message.scheduled_at()).map(|at| format!(", scheduled at {} UTC", time(at))),
        (message.max_retries()).map(|count| format!(", max_retries {count}")),
    ];
    text.extend(optional.into_iter().flatten());
    printable(&text)
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
