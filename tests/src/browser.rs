//! A real headless Chromium, through its driver.

use std::{
    ops::Deref, os::unix::fs::MetadataExt, os::unix::process::CommandExt, process::Command,
    time::Duration,
};

use fantoccini::{
    Client, ClientBuilder, Locator,
    actions::{InputSource, MOUSE_BUTTON_LEFT, MouseActions, PointerAction},
};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{
    cases::Front,
    gateway::Gateway,
    process::{Process, free_port},
    until,
};

/// More than this at once starves the gateways of the other tests.
static BROWSERS: Semaphore = Semaphore::const_new(1);

pub struct Browser {
    client: Client,
    driver: Process,
    driver_port: u16,
    _profile: TempDir,
    _turn: SemaphorePermit<'static>,
}

impl Browser {
    /// Every `.test` host leads to loopback, and no other name resolves.
    pub async fn open(scripts: bool) -> Self {
        let turn = BROWSERS.acquire().await.unwrap();
        let port = free_port();
        let profile = TempDir::new().unwrap();
        let mut driver = Process::spawn(
            Command::new("chromedriver").arg(format!("--port={port}")).process_group(0),
        );
        driver.listens(port).await;
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,1600";
        let mut arguments: Vec<_> = flags.split_whitespace().map(str::to_owned).collect();
        arguments.push(
            "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
                .to_owned(),
        );
        arguments.push(format!("--user-data-dir={}", profile.path().display()));
        if profile.path().metadata().unwrap().uid() == 0 {
            arguments.push("--no-sandbox".to_owned());
        }
        let preferences = json!({ "profile.managed_default_content_settings.javascript": if scripts { 1 } else { 2 } });
        let options =
            [("goog:chromeOptions".to_owned(), json!({ "args": arguments, "prefs": preferences }))];
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let client = builder
            .capabilities(options.into_iter().collect())
            .connect(&format!("http://127.0.0.1:{port}"))
            .await;
        Self { client: client.unwrap(), driver, driver_port: port, _profile: profile, _turn: turn }
    }

    /// Opens a page of the console with a key.
    pub async fn sign_in(&self, gateway: &Gateway, (id, secret): (&str, &str), path: &str) {
        let url = gateway.admin_url(path).replace("://", &format!("://{id}:{secret}@"));
        self.goto(&url).await.unwrap();
    }

    /// Waits until a script's expression has this value.
    pub async fn finds(&self, expression: &str, value: Value) {
        until(&format!("{expression} is {value}"), async || self.eval(expression).await == value)
            .await;
    }

    /// A window cannot be as narrow as a phone, so this emulates one.
    pub async fn narrow_to(&self, width: u32) {
        let metrics =
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": true });
        let command = json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": metrics });
        let session = self.session_id().await.unwrap().unwrap();
        let url =
            format!("http://127.0.0.1:{}/session/{session}/goog/cdp/execute", self.driver_port);
        Front::on(self.driver_port)
            .client
            .post(url)
            .json(&command)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    }

    /// Two clicks at one place, slow enough for the page to change between them.
    pub async fn double_click(&self, selector: &str) {
        let element = self.find(Locator::Css(selector)).await.unwrap();
        self.eval(&format!(
            "document.querySelector({selector:?}).scrollIntoView({{block: 'center'}})"
        ))
        .await;
        let press = || PointerAction::Down { button: MOUSE_BUTTON_LEFT };
        let release = || PointerAction::Up { button: MOUSE_BUTTON_LEFT };
        let clicks = MouseActions::new("mouse".to_owned())
            .then(PointerAction::MoveToElement { element, duration: None, x: 0.0, y: 0.0 })
            .then(press())
            .then(release())
            .then(PointerAction::Pause { duration: Duration::from_millis(200) })
            .then(press())
            .then(release());
        self.perform_actions(clicks).await.unwrap();
    }

    /// The visible text of the first element that `selector` finds.
    pub async fn text(&self, selector: &str) -> Option<String> {
        self.find(Locator::Css(selector)).await.ok()?.text().await.ok()
    }

    pub async fn sees(&self, selector: &str, text: &str) {
        let shows = async || self.text(selector).await.is_some_and(|shown| shown.contains(text));
        until(&format!("{selector} shows {text:?}"), shows).await;
    }

    /// Tries again if a live update replaces the element just then.
    pub async fn click(&self, selector: &str) {
        let click =
            async || async { self.find(Locator::Css(selector)).await?.click().await }.await.is_ok();
        until(&format!("{selector} is clicked"), click).await;
    }

    pub async fn fill(&self, selector: &str, text: &str) {
        let field = self.find(Locator::Css(selector)).await.unwrap();
        field.clear().await.unwrap();
        field.send_keys(text).await.unwrap();
    }

    pub async fn eval(&self, expression: &str) -> Value {
        self.execute(&format!("return {expression}"), Vec::new()).await.unwrap()
    }
}

impl Deref for Browser {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Browser {
    /// The browser is in the driver's process group.
    fn drop(&mut self) {
        _ = Command::new("sh").args(["-c", &format!("kill -KILL -{}", self.driver.id())]).status();
    }
}
