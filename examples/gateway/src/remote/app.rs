//! An app as the API gives it, and as the terminal shows it.

use std::time::Duration;

use reaper_core::{Clock, Status, SystemClock, Timestamp, admin::StaysUp};
use serde::Deserialize;
use serde_json::Value;

use crate::terminal::{self, Column::Text, span};

#[derive(Deserialize)]
pub struct App {
    pub app_id: String,
    pub status: Status,
    pub cause: String,
    pub fail_timeout: u64,
    pub usual_boot_ms: Option<u64>,
    name: Option<String>,
    routes: Vec<String>,
    last_status_update: Timestamp,
    last_access: Option<Timestamp>,
    reap_at: Option<Timestamp>,
    retry_at: Option<Timestamp>,
    grace_period: u64,
    in_flight: u64,
    held: u64,
    /// A newer gateway may give a reason that this version does not know.
    stays_up_because: Value,
}

impl App {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.app_id)
    }

    pub fn is_stopped_or_stopping(&self) -> bool {
        matches!(self.status, Status::Down | Status::WaitingForShutdown)
    }

    /// `shop: Up (sleeps in 42 min)`
    pub fn line(&self) -> String {
        terminal::plain(&format!(
            "{}: {} ({})",
            self.name(),
            self.status.in_words(),
            self.outlook()
        ))
    }

    pub fn details(&self) -> String {
        let facts = [
            ("Id", self.app_id.clone()),
            ("State", format!("{}, for {}", self.status.in_words(), age(self.last_status_update))),
            ("Cause", self.cause.clone()),
            ("Next", self.outlook()),
            ("Routes", self.routes.join(", ")),
            ("Grace period", span(Duration::from_millis(self.grace_period))),
            ("Last request", self.last_request()),
            ("Requests now", format!("{} open, {} held", self.in_flight, self.held)),
        ];
        let rows = facts.map(|(label, value)| vec![label.to_owned(), value]);
        terminal::table(&[Text("App"), Text(&terminal::plain(self.name()))], rows)
    }

    fn last_request(&self) -> String {
        self.last_access.map_or("none yet".to_owned(), |at| format!("{} ago", age(at)))
    }

    fn outlook(&self) -> String {
        let until = |at: Timestamp| span(at.since(SystemClock.now()));
        let reason = StaysUp::deserialize(&self.stays_up_because).ok();
        match (self.status, self.reap_at, reason, self.retry_at) {
            (Status::Up, Some(at), ..) if at <= SystemClock.now() => "about to sleep".to_owned(),
            (Status::Up, Some(at), None | Some(StaysUp::Traffic), _) => {
                format!("sleeps in {}", until(at))
            }
            (Status::Up, Some(at), Some(reason), _) => format!("sleeps in {}: {reason}", until(at)),
            (Status::Up, None, Some(reason), _) => format!("stays up: {reason}"),
            (Status::Down, ..) => "wakes for the next visitor".to_owned(),
            (Status::Error, .., Some(at)) => {
                format!("{}; may be tried again in {}", self.cause, until(at))
            }
            _ => self.cause.clone(),
        }
    }
}

fn age(at: Timestamp) -> String {
    span(SystemClock.now().since(at))
}

pub fn table(mut apps: Vec<App>) -> String {
    if apps.is_empty() {
        return "There is no app that this key can see.".to_owned();
    }
    apps.sort_by(|a, b| a.name().cmp(b.name()));
    let row = |app: &App| {
        vec![
            app.name().to_owned(),
            app.status.in_words().to_owned(),
            age(app.last_status_update),
            app.last_request(),
            app.routes.join(", "),
            app.outlook(),
        ]
    };
    let columns = ["App", "State", "For", "Last request", "Routes", "Next"].map(Text);
    terminal::table(&columns, apps.iter().map(row))
}
