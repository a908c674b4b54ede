//! What SQS refuses, after its API reference.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;

use super::SqsMessage;

pub(super) const MAX_BYTES: usize = 1_048_576;

/// A `SendMessageBatch` request.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(super) struct Batch {
    pub(super) queue_url: String,
    pub(super) entries: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(super) struct Entry {
    pub(super) id: String,
    message_body: String,
    #[serde(default)]
    message_attributes: BTreeMap<String, Attribute>,
    message_group_id: Option<String>,
    message_deduplication_id: Option<String>,
    delay_seconds: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Attribute {
    data_type: String,
    string_value: String,
}

/// An error code and its text.
pub(super) type Refusal = (&'static str, String);

const INVALID: &str = "InvalidParameterValue";

fn require(holds: bool, code: &'static str, text: &str) -> Result<(), Refusal> {
    holds.then_some(()).ok_or_else(|| (code, text.to_owned()))
}

impl Batch {
    pub(super) fn check_bytes(&self, limit: usize) -> Result<(), Refusal> {
        let bytes: usize = self.entries.iter().map(Entry::bytes).sum();
        require(
            bytes <= limit,
            "BatchRequestTooLong",
            "The batch is too long.",
        )
    }

    /// The rules that fail the whole request. One bad entry can be enough.
    pub(super) fn check(&self) -> Result<(), Refusal> {
        let entries = &self.entries;
        let ids: HashSet<_> = entries.iter().map(|entry| &entry.id).collect();
        require(!entries.is_empty(), "EmptyBatchRequest", "No entries.")?;
        let few = entries.len() <= 10;
        require(few, "TooManyEntriesInBatchRequest", "Over 10 entries.")?;
        let distinct = ids.len() == entries.len();
        require(distinct, "BatchEntryIdsNotDistinct", "An id is repeated.")?;
        let legal = ids.iter().all(|id| is_word(id, 80, "_-"));
        require(legal, "InvalidBatchEntryId", "An id is illegal.")?;
        self.check_bytes(MAX_BYTES)?;

        let fifo = self.queue_url.ends_with(".fifo");
        entries.iter().try_for_each(|entry| {
            entry.check_attributes()?;
            entry.check_options(fifo)
        })
    }
}

impl Entry {
    /// The rules that fail this entry alone.
    pub(super) fn check(&self, max_bytes: usize) -> Result<(), Refusal> {
        let filled = !self.message_body.is_empty();
        require(filled, "MissingParameter", "The body is empty.")?;
        let values = self.message_attributes.values();
        let mut texts = values.map(|a| &a.string_value).chain([&self.message_body]);
        let legal = texts.all(|text| text.chars().all(is_legal));
        require(legal, "InvalidMessageContents", "A character is illegal.")?;
        let too_long = format!(
            "One or more parameters are invalid. \
             Reason: Message must be shorter than {max_bytes} bytes."
        );
        require(self.bytes() <= max_bytes, INVALID, &too_long)
    }

    pub(super) fn message(&self) -> SqsMessage {
        let attributes = self.message_attributes.iter();
        SqsMessage {
            body: self.message_body.clone(),
            attributes: attributes
                .map(|(name, a)| (name.clone(), a.string_value.clone()))
                .collect(),
            group_id: self.message_group_id.clone(),
            deduplication_id: self.message_deduplication_id.clone(),
        }
    }

    fn bytes(&self) -> usize {
        let attributes = self.message_attributes.iter();
        let sizes =
            attributes.map(|(name, a)| name.len() + a.data_type.len() + a.string_value.len());
        self.message_body.len() + sizes.sum::<usize>()
    }

    fn check_attributes(&self) -> Result<(), Refusal> {
        let few = self.message_attributes.len() <= 10;
        require(few, INVALID, "Over 10 attributes.")?;
        for (name, attribute) in &self.message_attributes {
            let lower = name.to_lowercase();
            let reserved = lower.starts_with("aws.") || lower.starts_with("amazon.");
            let stray_dot = name.starts_with('.') || name.ends_with('.') || name.contains("..");
            let legal = is_word(name, 256, "_.-") && !reserved && !stray_dot;
            require(legal, INVALID, "An attribute's name is illegal.")?;
            let text = attribute.data_type == "String";
            require(text, INVALID, "The fake knows only String attributes.")?;
            let filled = !attribute.string_value.is_empty();
            require(filled, INVALID, "An attribute's value is empty.")?;
        }
        Ok(())
    }

    fn check_options(&self, fifo: bool) -> Result<(), Refusal> {
        let (group, deduplication) = (&self.message_group_id, &self.message_deduplication_id);
        for id in group.iter().chain(deduplication) {
            let legal = (1..=128).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_graphic());
            require(legal, INVALID, "A group or deduplication id is illegal.")?;
        }
        let grouped = group.is_some() || !fifo;
        require(grouped, "MissingParameter", "FIFO needs a group id.")?;
        let fits = deduplication.is_some() == fifo;
        require(
            fits,
            INVALID,
            "Only FIFO has, and needs, a deduplication id.",
        )?;
        let longest = if fifo { 0 } else { 900 };
        let legal = (0..=longest).contains(&self.delay_seconds.unwrap_or(0));
        require(legal, INVALID, "DelaySeconds is illegal.")
    }
}

fn is_word(text: &str, longest: usize, marks: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
    (1..=longest).contains(&text.len()) && text.chars().all(allowed)
}

fn is_legal(c: char) -> bool {
    matches!(
        u32::from(c),
        0x9 | 0xA | 0xD | 0x20..=0xD7FF | 0xE000..=0xFFFD | 0x10000..=0x10FFFF
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Sends entries that are good apart from `changes`, and gives the first error code.
    fn code(queue: &str, changes: &[Value]) -> Option<&'static str> {
        let entries = changes.iter().enumerate().map(|(n, change)| {
            let mut entry = json!({"Id": n.to_string(), "MessageBody": "x"});
            let fields = entry.as_object_mut().unwrap();
            fields.extend(change.as_object().unwrap().clone());
            entry
        });
        let batch = json!({"QueueUrl": queue, "Entries": entries.collect::<Vec<_>>()});
        let batch: Batch = serde_json::from_value(batch).unwrap();
        let entries = || batch.entries.iter().try_for_each(|e| e.check(MAX_BYTES));
        batch.check().and_then(|()| entries()).err().map(|e| e.0)
    }

    fn attributes<N: ToString>(names: impl IntoIterator<Item = N>, value: &str) -> Value {
        let value = json!({"DataType": "String", "StringValue": value});
        let all: BTreeMap<_, _> = names.into_iter().map(|n| (n.to_string(), &value)).collect();
        json!({"MessageAttributes": all})
    }

    #[test]
    fn a_batch_has_up_to_ten_distinct_entries() {
        assert_eq!(code("q", &vec![json!({}); 10]), None);
        let eleven = vec![json!({}); 11];
        assert_eq!(code("q", &eleven), Some("TooManyEntriesInBatchRequest"));
        assert_eq!(code("q", &[]), Some("EmptyBatchRequest"));
        let twins = [json!({}), json!({"Id": "0"})];
        assert_eq!(code("q", &twins), Some("BatchEntryIdsNotDistinct"));
        let dotted = [json!({"Id": "a.b"})];
        assert_eq!(code("q", &dotted), Some("InvalidBatchEntryId"));
    }

    #[test]
    fn size_is_in_bytes_with_attributes() {
        let sized = |bytes: usize| {
            [attributes(
                ["a"],
                &("한".to_owned() + &"x".repeat(bytes - 11)),
            )]
        };
        assert_eq!(code("q", &sized(MAX_BYTES)), None);
        let over = sized(MAX_BYTES + 1);
        assert_eq!(code("q", &over), Some("BatchRequestTooLong"));
    }

    #[test]
    fn bodies_and_attributes_have_rules() {
        let body = |text: &str| code("q", &[json!({"MessageBody": text})]);
        assert_eq!(body("\t\n\r😀\u{fffd}"), None);
        assert_eq!(body("\u{ffff}"), Some("InvalidMessageContents"));
        assert_eq!(body(""), Some("MissingParameter"));

        assert_eq!(code("q", &[attributes(0..10, "v")]), None);
        assert_eq!(code("q", &[attributes(0..11, "v")]), Some(INVALID));
        assert_eq!(code("q", &[attributes(["a"], "")]), Some(INVALID));
        for name in [
            "aWs.a",
            "Amazon.a",
            ".a",
            "a.",
            "a..b",
            "a b",
            &"a".repeat(257),
        ] {
            let code = code("q", &[attributes([name], "v")]);
            assert_eq!(code, Some(INVALID), "{name}");
        }
    }

    #[test]
    fn fifo_ids_have_rules() {
        let ids = |group: &str| [json!({"MessageGroupId": group, "MessageDeduplicationId": "d"})];
        assert_eq!(code("q.fifo", &ids(&"~".repeat(128))), None);
        for group in ["", "a b", "한", &"a".repeat(129)] {
            assert_eq!(code("q.fifo", &ids(group)), Some(INVALID), "{group}");
        }
        assert_eq!(code("q.fifo", &[json!({})]), Some("MissingParameter"));
        assert_eq!(code("q", &ids("g")), Some(INVALID));
        assert_eq!(code("q", &[json!({"DelaySeconds": 901})]), Some(INVALID));
    }
}
