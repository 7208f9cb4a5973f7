use std::time::Duration;

use proptest::prelude::*;

use super::{
    decision::Decision,
    inputs::{CloudReading, CommandResult, NewInputs, Situation, Usage},
    *,
};
use crate::{
    model::{
        Action::{self, Start, Stop},
        AppRecord, Cause, Options,
        Progress::{self, Cancelled, Failed, Succeeded, UnderWay},
        Range, Status, StaysUp, Timestamp, WakeRequest, WakeSource,
    },
    ports::cloud::{
        Answer, CloudError,
        Condition::{self, Running, Starting, Stopped, Unclear},
        Deployment, Listing,
    },
    routing::Policy,
    testing::seeded,
};

const GRACE: u64 = 100;
const FAIL_TIMEOUT: u64 = 500;
const RUNNING: &[(Action, Progress)] = &[(Start, Succeeded)];
const ASLEEP: &[(Action, Progress)] = &[(Start, Succeeded), (Stop, Succeeded)];

/// The record as the next decision gets it. The stored form must keep all but the cause's type.
fn as_stored(record: &AppRecord) -> AppRecord {
    let read: AppRecord = serde_json::from_value(serde_json::json!(record)).unwrap();
    assert_eq!(
        read,
        AppRecord { cause: read.cause.clone(), wake: read.wake.clone(), ..record.clone() }
    );
    read
}

/// One app, taken through its life a decision at a time.
#[derive(Clone, Debug)]
struct Life {
    record: AppRecord,
    now: Timestamp,
    policy: Policy,
    usage: Usage,
    brake: Option<StaysUp>,
    managed: bool,
    nodes_answered: bool,
    read_failed: bool,
    commands: Vec<Action>,
}

impl Life {
    fn new() -> Self {
        let grace_period = Duration::from_secs(GRACE);
        let fail_timeout = Duration::from_secs(FAIL_TIMEOUT);
        Self {
            record: AppRecord::default(),
            now: Timestamp(1_000_000),
            policy: Policy {
                grace_period,
                brief_period: grace_period,
                fail_timeout,
                ..Policy::default()
            },
            usage: Usage::default(),
            brake: None,
            managed: true,
            nodes_answered: true,
            read_failed: false,
            commands: Vec::new(),
        }
    }

    fn up() -> Self {
        Self::new().read(Running, RUNNING)
    }

    fn stopping() -> Self {
        Self::up().after(GRACE).read(Running, RUNNING).after(0).outcome(Ok(()))
    }

    fn down() -> Self {
        Self::stopping().read(Stopped, ASLEEP)
    }

    fn starting() -> Self {
        Self::down().woken().read(Stopped, ASLEEP)
    }

    fn decide(&self, inputs: &NewInputs) -> Decision {
        let Self { now, usage, brake, managed, nodes_answered, read_failed, .. } = *self;
        let options = &Options::default();
        let policy = &self.policy;
        let release_at = (!managed).then_some(now);
        let situation = Situation {
            now,
            options,
            policy,
            is_wanted: managed,
            release_at,
            usage,
            is_dry_run: brake == Some(StaysUp::DryRun),
            stops_forbidden: brake,
            no_stop_before: None,
            nodes_answered,
            is_sending: false,
            last_read_failed: read_failed,
        };
        decide(&"app_1".parse().unwrap(), &self.record, &situation, inputs)
    }

    fn look(mut self, inputs: NewInputs) -> Self {
        let decision = self.decide(&inputs);
        self.record = as_stored(&decision.record);
        self.commands.extend(decision.command);
        self
    }

    fn by_hand(mut self, act: impl FnOnce(&mut Decision)) -> Self {
        let mut decision = Decision::unchanged(&"app_1".parse().unwrap(), &self.record, self.now);
        act(&mut decision);
        self.record = decision.record;
        self
    }

    fn woken(self) -> Self {
        self.woken_by(WakeSource::Request)
    }

    fn woken_by(self, source: WakeSource) -> Self {
        self.by_hand(|decision| {
            decision.wake(&WakeRequest { cause: Cause::Request, visitor: None, source }, false)
        })
    }

