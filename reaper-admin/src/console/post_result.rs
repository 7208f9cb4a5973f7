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
pub struct PostResult {
    pub banner: Option<Banner>,
    /// The form as it was sent, if it was not saved.
    pub draft: Option<Draft>,
}

pub enum Banner {
    Done(&'static str),
    Refused(String),
    /// The store failed, perhaps after the write.
    Unclear(String),
}

impl PostResult {
    pub fn done(message: &'static str) -> Self {
        Self { banner: Some(Banner::Done(message)), draft: None }
    }

    pub fn failed(error: impl Into<ApiError>) -> Self {
        let ApiError { status, error } = error.into();
        let banner = if status == StatusCode::SERVICE_UNAVAILABLE {
            Banner::Unclear(error)
        } else {
            Banner::Refused(error)
        };
        Self { banner: Some(banner), draft: None }
    }

    /// For one that another node has, or that a restart has lost.
    pub fn lost() -> Self {
        let cause =
            "the node that took it is not the one that shows this page, so its answer is not known";
        Self { banner: Some(Banner::Unclear(cause.to_owned())), draft: None }
    }

    pub fn with(self, draft: Draft) -> Self {
        Self { draft: Some(draft), ..self }
    }

    /// Whether its loss must be told. A plain success needs no word.
    pub fn must_be_seen(&self) -> bool {
        self.draft.is_some() || matches!(self.banner, Some(Banner::Refused(_) | Banner::Unclear(_)))
    }

    pub fn banner(&self) -> Markup {
        html! {
            div #outcome {
                @match &self.banner {
                    Some(Banner::Done(message)) => p.banner.good role="status" { (message) },
                    Some(Banner::Refused(cause)) => p.banner.bad role="alert" { "Nothing was done. " (words::sentence(cause)) },
                    Some(Banner::Unclear(cause)) => p.banner.bad role="alert" { "This may not have been done. " (words::sentence(cause)) },
                    None => {}
                }
            }
        }
    }
}

/// Oldest first.
#[derive(Default)]
pub struct PostResults(Mutex<VecDeque<Waiting>>);

struct Waiting {
    key: String,
    /// Only the same caller gets it, and only on the same page.
    reader: (String, String),
    result: Option<PostResult>,
}

impl PostResults {
    /// Gives the key to take it with.
    pub fn leave(&self, caller: &str, page: &str, result: PostResult) -> String {
        let key = format!("{:016x}", fastrand::u64(..));
        let mut waiting = self.0.lock();
        if waiting.len() == MAX_KEYS {
            waiting.pop_front();
        }
        let not_taken = waiting.iter_mut().rev().filter_map(|each| each.result.as_mut());
        not_taken.skip(MAX_WAITING).for_each(|old| old.draft = None);
        waiting.push_back(Waiting {
            key: key.clone(),
            reader: (caller.to_owned(), page.to_owned()),
            result: Some(result),
        });
        key
    }

    /// It is empty the second time. `None` if the key is not known here.
    pub fn take(&self, caller: &str, page: &str, key: &str) -> Option<PostResult> {
        let mut waiting = self.0.lock();
        let found = waiting
            .iter_mut()
            .find(|each| each.key == key && each.reader.0 == caller && each.reader.1 == page)?;
        Some(found.result.take().unwrap_or_default())
    }
}
