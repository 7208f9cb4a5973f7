//! The advice on a route's page: other settings, and the week that they were tried on.

use std::time::Duration;

use maud::{Markup, html};
use reaper_core::{
    Range,
    admin::{AppAdvice, DayOfUse, HourOfUse},
    replay::Choice,
};

use super::{layout::confirmed, page::Page, words};

/// `action_url` is absent for a caller who may not apply a choice.
pub fn render(page: &Page, advice: &AppAdvice, action_url: Option<&str>) -> Markup {
    let history = &advice.advice;
    html! {
        h2 { "Advice" }
        div.advice {
            div {
                @match &history.message {
                    Some(message) => p.soft { (words::sentence(message)) },
                    None => {
                        p.soft { "From this app's own traffic of the last " (format!("{:.0}", history.days)) " days. A wait is a real visitor who finds it asleep." }
                        (table(page, &history.choices, action_url))
                    }
                }
            }
            (heat_map(&advice.week, advice.timezone))
        }
    }
}

fn table(page: &Page, choices: &[Choice], action_url: Option<&str>) -> Markup {
    let repeats_present = |index, choice: &Choice| index > 0 && choice.is_present;
    html! {
        table.choices {
            thead { tr {
                th scope="col" { "Sleep after" }
                th.number scope="col" { "Asleep" }
                th.number scope="col" { "Saves a month" }
                th.number scope="col" { "Waits a week" }
                td {}
            } }
            tbody {
                @for (index, choice) in choices.iter().enumerate() {
                    @if !repeats_present(index, choice) { (row(page, choice, action_url)) }
                }
            }
        }
    }
}

fn row(page: &Page, choice: &Choice, action_url: Option<&str>) -> Markup {
    let forecast = choice.forecast;
    let grace_period = words::exact_span(Duration::from_secs(choice.grace_period));
    let range = choice.must_be_up_at.iter().flatten().next();
    let hours = |range: &Range| format!("up {}, {}–{}", range.days(), range.start(), range.end());
    html! {
        tr {
            th scope="row" { (grace_period) @if let Some(range) = range { small { (hours(range)) } } }
            td.number { (format!("{:.0}%", forecast.asleep_share * 100.0)) }
            td.number { (forecast.saved_per_month.map_or("—".to_owned(), |saved| page.money(saved))) }
            td.number { (format!("{:.1}", forecast.waits_per_week)) }
            td.number {
                @if choice.is_present { span.soft { "in force" } }
                @else if let Some(url) = action_url {
                    @if range.is_some() {
                        (confirmed("Apply", "This range replaces any that the app's routes have now.", apply(choice, url, "primary", "Yes, apply it")))
                    } @else {
                        (apply(choice, url, "link", "Apply"))
                    }
                }
            }
        }
    }
}

fn apply(choice: &Choice, url: &str, style: &str, label: &str) -> Markup {
    html! {
        form method="post" action=(url) {
            input type="hidden" name="grace_period" value=(choice.grace_period);
            @if let Some(range) = choice.must_be_up_at.iter().flatten().next() {
                input type="hidden" name="days" value=(range.days());
                input type="hidden" name="start" value=(range.start());
                input type="hidden" name="end" value=(range.end());
            }
            button.(style) name="do" value="follow_advice" aria-label={ (label) ": " (choice.name) } { (label) }
        }
    }
}

/// A cell's colour is its real traffic, and the bar at its foot is its sleep.
fn heat_map(week: &[DayOfUse], zone: &str) -> Markup {
    let hours = || week.iter().flat_map(|day| day.hours.iter().flatten());
    let used = hours().filter(|hour| hour.real > 0).count();
    let asleep = hours().map(|hour| hour.asleep).sum::<u32>() / 60;
    let summary =
        format!("Real traffic in {used} hours of the last 7 days, and asleep for {asleep}");
    html! {
        figure.chart.heat {
            figcaption {
                span { "Traffic and sleep" }
                span.soft { span.key.awake {} "real traffic " span.key.asleep {} "asleep with the present settings" }
            }
            div.days aria-hidden="true" { @for day in week { span { (day.date.format("%a %-d")) } } }
            svg viewBox="0 0 480 140" preserveAspectRatio="none" role="img" aria-label=(summary) {
                @for (row, day) in week.iter().enumerate() {
                    @for (column, hour) in day.hours.iter().enumerate() {
                        @if let Some(hour) = hour {
                            g transform={ "translate(" (column * 20) " " (row * 20) ")" } {
                                title { (day.date.format("%a %-d")) ", " (column) ":00: " (describe(hour)) }
                                (cell(hour))
                            }
                        }
                    }
                }
            }
            div.axis title=(zone) { @for hour in [0, 6, 12, 18, 24] { span { (hour) ":00" } } }
        }
    }
}

fn cell(hour: &HourOfUse) -> Markup {
    // One visit must show, so the scale begins well above nothing.
    let heat = 0.35 + 0.65 * (f64::from(hour.real) / 60.0).sqrt();
    html! {
        rect.nil width="18" height="18" {}
        @if hour.real > 0 { rect.awake width="18" height="18" fill-opacity=(format!("{heat:.2}")) {} }
        @if hour.asleep > 0 { rect.asleep y="14" height="4" width=(format!("{:.1}", f64::from(hour.asleep) * 0.3)) {} }
    }
}

fn describe(hour: &HourOfUse) -> String {
    let HourOfUse { real, unproven, noise, asleep, .. } = hour;
    format!(
        "{real} min with real traffic, {unproven} with unproven, {noise} with noise; {asleep} min asleep"
    )
}
