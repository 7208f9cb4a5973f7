//! An estimate, for people.

use reaper_core::{Currency, replay::Choice};

use super::report::{Estimate, Report, Total};
use crate::terminal::{
    Column::{Number, Text},
    plain, table,
};

const UNKNOWN: &str = "-";

pub fn render(report: &Report) -> String {
    let currency = &report.currency;
    let sections = [
        Some(savings(report)),
        report.total.as_ref().map(|total| self::total(total, currency)),
        advice(report),
        warnings(&report.apps),
        Some(method(report)),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

fn savings(Report { apps, currency, .. }: &Report) -> String {
    let columns = [
        Text("App"),
        Number("Cost/month"),
        Number("Asleep"),
        Number("Saving/month"),
        Number("Waits/week"),
        Text("Warnings"),
    ];
    let row = |app: &Estimate| {
        let mut labels: Vec<_> = app.warnings.iter().map(|warning| warning.label).collect();
        labels.dedup();
        vec![
            app.name.clone(),
            money(app.cost_per_month, currency),
            app.asleep_share.map_or(UNKNOWN.to_owned(), percent),
            money(app.saved_per_month, currency),
            app.waits_per_week.map_or(UNKNOWN.to_owned(), |waits| format!("{waits:.1}")),
            labels.join(", "),
        ]
    };
    table(&columns, apps.iter().map(row))
}

fn total(total: &Total, currency: &Currency) -> String {
    let saved = currency.show(total.saved_per_month);
    let Some((gateway, net)) = total.gateway_cost_per_month.zip(total.net_per_month) else {
        return format!("Total: {saved} a month, before the gateway's own instance and database.");
    };
    let [gateway, net] = [gateway, net].map(|amount| currency.show(amount));
    format!(
        "Total: {saved} a month. Less {gateway} for the gateway's own instance and database: {net} a month."
    )
}

fn advice(Report { apps, currency, .. }: &Report) -> Option<String> {
    let cell = |Choice { forecast, .. }: &Choice| {
        let saved = forecast.saved_per_month.map(|saved| format!("{}, ", currency.show(saved)));
        let share = percent(forecast.asleep_share);
        format!("{share}, {}{:.0}", saved.unwrap_or_default(), forecast.waits_per_week)
    };
    let row = |app: &Estimate| {
        let others = app.advice.as_ref()?.choices.get(1..)?;
        let ranges = others.iter().flat_map(|choice| choice.must_be_up_at.iter().flatten());
        let hours = ranges.map(|it| format!("{} {}-{}", it.days(), it.start(), it.end()));
        Some([app.name.clone()].into_iter().chain(others.iter().map(cell)).chain(hours).collect())
    };
    let rows: Vec<_> = apps.iter().filter_map(row).collect();
    if rows.is_empty() {
        return apps.iter().find_map(|app| {
            Some(format!(
                "No other settings are shown, as {}.",
                app.advice.as_ref()?.message.as_ref()?
            ))
        });
    }
    let columns = ["App", "15 min", "1 h", "4 h", "15 min + range", "That range"].map(Text);
    let has_price = apps.iter().any(|app| app.saved_per_month.is_some());
    let saving = if has_price { "saving/month, " } else { "" };
    Some(format!(
        "With other grace periods, or a range in which it stays up (asleep, {saving}waits/week):\n{}",
        table(&columns, rows)
    ))
}

fn warnings(apps: &[Estimate]) -> Option<String> {
    let mut text = String::new();
    for app in apps {
        for warning in &app.warnings {
            text += &format!("\n  {}: {}.", plain(&app.name), plain(&warning.text));
        }
    }
    (!text.is_empty()).then(|| format!("Warnings:{text}"))
}

fn method(report: &Report) -> String {
    let mut lines = Vec::new();
    for app in &report.apps {
        if let (None, Some(requests), Some(days)) = (&app.app_id, app.requests, app.days) {
            let worst =
                app.asleep_share_if_look_alikes_wake.filter(|_| !app.is_cautious).map(|share| {
                    format!("; asleep {} if all that poses as a browser woke it", percent(share))
                });
            let name = plain(&app.name);
            lines.push(format!(
                "{name}: {requests} requests in {days:.1} days{}.",
                worst.unwrap_or_default()
            ));
        }
    }
    if report.apps.iter().any(|app| app.app_id.is_some()) {
        lines.push("From the last 7 days, at list prices for each app's smallest size.".to_owned());
    }
    lines.push("A wait is a real visitor who finds the app asleep.".to_owned());
    if report.apps.iter().any(|app| app.is_cautious) {
        lines.push(
            "The figures are cautious: without user agents, each request that succeeded counts as real, a bot's too."
                .to_owned(),
        );
    }
    if report.total.is_none() && report.apps.iter().all(|app| app.app_id.is_none()) {
        lines.push("Add --cost-per-month to see the saving in money.".to_owned());
    }
    lines.join("\n")
}

fn money(amount: Option<f64>, currency: &Currency) -> String {
    amount.map_or(UNKNOWN.to_owned(), |amount| currency.show(amount))
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
