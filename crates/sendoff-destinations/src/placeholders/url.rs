//! A URL whose path and query hold placeholders. It is parsed once, and a message only ever sets
//! those two parts, so no value can reach the host.

use percent_encoding::percent_decode_str;
use sendoff_core::{Delivery, Failure};
use url::Url;

use super::{Escape, IN_URL, Part, Template};
use crate::{SetupError, urls};

/// The longest request line that common servers accept.
const MAX_BYTES: usize = 8 * 1024;

/// Carries a placeholder through the URL's parser, which leaves letters alone.
const MARK: &str = "sendoffplaceholder";

#[derive(Clone)]
pub(crate) struct UrlTemplate {
    url: Url,
    /// The path's segments, each without its slash.
    segments: Vec<Template>,
    query: Option<Template>,
    /// The whole template, so that errors can name its placeholders.
    whole: Template,
}

impl UrlTemplate {
    pub(crate) fn parse(text: &str, place: &str, example: &str) -> Result<Self, SetupError> {
        let whole = Template::parse(text, place, Escape::Percent(IN_URL))?;
        let url = urls::parse_http(&whole.sample(|_, _| MARK.to_owned()), place, example)?;
        let refuse = |problem: &str| Err(SetupError(format!("{place} has {problem}")));

        let target = &url[url::Position::BeforePath..url::Position::AfterQuery];
        let count = whole.fields().count();
        if [target, url.as_str()].map(|part| part.matches(MARK).count()) != [count; 2] {
            return refuse("a placeholder outside its path and its query; move it there");
        }
        if url.fragment().is_some() {
            return refuse("a #, and what follows it would not be sent; write it as %23");
        }
        let ends_in_escape = |text: &str| text.bytes().rev().take(2).any(|byte| byte == b'%');
        if target.split(MARK).take(count).any(ends_in_escape) {
            return refuse("a % just before a placeholder; write it as %25");
        }

        let mut fields = whole.fields().cloned();
        let mut restore = |marked: &str| {
            let mut parts = Vec::new();
            for (index, text) in marked.split(MARK).enumerate() {
                let field = if index > 0 { fields.next() } else { None };
                parts.extend(field.map(|field| Part::Value(field, Escape::Percent(IN_URL))));
                parts.push(Part::Text(text.to_owned()));
            }
            let place = place.to_owned();
            Template { place, parts }
        };
        let segments = url.path().split('/').skip(1).map(&mut restore).collect();
        let query = url.query().map(restore);
        drop(fields);
        Ok(Self {
            url,
            segments,
            query,
            whole,
        })
    }

    pub(crate) fn origin(&self) -> String {
        urls::origin(&self.url)
    }

    /// The fixed pieces of the path and the query that look like tokens, and not like words.
    pub(crate) fn possible_secrets(&self) -> impl Iterator<Item = &str> {
        let target = &self.url[url::Position::BeforePath..url::Position::AfterQuery];
        let pieces = target
            .split(['/', '?', '&', '='])
            .flat_map(|piece| piece.split(MARK));
        pieces.filter(|piece| {
            piece.len() >= 24 || piece.len() >= 8 && piece.contains(|c: char| c.is_ascii_digit())
        })
    }

    pub(crate) fn is_exposed(&self) -> bool {
        urls::is_exposed(&self.url)
    }

    pub(crate) fn has_user(&self) -> bool {
        self.url.authority().contains('@')
    }

    pub(crate) fn fill(&self, delivery: &Delivery) -> Result<Url, Failure> {
        let mut url = self.url.clone();
        if self.whole.is_fixed() {
            return Ok(url);
        }
        let mut path = String::new();
        for segment in &self.segments {
            let text = segment.fill(delivery, MAX_BYTES)?;
            if !segment.is_fixed() && escapes_segment(&text) {
                return Err(Failure::permanent(format!(
                    "{} would name another path{}, which is empty, or has . or .. as a step",
                    segment.place,
                    segment.placeholder_list()
                )));
            }
            path.extend(["/", &text]);
        }
        url.set_path(&path);
        if let Some(query) = &self.query {
            url.set_query(Some(&query.fill(delivery, MAX_BYTES)?));
        }
        self.whole.within(url.as_str().len(), MAX_BYTES)?;
        Ok(url)
    }
}

/// Whether a rendered segment could change which resource the path names. Escaping does not
/// neutralise `.` or `..`. Some servers also decode `%2F` or `%5C` before they resolve a path, or
/// drop what follows a `;`. An empty segment would name the parent collection.
fn escapes_segment(segment: &str) -> bool {
    let decoded = percent_decode_str(segment).decode_utf8_lossy();
    let steps = || (decoded.split(['/', '\\'])).filter_map(|step| step.split(';').next());
    steps().all(str::is_empty) || steps().any(|step| matches!(step, "." | ".."))
}
