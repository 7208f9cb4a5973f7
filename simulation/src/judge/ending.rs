//! Promises 4 and 6, which are judged once the storm is over and every route is gone.

use reaper_core::{
    Status, Timestamp,
    admin::AppSavings,
    cloud::{Action, Progress},
};

use super::COMMAND_IN_FLIGHT;
use crate::{
    Count,
    cloud::Command,
    ports::SLOWEST_COMMIT,
    world::{ORIGIN, World},
};

/// The seconds by which one sleep may be off, since leaders only estimate the store's clock.
const SLEEP_ERROR: f64 = 0.2;
/// Someone else's start can be missing from the reading on which the reaper sends its own.
const UNLISTED_START: f64 = 35.0;

impl World {
    /// When the reaper stopped the app, if it has not run since.
    pub fn left_stopped_at(&self, app: usize) -> Option<Timestamp> {
        let commands = self.apps[app].commands.iter();
        let last = commands.rev().find(|command| command.result == Progress::Succeeded)?;
        (last.by_reaper && last.action == Action::Stop).then_some(last.date)
    }

    /// Whether the app runs, or cannot and someone has been told.
    pub fn is_looked_after(&self, app: usize) -> bool {
        let Some(stopped_at) = self.left_stopped_at(app) else { return true };
        let was_forgotten = self.judge.restored_at > Some(stopped_at - COMMAND_IN_FLIGHT);
        was_forgotten || (self.apps[app].is_broken && self.was_alerted(app))
    }

    /// Whether the app is stopped, and the reaper has never so much as tried to stop it.
    pub fn is_stopped_by_owner(&self, app: usize) -> bool {
        let has_tried = self.judge.apps[app]
            .transitions
            .iter()
            .any(|heard| heard.to == Status::WaitingForShutdown);
        !has_tried
            && self.apps[app].last().action == Action::Stop
            && self.apps[app].up_since(self.now()).is_none()
    }

    pub fn was_alerted(&self, app: usize) -> bool {
        self.left_stopped_at(app).is_some_and(|at| self.judge.apps[app].alerted_at >= Some(at))
    }

    /// An amount is a number of seconds.
    pub fn judge_savings(&mut self, app: usize, savings: &AppSavings) {
        let least = self.seconds_seen_asleep(app);
        let (most_sleeps, most) = self.most_sleep(app);
        if least > 0.0 {
            self.tally.add(Count::SavingsBounded);
        }
        let AppSavings { total, sleeps, .. } = *savings;
        self.require(
            sleeps <= most_sleeps && (least..=most).contains(&total),
            format_args!(
                "app_{app} slept {least} to {most} s in up to {most_sleeps} sleeps, not {total} s in {sleeps}"
            ),
        );
    }

    /// From each event that showed the reaper's stop as finished, to the next event or start.
    fn seconds_seen_asleep(&self, app: usize) -> f64 {
        let transitions = &self.judge.apps[app].transitions;
        let commands = &self.apps[app].commands;
        let mut total = 0.0;
        for around in transitions.windows(2) {
            let [down, next] = around else { continue };
            let own_stop = commands.iter().rposition(|stop| {
                stop.by_reaper && stop.action == Action::Stop && stop.date <= down.at
            });
            let Some(own_stop) = own_stop else { continue };
            let is_counted = down.from == Status::WaitingForShutdown
                && down.to == Status::Down
                && down.has_price
                && self.judge.restored_at < Some(commands[own_stop].date - COMMAND_IN_FLIGHT);
            // A slow commit is heard of later than it was decided.
            let left_at =
                if self.tally.get(Count::Faults) > 0 { next.at - SLOWEST_COMMIT } else { next.at };
            let start = commands[own_stop..].iter().find(|command| command.action == Action::Start);
            let until = start.map_or(left_at, |start| start.date.min(left_at));
            if is_counted {
                total += (until.since(down.at).as_secs_f64() - SLEEP_ERROR).max(0.0);
            }
        }
        total
    }

    /// How many sleeps the cloud saw, and how many seconds they can have lasted.
    fn most_sleep(&self, app: usize) -> (u64, f64) {
        let commands = &self.apps[app].commands;
        let is_foreign = |command: &Command| !command.by_reaper && command.date >= ORIGIN;
        // A stop has no id. Someone else's passes for the reaper's own if that one was lost.
        let may_confuse = self.tally.get(Count::Faults) + self.tally.get(Count::Crashes) > 0;
        let mut sleeps = 0;
        let mut seconds = 0.0;
        for (index, stop) in commands.iter().enumerate() {
            if is_foreign(stop) {
                seconds += UNLISTED_START;
            }
            let may_count = stop.by_reaper || (may_confuse && is_foreign(stop));
            if stop.action == Action::Stop && may_count {
                let until = last_possible_end(&commands[index..]).unwrap_or(self.now());
                sleeps += 1;
                seconds += until.since(stop.ends).as_secs_f64() + SLEEP_ERROR;
            }
        }
        (sleeps, seconds)
    }
}

/// The first start, unless a leader without the store sent it and another sent one too.
fn last_possible_end(commands: &[Command]) -> Option<Timestamp> {
    let mut later = commands.iter().skip_while(|command| command.action != Action::Start);
    let first = later.next()?;
    let may_be_unstored = first.sender.is_some_and(|(_, was_troubled)| was_troubled);
    let second = later.next().filter(|second| {
        may_be_unstored
            && second.by_reaper
            && second.action == Action::Start
            && second.date < first.ends
    });
    Some(second.unwrap_or(first).date)
}
