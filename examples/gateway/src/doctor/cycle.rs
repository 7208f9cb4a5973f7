//! `doctor --cycle`: stopping and starting one app, to see whether the platform does as the reaper assumes.

use std::{
    io,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use reaper_clevercloud::CleverCloud;
use reaper_core::{
    Route, Tuning,
    cloud::{Action, AppRef, Cloud, Condition, Deployment, Listing, Probe, Progress},
};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::{reply::ProbeReply, report::Report};
use crate::terminal::{self, span};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long the app's state and the balancer may lag behind a deployment that has ended.
const LAG_PATIENCE: Duration = Duration::from_secs(60);
const START_TRIES: u32 = 4;

pub struct Subject<'a> {
    cloud: &'a CleverCloud,
    name: &'a str,
    app: AppRef,
    probe: Probe,
    fail_timeout: Duration,
    resend_after: Duration,
}

/// The app before it is touched.
struct Before {
    newest_serial: u64,
    commit: Option<String>,
    reply: ProbeReply,
}

/// What became of a command, with times from when it was sent.
struct CommandTiming {
    sent_at: Instant,
    listed_after: Duration,
    ended_after: Duration,
    deployment: Deployment,
}

impl<'a> Subject<'a> {
    pub fn new(
        cloud: &'a CleverCloud,
        route: &'a Route,
        app: &'a Listing,
        tuning: &Tuning,
    ) -> anyhow::Result<Self> {
        let (_, settings) = route.managed_app().context("the route manages no app")?;
        Ok(Self {
            cloud,
            name: &app.name,
            app: AppRef::from(app),
            probe: Probe::new(route, route.targets.first().context("the route has no target")?),
            fail_timeout: settings.fail_timeout,
            resend_after: tuning.resend_after,
        })
    }

    pub async fn cycle(&self, is_confirmed: bool, report: &mut Report) {
        report.heading(format_args!("Stopping and starting {}", self.name));
        let prepared = async {
            if !is_confirmed {
                self.look().await?;
                self.confirm()?;
            }
            anyhow::Ok((self.look().await?, interruption()?))
        };
        let (before, interrupted) = match prepared.await {
            Ok(prepared) => prepared,
            Err(error) => return report.fail(format_args!("nothing was stopped: {error:#}")),
        };
        let sent_at = Instant::now();
        if let Err(error) = self.cloud.stop(&self.app).await
            && !error.may_have_taken_effect()
        {
            return report.fail(format_args!("nothing was stopped: {error}"));
        }
        // From here on the app is started again, whatever happens.
        let watched =
            interrupted.run_until_cancelled(self.watch_stop(sent_at, &before, report)).await;
        if watched.is_none() {
            report.fail("interrupted; the app is started again first");
        }
        let refusal = watched.flatten();
        if let Err(error) = self.start(&before, refusal.as_ref(), report).await {
            let name = self.name.to_uppercase();
            report.fail(format_args!("{name} MAY BE DOWN: {error:#}. Start it now, in Clever Cloud's console or with `clever restart --app {}`", self.app.id));
        }
    }

    async fn look(&self) -> anyhow::Result<Before> {
        let inspection = self.cloud.inspect(&self.app).await?;
        let deployments = &inspection.deployments;
        let last_start = deployments.iter().find(|deployment| deployment.action == Action::Start);
        match last_start.map(|start| start.progress) {
            Some(Progress::Succeeded) => {}
            Some(Progress::UnderWay) => bail!("a deployment is under way"),
            Some(_) => {
                bail!("its last deployment failed or was cancelled, so it might not start again")
            }
            None => bail!("it shows no deployment, so it might not start again"),
        }
        ensure!(
            inspection.app.condition == Condition::Running,
            "it is not running: start it first, or choose another app"
        );
        let reply = ProbeReply::to(&self.probe, self.cloud).await;
        ensure!(
            reply.shows_ready(),
            "its target answers {reply}, so a start could not be seen to work"
        );
        Ok(Before {
            newest_serial: deployments.first().map_or(0, |newest| newest.serial),
            commit: self.cloud.last_working_commit(&self.app).await?,
            reply,
        })
    }

