//! Sleeps, and what they are worth.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{
    invalid::Invalid,
    time::{Timestamp, hours},
};

/// A three-letter currency code. The default is `EUR`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String))]
#[serde(try_from = "String")]
pub struct Currency(Arc<str>);

impl Currency {
    /// An amount as people write it, such as `€1,234.50`. Less than a cent gets four decimals.
    pub fn show(&self, amount: f64) -> String {
        self.show_with_decimals(amount, if amount > 0.0 && amount < 0.01 { 4 } else { 2 })
    }

    /// Like [`show`](Self::show), with so many decimals.
    pub fn show_with_decimals(&self, amount: f64, decimals: usize) -> String {
        let sign = if amount < 0.0 { "-" } else { "" };
        let mut number = format!("{:.decimals$}", amount.abs());
        let whole_digits = number.find('.').unwrap_or(number.len());
        for place in (1..whole_digits.saturating_sub(2)).rev().step_by(3) {
            number.insert(place, ',');
        }
        match &*self.0 {
            "EUR" => format!("{sign}€{number}"),
            "USD" => format!("{sign}${number}"),
            code => format!("{sign}{number} {code}"),
        }
    }
}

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
pub(crate) struct AppCost {
    pub currency: Currency,
    pub zone: String,
    pub min_flavor: String,
    pub min_instances: u32,
    pub hourly_min: f64,
    pub max_flavor: String,
    pub max_instances: u32,
    pub hourly_max: Option<f64>,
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
    #[serde(rename = "after")]
    pub stop_serial: u64,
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

    pub fn end(self, at: Timestamp) -> FinishedSleep {
        FinishedSleep { from: self.since, to: at.max(self.since), rate: self.rate }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FinishedSleep {
    pub from: Timestamp,
    pub to: Timestamp,
    pub rate: Option<Rate>,
}

/// A sleep that has ended, with its figures rounded.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct EndedSleep {
    /// When the app was seen stopped.
    pub from: Timestamp,
    /// When it was started.
    pub to: Timestamp,
    /// Its length, to two decimals.
    pub hours: f64,
    /// The price of an hour, if known.
    pub hourly: Option<f64>,
    /// What it saved, if its price is known.
    pub saved: Option<f64>,
}

impl EndedSleep {
    pub(crate) fn of(sleep: &FinishedSleep, currency: &Currency) -> Self {
        let length = hours(sleep.to.since(sleep.from));
        let hourly = sleep.rate.as_ref().and_then(|rate| rate.in_currency(currency));
        let saved = hourly.map(|hourly| amount(hourly * length));
        Self {
            from: sleep.from,
            to: sleep.to,
            hours: rounded(length, 2),
            hourly: hourly.map(amount),
            saved,
        }
    }
}

/// Adding zero turns the `-0.0` of an empty sum into `0.0`.
pub(crate) fn rounded(value: f64, decimals: i32) -> f64 {
    let scale = 10_f64.powi(decimals);
    (value * scale).round() / scale + 0.0
}

/// An amount of money as it is shown.
pub(crate) fn amount(value: f64) -> f64 {
    rounded(value, 4)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_as_people_write_them() {
        let shown =
            [0.004, 999.0, -1000.0, 53_783.6, 1_234_567.0].map(|it| Currency::default().show(it));
        assert_eq!(shown, ["€0.0040", "€999.00", "-€1,000.00", "€53,783.60", "€1,234,567.00"]);
    }
}
