//! The commands for daily work, which talk to a running gateway.

mod api;
mod app;

use std::time::{Duration, Instant};

use anyhow::Context;
use reaper_core::Currency;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::Value;

use self::{
    api::{Api, is_refusal},
    app::App,
};
use crate::terminal::{self, Column, span};

const HELP: &str = "It calls the gateway's admin address in REAPER_URL (by default http://127.0.0.1:8081), \
    with the key in REAPER_KEY, written as id:secret.";
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct StatusCommand {
    /// An app's name or id, or a route's id. Without it, every app is listed
    name: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct WakeCommand {
    /// An app's name or id, or a route's id
    name: String,
    /// Also keep it up for this long, such as 2h; 0 ends that
    #[arg(long = "for", value_name = "DURATION")]
    keep_up: Option<String>,
    /// Wait until it is up, and fail if it cannot be started
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct SleepCommand {
    /// An app's name or id, or a route's id
    name: String,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct SavingsCommand {
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
struct Output {
    /// Print the API's JSON
    #[arg(long)]
    json: bool,
}

impl Output {
    fn print<'a, T: Deserialize<'a>>(
        &self,
        answer: &'a Value,
        show: impl FnOnce(T) -> String,
    ) -> anyhow::Result<()> {
        terminal::print(if self.json { format!("{answer:#}") } else { show(read(answer)?) })
    }
}

fn read<'a, T: Deserialize<'a>>(answer: &'a Value) -> anyhow::Result<T> {
    T::deserialize(answer).context("the answer is not the admin API's: check REAPER_URL")
}

impl StatusCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        let api = Api::from_env()?;
        if let Some(name) = &self.name {
            let app = api.get(&["apps", name]).await.context(name.clone())?;
            return self.output.print(&app, |app: App| app.details());
        }
        self.output.print(&api.get(&["apps"]).await?, app::table)?;
        let overview = api.get(&["overview"]).await?;
        for warning in overview["warnings"].as_array().into_iter().flatten() {
            terminal::note(format_args!(
                "warning: {}",
                warning["message"].as_str().unwrap_or_default()
            ));
        }
        Ok(())
    }
}

impl WakeCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        let api = Api::from_env()?;
        let query = Vec::from_iter(self.keep_up.as_deref().map(|span| ("for", span)));
        let mut answer =
            api.post(&["apps", &self.name, "_wake"], &query).await.context(self.name.clone())?;
        let app: App = read(&answer)?;
        if self.wait {
            answer = tokio::select! {
                biased;
                up = wait_until_up(&api, &app) => up.context(self.name)?,
                never = show_progress(&app) => never,
            };
        } else if app.status == reaper_core::Status::Error {
            anyhow::bail!("{}: {}", self.name, terminal::plain(&app.cause));
        }
        self.output.print(&answer, |app: App| app.line())
    }
}

/// The gateway ends each wait at its `max_hold`, so it may take several.
async fn wait_until_up(api: &Api, app: &App) -> anyhow::Result<Value> {
    let limit = Duration::from_millis(app.fail_timeout);
    let began = Instant::now();
    loop {
        let error = match api.post_and_wait(&["apps", &app.app_id, "_wake"], limit).await {
            Err(error)
                if is_refusal(&error, StatusCode::GATEWAY_TIMEOUT) && began.elapsed() < limit =>
            {
                error
            }
            answer => return answer,
        };
        // Another wake would start again an app whose start has just timed out.
        let app: App = read(&api.get(&["apps", &app.app_id]).await?)?;
        if app.status == reaper_core::Status::Error {
            return Err(error);
        }
    }
}

async fn show_progress(app: &App) -> Value {
    let began = Instant::now();
    let usual =
        app.usual_boot_ms.map(|ms| format!(", of usually {}", span(Duration::from_millis(ms))));
    if app.status != reaper_core::Status::Up {
        terminal::note(format_args!("Waiting for {} to start", app.name()));
    }
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        terminal::note(format_args!(
            "  {}{}",
            span(began.elapsed()),
            usual.as_deref().unwrap_or_default()
        ));
    }
}

impl SleepCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        let api = Api::from_env()?;
        let mut answer = api.post(&["apps", &self.name, "_reap"], &[]).await;
        // An app that sleeps already is no failure.
        if answer.as_ref().is_err_and(|error| is_refusal(error, StatusCode::CONFLICT))
            && let Ok(app) = api.get(&["apps", &self.name]).await
            && read::<App>(&app)?.is_stopped_or_stopping()
        {
            answer = Ok(app);
        }
        self.output.print(&answer.context(self.name)?, |app: App| app.line())
    }
}

#[derive(Deserialize)]
struct Saved {
    enabled: bool,
    currency: Currency,
    today: f64,
    this_month: f64,
    this_year: f64,
    total: f64,
    #[serde(default)]
    would_have_saved: f64,
    asleep: u64,
    saving_per_hour: f64,
}

impl SavingsCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        self.output.print(&Api::from_env()?.get(&["savings"]).await?, Saved::table)
    }
}

impl Saved {
    fn table(self) -> String {
        if !self.enabled {
            return "Savings are not counted: the gateway's file has `savings = false`.".to_owned();
        }
        let mut amounts = vec![
            ("Today", self.today),
            ("This month", self.this_month),
            ("This year", self.this_year),
            ("In all", self.total),
        ];
        if self.would_have_saved > 0.0 {
            amounts.push(("Dry-run would have saved", self.would_have_saved));
        }
        let rows = amounts
            .into_iter()
            .map(|(period, amount)| vec![period.to_owned(), self.currency.show(amount)]);
        let table = terminal::table(&[Column::Text("Period"), Column::Number("Saved")], rows);
        let hourly = self.currency.show(self.saving_per_hour);
        format!("{table}\n\nApps asleep now: {}, saving {hourly} an hour.", self.asleep)
    }
}
