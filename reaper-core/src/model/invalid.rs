//! The error for a value that cannot be read.

use std::fmt;

use serde_json::Value;

const LONGEST_QUOTE: usize = 80;

/// A value that cannot be read: where it is, and what is accepted there.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct Invalid {
    /// The route's id, if the value is in a route that has one.
    pub route: Option<String>,
    /// The path to the value, such as `reaper.must_be_up_at[0].start`.
    pub field: String,
    /// What is wrong.
    pub problem: String,
}

impl Invalid {
    /// A problem with the value at hand.
    pub fn new(problem: impl Into<String>) -> Self {
        Self { route: None, field: String::new(), problem: problem.into() }
    }

    pub(crate) fn expected(accepted: &str, found: &Value) -> Self {
        Self::new(format!("expected {accepted}, found {}", shortened(&found.to_string())))
    }

    /// The same problem, seen from the table or list that holds the value under `key`.
    #[must_use]
    pub fn within(mut self, key: &str) -> Self {
        let dot = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        self.field = format!("{}{dot}{}", shortened(key), self.field);
        self
    }

    /// The same problem, in the route with this id.
    #[must_use]
    pub fn in_route(self, id: impl fmt::Display) -> Self {
        Self { route: Some(id.to_string()), ..self }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(route) = &self.route {
            write!(f, "route `{route}`: ")?;
        }
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        f.write_str(&self.problem)
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