    fn reset(self) -> Self {
        self.by_hand(|decision| decision.reset(Cause::ResetBy(String::new()))).after(0)
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn after(self, seconds: u64) -> Self {
        self.with(|life| life.now = life.now + Duration::from_secs(seconds))
            .look(NewInputs::default())
    }

    /// `history` is oldest first.
    fn reading(&self, condition: Condition, history: &[(Action, Progress)]) -> NewInputs {
        let deployment = |(index, &(action, progress)): (usize, _)| {
            let serial = index as u64 + 1;
            Deployment { id: serial.into(), serial, action, progress, at: Timestamp(0) }
        };
        let id = "app_1".parse().unwrap();
        let owner = "orga_1".parse().unwrap();
        let app =
            Some(Listing { id, owner, name: String::new(), condition, raw_state: String::new() });
        let deployments = history.iter().enumerate().rev().map(deployment).collect();
        NewInputs {
            reading: Some(CloudReading::Found { asked_at: self.now, listing: app, deployments }),
            bypass_check: Some(Box::default()),
            ..NewInputs::default()
        }
    }

    fn read(self, condition: Condition, history: &[(Action, Progress)]) -> Self {
        let inputs = self.reading(condition, history);
        self.look(inputs)
    }

    fn then(
        self,
        condition: Condition,
        past: &[(Action, Progress)],
        newest: (Action, Progress),
    ) -> Self {
        self.read(condition, &[past, &[newest]].concat())
    }

    fn outcome(self, result: Result<(), CloudError>) -> Self {
        let intent_at = self.record.past.last_command_at.unwrap_or_default();
        self.look(NewInputs {
            command_result: Some(CommandResult {
                decided_at: intent_at,
                result: result.map(|()| None),
            }),
            ..NewInputs::default()
        })
    }

    fn probed(self) -> Self {
        let route = serde_json::json!({ "id": "r", "targets": ["http://app.test"] });
        self.with(|life| life.policy.routes = vec![serde_json::from_value(route).unwrap()])
    }

    fn answer(self, answer: Answer) -> Self {
        self.look(NewInputs { probe_answer: Some(answer), ..NewInputs::default() })
    }
}

#[test]
fn each_row_of_the_table_of_states() {
    use Status::*;
    let unknown = || Err(CloudError::Unknown(String::new()));
    let missing = || NewInputs { reading: Some(CloudReading::Missing), ..NewInputs::default() };
    let booted = || Life::starting().probed().then(Running, ASLEEP, (Start, Succeeded));
    let idle = || Life::up().after(GRACE);
    let closing = || idle().with(|life| life.nodes_answered = false).read(Running, RUNNING);
    let answered = |life: Life| life.with(|life| life.nodes_answered = true).after(0);
    let too_late = |life: Life| {
        life.with(|life| life.read_failed = true)
            .after(FAIL_TIMEOUT)
            .with(|life| life.read_failed = false)
    };
    let blind = |life: Life| life.probed().with(|life| life.read_failed = true);
    let unsure_stop = || blind(idle().read(Running, RUNNING).after(0).outcome(unknown()));
    let released = |life: Life| life.with(|life| life.managed = false).after(0);
    #[rustfmt::skip]
    let cases: &[(&str, Life, Status, &[Action])] = &[
        ("found running", Life::up(), Up, &[]),
        ("found stopped", Life::new().read(Stopped, ASLEEP), Down, &[]),
        ("found starting", Life::new().read(Starting, &[(Start, UnderWay)]), WaitingForUp, &[]),
        ("found unclear", Life::new().read(Unclear, RUNNING), WaitingForInit, &[]),
        ("not yet idle", Life::up().after(GRACE - 1).read(Running, RUNNING).after(0), Up, &[]),
        ("idle", Life::stopping(), WaitingForShutdown, &[Stop]),
        ("idle, but unread", idle().after(9).after(9), Up, &[]),
        ("idle, but unclear", idle().read(Unclear, RUNNING).after(0), Up, &[]),
        ("idle, but deploying", idle().then(Running, RUNNING, (Start, UnderWay)).after(0), Up, &[]),
        ("idle, but its deployment failed", idle().then(Running, RUNNING, (Start, Failed)).after(0), Up, &[]),
        ("the nodes answer in time", answered(closing().after(4)), WaitingForShutdown, &[Stop]),
        ("the nodes answer late", answered(closing().after(5)), Up, &[]),
        ("a node answers with a request", answered(closing().with(|life| life.usage.own.is_ongoing = true)), Up, &[]),
        ("the switch is flipped while closing", answered(closing().with(|life| life.brake = Some(StaysUp::KillSwitch))), Up, &[]),
        ("stopped by someone else", Life::up().read(Running, ASLEEP), Down, &[]),
        ("a lagging state", Life::up().read(Stopped, RUNNING), Up, &[]),
        ("redeployed with downtime", Life::up().then(Starting, RUNNING, (Start, UnderWay)), WaitingForUp, &[]),
        ("the stop is refused", Life::stopping().outcome(Err(CloudError::RateLimited)), Up, &[Stop]),
        ("the stop has no trace yet", Life::stopping().after(59).read(Running, RUNNING), WaitingForShutdown, &[Stop]),
        ("the stop left no trace", Life::stopping().after(60).read(Running, RUNNING), Up, &[Stop]),
        ("an outage hides the stop", unsure_stop().after(59).answer(Answer::Success), WaitingForShutdown, &[Stop]),
        ("the app outlives a hidden stop", unsure_stop().after(60).answer(Answer::Other), Up, &[Stop]),
        ("a 404 proves nothing in an outage", unsure_stop().after(60).answer(Answer::NotFound), WaitingForShutdown, &[Stop]),
        ("an accepted stop may be queued", blind(Life::stopping()).after(60).answer(Answer::Success), WaitingForShutdown, &[Stop]),
        ("but not for ever", blind(Life::stopping()).after(FAIL_TIMEOUT).answer(Answer::Success), WaitingForInit, &[Stop]),
        ("an old instance may answer", blind(Life::down().woken()).after(59).answer(Answer::Success), WaitingForUp, &[Stop]),
        ("started by hand in an outage", blind(Life::down().woken()).after(60).answer(Answer::Other), Up, &[Stop]),
        ("started by hand long after its stop", blind(Life::down().after(60).woken()).answer(Answer::Other), Up, &[Stop]),
        ("an outage hides the start", blind(Life::starting()).after(60).answer(Answer::Success), Up, &[Stop, Start]),
        ("with the cloud in reach, its word is awaited", Life::starting().probed().after(60).answer(Answer::Success), WaitingForUp, &[Stop, Start]),
        ("the stop has finished", Life::down(), Down, &[Stop]),
        ("needed while stopping", Life::stopping().woken().read(Running, ASLEEP), WaitingForUp, &[Stop, Start]),
        ("a lagging state while asleep", Life::down().read(Running, ASLEEP), Down, &[Stop]),
        ("a lagging list while asleep", Life::down().read(Running, RUNNING), Down, &[Stop]),
        ("started by someone else", Life::down().then(Stopped, ASLEEP, (Start, UnderWay)), WaitingForUp, &[Stop]),
        ("woken just after someone else", Life::down().woken().then(Stopped, ASLEEP, (Start, UnderWay)), WaitingForUp, &[Stop]),
        ("an unknown start waits", Life::starting().outcome(unknown()).after(59).read(Stopped, ASLEEP), WaitingForUp, &[Stop, Start]),
        ("a lost start repeats", Life::starting().outcome(unknown()).after(60).read(Stopped, ASLEEP), WaitingForUp, &[Stop, Start, Start]),
        ("a refused start backs off", Life::starting().outcome(Err(CloudError::RateLimited)).read(Stopped, ASLEEP), WaitingForUp, &[Stop, Start]),
        ("deployed is not answering", booted().after(59).answer(Answer::Silent), WaitingForUp, &[Stop, Start]),
        ("answering", booted().answer(Answer::Other), Up, &[Stop, Start]),
        ("answering with its own 404", booted().answer(Answer::NotFound), Up, &[Stop, Start]),
        ("the cloud's word is enough in the end", booted().after(60), Up, &[Stop, Start]),
        ("cancelled", Life::starting().then(Stopped, ASLEEP, (Start, Cancelled)), Down, &[Stop, Start]),
        ("failed", Life::starting().then(Stopped, ASLEEP, (Start, Failed)).woken().after(0), Error, &[Stop, Start]),
                ("failed, but an earlier start has worked", Life::starting().then(Unclear, ASLEEP, (Start, Failed)).then(Running, ASLEEP, (Start, Failed)), Up, &[Stop, Start]),
        ("never deployed", Life::starting().outcome(Err(CloudError::NeverDeployed)), Error, &[Stop, Start]),
        ("late", Life::starting().after(FAIL_TIMEOUT).then(Starting, ASLEEP, (Start, UnderWay)), Error, &[Stop, Start]),
        ("late, with the cloud out of reach", too_late(Life::down().woken()), Error, &[Stop]),
        ("late only for want of a leader", Life::down().woken().after(FAIL_TIMEOUT).read(Stopped, ASLEEP), WaitingForUp, &[Stop, Start]),
        ("late between the word and the answer", Life::starting().probed().after(FAIL_TIMEOUT).then(Running, ASLEEP, (Start, Succeeded)).then(Running, ASLEEP, (Start, Succeeded)).answer(Answer::Other), Up, &[Stop, Start]),
        ("taken back long after its release", released(Life::starting().with(|life| life.record.wake = None).outcome(Ok(()))).with(|life| life.managed = true).after(9999), WaitingForUp, &[Stop, Start]),
        ("finished late", too_late(Life::starting()).then(Running, ASLEEP, (Start, Succeeded)), Up, &[Stop, Start]),
        ("barred", Life::down().woken().read(Condition::Barred(String::new()), ASLEEP), Error, &[Stop]),
        ("not shown for a moment", Life::down().look(missing()), Down, &[Stop]),
        ("gone", Life::down().look(missing()).after(60).look(missing()), WaitingForInit, &[Stop]),
        ("a reset while the state lags", Life::starting().then(Starting, ASLEEP, (Start, UnderWay)).reset().then(Stopped, ASLEEP, (Start, Succeeded)), Up, &[Stop, Start]),
        ("a reset keeps a pending stop", Life::stopping().reset(), WaitingForShutdown, &[Stop]),
        ("a reset keeps a pending start", Life::starting().reset().read(Stopped, ASLEEP), WaitingForUp, &[Stop, Start]),
        ("released asleep", released(Life::down()).read(Stopped, ASLEEP), WaitingForUp, &[Stop, Start]),
        ("released in error", released(too_late(Life::down().woken())).after(1).read(Stopped, ASLEEP), WaitingForUp, &[Stop, Start]),
    ];
    for (case, life, status, commands) in cases {
        assert_eq!((life.record.status(), &life.commands[..]), (*status, *commands), "{case}");
    }
}

#[test]
fn a_sleep_survives_a_reset_and_ends_at_the_date_of_someone_elses_start() {
    let life = Life::down().after(50).reset().read(Stopped, ASLEEP).after(3600);
    let since = life.record.sleep.as_ref().unwrap().since;
    let mut inputs = life.reading(Stopped, &[ASLEEP, ASLEEP].concat());
    if let Some(CloudReading::Found { deployments, .. }) = &mut inputs.reading {
        deployments[1].at = since + Duration::from_secs(70);
    }
    let ended = life.decide(&inputs).finished_sleep.unwrap();
    assert_eq!((ended.from, ended.to.since(ended.from).as_secs()), (since, 70));
    assert_eq!(Life::stopping().read(Stopped, &[ASLEEP, ASLEEP].concat()).record.sleep, None);
}

#[test]
fn a_start_that_an_outage_hid_still_ends_the_sleep_at_its_date_even_across_a_release() {
    let blind = Life::down().woken().probed().with(|life| life.read_failed = true);
    let life = blind.after(400).answer(Answer::Success).with(|life| life.managed = false).after(0);
    assert!(life.decide(&NewInputs::default()).follow_up.read.is_some());
    let started_at = life.now - Duration::from_secs(300);
    let mut inputs = life.reading(Running, &[ASLEEP, RUNNING].concat());
    if let Some(CloudReading::Found { deployments, .. }) = &mut inputs.reading {
        deployments[0].at = started_at;
    }
    assert_eq!(life.decide(&inputs).finished_sleep.unwrap().to, started_at);
}

#[test]
fn a_reset_keeps_requests_from_a_sleeping_app_until_it_answers() {
    let booting = Life::starting().then(Starting, ASLEEP, (Start, UnderWay)).reset();
    assert_eq!(
        (booting.record.status(), booting.record.holds_requests()),
        (Status::WaitingForInit, true)
    );
    assert!(booting.after(10).record.holds_requests());
    assert!(!Life::up().reset().record.holds_requests());
}

/// The start has been sent, and its deployment fails.
fn fails(life: Life, history: &mut Vec<(Action, Progress)>) -> Life {
    history.push((Start, Failed));
    life.read(Stopped, history)
}

#[test]
fn failed_starts_back_off_and_after_ten_only_a_new_visitor_causes_another() {
    let mut history = ASLEEP.to_vec();
    let mut life = fails(Life::starting(), &mut history)
        .with(|life| life.record.keep_up_until = Some(Timestamp(i64::MAX)));
    for least in [30, 60, 120, 240, 480, 960, 1800, 1800, 1800] {
        let pause = life.record.failed_starts.unwrap().next_try.since(life.now);
        assert!((least..=least * 6 / 5).contains(&pause.as_secs()), "{pause:?}");
        assert_eq!(life.clone().after(least - 1).record.status(), Status::Error);
        life = fails(life.after(pause.as_secs() + 1).read(Stopped, &history), &mut history);
    }
    assert_eq!(life.commands.len(), 11);
    let later = life.clone().after(9999).woken_by(WakeSource::Poll).after(0);
    assert_eq!(later.record.status(), Status::Error);
    assert_eq!(later.woken().record.status(), Status::WaitingForUp);
    assert_eq!(life.woken_by(WakeSource::Admin).record.status(), Status::WaitingForUp);
}

#[test]
fn a_start_goes_out_before_a_range_by_the_usual_boot_time_and_the_app_stays_up() {
    let opening = crate::testing::at("2027-01-04T09:00Z");
    let before_range = |life: Life| {
        life.with(|life| {
            life.policy.schedule.add(Range::new("mon", "9:00", "10:00").unwrap(), chrono_tz::UTC);
            life.record.past.usual_boot_ms = Some(21_000);
            life.now = opening - Duration::from_secs(24);
        })
    };
    assert_eq!(before_range(Life::down()).after(0).record.status(), Status::Down);
    assert_eq!(before_range(Life::down()).after(1).record.status(), Status::WaitingForUp);
    assert_eq!(before_range(Life::up()).after(1).read(Running, RUNNING).after(0).commands, []);
}

#[derive(Clone, Debug)]
enum Step {
    Wait(u64),
    Read(Condition),
    Append(Action, Progress),
    Outcome(Result<(), CloudError>),
    Wake,
    Reset,
    Brake(bool),
    Busy(bool),
}

fn step() -> impl Strategy<Value = Step> {
    use prop::sample::select;
    prop_oneof![
        3 => select(vec![0, 1, 6, 61, GRACE, FAIL_TIMEOUT]).prop_map(Step::Wait),
        4 => select(vec![Running, Running, Starting, Stopped, Unclear]).prop_map(Step::Read),
        1 => (select(vec![Start, Stop]), select(vec![UnderWay, Succeeded, Succeeded, Failed, Cancelled])).prop_map(|(a, p)| Step::Append(a, p)),
        1 => select(vec![Ok(()), Err(CloudError::RateLimited), Err(CloudError::Unknown(String::new()))]).prop_map(Step::Outcome),
        1 => select(vec![Step::Wake, Step::Wake, Step::Reset, Step::Brake(true), Step::Brake(false), Step::Busy(true), Step::Busy(false)]),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn whatever_the_cloud_says_commands_are_safe_and_looking_again_changes_nothing(steps in prop::collection::vec(step(), 0..60)) {
        let mut life = Life::up();
        let mut history = RUNNING.to_vec();
        for step in steps {
            let before = life.clone();
            life = match step {
                Step::Wait(seconds) => life.after(seconds),
                Step::Read(condition) => life.read(condition, &history),
                Step::Append(action, progress) => life.with(|_| history.push((action, progress))),
                Step::Outcome(result) => life.outcome(result),
                Step::Wake => life.woken(),
                Step::Reset => life.reset(),
                Step::Brake(on) => life.with(|life| life.brake = on.then_some(StaysUp::DryRun)),
                Step::Busy(on) => life.with(|life| life.usage.own.is_ongoing = on),
            };
            if life.commands.len() > before.commands.len() {
                prop_assert!(life.record.pending.is_some());
                let may_stop = before.record.phase.closing_since().is_some() && life.brake.is_none() && !life.usage.own.is_ongoing;
                prop_assert!(life.commands.last() == Some(&Start) || may_stop);
            }
            let settled = life.clone().with(|life| life.nodes_answered = false).after(0);
            let again = settled.decide(&NewInputs::default());
            prop_assert_eq!((&again.record, again.command), (&settled.record, None));
            let is_waiting = matches!(again.record.status(), Status::WaitingForUp | Status::WaitingForShutdown);
            prop_assert!(again.follow_up.deadline.is_none_or(|next| next > life.now) && (again.follow_up.deadline.is_some() || again.follow_up.read.is_some() || !is_waiting));
        }
    }
}
