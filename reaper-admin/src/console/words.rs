//! Values as people say them.

use reaper_core::{Currency, Timestamp};
pub use reaper_core::{span_as_written as exact_span, span_in_words as span};

pub fn relative(at: Timestamp, now: Timestamp) -> String {
    match at.0 - now.0 {
        -2000..500 => "just now".to_owned(),
        ..-2000 => format!("{} ago", span(now.since(at))),
        _ => format!("in {}", span(at.since(now))),
    }
}

pub fn hourly(amount: f64, currency: &Currency) -> String {
    currency.show_with_decimals(amount, 4) + "/h"
}

/// With a capital and a full stop.
pub fn sentence(text: &str) -> String {
    let mut letters = text.trim_end_matches('.').chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_read_as_people_say_them() {
        let said = [-1, -45, 720, -7200, 259_200]
            .map(|seconds| relative(Timestamp(seconds * 1000), Timestamp(0)));
        assert_eq!(said, ["just now", "45 s ago", "in 12 min", "2 h ago", "in 3 days"]);
    }
}
