//! Savings as they are shown: in the reaper's currency, rounded to four decimals.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use chrono::{Datelike, NaiveDate};
use serde::Serialize;

use super::{Admin, AdminError, rights::Access};
use crate::{
    leader::Snapshot,
    model::{AppId, Audience, Currency, EndedSleep, Timestamp, amount, hours, rounded},
    savings::Figures,
};

/// What the sleeps saved over every app that the caller can read, running sleeps included.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Savings {
    /// Whether savings are counted.
    pub enabled: bool,
    /// The currency of every amount.
    pub currency: Currency,
    /// Since the beginning.
    pub total: f64,
    /// What the sleeps that dry-run withheld would have saved. It is in no other amount.
    pub would_have_saved: f64,
    /// What was saved while prices were read in another currency. It is in no other amount.
    pub other_currencies: BTreeMap<Currency, f64>,
    /// Since midnight, in the reaper's zone.
    pub today: f64,
    /// Since the first of the month.
    pub this_month: f64,
    /// Since the first of January.
    pub this_year: f64,
    /// How many apps the reaper has asleep.
    pub asleep: u64,
    /// What those would cost an hour if they ran.
    pub saving_per_hour: f64,
    /// How many apps have a known cost.
    pub apps_with_cost: u64,
    /// Exactly 30 days, oldest first.
    pub last_30_days: Vec<DaySaved>,
    /// Exactly 12 months, oldest first.
    pub last_12_months: Vec<MonthSaved>,
}

/// What one app costs, and what its sleeps saved, the running one included.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct AppSavings {
    /// Whether savings are counted.
    pub enabled: bool,
    /// The app.
    pub app_id: AppId,
    /// The currency of every amount.
    pub currency: Currency,
    /// What it costs while it runs, if that is known.
    pub cost: Option<Cost>,
    /// Since the beginning.
    pub total: f64,
    /// What the sleeps that dry-run withheld would have saved. It is in no other amount.
    pub would_have_saved: f64,
    /// What was saved while prices were read in another currency. It is in no other amount.
    pub other_currencies: BTreeMap<Currency, f64>,
    /// How long it has slept in all.
    pub slept_hours: f64,
    /// How many times.
    pub sleeps: u64,
    /// The sleep that is running.
    pub current: Option<CurrentSleep>,
    /// The last one that ended.
    pub last_sleep: Option<EndedSleep>,
    /// Since midnight, in the reaper's zone.
    pub today: f64,
    /// Since the first of the month.
    pub this_month: f64,
    /// Since the first of January.
    pub this_year: f64,
    /// Exactly 30 days, oldest first.
    pub last_30_days: Vec<DaySaved>,
}

/// An app's size at list prices.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Cost {
    /// Where it runs.
    pub zone: String,
    /// Its smallest flavor.
    pub min_flavor: String,
    /// Its fewest instances.
    pub min_instances: u32,
    /// An hour of those: what an hour of sleep saves.
    pub hourly_min: f64,
    /// Its largest flavor.
    pub max_flavor: String,
    /// Its most instances.
    pub max_instances: u32,
    /// An hour of those.
    pub hourly_max: Option<f64>,
    /// When sizes and prices were last read.
    pub refreshed_at: Timestamp,
}

/// A sleep that is running.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct CurrentSleep {
    /// When it began.
    pub since: Timestamp,
    /// What it has saved so far, if its price is known.
    pub saved: Option<f64>,
}

/// One day's savings.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct DaySaved {
    /// `2026-09-07`.
    pub date: String,
    /// The amount.
    pub saved: f64,
}

/// One month's savings.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct MonthSaved {
    /// `2026-09`.
    pub month: String,
    /// The amount.
    pub saved: f64,
}

/// What one app saved in one month and currency.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MonthlySaving {
    /// `2026-09`.
    pub month: String,
    /// The app; or `app_deleted_<n>`, for a team's apps that were deleted over 90 days ago.
    pub app_id: AppId,
    /// Its name in the cloud.
    pub name: Option<String>,
    /// The tenants of its routes.
    pub tenants: Arc<[String]>,
    /// The teams of its routes.
    pub teams: Arc<[String]>,
    /// The currency.
    pub currency: Currency,
    /// The amount.
    pub saved: f64,
    /// How long it slept. A month that has rows in two currencies gives this in the first.
    /// Version 0.1 did not count it.
    pub hours_asleep: Option<f64>,
    /// How many sleeps ended, given like `hours_asleep`.
    pub wakes: Option<u64>,
}

