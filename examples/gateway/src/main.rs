//! A reverse proxy with the reaper built in.

mod admin;
mod config;
mod estimate;
mod init;
mod logs;
mod proxy;
mod reload;
mod run;
mod seats;
mod selection;
mod server;
mod terminal;
mod webhooks;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::Parser;

use self::{config::Config, logs::MessageLog};

/// Reading thousands of routes takes as much memory as serving them, and the system's allocator
/// would never give it back.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Serve, and reload the routes when the file changes or on SIGHUP
    Run {
        /// A .toml or .json file
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
    },
    /// Read a file, with no network, and say what is wrong with it
    Check {
        /// A .toml or .json file
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
    },
    /// Print a starter file, in dry-run, for the apps that CLEVER_CLOUD_API_TOKEN can see
    Init,
    /// Say what the reaper would save, from your apps' last 7 days or from log files. It changes nothing
    Estimate(estimate::Arguments),
}

/// This runtime has the reaper's task, the admin port and reloads. Requests have their own.
#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let Err(error) = execute(Command::parse()).await else { return ExitCode::SUCCESS };
    _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}

async fn execute(command: Command) -> anyhow::Result<()> {
    let log = MessageLog::install()?;
    let result = match command {
        Command::Run { config } => run::run(&config).await,
        Command::Check { config } => check(&config),
        Command::Estimate(arguments) => estimate::run(&arguments).await,
        Command::Init => {
            init::starter_file().await.and_then(|file| terminal::print(file.trim_end()))
        }
    };
    log.flush();
    result
}

fn check(path: &Path) -> anyhow::Result<()> {
    let (config, routes) = Config::load(path)?;
    for route in &routes.list {
        let treatment = match route.managed_app() {
            Some((app, settings)) => format!("manages {app} with {}", summary(settings)),
            None => "left alone".to_owned(),
        };
        terminal::print(format!("{}: {treatment}", route.id))?;
        for oddity in config::oddities(route) {
            terminal::print(format!("  warning: {oddity}"))?;
        }
    }
    let mode = if config.options.dry_run { ", in dry-run" } else { "" };
    terminal::print(format!("ok: {} routes{mode}", routes.list.len()))
}

/// The settings that differ from the built-in defaults, as they were understood.
fn summary(settings: &reaper_core::Settings) -> String {
    let mut given = serde_json::json!(settings);
    let usual = serde_json::json!(reaper_core::Settings::default());
    given["waiting_page"] =
        settings.waiting_page.as_ref().map(|page| format!("{} bytes", page.len())).into();
    if let Some(fields) = given.as_object_mut() {
        fields.retain(|key, value| key != "app_id" && usual[key] != *value);
    }
    if given == serde_json::json!({}) {
        "the default settings".to_owned()
    } else {
        given.to_string()
    }
}
