//! What sleeps save, as arithmetic on amounts that are rounded only on the way out.

mod figures;

use std::{collections::BTreeMap, fmt, str::FromStr, sync::Arc, time::Duration};

use chrono::{Datelike, NaiveDate};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

pub(crate) use self::figures::{DAYS, Figures};
use crate::{
    Invalid, Timestamp,
    admin::Audience,
    calendar,
    cloud::{Price, Scale, Size},
};

/// A three-letter currency code. The default is `EUR`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String))]
#[serde(try_from = "String")]
pub struct Currency(Arc<str>);

impl Default for Currency {
    fn default() -> Self {
        Self("EUR".into())
    }
}

impl FromStr for Currency {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim() {
            code if code.len() == 3 && code.bytes().all(|b| b.is_ascii_alphabetic()) => {
                Ok(Self(code.to_ascii_uppercase().into()))
            }
            _ => Err(Invalid::expected("a currency code such as \"EUR\"", &text.into())),
        }
    }
}

impl TryFrom<String> for Currency {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What an app costs while it runs, at list prices.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cost {
    pub currency: Currency,
    pub zone: String,
    pub min_flavor: String,
    pub min_instances: u32,
    pub hourly_min: f64,
    pub max_flavor: String,
    pub max_instances: u32,
    pub hourly_max: Option<f64>,
}

impl Cost {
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rate {
    pub currency: Currency,
    pub hourly: f64,
}

impl Rate {
    pub fn in_currency(&self, currency: &Currency) -> Option<f64> {
        (self.currency == *currency).then_some(self.hourly)
    }
}

/// A sleep that the reaper caused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sleep {
    pub since: Timestamp,
    /// The serial of the stop. Any later start ends the sleep.
    pub after: u64,
    /// The first price known for it.
    pub rate: Option<Rate>,
}

impl Sleep {
    pub fn hourly(&self, currency: &Currency) -> Option<f64> {
        self.rate.as_ref()?.in_currency(currency)
    }

    pub fn saved(&self, now: Timestamp, currency: &Currency) -> Option<f64> {
        Some(self.hourly(currency)? * hours(now.since(self.since)))
    }

    pub fn end(self, at: Timestamp) -> EndedSleep {
        EndedSleep { from: self.since, to: at.max(self.since), rate: self.rate }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EndedSleep {
    pub from: Timestamp,
    pub to: Timestamp,
    pub rate: Option<Rate>,
}

/// The ended sleeps of one app. It is written in the transaction that ends each one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ledger {
    pub sleeps: u64,
    pub slept_ms: u64,
    pub last_sleep: Option<EndedSleep>,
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

    pub fn add(&mut self, sleep: &EndedSleep, zone: Tz) {
        self.sleeps += 1;
        self.slept_ms += crate::time::millis(sleep.to.since(sleep.from));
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

pub(crate) fn hours(span: Duration) -> f64 {
    span.as_secs_f64() / 3600.0
}

#[cfg(test)]
mod tests;
