//! Collects a configuration's problems, so that they are all reported together.

use std::collections::BTreeSet;
use std::path::Path;

use super::Purpose;
use super::tree::Origin;
use crate::output::count;

pub struct Problems {
    file: Option<String>,
    found: Vec<(Origin, String)>,
    /// The problems in `found` that stop only `sendoff run`.
    for_run: Vec<String>,
    /// Lines that are not valid TOML. The parser's result for such a line is a guess that may
    /// contain part of a secret, so no other problem is reported for the line.
    invalid_lines: BTreeSet<Origin>,
    /// The values of secrets. A key that is not meant for a secret quotes its value in a problem.
    secrets: Vec<String>,
}

impl Problems {
    pub fn new(file: Option<&Path>) -> Self {
        Self {
            file: file.map(|path| path.display().to_string()),
            found: Vec::new(),
            for_run: Vec::new(),
            invalid_lines: BTreeSet::new(),
            secrets: Vec::new(),
        }
    }

    /// Keeps this value out of the problems that are added from now on.
    pub fn hide(&mut self, secret: &str) {
        self.secrets.push(secret.to_owned());
    }

    fn without_secrets(&self, mut text: String) -> String {
        for secret in &self.secrets {
            let quoted = format!("{secret:?}");
            // A short value, such as a port, can be a piece of any other word.
            let forms = match secret.len() {
                ..8 => vec![quoted.as_str()],
                _ => vec![quoted.as_str(), &quoted[1..quoted.len() - 1], secret],
            };
            text = (forms.iter()).fold(text, |text, form| text.replace(form, "<secret>"));
        }
        text
    }

    pub fn add(&mut self, origin: Origin, text: String) {
        if !self.invalid_lines.contains(&origin) {
            self.found.push((origin, self.without_secrets(text)));
        }
    }

    pub fn add_for_run(&mut self, origin: Origin, text: String) {
        if !self.invalid_lines.contains(&origin) {
            self.for_run.push(self.without_secrets(text.clone()));
            self.add(origin, text);
        }
    }

    pub fn add_syntax_error(&mut self, origin: Origin, message: &str) {
        self.add(origin.clone(), format!("this is not valid TOML: {message}"));
        self.invalid_lines.insert(origin);
    }

    pub fn prevent(&self, purpose: Purpose) -> bool {
        match purpose {
            Purpose::Run => !self.found.is_empty(),
            Purpose::Doctor | Purpose::Other => self.found.len() > self.for_run.len(),
        }
    }

    pub fn into_run_only(self) -> Vec<String> {
        self.for_run
    }

    pub fn report(mut self) -> String {
        self.found.sort_by(|a, b| a.0.cmp(&b.0));
        let total = count(self.found.len() as u64, "problem");
        let mut lines = vec![format!("the configuration has {total}")];
        let file = self.file.as_deref().unwrap_or("environment");
        for (origin, text) in &self.found {
            lines.push(match origin {
                Origin::Whole => format!("  {file}: {text}"),
                Origin::Line(line) => format!("  {file}:{line}: {text}"),
                Origin::Variable(name) => format!("  {name}: {text}"),
            });
        }
        if self.file.is_none() && self.found.iter().any(|(at, _)| *at == Origin::Whole) {
            lines.push("There is no sendoff.toml here. `sendoff init` writes one.".to_owned());
        }
        lines.join("\n")
    }
}

/// Returns the closest known name, if it is at most two edits away.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const MOST_EDITS: usize = 2;
    let name = name.to_lowercase();
    let length = name.chars().count();
    // The distance takes quadratic time, and is never less than the difference in length.
    let may_be_near = |known: &&str| known.chars().count().abs_diff(length) <= MOST_EDITS;
    let distance = |known: &'a str| (strsim::osa_distance(&name, &known.to_lowercase()), known);
    let (edits, best) = known.into_iter().filter(may_be_near).map(distance).min()?;
    (edits <= MOST_EDITS && edits < name.len()).then_some(best)
}
