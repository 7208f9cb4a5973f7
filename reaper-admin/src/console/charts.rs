//! Charts as plain SVG, which a strict security policy allows where it forbids inline styles.

use std::time::Duration;

use maud::{Markup, html};
use reaper_core::{Status, Timestamp, Transition};

use super::{page::Page, words};

const DAY: Duration = Duration::from_secs(86_400);

pub fn bars<'a>(page: &Page, title: &str, series: impl Iterator<Item = (&'a str, f64)>) -> Markup {
    let series: Vec<_> = series.collect();
    let peak = series.iter().map(|&(_, saved)| saved).fold(0.0, f64::max);
    let summary =
        format!("{title}: {} in all", page.money(series.iter().map(|&(_, saved)| saved).sum()));
    html! {
        figure.chart {
            figcaption { span { (title) } span.soft { "peak " (page.money(peak)) } }
            svg viewBox={ "0 0 " (series.len() * 10) " 100" } preserveAspectRatio="none" role="img" aria-label=(summary) {
                @for (index, &(label, saved)) in series.iter().enumerate() {
                    @let height = (saved / peak * 100.0).max(2.0);
                    rect.nil[saved == 0.0] x=(index * 10 + 1) width="8" y=(format!("{:.1}", 100.0 - height)) height=(format!("{height:.1}")) {
                        title { (label) ": " (page.money(saved)) }
                    }
                }
            }
            div.axis { @for (label, _) in series.first().into_iter().chain(series.last()) { span { (label) } } }
        }
    }
}

/// The last seven days: tall where the app was awake, low where it slept.
pub fn week(page: &Page, history: &[Transition]) -> Markup {
    let start = page.now - 7 * DAY;
    let position = |at: Timestamp| at.since(start).as_secs_f64() / DAY.as_secs_f64() * 100.0;
    let ends = std::iter::once(page.now).chain(history.iter().map(|transition| transition.at));
    let stretches: Vec<_> = history.iter().zip(ends).filter(|&(_, end)| end > start).collect();
    let sleeps = stretches.iter().filter(|(transition, _)| transition.to == Status::Down);
    let asleep = sleeps.map(|(transition, end)| end.since(transition.at.max(start))).sum();
    let summary = format!("asleep for {}", words::span(asleep));
    let date = |days| (start + days * DAY).local(page.admin.options().timezone).format("%a %-d");
    html! {
        figure.chart.week {
            figcaption {
                span { "Last 7 days " span.soft { "· " (summary) } }
                span.soft { span.key.awake {} "awake " span.key.asleep {} "asleep " span.key.failed {} "error" }
            }
            svg viewBox="0 0 700 30" preserveAspectRatio="none" role="img" aria-label={ "Last 7 days: " (summary) } {
                rect.nil x="0" y="29" width="700" height="1" {}
                @for (transition, end) in stretches {
                    @let (class, height) = match transition.to {
                        Status::Down => ("asleep", 7),
                        Status::Error => ("failed", 18),
                        Status::WaitingForInit => ("nil", 1),
                        _ => ("awake", 30),
                    };
                    @let left = position(transition.at).min(699.0);
                    rect.(class) x=(format!("{left:.2}")) width=(format!("{:.2}", (position(end) - left).max(1.0))) y=(30 - height) height=(height) {
                        title { (transition.to.in_words()) " for " (words::span(end.since(transition.at))) ": " (transition.cause) }
                    }
                }
            }
            div.axis { @for days in 0..7 { span { (date(days)) } } span { "now" } }
        }
    }
}
