//! What a post has to say, kept for the page that it redirects to. A reload then repeats nothing.

use std::collections::VecDeque;

use axum::http::StatusCode;
use maud::{Markup, html};
use parking_lot::Mutex;

use super::{draft::Draft, words};
use crate::error::ApiError;

/// Each may hold a form, and is taken a moment after it was left.
const MAX_WAITING: usize = 16;
/// The keys of those that were taken are kept too, so that a reload shows nothing of them.
const MAX_KEYS: usize = 256;

#[derive(Default)]
pub struct Outcome {
    pub report: Option<Report>,
    /// The form as it was sent, if it was not saved.
    pub draft: Option<Draft>,
}

pub enum Report {
    Done(&'static str),
    Refused(String),
    /// The store failed, perhaps after the write.
    Unclear(String),
}

impl Outcome {
    pub fn done(message: &'static str) -> Self {
        Self { report: Some(Report::Done(message)), draft: None }
    }

    pub fn failed(error: impl Into<ApiError>) -> Self {
        let ApiError { status, error } = error.into();
        let report = if status == StatusCode::SERVICE_UNAVAILABLE {
            Report::Unclear(error)
        } else {
            Report::Refused(error)
        };
        Self { report: Some(report), draft: None }
    }

    /// For a failure whose outcome another node has, or that a restart has lost.
    pub fn lost() -> Self {
        let cause = "the node that refused it is not the one that shows this page, so the reason is not known";
        Self { report: Some(Report::Unclear(cause.to_owned())), draft: None }
    }

    pub fn with(self, draft: Draft) -> Self {
        Self { draft: Some(draft), ..self }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.report, Some(Report::Refused(_) | Report::Unclear(_)))
    }

    pub fn banner(&self) -> Markup {
        html! {
            div #outcome {
                @match &self.report {
                    Some(Report::Done(message)) => p.banner.good role="status" { (message) },
                    Some(Report::Refused(cause)) => p.banner.bad role="alert" { "Nothing was done. " (words::sentence(cause)) },
                    Some(Report::Unclear(cause)) => p.banner.bad role="alert" { "This may not have been done. " (words::sentence(cause)) },
                    None => {}
                }
            }
        }
    }
}

/// Oldest first.
#[derive(Default)]
pub struct Outcomes(Mutex<VecDeque<Waiting>>);

struct Waiting {
    key: String,
    /// Only the same caller gets it, and only on the same page.
    reader: (String, String),
    outcome: Option<Outcome>,
}

impl Outcomes {
    /// Gives the key to take it with.
    pub fn leave(&self, caller: &str, page: &str, outcome: Outcome) -> String {
        let key = format!("{:016x}", fastrand::u64(..));
        let mut waiting = self.0.lock();
        if waiting.len() == MAX_KEYS {
            waiting.pop_front();
        }
        let not_taken = waiting.iter_mut().rev().filter_map(|each| each.outcome.as_mut());
        not_taken.skip(MAX_WAITING).for_each(|old| old.draft = None);
        waiting.push_back(Waiting {
            key: key.clone(),
            reader: (caller.to_owned(), page.to_owned()),
            outcome: Some(outcome),
        });
        key
    }

    /// It is empty the second time. `None` if the key is not known here.
    pub fn take(&self, caller: &str, page: &str, key: &str) -> Option<Outcome> {
        let mut waiting = self.0.lock();
        let found = waiting
            .iter_mut()
            .find(|each| each.key == key && each.reader.0 == caller && each.reader.1 == page)?;
        Some(found.outcome.take().unwrap_or_default())
    }
}
