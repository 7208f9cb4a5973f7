//! `estimate`: what the reaper would have saved on the traffic in apps' access logs.

mod from_cloud;
mod from_files;
mod log;
mod pollers;
mod report;
mod site;
mod text;

use std::{ops::Range, path::PathBuf, time::Duration};

use anyhow::ensure;
use reaper_core::{Currency, Options, Settings, Timestamp, replay::Assumptions};

use self::report::Report;
use crate::{selection::Selection, terminal};

#[derive(clap::Args)]
#[command(after_help = "Without --log, it reads Clever Cloud with CLEVER_CLOUD_API_TOKEN.")]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Read these access logs instead, with no token; `-` is standard input
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["match", "tag"])]
    log: Vec<PathBuf>,
    /// What the app of each log costs a month, to turn its share asleep into money
    #[arg(long, value_name = "AMOUNT", value_parser = amount, requires = "log")]
    cost_per_month: Option<f64>,
    /// The currency of prices
    #[arg(long, value_name = "CODE", default_value = "EUR")]
    currency: Currency,
    /// A `reaper` table, such as '{"grace_period": "30m"}'
    #[arg(long, value_name = "JSON", value_parser = settings, default_value = "{}")]
    settings: Box<Settings>,
    /// How long a start takes
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "60s")]
    boot: Duration,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write what each line of the logs would have got
    #[arg(long, value_name = "FILE", requires = "log")]
    explain: Option<PathBuf>,
}

fn settings(text: &str) -> anyhow::Result<Box<Settings>> {
    Ok(Box::new(Settings::from_json(&serde_json::from_str(text)?, &Settings::default())?))
}

fn duration(text: &str) -> anyhow::Result<Duration> {
    Ok(reaper_core::read::duration(&text.into())?)
}

fn amount(text: &str) -> anyhow::Result<f64> {
    let amount = text.parse().unwrap_or(f64::NAN);
    ensure!((0.0..1e9).contains(&amount), "expected a plain amount, such as 14.40");
    Ok(amount)
}

impl Arguments {
    fn assumptions(&self, span: Range<Timestamp>, hourly: Option<f64>) -> Assumptions {
        Assumptions { span, zone: Options::default().timezone, boot: self.boot, hourly }
    }
}

pub async fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let apps = if arguments.log.is_empty() {
        from_cloud::estimate(arguments).await?
    } else {
        from_files::estimate(arguments)?
    };
    let report = Report::new(apps, arguments.currency.clone());
    if arguments.json {
        terminal::print(serde_json::to_string_pretty(&report)?)
    } else {
        terminal::print(text::render(&report))
    }
}
