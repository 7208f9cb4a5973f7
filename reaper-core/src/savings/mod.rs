//! What sleeps save, as arithmetic on amounts that are rounded only on the way out.

mod figures;
pub mod replay;

use std::collections::BTreeMap;

use chrono::{Datelike, NaiveDate};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use self::figures::DAYS;
pub(crate) use self::figures::Figures;
use crate::{
    model::{AppCost, Audience, Currency, FinishedSleep, Timestamp, calendar, hours, millis},
    ports::cloud::{Price, Scale, Size},
};

/// The ended sleeps of one app. It is written in the transaction that ends each one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ledger {
    pub sleeps: u64,
    pub slept_ms: u64,
    pub last_sleep: Option<FinishedSleep>,
    pub books: BTreeMap<Currency, Book>,
    /// Who may see these amounts once the app has no route.
    pub audience: Vec<Audience>,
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
        self.slept_ms += millis(sleep.to.since(sleep.from));
        self.last_sleep = Some(sleep.clone());
        if let Some(rate) = &sleep.rate {
            self.books.entry(rate.currency.clone()).or_default().add(
                sleep.from,
                sleep.to,
                rate.hourly,
                zone,
            );
        }
    }
}

impl Book {
    /// Splits a sleep between the calendar days that it covers.
    pub fn add(&mut self, mut from: Timestamp, to: Timestamp, hourly: f64, zone: Tz) {
        for date in calendar::date_of(from, zone).iter_days() {
            let Some(tomorrow) = date.succ_opt().filter(|_| from < to) else { break };
            let until = calendar::start_of(tomorrow, zone).clamp(from, to);
            let saved = hours(until.since(from)) * hourly;
            *self.days.entry(date).or_default() += saved;
            *self.months.entry(month_of(date)).or_default() += saved;
            from = until;
        }
        while self.days.len() > DAYS {
            self.days.pop_first();
        }
    }
}

fn month_of(date: NaiveDate) -> NaiveDate {
    date.with_day(1).unwrap_or(date)
}

impl AppCost {
    /// `None` if the smallest flavor has no price.
    pub fn of(size: &Size, prices: &[Price], currency: &Currency) -> Option<Self> {
        let hourly = |scale: &Scale| {
            let price = prices.iter().find(|price| price.id == scale.price_id)?;
            Some(price.hourly * f64::from(scale.instances)).filter(|cost| (0.0..1e9).contains(cost))
        };
        Some(Self {
            currency: currency.clone(),
            zone: size.zone.clone(),
            min_flavor: size.min.flavor.clone(),
            min_instances: size.min.instances,
            hourly_min: hourly(&size.min)?,
            max_flavor: size.max.flavor.clone(),
            max_instances: size.max.instances,
            hourly_max: hourly(&size.max),
        })
    }
}

#[cfg(test)]
mod tests;
