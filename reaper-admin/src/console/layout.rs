//! The document around every page, and the pieces that pages share.

use maud::{DOCTYPE, Markup, html};
use reaper_core::Status;

pub fn home(base: &str) -> &str {
    if base.is_empty() { "/" } else { base }
}

/// The whole document. `live` is the address from which the parts marked `data-live` are refreshed.
pub fn document(
    base: &str,
    title: &str,
    live: Option<&str>,
    account: Markup,
    content: Markup,
) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) " · Reaper" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href={ (base) "/console.css" };
                script defer src={ (base) "/console.js" } {}
            }
            body data-base=(base) data-refresh=[live] {
                a.skip href="#main" { "Skip to the content" }
                header.bar {
                    a.brand href=(home(base)) {
                        svg width="20" height="20" viewBox="0 0 24 24" aria-hidden="true" {
                            path d="M20.5 14.6A9 9 0 0 1 9.4 3.5a9 9 0 1 0 11.1 11.1z" {}
                        }
                        "Reaper"
                    }
                    (account)
                }
                main #main { (content) }
            }
        }
    }
}

/// A page that has only one thing to say.
pub fn message(heading: &str, advice: &str, link: Markup) -> Markup {
    html! { section.card.empty { h1 { (heading) } p { (advice) } p { (link) } } }
}

/// A state in words and with a shape of its own, so never by colour alone.
pub fn badge(status: Status) -> Markup {
    let (class, shape) = match status {
        Status::Up => ("up", "M6 1a5 5 0 1 0 0 10A5 5 0 0 0 6 1z"),
        Status::Down => ("down", "M11 7.5A5.2 5.2 0 0 1 4.5 1 5.2 5.2 0 1 0 11 7.5z"),
        Status::WaitingForUp => ("moving", "M6 1.5 11 10H1z"),
        Status::WaitingForShutdown => ("moving", "M6 10.5 1 2h10z"),
        Status::WaitingForInit => ("unknown", "M1 5h10v2H1z"),
        Status::Error => {
            ("bad", "M2.5 1 6 4.5 9.5 1 11 2.5 7.5 6 11 9.5 9.5 11 6 7.5 2.5 11 1 9.5 4.5 6 1 2.5z")
        }
    };
    html! {
        span.badge.(class) title=(status) {
            svg width="10" height="10" viewBox="0 0 12 12" aria-hidden="true" { path d=(shape) {} }
            (status.in_words())
        }
    }
}

/// A button that asks first. It needs no script.
pub fn confirmed(label: &str, question: &str, form: Markup) -> Markup {
    html! { details.confirm { summary.button { (label) } div.card { p { (question) } (form) } } }
}
