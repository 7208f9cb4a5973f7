#![doc = include_str!("../README.md")]

// The layers, each of which imports only from those before it. `tests/layers.rs` checks that.
mod sync;

#[macro_use]
mod model;

mod ports;

mod routing;

mod traffic;

mod rules;

mod savings;

mod node;

mod leader;

pub mod admin;

mod reaper;
#[cfg(test)]
mod testing;

/// Readers for the values that people write in settings files.
pub mod read {
    pub use crate::model::format::{duration, period, timezone};
}

/// What the reaper would have done with past traffic.
///
/// A [`Classifier`](replay::Classifier) gives each request's effect. Note those in an
/// [`Activity`](replay::Activity), in any order, for a forecast and advice. Or give them to a
/// [`Replay`](replay::Replay), in order, to learn what each request would have got.
///
/// ```
/// use std::time::Duration;
///
/// use reaper_core::{Settings, Timestamp, Tz, replay::*};
///
/// let hour = |count| Timestamp(0) + Duration::from_hours(count);
/// let settings = Settings::default();
/// let request = http::Request::get("/orders").body(())?;
/// let status = http::StatusCode::OK;
/// let past = PastRequest { at: hour(5), head: (&request).into(), status, has_known_sender: true };
///
/// let mut activity = Activity::default();
/// activity.note(past.at, Classifier::new(settings.clone()).effect_of(past));
/// let span = hour(0)..hour(10);
/// let assumed = Assumptions { span, zone: Tz::UTC, boot: Duration::ZERO, hourly: None };
/// assert_eq!(Forecast::new(&activity, &settings, &assumed).asleep_share, 0.8);
/// # Ok::<(), http::Error>(())
/// ```
pub mod replay {
    pub use crate::{
        model::Activity,
        savings::{
            Advice, Assumptions, Choice, Forecast, HOURS_A_MONTH, Replay, RequestResult, Totals,
        },
        traffic::{Classifier, Effect, PastRequest, has_succeeded},
    };
}

pub use async_trait::async_trait;
pub use chrono_tz::Tz;

#[cfg(feature = "system-clock")]
pub use self::ports::{SystemClock, VirtualClock};
pub use self::{
    admin::Events,
    model::{
        AfterFailedDeploy, Alert, ApiBehavior, AppId, BypassTraffic, CallerAddress, Change,
        Currency, DeploymentId, DiscoveryRule, Domain, Event, Filter, Filters, Invalid, NodeId,
        Options, OwnerId, Range, RequestHead, Route, RouteId, Settings, Slot, Source, Status,
        Target, Timestamp, Traffic, TrafficClass, Transition, Tuning, Visitor, header,
        span_as_written, span_in_words,
    },
    node::{
        Admission, BodyRoom, DeliveryTurn, Hold, LiveRoute, Reply, ReplyKind, RouteReader,
        RouteTable, Visit, waiting_page,
    },
    ports::{Clock, cloud, link, store},
    reaper::{Builder, Reaper, Task},
    routing::{DiscoveryPreview, DomainIndex, unwatched_domains},
};
