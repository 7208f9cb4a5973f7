//! `estimate`: how long apps would have slept on the traffic in their access logs.

mod log;
mod site;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use reaper_core::{
    Options, Settings, Timestamp,
    replay::{Fate, PastRequest, Replay},
};
use serde::Serialize;

use self::{
    log::{Entry, Line},
    site::Site,
};

/// A client that comes back after this long begins another visit.
const VISIT_GAP: Duration = Duration::from_secs(1800);
const SECONDS_A_DAY: f64 = 86_400.0;

#[derive(clap::Args)]
pub struct Arguments {
    /// Logs in Combined Log Format, one for each app
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    log: Vec<PathBuf>,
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
    #[arg(long, value_name = "FILE")]
    explain: Option<PathBuf>,
}

fn settings(text: &str) -> anyhow::Result<Box<Settings>> {
    Ok(Box::new(Settings::from_json(&serde_json::from_str(text)?, &Settings::default())?))
}

fn duration(text: &str) -> anyhow::Result<Duration> {
    Ok(reaper_core::read::duration(&text.into())?)
}

#[derive(Serialize)]
struct Estimate {
    name: String,
    requests: usize,
    days: f64,
    asleep_share: f64,
    /// A log does not say who would have got the waiting page. This is the worst case.
    asleep_share_if_look_alikes_wake: f64,
    wakes: u64,
    visits: usize,
    visits_waited: usize,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let mut apps = Vec::new();
    let mut explanation = String::new();
    for path in &arguments.log {
        ensure!(
            !arguments.explain.as_ref().is_some_and(|explain| is_same_file(explain, path)),
            "--explain would overwrite the log {}",
            path.display()
        );
        let estimate = log::read(path).and_then(|lines| {
            let (estimate, fates) = estimate(name(path), &lines, arguments)?;
            explanation.extend(lines.iter().zip(fates).map(|(line, fate)| explain(line, fate)));
            Ok(estimate)
        });
        apps.push(estimate.with_context(|| path.display().to_string())?);
    }
    if let Some(path) = &arguments.explain {
        std::fs::write(path, explanation)
            .with_context(|| format!("{}: cannot be written", path.display()))?;
    }
    if arguments.json {
        println!("{:#}", serde_json::json!({ "apps": apps }));
    } else {
        apps.iter().for_each(print);
    }
    Ok(())
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

fn name(path: &Path) -> String {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    file.strip_suffix(".log").unwrap_or(&file).to_owned()
}

/// Also gives the fate of each line.
fn estimate(
    name: String,
    lines: &[Line],
    arguments: &Arguments,
) -> anyhow::Result<(Estimate, Vec<Fate>)> {
    let times = || lines.iter().filter_map(Line::at);
    let (start, end) = times().min().zip(times().max()).context("has no request")?;
    // Servers log a request when it ends, so lines can be out of order.
    let mut requests: Vec<_> =
        lines.iter().enumerate().filter_map(|(index, line)| Some((index, line.entry()?))).collect();
    requests.sort_by_key(|(_, entry)| entry.at);
    let entries: Vec<_> = requests.iter().map(|(_, entry)| *entry).collect();
    let site = Site::infer(&entries);

    let zone = Options::default().timezone;
    let begin = || Replay::new((*arguments.settings).clone(), zone, arguments.boot, start);
    let mut likely = begin();
    let mut worst = begin();
    let mut fates = vec![Fate::TurnedAway; lines.len()];
    let mut visits = Visits::default();
    for (index, entry) in requests {
        let request = site.request(entry);
        let runs_page = site.runs_page(entry);
        let past =
            PastRequest { at: entry.at, head: (&request).into(), status: entry.status, runs_page };
        fates[index] = likely.take(past);
        worst.take(PastRequest { runs_page: true, ..past });
        if runs_page {
            visits.note(entry, fates[index]);
        }
    }

    let totals = likely.finish(end);
    let span = end.since(start);
    let share = |asleep: Duration| asleep.div_duration_f64(span.max(Duration::from_secs(1)));
    let estimate = Estimate {
        name,
        requests: times().count(),
        days: span.as_secs_f64() / SECONDS_A_DAY,
        asleep_share: share(totals.asleep),
        asleep_share_if_look_alikes_wake: share(worst.finish(end).asleep),
        wakes: totals.wakes,
        visits: visits.count,
        visits_waited: visits.waited,
    };
    Ok((estimate, fates))
}

/// The visits of browsers.
#[derive(Default)]
struct Visits<'a> {
    /// For each client, its last request and whether its present visit has waited.
    open: HashMap<site::Client<'a>, (Timestamp, bool)>,
    count: usize,
    waited: usize,
}

impl<'a> Visits<'a> {
    fn note(&mut self, entry: &'a Entry, fate: Fate) {
        let open = self.open.get(&entry.client()).filter(|(last, _)| entry.at < *last + VISIT_GAP);
        let had_waited = open.is_some_and(|(_, has_waited)| *has_waited);
        let waits = fate == Fate::Waited;
        self.count += usize::from(open.is_none());
        self.waited += usize::from(waits && !had_waited);
        self.open.insert(entry.client(), (entry.at, waits || had_waited));
    }
}

fn explain(line: &Line, fate: Fate) -> String {
    let word = match fate {
        Fate::Passed => "passed",
        Fate::Waited => "waited",
        Fate::TurnedAway => "turned_away",
    };
    match line.entry() {
        // Without the query, which may hold a secret.
        Some(entry) => format!("{word} {} {}\n", entry.method, entry.uri.path()),
        None => format!("{word} (not a request)\n"),
    }
}

fn print(app: &Estimate) {
    println!("{}: {} requests in {:.1} days", app.name, app.requests, app.days);
    println!(
        "  asleep {:.0}% of the time, or {:.0}% if all that poses as a browser woke it",
        app.asleep_share * 100.0,
        app.asleep_share_if_look_alikes_wake * 100.0
    );
    println!(
        "  {} wakes; {} of {} visits by browsers wait for a start",
        app.wakes, app.visits_waited, app.visits
    );
}
