//! A `Cloud` with one app: a child process.

use std::{net::SocketAddr, time::Duration};

use reaper_core::{
    AppId, Clock, DeploymentId, Invalid, OwnerId, SystemClock, async_trait,
    cloud::{
        Action, AppRef, Cloud, CloudError, Condition, Deployment, Inspection, Listing, Progress,
    },
};
use tokio::{
    net::TcpStream,
    process::{Child, Command},
    sync::Mutex,
};

pub struct LocalProcess {
    app: AppId,
    owner: OwnerId,
    address: SocketAddr,
    state: Mutex<State>,
}

struct State {
    command: Command,
    child: Option<Child>,
    /// The reaper traces its commands here. The newest is enough.
    latest: Option<Deployment>,
}

impl LocalProcess {
    /// A process that is ready once it listens on `address`.
    pub fn new(program: &str, arguments: &[String], address: SocketAddr) -> Result<Self, Invalid> {
        let mut command = Command::new(program);
        command.args(arguments).kill_on_drop(true);
        let state = Mutex::new(State { command, child: None, latest: None });
        Ok(Self { app: "app_local".parse()?, owner: "user_local".parse()?, address, state })
    }

    pub fn app(&self) -> &AppId {
        &self.app
    }

    async fn look(&self) -> Inspection {
        let mut state = self.state.lock().await;
        // To the reaper, a process that exits was stopped by someone else.
        if state.child.take_if(|child| !matches!(child.try_wait(), Ok(None))).is_some() {
            state.record(Action::Stop, Progress::Succeeded);
        }
        let condition = if state.child.is_some() { Condition::Running } else { Condition::Stopped };
        let id = self.app.clone();
        let owner = self.owner.clone();
        let app = Listing {
            id,
            owner,
            name: "local".to_owned(),
            raw_state: format!("{condition:?}"),
            condition,
        };
        Inspection { app, deployments: state.latest.iter().cloned().collect() }
    }
}

impl State {
    fn record(&mut self, action: Action, progress: Progress) {
        println!("{action:?}: {progress:?}");
        let serial = self.latest.as_ref().map_or(1, |latest| latest.serial + 1);
        self.latest =
            Some(Deployment { id: serial.into(), serial, action, progress, at: SystemClock.now() });
    }
}

#[async_trait]
impl Cloud for LocalProcess {
    async fn survey(&self) -> Result<Vec<Listing>, CloudError> {
        Ok(vec![self.look().await.app])
    }

    async fn inspect(&self, _: &AppRef) -> Result<Inspection, CloudError> {
        Ok(self.look().await)
    }

    async fn start(&self, _: &AppRef) -> Result<Option<DeploymentId>, CloudError> {
        let mut state = self.state.lock().await;
        let mut child =
            state.command.spawn().map_err(|error| CloudError::Refused(error.to_string()))?;
        while TcpStream::connect(self.address).await.is_err() {
            if !matches!(child.try_wait(), Ok(None)) {
                state.record(Action::Start, Progress::Failed);
                return Ok(None);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        state.child = Some(child);
        state.record(Action::Start, Progress::Succeeded);
        Ok(None)
    }

    async fn stop(&self, _: &AppRef) -> Result<(), CloudError> {
        let mut state = self.state.lock().await;
        if let Some(mut child) = state.child.take() {
            child.kill().await.map_err(|error| CloudError::Unknown(error.to_string()))?;
        }
        state.record(Action::Stop, Progress::Succeeded);
        Ok(())
    }
}
