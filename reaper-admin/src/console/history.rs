//! An app's history on its route's page.

use maud::{Markup, html};
use reaper_core::{Transition, Visitor};

use super::{charts, layout::badge, page::Page};

const ROWS_SHOWN: usize = 12;

pub fn render(page: &Page, history: &[Transition]) -> Markup {
    let (recent, older) = history.split_at(history.len().min(ROWS_SHOWN));
    html! {
        h2 { "History " span.soft { "· times in " (page.admin.options().timezone) } }
        (charts::week(page, history))
        (table(page, recent))
        @if !older.is_empty() { details #earlier { summary { (older.len()) " earlier" } (table(page, older)) } }
    }
}

fn table(page: &Page, transitions: &[Transition]) -> Markup {
    html! {
        table.history { tbody {
            @for Transition { at, to, cause, woken_by, .. } in transitions {
                tr {
                    td.soft { time datetime=(at.utc().to_rfc3339()) { (page.exact_time(*at, "%a %-d %b, %H:%M:%S")) } }
                    td { (badge(*to)) }
                    td { (cause) @if let Some(by) = woken_by { small { (visitor(by)) } } }
                }
            }
        } }
    }
}

pub fn visitor(visitor: &Visitor) -> Markup {
    html! {
        @if let Some(class) = visitor.class { (class.as_str()) " traffic: " }
        (visitor.method) " on " (visitor.route) " from "
        @match visitor.user_agent.as_deref().filter(|agent| !agent.is_empty()) {
            Some(agent) => code { (agent) },
            None => "a client with no user agent",
        }
    }
}
