//! A reverse proxy with the reaper built in.

mod admin;
mod check;
mod config;
mod doctor;
mod estimate;
mod init;
mod logs;
mod proxy;
mod reload;
mod remote;
mod run;
mod seats;
mod selection;
mod server;
mod terminal;
mod webhooks;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::Parser;

use self::{config::Source, logs::MessageLog, selection::Selection};

/// Reading thousands of routes takes as much memory as serving them, and the system's allocator
/// would never give it back.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Say what the reaper would save, from your apps' last 7 days or from log files. It changes nothing
    Estimate(estimate::Arguments),
    /// Print a starter file, in dry-run, for the apps that CLEVER_CLOUD_API_TOKEN can see
    Init(Selection),
    /// Read a file, with no network, and say what is wrong with it
    Check(Source),
    /// Try a file against Clever Cloud: the token, the store and each app. It changes nothing
    Doctor(doctor::Arguments),
    /// Serve, and reload the routes when the file changes or on SIGHUP
    Run(Source),
    /// Show the apps of a running gateway, or one of them
    Status(remote::StatusCommand),
    /// Wake an app
    Wake(remote::WakeCommand),
    /// Put an app to sleep now, whatever its traffic
    Sleep(remote::SleepCommand),
    /// Show the money saved
    Savings(remote::SavingsCommand),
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
        Command::Estimate(arguments) => estimate::run(&arguments).await,
        Command::Init(selection) => init::run(&selection).await,
        Command::Check(source) => check::run(&source),
        Command::Doctor(arguments) => doctor::run(&arguments).await,
        Command::Run(source) => run::run(&source).await,
        Command::Status(command) => command.run().await,
        Command::Wake(command) => command.run().await,
        Command::Sleep(command) => command.run().await,
        Command::Savings(command) => command.run().await,
    };
    log.flush();
    result
}
