//! Calling the cloud: time-outs, the budget, and what each result says of its health.

mod budget;
mod directory;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

use self::budget::Budget;
use super::{
    announcer::Announcer,
    outage::Outage,
    replica::{CloudHealth, Replica},
};
use crate::{
    model::{Action, Alert, DeploymentId},
    ports::{
        Clock,
        cloud::{Answer, AppRef, Cloud, CloudError, Probe},
    },
    rules::{CloudReading, ReadDepth, Urgency},
};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct CloudCaller {
    cloud: Arc<dyn Cloud>,
    /// For its clocks.
    replica: Arc<Replica>,
    announcer: Arc<Announcer>,
    budget: Mutex<Budget>,
    outage: Mutex<Outage>,
    health: Mutex<CloudHealth>,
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
        }
    }

    fn clock(&self) -> &dyn Clock {
        self.replica.clock()
    }

    pub fn health(&self) -> CloudHealth {
        self.health.lock().clone()
    }

    pub fn take_alert(&self) -> Option<Alert> {
        self.outage.lock().take_alert().map(Alert::CloudUnreachable)
    }

    /// Takes the calls for a reading out of the budget, or says how long to wait.
    pub fn reserve(&self, depth: ReadDepth, urgency: Urgency) -> Result<(), Duration> {
        let calls = match depth {
            ReadDepth::Deployments => 1,
            ReadDepth::Full => self.cloud.calls_per_inspection(),
        };
        self.budget.lock().take(calls, urgency, self.clock().now())
    }

    /// Makes a reading that was [reserved](Self::reserve).
    pub async fn read(&self, app: &AppRef, depth: ReadDepth) -> Result<CloudReading, CloudError> {
        let asked_at = self.replica.now();
        let found = match depth {
            ReadDepth::Deployments => {
                let deployments = self.call("deployments", self.cloud.deployments(app)).await;
                deployments.map(|deployments| (None, deployments))
            }
            ReadDepth::Full => {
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

    pub async fn send(
        &self,
        app: &AppRef,
        action: Action,
    ) -> Result<Option<DeploymentId>, CloudError> {
        self.budget.lock().take_command();
        let result = match action {
            Action::Start => self.call("start", self.cloud.start(app)).await,
            _ => self.call("stop", self.cloud.stop(app)).await.map(|()| None),
        };
        if let Err(error) = &result {
            tracing::warn!(app = %app.id, ?action, %error, "a command was not accepted");
        }
        result
    }

    pub async fn probe(&self, probe: &Probe) -> Answer {
        self.clock().within(PROBE_TIMEOUT, self.cloud.probe(probe)).await.unwrap_or(Answer::Silent)
    }

    /// Waits until the budget has room for a call that is not about one app.
    async fn wait_for_shared_turn(&self) -> Result<(), CloudError> {
        let turn = async {
            while let Err(wait) = { self.budget.lock().take_shared(self.clock().now()) } {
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
        let result = self.side_call(name, call).await;
        self.note_health(result.as_ref().err());
        result
    }

    /// A call that no start or stop needs, so that its failure is no outage.
    async fn side_call<T>(
        &self,
        name: &'static str,
        call: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        let timed_out = || Err(CloudError::Unknown("the call timed out".to_owned()));
        let result = self.clock().within(CALL_TIMEOUT, call).await.unwrap_or_else(timed_out);
        let error = result.as_ref().err();
        let outcome = match error {
            None => "ok",
            Some(CloudError::Unauthorized) => "unauthorized",
            Some(CloudError::RateLimited) => "rate_limited",
            Some(CloudError::Unreachable(_)) => "unreachable",
            Some(CloudError::Unknown(_)) => "unknown",
            Some(CloudError::NotFound | CloudError::NeverDeployed | CloudError::Refused(_)) => {
                "refused"
            }
        };
        metrics::counter!("reaper_cloud_calls_total", "call" => name, "outcome" => outcome)
            .increment(1);
        self.budget.lock().note(error == Some(&CloudError::RateLimited), self.clock().now());
        result
    }

    fn note_health(&self, error: Option<&CloudError>) {
        let is_out_of_reach = |error: &&CloudError| {
            matches!(
                error,
                CloudError::RateLimited | CloudError::Unreachable(_) | CloudError::Unknown(_)
            )
        };
        let failure = error.filter(is_out_of_reach).map(ToString::to_string);
        self.outage.lock().note("calls to the cloud", failure, self.replica.now());
        let is_refused = match error {
            None => false,
            Some(CloudError::Unauthorized) => true,
            Some(_) => return,
        };
        let was_refused = std::mem::replace(&mut self.health.lock().token_refused, is_refused);
        if is_refused && !was_refused {
            self.announcer.alert(Alert::TokenRefused);
        }
    }
}
