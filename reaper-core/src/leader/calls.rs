//! Calling the cloud: time-outs, the budget, and what each outcome says of its health.

use std::time::Duration;

use super::Leader;
use crate::{
    Alert, DeploymentId,
    cloud::{Action, Answer, AppRef, CloudError, Probe},
    rules::{Depth, Reading},
};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

impl Leader {
    /// A call that is not about one app. It waits for its share of the budget.
    pub async fn shared_call<T>(
        &self,
        name: &'static str,
        call: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        let turn = async {
            while let Err(wait) = { self.budget.lock().take_shared(self.clock.now()) } {
                self.clock.sleep(wait).await;
            }
        };
        self.clock.within(CALL_TIMEOUT, turn).await.ok_or(CloudError::RateLimited)?;
        self.call(name, call).await
    }

    pub(super) async fn read(&self, app: &AppRef, depth: Depth) -> Result<Reading, CloudError> {
        let asked_at = self.now();
        let found = match depth {
            Depth::Deployments => self
                .call("deployments", self.cloud.deployments(app))
                .await
                .map(|deployments| (None, deployments)),
            Depth::Full => self
                .call("inspect", self.cloud.inspect(app))
                .await
                .map(|found| (Some(found.app), found.deployments)),
        };
        match found {
            Ok((app, deployments)) => Ok(Reading::Found { asked_at, app, deployments }),
            Err(CloudError::NotFound) => Ok(Reading::Missing),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn send(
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

    pub(super) async fn probe(&self, probe: &Probe) -> Answer {
        self.clock.within(PROBE_TIMEOUT, self.cloud.probe(probe)).await.unwrap_or(Answer::Silent)
    }

    async fn call<T>(
        &self,
        name: &'static str,
        call: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        let timed_out = || Err(CloudError::Unknown("the call timed out".to_owned()));
        let result = self.clock.within(CALL_TIMEOUT, call).await.unwrap_or_else(timed_out);
        let error = result.as_ref().err();
        let (outcome, out_of_reach) = match error {
            None => ("ok", false),
            Some(CloudError::Unauthorized) => ("unauthorized", false),
            Some(CloudError::RateLimited) => ("rate_limited", true),
            Some(CloudError::Unreachable(_)) => ("unreachable", true),
            Some(CloudError::Unknown(_)) => ("unknown", true),
            Some(CloudError::NotFound | CloudError::NeverDeployed | CloudError::Refused(_)) => {
                ("refused", false)
            }
        };
        metrics::counter!("reaper_cloud_calls_total", "call" => name, "outcome" => outcome)
            .increment(1);
        self.budget.lock().note(error == Some(&CloudError::RateLimited), self.clock.now());
        // Prices need no token, and no stop or start needs them.
        if name == "prices" {
            return result;
        }
        let mut health = self.health.lock();
        health.cloud_calls.note(
            "calls to the cloud",
            error.filter(|_| out_of_reach).map(ToString::to_string),
            self.now(),
        );
        match error {
            Some(CloudError::Unauthorized)
                if !std::mem::replace(&mut health.cloud.token_refused, true) =>
            {
                self.alert(Alert::TokenRefused);
            }
            None => health.cloud.token_refused = false,
            _ => {}
        }
        result
    }
}
