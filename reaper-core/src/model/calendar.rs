//! From wall-clock times to instants, across clock changes.

use chrono::{MappedLocalTime, NaiveDate, NaiveDateTime, TimeZone};
use chrono_tz::{GapInfo, Tz};

use super::{time::Timestamp, zones::with_present_rules};

/// The first and the last instant at which the clocks of `zone` show `time`.
/// For a skipped time, both are the end of the gap.
pub(crate) fn instants(time: NaiveDateTime, zone: Tz) -> (Timestamp, Timestamp) {
    let zone = with_present_rules(zone);
    match zone.from_local_datetime(&time) {
        MappedLocalTime::Single(only) => (only.into(), only.into()),
        MappedLocalTime::Ambiguous(first, last) => (first.into(), last.into()),
        MappedLocalTime::None => {
            let gap_end = GapInfo::new(&time, &zone).and_then(|gap| gap.end);
            let instant = gap_end.map_or(time.and_utc().into(), Timestamp::from);
            (instant, instant)
        }
    }
}

/// What the clocks of `zone` show.
pub(crate) fn local(instant: Timestamp, zone: Tz) -> NaiveDateTime {
    instant.local(zone).naive_local()
}

pub(crate) fn date_of(instant: Timestamp, zone: Tz) -> NaiveDate {
    local(instant, zone).date()
}

pub(crate) fn start_of(date: NaiveDate, zone: Tz) -> Timestamp {
    instants(date.into(), zone).0
}
