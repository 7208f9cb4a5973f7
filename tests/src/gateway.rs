//! The real `reaper-gateway` process, pointed at the simulator.

use std::{ops::Deref, path::PathBuf, process::Command};

use reaper_clevercloud::simulator::TOKEN;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    cases::Front,
    process::{Process, binary, free_port},
    site::{Platform, Site},
    until,
};

pub const ADMIN: (&str, &str) = ("ops", "ops-5ecret");
pub const WORKER: (&str, &str) = ("edge", "edge-5ecret");

/// A command with nothing of this machine's environment, whose cloud is at `api`.
pub fn command(program: PathBuf, api: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("CLEVER_CLOUD_API_TOKEN", TOKEN).env("CLEVER_CLOUD_API_URL", api);
    command
}

#[derive(Debug)]
pub struct Output {
    pub has_succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

/// Runs one of the gateway's commands to its end.
pub async fn run_command(platform: &Platform, arguments: &[&str], env: &[(&str, &str)]) -> Output {
    let mut command = command(binary("reaper-gateway"), platform.url());
    command.args(arguments).envs(env.iter().copied());
    let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
    Output {
        has_succeeded: output.status.success(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// A gateway's folder and file, before it runs.
pub struct Setup {
    pub folder: TempDir,
    pub config: Value,
    pub env: Vec<(&'static str, String)>,
    pub front: Front,
    pub admin_port: u16,
    api: String,
}

impl Setup {
    /// `patch` is laid over a file with short timings and two keys.
    pub fn new(platform: &Platform, patch: Value) -> Self {
        let port = free_port();
        let admin_port = free_port();
        let mut config = json!({
            "listen": format!("127.0.0.1:{port}"),
            "tuning": { "sweep_interval": 1, "report_interval": 1, "node_timeout": 4, "max_calls_per_second": 100 },
            "admin": {
                "listen": format!("127.0.0.1:{admin_port}"),
                "keys": [
                    { "id": ADMIN.0, "secret": ADMIN.1, "super_admin": true },
                    { "id": WORKER.0, "secret": WORKER.1, "worker": true },
                ],
            },
        });
        crate::merge(&mut config, patch);
        let folder = TempDir::new().unwrap();
        let api = platform.url().to_owned();
        let this =
            Self { folder, config, env: Vec::new(), front: Front::on(port), admin_port, api };
        this.write();
        this
    }

    pub fn file(&self) -> PathBuf {
        self.folder.path().join("reaper.json")
    }

    pub fn write(&self) {
        std::fs::write(self.file(), self.config.to_string()).unwrap();
    }

    pub fn spawn(&self) -> Process {
        self.spawn_under(&[])
    }

    /// Runs the gateway as the last arguments of another command.
    pub fn spawn_under(&self, wrapper: &[&str]) -> Process {
        let mut words = wrapper.iter().map(PathBuf::from).chain([binary("reaper-gateway")]);
        let mut command = command(words.next().unwrap(), &self.api);
        Process::spawn(
            command
                .args(words)
                .args(["run", "--config"])
                .arg(self.file())
                .envs(self.env.iter().cloned()),
        )
    }

    pub async fn start(self) -> Gateway {
        let mut gateway = Gateway { process: self.spawn(), setup: self };
        gateway.serving().await;
        gateway
    }
}

pub struct Gateway {
    pub process: Process,
    pub setup: Setup,
}

impl Gateway {
    pub async fn start(platform: &Platform, patch: Value) -> Self {
        Setup::new(platform, patch).start().await
    }

    /// A gateway with one route.
    pub async fn before(platform: &Platform, site: &Site, settings: Value) -> Self {
        Self::start(platform, json!({ "routes": [site.route(settings)] })).await
    }

    pub async fn serving(&mut self) {
        self.process.listens(self.setup.front.port).await;
        self.process.says("serving").await;
    }

    /// `kill -9`, then the same command again.
    pub async fn crash_and_restart(&mut self) {
        self.process.kill();
        self.process = self.setup.spawn();
        self.serving().await;
    }

    pub async fn terminate(&mut self) {
        self.process.signal("TERM");
        assert!(self.process.exit().await.success());
    }

    pub fn admin_url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.setup.admin_port)
    }

    pub fn admin(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, self.admin_url(path)).basic_auth(ADMIN.0, Some(ADMIN.1))
    }

    /// A page of the console, as HTML.
    pub async fn page(&self, path: &str) -> String {
        self.admin(Method::GET, path).send().await.unwrap().text().await.unwrap()
    }

    /// Posts a form of the console, which must redirect, and gives the page that it leads to.
    pub async fn post_form(&self, path: &str, form: &str) -> String {
        let response = self.admin(Method::POST, path).body(form.to_owned()).send().await.unwrap();
        assert_eq!(response.status(), 303);
        self.page(response.headers()["location"].to_str().unwrap()).await
    }

    /// Calls the API as a super admin: `"POST /apps/…/_wake"`.
    pub async fn call(&self, call: &str, body: Value) -> (u16, Value) {
        let (method, path) = call.split_once(' ').unwrap();
        let request = self.admin(method.parse().unwrap(), &format!("/api{path}"));
        let response =
            if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    pub async fn ok(&self, call: &str, body: Value) -> Value {
        let (status, answer) = self.call(call, body).await;
        assert_eq!(status, 200, "{call}: {answer}");
        answer
    }

    pub async fn read(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), Value::Null).await
    }

    pub async fn app(&self, site: &Site) -> Value {
        self.read(&format!("/apps/{}", site.id)).await
    }

    pub async fn act(&self, site: &Site, action: &str) -> (u16, Value) {
        self.call(&format!("POST /apps/{}/{action}", site.id), Value::Null).await
    }

    /// Waits for a field of the app in the API.
    pub async fn shows(&self, site: &Site, field: &str, value: impl Into<Value>) {
        let value = value.into();
        until(&format!("{field} of {} is {value}", site.name), async || {
            self.app(site).await[field] == value
        })
        .await;
    }
}

impl Deref for Gateway {
    type Target = Front;

    fn deref(&self) -> &Front {
        &self.setup.front
    }
}
