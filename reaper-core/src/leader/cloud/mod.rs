//! Calling the cloud: time-outs, the budget, and what each result says of its health.

mod budget;
mod directory;
mod starts;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;

pub(crate) use self::starts::{StartOrder, may_have_taken_effect};
use self::{budget::Budget, directory::Directory, starts::RecentStarts};
use super::{
    announcer::Announcer,
    outage::Outage,
    replica::{CloudHealth, Replica},
};
use crate::{
    model::{Alert, BypassCheck, DeploymentId, OwnerId},
    ports::{
        Clock,
        cloud::{Answer, AppRef, Cloud, CloudError, Probe},
    },
    routing::Policy,
    rules::{BypassScan, CloudReading, ReadDepth, Urgency},
};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// What has been read of an access log by then is kept, and the rest is read the next time.
const LOG_TIMEOUT: Duration = Duration::from_mins(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// A page waits for this one.
const SHOWN_PROBE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) type CommandAnswer = Result<Option<DeploymentId>, CloudError>;

pub(crate) struct CloudCaller {
    cloud: Arc<dyn Cloud>,
    /// For its clocks.
    replica: Arc<Replica>,
    announcer: Arc<Announcer>,
    budget: Mutex<Budget>,
    outage: Mutex<Outage>,
    health: Mutex<CloudHealth>,
    owners_out_of_sight: Mutex<BTreeSet<OwnerId>>,
    /// Whoever holds the lock reads the directory.
    directory: tokio::sync::Mutex<Option<Directory>>,
    recent_starts: Mutex<RecentStarts>,
}

impl CloudCaller {
    pub fn new(cloud: Arc<dyn Cloud>, replica: Arc<Replica>, announcer: Arc<Announcer>) -> Self {
        Self {
            cloud,
            budget: Mutex::new(Budget::new(replica.options().tuning.max_calls_per_second)),
            replica,
            announcer,
            outage: Mutex::default(),
            health: Mutex::default(),
            owners_out_of_sight: Mutex::default(),
            directory: tokio::sync::Mutex::default(),
            recent_starts: Mutex::default(),
        }
    }

    fn clock(&self) -> &dyn Clock {
        self.replica.clock()
    }

    pub fn health(&self) -> CloudHealth {
        let call_error = self.outage.lock().error().map(str::to_owned);
        CloudHealth { call_error, ..self.health.lock().clone() }
    }

    pub fn take_alert(&self) -> Option<Alert> {
        self.outage.lock().take_alert(Alert::CloudUnreachable)
    }

    /// Takes the calls for a reading out of the budget, or says how long to wait.
    pub fn reserve(&self, depth: ReadDepth, urgency: Urgency) -> Result<(), Duration> {
        let calls = match depth {
            ReadDepth::Deployments => 1,
            ReadDepth::Full => self.cloud.calls_per_inspection(),
            ReadDepth::BeforeStop => self.cloud.calls_per_inspection() + 1,
        };
        self.budget.lock().take(calls, urgency, self.clock().steady())
    }

    /// Makes a reading that was [reserved](Self::reserve).
    pub async fn read(&self, app: &AppRef, depth: ReadDepth) -> Result<CloudReading, CloudError> {
        let asked_at = self.replica.now();
        let found = match depth {
            ReadDepth::Deployments => {
                let deployments = self.call("deployments", self.cloud.deployments(app)).await;
                deployments.map(|deployments| (None, deployments))
            }
            ReadDepth::Full | ReadDepth::BeforeStop => {
                let inspection = self.call("inspect", self.cloud.inspect(app)).await;
                inspection.map(|found| (Some(found.app), found.deployments))
            }
        };
        match found {
            Ok((listing, deployments)) => {
                Ok(CloudReading::Found { asked_at, listing, deployments })
            }
            Err(CloudError::NotFound) => Ok(CloudReading::Missing),
            Err(error) => Err(error),
        }
    }

