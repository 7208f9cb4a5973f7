//! Sending starts. While the store is out of reach a leader starts apps without storing that, so
//! it must itself remember them: its stored and its unstored decisions must not both send one.

use std::{collections::BTreeMap, time::Duration};

use super::{CloudCaller, CommandAnswer};
use crate::{
    model::{AppId, Timestamp},
    ports::cloud::{AppRef, CloudError},
};

/// How long a start may take to show among the deployments.
const LISTING_LAG: Duration = Duration::from_secs(5);

/// The start that a decision asks for.
#[derive(Clone, Copy)]
pub(crate) struct StartOrder {
    /// The newest start that the decision knew of.
    pub follows_start: Option<u64>,
    pub on_last_working_version: bool,
    pub is_stored: bool,
}

#[derive(Default)]
pub(super) struct RecentStarts(BTreeMap<AppId, SentStart>);

struct SentStart {
    order: StartOrder,
    at: Timestamp,
    remembered_until: Timestamp,
    answer: CommandAnswer,
}

impl SentStart {
    fn is_same_start(&self, order: StartOrder, now: Timestamp) -> bool {
        // Someone else's start may have been listed before this one, and passed for it.
        let may_be_unlisted = now < self.at + LISTING_LAG;
        now < self.remembered_until
            && (may_be_unlisted || self.order.follows_start == order.follows_start)
    }
}

impl RecentStarts {
    pub fn forget(&mut self, app: &AppId) {
        self.0.remove(app);
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        self.0.retain(|_, start| now < start.remembered_until);
    }
}

impl CloudCaller {
    /// If the same start has just been sent, and the store has not known of both, sends
    /// nothing.
    pub async fn start(&self, app: &AppRef, order: StartOrder) -> CommandAnswer {
        let resend_after = self.replica.options().tuning.resend_after;
        let sent = |answer| SentStart {
            order,
            at: self.clock().steady(),
            remembered_until: self.clock().steady() + resend_after,
            answer,
        };
        {
            let recent = &mut self.recent_starts.lock().0;
            if let Some(earlier) = recent.get_mut(&app.id)
                && !(earlier.order.is_stored && order.is_stored)
                && earlier.is_same_start(order, self.clock().steady())
            {
                earlier.order.is_stored |= order.is_stored;
                // Not as accepted: the deployment that it made tells when it really began.
                let has_been_sent = CloudError::Unknown("it has already been sent".to_owned());
                return Err(earlier.answer.clone().err().unwrap_or(has_been_sent));
            }
            let unanswered = Err(CloudError::Unknown("its call has not returned".to_owned()));
            recent.insert(app.id.clone(), sent(unanswered));
        }
        let call = if order.on_last_working_version {
            self.cloud.start_last_working(app)
        } else {
            self.cloud.start(app)
        };
        let answer = self.command("start", app, call).await;
        let mut recent = self.recent_starts.lock();
        if may_have_taken_effect(&answer) {
            recent.0.insert(app.id.clone(), sent(answer.clone()));
        } else {
            recent.forget(&app.id);
        }
        answer
    }

    pub fn forget_old_starts(&self) {
        self.recent_starts.lock().forget_old(self.clock().steady());
    }
}

pub(crate) fn may_have_taken_effect(answer: &CommandAnswer) -> bool {
    answer.as_ref().err().is_none_or(CloudError::may_have_taken_effect)
}