    fn confirm(&self) -> anyhow::Result<()> {
        terminal::note(format_args!(
            "This stops {} ({}). It is down until it has started again. Go on? [y/N]",
            self.name, self.app.id
        ));
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(
            ["y", "yes"].contains(&&*answer.trim().to_lowercase()),
            "it was not confirmed. Add --yes to confirm"
        );
        Ok(())
    }

    /// Gives what the balancer answers for the stopped app.
    async fn watch_stop(
        &self,
        sent_at: Instant,
        before: &Before,
        report: &mut Report,
    ) -> Option<ProbeReply> {
        terminal::note("Waiting for the app to stop");
        let trace = self.follow(Action::Stop, before.newest_serial, sent_at).await;
        report.compare("a stop shows among the deployments, and succeeds", describe(&trace));
        trace.ok().filter(CommandTiming::has_succeeded)?;
        let refuses = |reply: &ProbeReply| !reply.shows_ready() || *reply != before.reply;
        let (state, (reply, _)) = tokio::join!(
            self.state_becomes(Condition::Stopped, sent_at),
            self.reply_that(refuses, sent_at)
        );
        report.compare("the app's state then says that it is stopped", state);
        let seen = format!("it answers {reply}");
        report.compare(
            "the balancer refuses requests to a stopped app",
            if refuses(&reply) { Ok(seen) } else { Err(seen) },
        );
        if reply.shows_ready() {
            report.warn("that answer could be the app's own, so requests may be let through too early: set ready_path");
        } else if !reply.is_marked() {
            report.warn("that answer is not marked, so a stop by someone else is noticed only at the next sweep");
        }
        Some(reply)
    }

    async fn start(
        &self,
        before: &Before,
        refusal: Option<&ProbeReply>,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        terminal::note("Waiting for the app to start");
        let trace = self.send_start(before).await;
        report.compare("a start shows among the deployments, and succeeds", describe(&trace));
        let trace = trace?;
        ensure!(trace.has_succeeded(), "its deployment did not succeed");
        let is_ready = |reply: &ProbeReply| {
            reply.shows_ready() && (*reply == before.reply || Some(reply) != refusal)
        };
        let (state, (reply, boot)) = tokio::join!(
            self.state_becomes(Condition::Running, trace.sent_at),
            self.reply_that(is_ready, trace.sent_at)
        );
        report.compare("the app's state then says that it runs", state);
        let seen =
            format!("it answers {reply}, {} after the start: that is the boot time", seconds(boot));
        let seen =
            if is_ready(&reply) { Ok(seen) } else { Err(format!("it still answers {reply}")) };
        report.compare("the balancer then passes requests to it", seen);
        let commit = match self.cloud.last_working_commit(&self.app).await {
            Ok(commit) if commit == before.commit => {
                Ok(format!("the commit is unchanged: {}", or_unknown(commit.as_deref())))
            }
            Ok(commit) => Err(format!(
                "it was {}, and is now {}",
                or_unknown(before.commit.as_deref()),
                or_unknown(commit.as_deref())
            )),
            Err(error) => Err(error.to_string()),
        };
        report.compare("a start deploys the commit that was running", commit);
        ensure!(is_ready(&reply), "its target does not answer");
        report.ok(format_args!("{} is running again", self.name));
        Ok(())
    }

    /// Sends it again if it was refused for now, or has left no trace.
    async fn send_start(&self, before: &Before) -> anyhow::Result<CommandTiming> {
        let mut tries = 0;
        loop {
            tries += 1;
            let sent_at = Instant::now();
            let trace = match self.cloud.start(&self.app).await {
                Err(error) if !error.may_have_taken_effect() => Err(error.into()),
                _ => self.follow(Action::Start, before.newest_serial, sent_at).await,
            };
            match trace {
                Err(error) if tries < START_TRIES => {
                    terminal::note(format_args!("  {error}; trying again"));
                    sleep(Duration::from_secs(2_u64.pow(tries))).await;
                }
                trace => return trace,
            }
        }
    }