    /// Reads the app's domains, and what the rules want of its access log.
    pub async fn check_bypass(
        &self,
        app: &AppRef,
        policy: &Policy,
        last: &BypassCheck,
    ) -> Result<BypassCheck, CloudError> {
        let domains = self.call("domains", self.cloud.domains(app)).await?;
        let mut scan = BypassScan::new(&app.id, policy, domains, last, self.replica.now());
        let Some(span) = scan.unread_span() else { return Ok(scan.finish(None)) };
        self.budget.lock().take_unplanned();
        let mut note = |request| scan.note(&request);
        let read = self
            .side_call("access_log", LOG_TIMEOUT, self.cloud.access_log(app, span, &mut note))
            .await;
        Ok(scan.finish(Some(read)))
    }

    pub async fn stop(&self, app: &AppRef) -> CommandAnswer {
        self.recent_starts.lock().forget(&app.id);
        self.command("stop", app, async { self.cloud.stop(app).await.map(|()| None) }).await
    }

    async fn command(
        &self,
        name: &'static str,
        app: &AppRef,
        call: impl Future<Output = CommandAnswer>,
    ) -> CommandAnswer {
        self.budget.lock().take_unplanned();
        let result = self.call(name, call).await;
        if let Err(error) = &result {
            tracing::warn!(app = %app.id, command = name, %error, "a command was not accepted");
        }
        result
    }

    pub async fn probe(&self, probe: &Probe) -> Answer {
        self.clock().within(PROBE_TIMEOUT, self.cloud.probe(probe)).await.unwrap_or(Answer::Silent)
    }

    pub async fn probe_status(&self, probe: &Probe) -> Option<http::StatusCode> {
        self.clock().within(SHOWN_PROBE_TIMEOUT, self.cloud.probe_status(probe)).await.flatten()
    }

    /// Waits until the budget has room for a call that is not about one app.
    async fn wait_for_shared_turn(&self) -> Result<(), CloudError> {
        let turn = async {
            while let Err(wait) = { self.budget.lock().take_shared(self.clock().steady()) } {
                self.clock().sleep(wait).await;
            }
        };
        self.clock().within(CALL_TIMEOUT, turn).await.ok_or(CloudError::RateLimited)
    }

    /// A call whose result tells whether apps can be stopped and started.
    async fn call<T>(
        &self,
        name: &'static str,
        call: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        let result = self.side_call(name, CALL_TIMEOUT, call).await;
        self.note_health(result.as_ref().err());
        result
    }

    /// A call that no start or stop needs, so that its failure is no outage.
    async fn side_call<T>(
        &self,
        name: &'static str,
        limit: Duration,
        call: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        let timed_out = || Err(CloudError::Unknown("the call timed out".to_owned()));
        let result = self.clock().within(limit, call).await.unwrap_or_else(timed_out);
        let error = result.as_ref().err();
        let outcome = match error {
            None => "ok",
            Some(CloudError::Unauthorized) => "unauthorized",
            Some(CloudError::RateLimited) => "rate_limited",
            Some(CloudError::Unreachable(_)) => "unreachable",
            Some(CloudError::Shed) => "shed",
            Some(CloudError::Unknown(_)) => "unknown",
            Some(CloudError::NotFound | CloudError::NeverDeployed | CloudError::Refused(_)) => {
                "refused"
            }
        };
        metrics::counter!("reaper_cloud_calls_total", "call" => name, "outcome" => outcome)
            .increment(1);
        self.budget.lock().note(error == Some(&CloudError::RateLimited), self.clock().steady());
        result
    }

    fn note_health(&self, error: Option<&CloudError>) {
        let is_out_of_reach = |error: &&CloudError| {
            matches!(
                error,
                CloudError::RateLimited
                    | CloudError::Unreachable(_)
                    | CloudError::Shed
                    | CloudError::Unknown(_)
            )
        };
        let now = self.replica.now();
        let failure = error.filter(is_out_of_reach).map(ToString::to_string);
        self.outage.lock().note("calls to the cloud", failure, now, now);
        let is_refused = match error {
            None => false,
            Some(CloudError::Unauthorized) => true,
            Some(_) => return,
        };
        let was_refused = std::mem::replace(&mut self.health.lock().token_refused, is_refused);
        if is_refused && !was_refused {
            self.announcer.alert(Alert::TokenRefused);
        } else if was_refused && !is_refused {
            self.announcer.alert(Alert::Recovered(Box::new(Alert::TokenRefused)));
        }
    }
}
