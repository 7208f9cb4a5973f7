//! Zones whose rules have changed since the time-zone data in chrono-tz was made.

use chrono_tz::{Africa, America, Canada, Europe, Tz};

/// A zone whose built-in rules are the ones that `zone` follows today.
pub(super) fn with_present_rules(zone: Tz) -> Tz {
    match zone {
        America::Vancouver | Canada::Pacific => America::Dawson_Creek,
        America::Edmonton | America::Yellowknife | America::Inuvik | Canada::Mountain => {
            America::Regina
        }
        America::Winnipeg | America::Rainy_River | Canada::Central => America::Panama,
        Africa::Casablanca | Africa::El_Aaiun => Africa::Abidjan,
        Europe::Chisinau | Europe::Tiraspol => Europe::Bucharest,
        _ => zone,
    }
}

#[cfg(test)]
mod tests {
    use chrono::{DateTime, Offset, TimeZone};
    use chrono_tz::TZ_VARIANTS;
    use jiff::tz::TimeZoneDatabase;

    use super::*;
    use crate::testing::at;

    /// Cuba stays on summer time until March 2027, and then changes as no other zone does.
    const EXCEPTIONS: [&str; 2] = ["America/Havana", "Cuba"];

    /// Compares each midnight, and the moments around each change of the clocks.
    fn agrees(zone: Tz, current: &jiff::tz::TimeZone) -> bool {
        let from = at("2027-01-01T00:00Z").0 / 1000;
        let until = at("2029-01-01T00:00Z").0 / 1000;
        let instant = |second| jiff::Timestamp::from_second(second).unwrap();
        let changes = current.following(instant(from)).map(|change| change.timestamp().as_second());
        let changes = changes.take_while(|&second| second < until);
        let around_changes = changes.flat_map(|second| [second - 1, second]);
        (from..until).step_by(86_400).chain(around_changes).all(|second| {
            let utc = DateTime::from_timestamp(second, 0).unwrap().naive_utc();
            let ours = with_present_rules(zone).offset_from_utc_datetime(&utc).fix();
            ours.local_minus_utc() == current.to_offset(instant(second)).seconds()
        })
    }

    #[test]
    fn every_zone_agrees_with_a_current_database_for_two_years() {
        let database = TimeZoneDatabase::bundled();
        let differs = |zone: &&Tz| !agrees(**zone, &database.get(zone.name()).unwrap());
        let wrong: Vec<_> = TZ_VARIANTS.iter().filter(differs).map(|zone| zone.name()).collect();
        assert_eq!(wrong, EXCEPTIONS);
    }
}