    /// Fails if the command leaves no trace. One that takes too long is given as still under way.
    async fn follow(
        &self,
        action: Action,
        after_serial: u64,
        sent_at: Instant,
    ) -> anyhow::Result<CommandTiming> {
        let mut trace: Option<CommandTiming> = None;
        loop {
            let deployments = self.cloud.deployments(&self.app).await.unwrap_or_default();
            let elapsed = sent_at.elapsed();
            let mut newer =
                deployments.into_iter().filter(|deployment| deployment.serial > after_serial);
            if let Some(deployment) = newer.find(|deployment| deployment.action == action) {
                let listed_after = trace.map_or(elapsed, |trace| trace.listed_after);
                trace =
                    Some(CommandTiming { sent_at, listed_after, ended_after: elapsed, deployment });
            }
            let is_over = |trace: &mut CommandTiming| {
                trace.deployment.progress != Progress::UnderWay || elapsed > self.fail_timeout
            };
            if let Some(trace) = trace.take_if(is_over) {
                return Ok(trace);
            }
            ensure!(
                trace.is_some() || elapsed < self.resend_after,
                "no deployment showed within {}",
                span(self.resend_after)
            );
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn state_becomes(&self, wanted: Condition, sent_at: Instant) -> Result<String, String> {
        let deadline = Instant::now() + LAG_PATIENCE;
        loop {
            let app = self.cloud.inspect(&self.app).await.map(|inspection| inspection.app);
            let seen = match &app {
                Ok(app) => {
                    format!("{}, {} after the command", app.raw_state, seconds(sent_at.elapsed()))
                }
                Err(error) => error.to_string(),
            };
            if app.is_ok_and(|app| app.condition == wanted) {
                return Ok(seen);
            } else if Instant::now() > deadline {
                return Err(seen);
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// The first reply that `fits`, or else the last, and when it came.
    async fn reply_that(
        &self,
        fits: impl Fn(&ProbeReply) -> bool,
        sent_at: Instant,
    ) -> (ProbeReply, Duration) {
        let deadline = Instant::now() + LAG_PATIENCE;
        loop {
            let reply = ProbeReply::to(&self.probe, self.cloud).await;
            if fits(&reply) || Instant::now() > deadline {
                return (reply, sent_at.elapsed());
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

impl CommandTiming {
    fn has_succeeded(&self) -> bool {
        self.deployment.progress == Progress::Succeeded
    }
}

fn describe(trace: &anyhow::Result<CommandTiming>) -> Result<String, String> {
    let trace = trace.as_ref().map_err(ToString::to_string)?;
    let end = match trace.deployment.progress {
        Progress::Succeeded => "had succeeded",
        Progress::UnderWay => "was still under way",
        Progress::Cancelled => "had been cancelled",
        Progress::Failed => "had failed",
    };
    let seen = format!(
        "it was listed after {}, and {end} after {}",
        seconds(trace.listed_after),
        seconds(trace.ended_after)
    );
    if trace.has_succeeded() { Ok(seen) } else { Err(seen) }
}

/// From now on Ctrl-C, or a closed terminal, does not end the process and leave the app stopped.
fn interruption() -> io::Result<CancellationToken> {
    let interrupted = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let mut signals = signal(kind)?;
        let interrupted = interrupted.clone();
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                terminal::note("The doctor ends as soon as the app has started again.");
                interrupted.cancel();
            }
        });
    }
    Ok(interrupted)
}

fn seconds(span: Duration) -> String {
    format!("{:.1} s", span.as_secs_f64())
}

fn or_unknown(commit: Option<&str>) -> &str {
    commit.unwrap_or("unknown")
}
