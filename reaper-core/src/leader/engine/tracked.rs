//! What the engine remembers of an app between two decisions. None of it has to survive a crash.

use std::{sync::LazyLock, time::Duration};

use super::handle::{StopRefusal, StopReply};
use crate::{
    model::{Timestamp, backoff},
    ports::cloud::{Answer, CloudError},
    rules::{CloudReading, Decision, NewInputs, ReadRequest},
};

const PROBE_INTERVAL: Duration = Duration::from_millis(250);
/// Probes overlap, so that one that hangs does not hide an app that has begun to answer.
const MAX_PROBES: u8 = 8;
const WITHHELD_LOG_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct TrackedApp {
    inputs: Option<Box<NewInputs>>,
    /// The epoch under which the reading and the probe's answer in `inputs` were asked for.
    inputs_epoch: u64,
    /// The epoch of the reading that is on its way.
    pub reading_epoch: Option<u64>,
    /// When the last reading returned, and its epoch.
    last_read: Option<(Timestamp, u64)>,
    pub read_failures: u32,
    open_probes: u8,
    probed_at: Timestamp,
    pub is_sending: bool,
    /// Until then this leader looks after the app, even without the lease.
    pub local_until: Timestamp,
    pub unwanted_since: Option<Timestamp>,
    withheld_logged_at: Option<Timestamp>,
    pub stop_reply: Option<StopReply>,
}

impl TrackedApp {
    pub fn inputs_mut(&mut self) -> &mut NewInputs {
        self.inputs.get_or_insert_default()
    }

    pub fn inputs(&self) -> &NewInputs {
        static NOTHING: LazyLock<NewInputs> = LazyLock::new(NewInputs::default);
        self.inputs.as_deref().unwrap_or(&NOTHING)
    }

    /// Drops what was asked for before the app last changed, and a stop that nobody waits for.
    pub fn drop_stale_inputs(&mut self, epoch: u64) {
        if self.inputs_epoch != epoch {
            self.drop_readings();
            self.inputs_epoch = epoch;
        }
        if let Some(inputs) = &mut self.inputs
            && self.stop_reply.as_ref().is_none_or(StopReply::is_closed)
        {
            inputs.stop_asked_by = None;
        }
    }

    pub fn drop_readings(&mut self) {
        if let Some(inputs) = &mut self.inputs {
            inputs.probe_answer = None;
            inputs.bypass_check = None;
            if inputs.reading.take().is_some() {
                self.last_read = None;
            }
        }
    }

    /// Keeps only the inputs that `decision` has not dealt with.
    pub fn consume_inputs(&mut self, decision: &Decision) {
        if let Some(answer) = decision.stop_answer.clone() {
            self.answer_stop_by_hand(answer.map_err(StopRefusal::Forbidden));
        }
        let (stop_asked_by, refused_request) = self
            .inputs
            .take()
            .map(|inputs| (inputs.stop_asked_by, inputs.refused_request))
            .unwrap_or_default();
        let refused_request = refused_request.filter(|_| decision.follow_up.keeps_refusal);
        let needs_recheck = decision.follow_up.needs_recheck;
        if needs_recheck || stop_asked_by.is_some() || refused_request.is_some() {
            let kept =
                NewInputs { needs_recheck, stop_asked_by, refused_request, ..NewInputs::default() };
            self.inputs = Some(Box::new(kept));
        }
        self.drop_stale_inputs(decision.record().epoch);
    }

    pub fn answer_stop_by_hand(&mut self, result: Result<(), StopRefusal>) {
        if let Some(reply) = self.stop_reply.take() {
            _ = reply.send(result);
        }
    }

    pub fn note_reading(
        &mut self,
        epoch: u64,
        result: Result<CloudReading, CloudError>,
        now: Timestamp,
    ) {
        self.reading_epoch.take_if(|asked| *asked == epoch);
        match result {
            Ok(_) if epoch != self.inputs_epoch => return,
            Ok(reading) => {
                self.read_failures = 0;
                self.inputs_mut().reading = Some(reading);
            }
            Err(error) => {
                self.read_failures = self.read_failures.saturating_add(1);
                self.answer_stop_by_hand(Err(StopRefusal::Cloud(error)));
            }
        }
        self.last_read = Some((now, epoch));
    }

    /// When the reading may be made. `None` if one is on its way.
    pub fn read_due_at(&self, request: ReadRequest, epoch: u64) -> Option<Timestamp> {
        if self.reading_epoch == Some(epoch) {
            return None;
        }
        let pause =
            if self.read_failures > 0 { backoff(self.read_failures) } else { request.every };
        let last_read = self.last_read.filter(|&(_, asked)| asked == epoch);
        Some(last_read.map_or(Timestamp(0), |(at, _)| at + pause))
    }

    /// Says whether to send a probe now, and counts it as sent.
    pub fn take_probe(&mut self, now: Timestamp) -> bool {
        if (self.probed_at..self.next_probe_at()).contains(&now) {
            return false;
        }
        self.probed_at = now;
        let has_room = self.open_probes < MAX_PROBES;
        self.open_probes += u8::from(has_room);
        has_room
    }

    pub fn next_probe_at(&self) -> Timestamp {
        self.probed_at + PROBE_INTERVAL
    }

    pub fn note_probe_answer(&mut self, epoch: u64, answer: Answer) {
        self.open_probes = self.open_probes.saturating_sub(1);
        if epoch == self.inputs_epoch {
            let best = &mut self.inputs_mut().probe_answer;
            *best = Some(answer).max(*best);
        }
    }

    pub fn should_log_withheld_stop(&mut self, now: Timestamp) -> bool {
        let is_due = self.withheld_logged_at.is_none_or(|at| at + WITHHELD_LOG_INTERVAL <= now);
        if is_due {
            self.withheld_logged_at = Some(now);
        }
        is_due
    }
}
