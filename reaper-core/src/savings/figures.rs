//! Sums by day and by month.

use std::ops::Range;

use chrono::{Datelike, Months, NaiveDate};
use chrono_tz::Tz;

use super::{Book, Ledger};
use crate::model::{Currency, Sleep, Timestamp, calendar, hours};

pub(crate) const DAYS: usize = 30;
const MONTHS: usize = 12;

/// Savings summed over any number of apps, by day and by month, oldest first.
pub(crate) struct Figures {
    now: Timestamp,
    pub total: f64,
    pub days: Vec<CalendarPeriod>,
    pub months: Vec<CalendarPeriod>,
}

pub(crate) struct CalendarPeriod {
    pub first_day: NaiveDate,
    span: Range<Timestamp>,
    pub saved: f64,
}

impl Figures {
    pub fn new(now: Timestamp, zone: Tz) -> Self {
        let periods = |last: NaiveDate, count, previous: fn(&NaiveDate) -> Option<NaiveDate>| {
            let mut end = now;
            let period = |first_day| {
                let start = calendar::start_of(first_day, zone);
                CalendarPeriod {
                    first_day,
                    span: start..std::mem::replace(&mut end, start),
                    saved: 0.0,
                }
            };
            let mut periods: Vec<_> =
                std::iter::successors(Some(last), previous).take(count).map(period).collect();
            periods.reverse();
            periods
        };
        let today = calendar::date_of(now, zone);
        Self {
            now,
            total: 0.0,
            days: periods(today, DAYS, NaiveDate::pred_opt),
            months: periods(super::month_of(today), MONTHS, |month| {
                month.checked_sub_months(Months::new(1))
            }),
        }
    }

    /// Adds one app's ended sleeps and its running one.
    pub fn add(&mut self, ledger: Option<&Ledger>, sleep: Option<&Sleep>, currency: &Currency) {
        if let Some(book) = ledger.and_then(|ledger| ledger.books.get(currency)) {
            self.add_book(book);
        }
        if let Some((sleep, hourly)) =
            sleep.and_then(|sleep| Some((sleep, sleep.hourly(currency)?)))
        {
            self.add_running_sleep(sleep.since, hourly);
        }
    }

    fn add_book(&mut self, book: &Book) {
        self.total += book.months.values().sum::<f64>();
        for (periods, amounts) in [(&mut self.days, &book.days), (&mut self.months, &book.months)] {
            for period in periods {
                period.saved += amounts.get(&period.first_day).unwrap_or(&0.0);
            }
        }
    }

    fn add_running_sleep(&mut self, since: Timestamp, hourly: f64) {
        self.total += hours(self.now.since(since)) * hourly;
        for period in self.days.iter_mut().chain(&mut self.months) {
            period.saved += hours(period.span.end.since(period.span.start.max(since))) * hourly;
        }
    }

    pub fn today(&self) -> f64 {
        self.days.last().map_or(0.0, |day| day.saved)
    }

    pub fn this_month(&self) -> f64 {
        self.months.last().map_or(0.0, |month| month.saved)
    }

    pub fn this_year(&self) -> f64 {
        let months_so_far = self.months.last().map_or(0, |month| month.first_day.month());
        self.months.iter().rev().take(months_so_far as usize).map(|month| month.saved).sum()
    }
}