fn month_name(first_day: NaiveDate) -> String {
    format!("{}-{:02}", first_day.year(), first_day.month())
}

fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Arc<[String]> {
    names.collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

fn days(figures: &Figures) -> Vec<DaySaved> {
    figures
        .days
        .iter()
        .map(|day| DaySaved { date: day.first_day.to_string(), saved: amount(day.saved) })
        .collect()
}

impl Admin {
    /// The savings of the whole install.
    pub fn savings(&self) -> Result<Savings, AdminError> {
        let snapshot = self.snapshot()?;
        let options = self.options();
        let now = self.now();
        let mut figures = Figures::new(now, options.timezone);
        let mut asleep = 0;
        let mut per_hour = 0.0;
        let mut apps_with_cost = 0;
        let mut would_have_saved = 0.0;
        let readable = || snapshot.savers().filter(|app| self.caller.reads_app(&snapshot, app));
        for app in readable() {
            let record = snapshot.record(app);
            figures.add(snapshot.ledgers.get(app), record.sleep.as_ref(), &options.currency);
            would_have_saved += snapshot.would_have_saved(app, now, &options.currency);
            asleep += u64::from(record.sleep.is_some());
            per_hour += record
                .sleep
                .as_ref()
                .and_then(|sleep| sleep.hourly(&options.currency))
                .unwrap_or(0.0);
            apps_with_cost += u64::from(record.is_managed() && record.cost_in(options).is_some());
        }
        let months = figures.months.iter();
        Ok(Savings {
            enabled: options.savings,
            currency: options.currency.clone(),
            total: amount(figures.total),
            would_have_saved: amount(would_have_saved),
            other_currencies: self.in_other_currencies(&snapshot, readable()),
            today: amount(figures.today()),
            this_month: amount(figures.this_month()),
            this_year: amount(figures.this_year()),
            asleep,
            saving_per_hour: amount(per_hour),
            apps_with_cost,
            last_30_days: days(&figures),
            last_12_months: months
                .map(|m| MonthSaved { month: month_name(m.first_day), saved: amount(m.saved) })
                .collect(),
        })
    }

    /// The cost and savings of one app, also after its release.
    pub fn app_savings(&self, id: &AppId) -> Result<AppSavings, AdminError> {
        let snapshot = self.snapshot()?;
        let options = self.options();
        let now = self.now();
        self.caller.require_past(&snapshot, id)?;
        let record = snapshot.record(id);
        let ledger = snapshot.ledgers.get(id);
        let currency = &options.currency;
        let sleep = record.sleep.as_ref();
        let mut figures = Figures::new(now, options.timezone);
        figures.add(ledger, sleep, currency);
        let slept = Duration::from_millis(ledger.map_or(0, |ledger| ledger.slept_ms));
        let cost = record.cost_in(options).map(|cost| Cost {
            zone: cost.zone.clone(),
            min_flavor: cost.min_flavor.clone(),
            min_instances: cost.min_instances,
            hourly_min: amount(cost.hourly_min),
            max_flavor: cost.max_flavor.clone(),
            max_instances: cost.max_instances,
            hourly_max: cost.hourly_max.map(amount),
            refreshed_at: self
                .leader
                .cluster
                .cloud_health(&snapshot)
                .priced_at
                .unwrap_or(record.since),
        });
        Ok(AppSavings {
            enabled: options.savings,
            app_id: id.clone(),
            currency: currency.clone(),
            cost,
            total: amount(figures.total),
            would_have_saved: amount(snapshot.would_have_saved(id, now, currency)),
            other_currencies: self.in_other_currencies(&snapshot, [id]),
            slept_hours: rounded(
                hours(slept + sleep.map_or(Duration::ZERO, |sleep| now.since(sleep.since))),
                2,
            ),
            sleeps: ledger.map_or(0, |ledger| ledger.sleeps) + u64::from(sleep.is_some()),
            current: sleep.map(|sleep| CurrentSleep {
                since: sleep.since,
                saved: sleep.saved(now, currency).map(amount),
            }),
            last_sleep: ledger
                .and_then(|ledger| Some(EndedSleep::of(ledger.last_sleep.as_ref()?, currency))),
            today: amount(figures.today()),
            this_month: amount(figures.this_month()),
            this_year: amount(figures.this_year()),
            last_30_days: days(&figures),
        })
    }

    /// What each app has saved in all.
    pub fn saved_by_app(&self) -> Result<BTreeMap<AppId, f64>, AdminError> {
        let snapshot = self.snapshot()?;
        let now = self.now();
        let saved = |app| amount(snapshot.saved(app, now, &self.options().currency));
        let readable = snapshot.apps.keys().filter(|app| self.caller.reads_app(&snapshot, app));
        Ok(readable.map(|app| (app.clone(), saved(app))).collect())
    }

    /// Every amount ever saved, by month and then by app.
    pub fn monthly_savings(&self) -> Result<Vec<MonthlySaving>, AdminError> {
        let snapshot = self.snapshot()?;
        let now = self.now();
        let mut rows = Vec::new();
        for (app, ledger) in
            snapshot.ledgers.iter().filter(|(app, _)| self.caller.reads_app(&snapshot, app))
        {
            let record = snapshot.record(app);
            let name = if app.stands_for_deleted_apps() {
                Some("deleted apps".to_owned())
            } else {
                record.cloud.name.clone()
            };
            let mut ledger = ledger.clone();
            if let Some(sleep) = record.sleep.clone() {
                ledger.add_time_asleep(&sleep.end(now), self.options().timezone);
            }
            let audience = self.audience(&snapshot, app).unwrap_or(ledger.audience);
            let tenants = distinct(audience.iter().map(|audience| &audience.tenant));
            let teams = distinct(audience.iter().flat_map(|audience| &audience.teams));
            let mut amounts = BTreeMap::new();
            for (currency, book) in &ledger.books {
                amounts
                    .extend(book.months.iter().map(|(&month, &saved)| ((month, currency), saved)));
            }
            // An app with no known price still has its hours.
            for &month in ledger.months.keys() {
                if !amounts.keys().any(|&(priced, _)| priced == month) {
                    amounts.insert((month, &self.options().currency), 0.0);
                }
            }
            for ((month, currency), saved) in amounts {
                let slept = ledger.months.remove(&month);
                rows.push(MonthlySaving {
                    month: month_name(month),
                    app_id: app.clone(),
                    name: name.clone(),
                    tenants: tenants.clone(),
                    teams: teams.clone(),
                    currency: currency.clone(),
                    saved: amount(saved),
                    hours_asleep: slept
                        .map(|slept| rounded(hours(Duration::from_millis(slept.slept_ms)), 2)),
                    wakes: slept.map(|slept| slept.wakes),
                });
            }
        }
        rows.sort_by(|a, b| a.month.cmp(&b.month));
        Ok(rows)
    }

    fn in_other_currencies<'a>(
        &self,
        snapshot: &Snapshot,
        apps: impl IntoIterator<Item = &'a AppId>,
    ) -> BTreeMap<Currency, f64> {
        let now = self.now();
        let mut sums = BTreeMap::new();
        for app in apps {
            let ended =
                snapshot.ledgers.get(app).into_iter().flat_map(|ledger| ledger.books.keys());
            let running = snapshot
                .record(app)
                .sleep
                .iter()
                .filter_map(|sleep| Some(&sleep.rate.as_ref()?.currency));
            let others: BTreeSet<_> = ended
                .chain(running)
                .filter(|currency| **currency != self.options().currency)
                .collect();
            for currency in others {
                *sums.entry(currency.clone()).or_default() += snapshot.saved(app, now, currency);
            }
        }
        sums.values_mut().for_each(|sum| *sum = amount(*sum));
        sums
    }

    fn audience(&self, snapshot: &Snapshot, app: &AppId) -> Option<Vec<Audience>> {
        let readable =
            snapshot.catalogue.governing(app).filter(|route| self.caller.may(Access::Read, route));
        Some(readable.map(|route| Audience::of(route)).collect::<Vec<_>>())
            .filter(|audience| !audience.is_empty())
    }
}
