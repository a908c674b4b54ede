//! Named values from a query or a JSON object. A name exists because it is asked for.

use std::fmt::Display;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use sendoff::operations::Paging;
use serde_json::{Map, Value};

use crate::outboxes::{Outbox, Outboxes};
use crate::problem::{Problem, Result};

pub(super) struct Parameters {
    given: Vec<(String, String)>,
    known: Vec<&'static str>,
}

impl Parameters {
    pub fn of_query(query: Option<&str>) -> Self {
        let pairs = url::form_urlencoded::parse(query.unwrap_or_default().as_bytes());
        Self {
            given: pairs.into_owned().collect(),
            known: Vec::new(),
        }
    }

    /// A list is read like a repeated name.
    pub fn of_object(object: Map<String, Value>) -> Result<Self> {
        let mut parameters = Self::of_query(None);
        for (name, value) in object {
            let values = match value {
                Value::Array(values) if !values.is_empty() => values,
                one => vec![one],
            };
            for value in values {
                let text = match value {
                    Value::String(text) => text,
                    // Any other number has lost its spelling, and would name another id.
                    Value::Number(number) if !number.is_f64() => number.to_string(),
                    // Taking null or [] for "not set" would widen a change that was meant for none.
                    other => {
                        let why =
                            format!("{other} is not a string or a 64-bit integer; send a string");
                        return Err(refusal(&name, why));
                    }
                };
                parameters.given.push((name.clone(), text));
            }
        }
        Ok(parameters)
    }

    pub fn all<T, E: Display>(
        &mut self,
        name: &'static str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Vec<T>> {
        self.known.push(name);
        let texts = self.given.iter().filter(|(given, _)| given == name);
        let values = texts.map(|(_, text)| match text.as_str() {
            "" => Err(refusal(
                name,
                "it is empty; give it a value, or leave it out",
            )),
            text => parse(text).map_err(|why| refusal(name, why)),
        });
        values.collect()
    }

    pub fn one<T, E: Display>(
        &mut self,
        name: &'static str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        let mut values = self.all(name, parse)?;
        if values.len() > 1 {
            return Err(refusal(name, "it has several values; send only one"));
        }
        Ok(values.pop())
    }

    pub fn text(&mut self, name: &'static str) -> Result<Option<String>> {
        self.one(name, str::parse::<String>)
    }

    pub fn word<T: Copy>(&mut self, name: &'static str, words: &[(&str, T)]) -> Result<Option<T>> {
        self.one(name, |text| {
            let found = words.iter().find(|(word, _)| *word == text);
            found.map(|(_, value)| *value).ok_or_else(|| {
                let words = Vec::from_iter(words.iter().map(|(word, _)| *word));
                format!("{text:?} is not known; use {}", words.join(" or "))
            })
        })
    }

    pub fn limit(&mut self) -> Result<usize> {
        let limit = self.one("limit", |text| match text.parse() {
            Ok(limit @ 1..=Paging::MAX_LIMIT) => Ok(limit),
            _ => Err(format!(
                "{text:?} is not a number from 1 to {}",
                Paging::MAX_LIMIT
            )),
        });
        Ok(limit?.unwrap_or(Paging::default().limit))
    }

    /// Refuses any name that was not asked for, since a misspelt filter would choose too much.
    pub fn finish(self) -> Result<()> {
        let mut names = self.given.iter().map(|(name, _)| name.as_str());
        match names.find(|name| !self.known.contains(name)) {
            None => Ok(()),
            Some(name) => Err(Problem::bad_request(format!(
                "{name:?} is not a known parameter; the parameters are {:?}",
                self.known
            ))),
        }
    }
}

fn refusal(name: &str, why: impl Display) -> Problem {
    Problem::bad_request(format!("{name} is invalid: {why}"))
}

/// The outbox that a request is about, and the rest of its query.
pub(super) struct Call {
    outbox: Arc<Outbox>,
    pub query: Parameters,
}

impl Call {
    /// Gives the outbox only once the query has been read to its end.
    pub fn finish(self) -> Result<Arc<Outbox>> {
        self.query.finish()?;
        Ok(self.outbox)
    }
}

impl FromRequestParts<Outboxes> for Call {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, outboxes: &Outboxes) -> Result<Self> {
        let mut query = Parameters::of_query(parts.uri.query());
        let outbox = outboxes.find(query.text("table")?.as_deref())?;
        Ok(Self { outbox, query })
    }
}
