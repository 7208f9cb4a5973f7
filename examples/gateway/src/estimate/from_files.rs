//! Estimating from log files.

use std::{fmt::Write, path::Path, time::Duration};

use anyhow::{Context, ensure};
use foldhash::HashMap;
use reaper_core::{
    Timestamp,
    replay::{Classifier, Forecast, HOURS_A_MONTH, PastRequest, Replay, RequestResult},
};

use super::{
    Arguments,
    log::{ClientId, Entry, Log, files},
    pollers::Senders,
    report::Estimate,
    site::Site,
};

/// A client that comes back after this long begins another visit.
const VISIT_GAP: Duration = Duration::from_mins(30);

pub fn estimate(arguments: &Arguments) -> anyhow::Result<Vec<Estimate>> {
    if let Some(explain) = &arguments.explain {
        for path in &arguments.log {
            ensure!(
                !files::is_same(explain, path),
                "--explain would overwrite the log {}",
                path.display()
            );
        }
    }
    let mut apps = Vec::new();
    let mut explanation = String::new();
    for (name, paths) in files::by_app(&arguments.log) {
        let log = Log::read(&paths)?;
        let (estimate, results) = replay(name, &log, arguments);
        if arguments.explain.is_some() {
            explain(&log, &results, &mut explanation)?;
        }
        apps.push(estimate);
    }
    if let Some(path) = &arguments.explain {
        std::fs::write(path, explanation)
            .with_context(|| format!("{}: cannot be written", path.display()))?;
    }
    Ok(apps)
}

/// Also gives the result of each of the log's entries.
fn replay(name: String, log: &Log, arguments: &Arguments) -> (Estimate, Vec<RequestResult>) {
    let Arguments { settings, currency, cost_per_month, .. } = arguments;
    let hourly = cost_per_month.map(|cost| cost / HOURS_A_MONTH);
    let assumed = arguments.assumptions(log.span.clone(), hourly);
    let site = Site::infer(&log.entries);
    let mut classifier = Classifier::new((**settings).clone());
    let mut likely = Replay::new(settings, &assumed);
    let mut worst = Replay::new(settings, &assumed);
    let mut senders = Senders::default();
    let mut visits = Visits::default();
    let mut results = Vec::with_capacity(log.entries.len());
    let mut estimate = Estimate { name, ..Estimate::default() };
    for entry in &log.entries {
        let Entry { at, status, .. } = *entry;
        let request = site.request(entry);
        let has_known_sender = entry.client.is_agent_logged;
        let head = (&request).into();
        let mut effect = classifier.effect_of(PastRequest { at, head, status, has_known_sender });
        worst.take(at, effect.if_page_is_run());
        let runs_page = site.runs_page(entry);
        if runs_page {
            effect = effect.if_page_is_run();
        }
        let result = likely.take(at, effect);
        results.push(result);
        if runs_page {
            visits.note(entry, result);
        }
        if has_known_sender {
            senders.note(at, effect);
        } else {
            senders.note_anonymous(at, effect, &request);
            estimate.is_cautious = true;
        }
    }

    estimate.set_cost(hourly);
    estimate.set_totals(&likely.finish(log.span.end), &assumed);
    estimate.advise(&senders, settings, &assumed, currency);
    let worst = Forecast::of(&worst.finish(log.span.end), &assumed);
    estimate.asleep_share_if_look_alikes_wake = Some(worst.asleep_share);
    estimate.requests = Some(log.request_count);
    estimate.visits = Some(visits.count);
    estimate.visits_waited = Some(visits.waited);
    for (path, count) in &log.unreadable {
        estimate.unreadable_lines += count;
        estimate.warn("unreadable lines", unreadable(path, *count));
    }
    (estimate, results)
}

fn unreadable(path: &Path, count: usize) -> String {
    let lines = if count == 1 { "line" } else { "lines" };
    format!(
        "{count} {lines} of {} could not be read; a request that is left out may pass for sleep",
        path.display()
    )
}

/// The visits of browsers.
#[derive(Default)]
struct Visits {
    /// For each client, its last request and whether its present visit has waited.
    open: HashMap<ClientId, (Timestamp, bool)>,
    count: usize,
    waited: usize,
}

impl Visits {
    fn note(&mut self, entry: &Entry, result: RequestResult) {
        let open = self.open.get(&entry.client.id).filter(|(last, _)| entry.at < *last + VISIT_GAP);
        let had_waited = open.is_some_and(|(_, has_waited)| *has_waited);
        let waits = result == RequestResult::Waited;
        self.count += usize::from(open.is_none());
        self.waited += usize::from(waits && !had_waited);
        self.open.insert(entry.client.id, (entry.at, waits || had_waited));
    }
}

fn explain(log: &Log, results: &[RequestResult], text: &mut String) -> std::fmt::Result {
    let mut lines = vec![None; log.line_count];
    for (entry, result) in log.entries.iter().zip(results) {
        lines[entry.line] = Some((&entry.asked, result));
    }
    for line in lines {
        let Some((asked, result)) = line else {
            writeln!(text, "turned_away (not a request)")?;
            continue;
        };
        let word = match result {
            RequestResult::Passed => "passed",
            RequestResult::Waited => "waited",
            RequestResult::TurnedAway => "turned_away",
        };
        // Without the query, which may hold a secret.
        writeln!(text, "{word} {} {}", asked.method, asked.uri.path())?;
    }
    Ok(())
}
