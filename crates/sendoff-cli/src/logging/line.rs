//! Formats one log event as text or as JSON.

use std::collections::BTreeMap;
use std::fmt::Debug;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use tracing::Level;
use tracing::field::{Field, Visit};

use crate::output::{self, escape};

pub struct Line<'a> {
    pub time: Timestamp,
    pub level: Level,
    pub source: &'a str,
    pub fields: Fields,
}

impl Line<'_> {
    pub fn text(&self) -> String {
        let Self {
            time,
            level,
            fields,
            ..
        } = self;
        let mut line = format!("{time:.3} {level:<5} {}", fields.message);
        for (name, value) in &fields.others {
            line += &format!(" {name}={value}");
        }
        escape(&line)
    }

    pub fn json(&self) -> String {
        #[derive(Serialize)]
        struct Json<'a> {
            time: String,
            level: &'a str,
            source: &'a str,
            #[serde(flatten)]
            fields: &'a Fields,
        }
        let json = Json {
            time: format!("{:.3}", self.time),
            level: self.level.as_str(),
            source: self.source,
            fields: &self.fields,
        };
        // Strings and numbers under string keys always serialize.
        output::json(&json).unwrap_or_default()
    }
}

#[derive(Default, Serialize)]
pub struct Fields {
    message: String,
    #[serde(flatten)]
    others: BTreeMap<&'static str, Value>,
}

impl Fields {
    /// Adds the fields of an enclosing span. If two fields have the same name, the innermost wins.
    pub fn inherit(&mut self, outer: &Self) {
        for (name, value) in &outer.others {
            self.others.entry(name).or_insert_with(|| value.clone());
        }
    }

    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        match (field.name(), value.into()) {
            ("message", Value::String(text)) => self.message = text,
            (name, value) => drop(self.others.insert(name, value)),
        }
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.add(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, value);
    }
}
