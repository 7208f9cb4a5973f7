//! The result of an estimate, as `--json` prints it.

use std::fmt::Display;

use reaper_core::{
    AppId, Currency, Settings,
    replay::{Advice, Assumptions, Forecast, HOURS_A_MONTH, Totals},
};
use serde::{Serialize, Serializer};

use super::pollers::Senders;

/// A pico instance and the smallest PostgreSQL plan with backups, at Paris list prices.
const GATEWAY_EUROS_A_MONTH: f64 = 9.75;
const SECONDS_A_DAY: f64 = 86_400.0;

#[derive(Serialize)]
pub struct Report {
    /// The largest saving first.
    pub apps: Vec<Estimate>,
    pub currency: Currency,
    /// Absent if no app has a price.
    pub total: Option<Total>,
}

#[derive(Serialize)]
pub struct Total {
    pub saved_per_month: f64,
    /// Only known in euros.
    pub gateway_cost_per_month: Option<f64>,
    pub net_per_month: Option<f64>,
}

/// One app. What is not known is `None`.
#[derive(Default, Serialize)]
pub struct Estimate {
    pub name: String,
    pub app_id: Option<AppId>,
    pub cost_per_month: Option<f64>,
    pub saved_per_month: Option<f64>,
    pub asleep_share: Option<f64>,
    /// A log does not say who would have got the waiting page. This is the worst case.
    pub asleep_share_if_look_alikes_wake: Option<f64>,
    pub waits_per_week: Option<f64>,
    pub wakes: Option<u64>,
    pub visits: Option<usize>,
    pub visits_waited: Option<usize>,
    pub requests: Option<usize>,
    pub unreadable_lines: usize,
    pub days: Option<f64>,
    /// Its log has no user agents, so bots that succeed count as real.
    pub is_cautious: bool,
    pub warnings: Vec<Warning>,
    pub advice: Option<Advice>,
}

pub struct Warning {
    /// A word or two, for the table.
    pub label: &'static str,
    pub text: String,
}

impl Serialize for Warning {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.text.serialize(serializer)
    }
}

impl Estimate {
    pub fn warn(&mut self, label: &'static str, text: impl Display) {
        self.warnings.push(Warning { label, text: text.to_string() });
    }

    pub fn set_cost(&mut self, hourly: Option<f64>) {
        self.cost_per_month = hourly.map(|hourly| to_cents(hourly * HOURS_A_MONTH));
    }

    pub fn set_totals(&mut self, totals: &Totals, assumed: &Assumptions) {
        let forecast = Forecast::of(totals, assumed);
        self.saved_per_month = forecast.saved_per_month.map(to_cents);
        self.asleep_share = Some(forecast.asleep_share);
        self.waits_per_week = Some(forecast.waits_per_week);
        self.wakes = Some(totals.wakes);
        self.days = Some(assumed.span.end.since(assumed.span.start).as_secs_f64() / SECONDS_A_DAY);
    }

    /// Adds other settings, and any filter that is worth having. The totals must be set.
    pub fn advise(
        &mut self,
        senders: &Senders,
        settings: &Settings,
        assumed: &Assumptions,
        currency: &Currency,
    ) {
        self.advice = Some(Advice::new(&senders.activity(), settings, assumed));
        let Some(pollers) = senders.pollers(&assumed.span) else { return };
        let without = Forecast::new(&pollers.other_activity, settings, assumed);
        let gain = without.asleep_share - self.asleep_share.unwrap_or_default();
        if gain < 0.01 {
            return;
        }
        let more = assumed.hourly.map(|hourly| currency.show(hourly * gain * HOURS_A_MONTH));
        let worth = more.map(|more| format!(", and save {more} more a month"));
        let text = format!(
            "{pollers}. With `{}` it would sleep {:.0}% of the time{}. Use that only for a monitor: while the app sleeps, the reaper answers such requests itself",
            pollers.setting(),
            without.asleep_share * 100.0,
            worth.unwrap_or_default()
        );
        self.warn("steady poller", text);
    }
}

impl Report {
    pub fn new(mut apps: Vec<Estimate>, currency: Currency) -> Self {
        // Logs without a price keep the order in which they were given.
        let saving = |app: &Estimate| app.saved_per_month.unwrap_or(-1.0);
        apps.sort_by(|a, b| saving(b).total_cmp(&saving(a)));
        let saved = apps.iter().filter_map(|app| app.saved_per_month).reduce(|a, b| a + b);
        let gateway = (currency.to_string() == "EUR").then_some(GATEWAY_EUROS_A_MONTH);
        let total = saved.map(|saved| Total {
            saved_per_month: to_cents(saved),
            gateway_cost_per_month: gateway,
            net_per_month: gateway.map(|gateway| to_cents(saved - gateway)),
        });
        Self { apps, currency, total }
    }
}

fn to_cents(amount: f64) -> f64 {
    (amount * 100.0).round() / 100.0
}
