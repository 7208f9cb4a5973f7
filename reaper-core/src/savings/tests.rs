use chrono_tz::Europe::Paris;
use proptest::prelude::*;

use super::{figures::Figures, *};
use crate::{
    model::{AppCost, Currency, EndedSleep, Rate, Sleep, Timestamp},
    ports::cloud::{Price, Scale, Size},
    testing::{ZONES, at, seeded},
};

fn sleep(since: Timestamp, hourly: f64) -> Sleep {
    Sleep { since, stop_serial: 0, rate: Some(Rate { currency: Currency::default(), hourly }) }
}

#[test]
fn a_sleep_is_split_at_local_midnights() {
    for (from, to, hours_by_day, hours_by_month) in [
        ("2027-01-31T22:00+01", "2027-02-01T03:00+01", &[2.0, 3.0][..], &[2.0, 3.0][..]),
        ("2027-03-27T23:00+01", "2027-03-29T01:00+02", &[1.0, 23.0, 1.0], &[25.0]),
        ("2027-10-30T23:00+02", "2027-11-01T01:00+01", &[1.0, 25.0, 1.0], &[26.0, 1.0]),
        ("2027-01-04T00:00+01", "2027-01-05T00:00+01", &[24.0], &[24.0]),
    ] {
        let mut ledger = Ledger::default();
        ledger.add(&sleep(at(from), 1.0).end(at(to)), Paris);
        let slept = ledger.months.values().map(|month| month.slept_ms as f64 / 3_600_000.0);
        assert_eq!(slept.collect::<Vec<_>>(), hours_by_month);
        assert_eq!(ledger.months.values().last().unwrap().wakes, 1);
        let book = ledger.books.remove(&Currency::default()).unwrap();
        assert_eq!(book.days.into_values().collect::<Vec<_>>(), hours_by_day);
        assert_eq!(book.months.into_values().collect::<Vec<_>>(), hours_by_month);
    }
}

#[test]
fn amounts_are_rounded_only_on_the_way_out() {
    let scale = |flavor: &str, instances| Scale {
        flavor: flavor.to_owned(),
        price_id: flavor.to_owned(),
        instances,
    };
    let size = Size { zone: "par".to_owned(), min: scale("M", 2), max: scale("L", 4) };
    let prices = [Price { id: "M".to_owned(), hourly: 0.105_555_555_555_556 }];
    let cost = AppCost::of(&size, &prices, &Currency::default()).unwrap();
    assert_eq!((cost.hourly_max, AppCost::of(&size, &[], &cost.currency)), (None, None));
    let ended =
        sleep(Timestamp(1_791_100_000_000), cost.hourly_min).end(Timestamp(1_791_150_000_000));
    let shown = EndedSleep::of(&ended, &cost.currency);
    assert_eq!((shown.hours, shown.hourly, shown.saved), (13.89, Some(0.2111), Some(2.9321)));
}

#[test]
fn totals_outlast_the_series_and_currencies_do_not_mix() {
    let mut ledger = Ledger::default();
    ledger.add(&sleep(at("2025-01-01T00:00+01"), 1.0).end(at("2027-02-02T06:00+01")), Paris);
    let figures = |currency: &str| {
        let mut figures = Figures::new(at("2027-02-02T12:00+01"), Paris);
        figures.add(Some(&ledger), None, &currency.parse().unwrap());
        [figures.today(), figures.this_month(), figures.this_year(), figures.total]
    };
    assert_eq!(figures("eur"), [6.0, 30.0, 774.0, 730.0 * 24.0 + 774.0]);
    assert_eq!(figures("USD"), [0.0; 4]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn days_add_up_to_the_total_and_a_running_sleep_counts_as_if_it_ended_now(
        zone in 0..ZONES.len(), start in 0..365 * 86_400_000_i64, length in 0..28 * 86_400_000_i64,
    ) {
        let zone = ZONES[zone];
        let since = Timestamp(at("2027-01-01T00:00Z").0 + start);
        let now = Timestamp(since.0 + length);
        let sleep = sleep(since, 0.3);
        let mut ledger = Ledger::default();
        ledger.add(&sleep.clone().end(now), zone);
        let mut running = Figures::new(now, zone);
        let mut ended = Figures::new(now, zone);
        running.add(None, Some(&sleep), &Currency::default());
        ended.add(Some(&ledger), None, &Currency::default());
        let close = |a: f64, b: f64| (a - b).abs() < 1e-9;
        prop_assert!(close(ended.total, length as f64 / 3_600_000.0 * 0.3) && close(running.total, ended.total));
        for (running, ended_periods, count) in [(&running.days, &ended.days, 30), (&running.months, &ended.months, 12)] {
            prop_assert!(running.len() == count && close(ended_periods.iter().map(|period| period.saved).sum(), ended.total));
            prop_assert!(running.iter().zip(ended_periods).all(|(a, b)| close(a.saved, b.saved)));
        }
    }
}
