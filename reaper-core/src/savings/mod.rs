//! What sleeps save, as arithmetic on amounts that are rounded only on the way out.

mod advice;
mod figures;
mod forecast;
mod hours_of_use;
mod replay;
mod week;

use std::{collections::BTreeMap, time::Duration};

use chrono::{Datelike, NaiveDate};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use self::figures::DAYS;
pub use self::{
    advice::{Advice, Choice},
    forecast::{Assumptions, Forecast, HOURS_A_MONTH},
    replay::{Replay, RequestResult, Totals},
    week::{DayOfUse, HourOfUse},
};
pub(crate) use self::{figures::Figures, replay::SleepRule, week::last_week};
use crate::{
    model::{AppCost, Audience, Currency, FinishedSleep, Timestamp, calendar, hours, millis},
    ports::cloud::{Price, Size},
};

/// The ended sleeps of one app. It is written in the transaction that ends each one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ledger {
    pub sleeps: u64,
    pub slept_ms: u64,
    pub last_sleep: Option<FinishedSleep>,
    pub books: BTreeMap<Currency, Book>,
    /// By the month's first day, whatever the price.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub months: BTreeMap<NaiveDate, MonthOfSleep>,
    /// What the sleeps that dry-run withheld would have saved.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub withheld: BTreeMap<Currency, f64>,
    /// Who may see these amounts once the app has no route.
    pub audience: Vec<Audience>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct MonthOfSleep {
    pub slept_ms: u64,
    /// The sleeps that ended in it.
    pub wakes: u64,
}

/// Amounts in one currency.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Book {
    /// Only as far back as the daily series goes.
    pub days: BTreeMap<NaiveDate, f64>,
    /// By the month's first day, for good.
    pub months: BTreeMap<NaiveDate, f64>,
}

impl Ledger {
    pub fn total(&self, currency: &Currency) -> f64 {
        self.books.get(currency).map_or(0.0, |book| book.months.values().sum())
    }

    pub fn add(&mut self, sleep: &FinishedSleep, zone: Tz) {
        self.sleeps += 1;
        self.last_sleep = Some(sleep.clone());
        self.months.entry(month_of(calendar::date_of(sleep.to, zone))).or_default().wakes += 1;
        self.add_time_asleep(sleep, zone);
    }

    /// Adds a sleep's hours and amounts, also of one that no wake has ended yet.
    pub fn add_time_asleep(&mut self, sleep: &FinishedSleep, zone: Tz) {
        for (date, length) in split_by_day(sleep.from, sleep.to, zone) {
            self.slept_ms += millis(length);
            self.months.entry(month_of(date)).or_default().slept_ms += millis(length);
            if let Some(rate) = &sleep.rate {
                let book = self.books.entry(rate.currency.clone()).or_default();
                book.add(date, hours(length) * rate.hourly);
            }
        }
    }

    /// Adds all of `other` but its days, which are too long ago to be shown.
    pub fn absorb(&mut self, other: &Self) {
        self.sleeps += other.sleeps;
        self.slept_ms += other.slept_ms;
        for (currency, book) in &other.books {
            let months = &mut self.books.entry(currency.clone()).or_default().months;
            for (month, saved) in &book.months {
                *months.entry(*month).or_default() += saved;
            }
        }
        for (month, slept) in &other.months {
            let sum = self.months.entry(*month).or_default();
            sum.slept_ms += slept.slept_ms;
            sum.wakes += slept.wakes;
        }
        for (currency, amount) in &other.withheld {
            *self.withheld.entry(currency.clone()).or_default() += amount;
        }
    }

    pub fn add_withheld(&mut self, sleep: &FinishedSleep) {
        if let Some(rate) = &sleep.rate {
            *self.withheld.entry(rate.currency.clone()).or_default() +=
                hours(sleep.to.since(sleep.from)) * rate.hourly;
        }
    }
}

impl Book {
    fn add(&mut self, date: NaiveDate, saved: f64) {
        *self.days.entry(date).or_default() += saved;
        *self.months.entry(month_of(date)).or_default() += saved;
        while self.days.len() > DAYS {
            self.days.pop_first();
        }
    }
}

/// How much of the time from `from` to `to` falls on each calendar day.
fn split_by_day(
    mut from: Timestamp,
    to: Timestamp,
    zone: Tz,
) -> impl Iterator<Item = (NaiveDate, Duration)> {
    calendar::date_of(from, zone).iter_days().map_while(move |date| {
        let tomorrow = date.succ_opt().filter(|_| from < to)?;
        let until = calendar::start_of(tomorrow, zone).clamp(from, to);
        let length = until.since(from);
        from = until;
        Some((date, length))
    })
}

fn month_of(date: NaiveDate) -> NaiveDate {
    date.with_day(1).unwrap_or(date)
}

impl AppCost {
    /// `None` if the smallest flavor has no price.
    pub fn of(size: &Size, prices: &[Price], currency: &Currency) -> Option<Self> {
        Some(Self {
            currency: currency.clone(),
            zone: size.zone.clone(),
            min_flavor: size.min.flavor.clone(),
            min_instances: size.min.instances,
            hourly_min: size.min.hourly(prices)?,
            max_flavor: size.max.flavor.clone(),
            max_instances: size.max.instances,
            hourly_max: size.max.hourly(prices),
        })
    }
}

#[cfg(test)]
mod tests;
