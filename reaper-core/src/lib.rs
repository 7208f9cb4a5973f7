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

pub use async_trait::async_trait;
pub use chrono_tz::Tz;

#[cfg(feature = "system-clock")]
pub use self::ports::{SystemClock, VirtualClock};
pub use self::{
    admin::Events,
    model::{
        AfterFailedDeploy, Alert, ApiBehavior, AppId, BypassTraffic, CallerAddress, Change,
        Currency, DeploymentId, Domain, Event, Filter, Filters, Invalid, NodeId, Options, OwnerId,
        Range, RequestHead, Route, RouteId, Settings, Slot, Source, Status, Target, Timestamp,
        Traffic, TrafficClass, Transition, Tuning, Visitor, header,
    },
    node::{
        Admission, Hold, LiveRoute, Reply, ReplyKind, RouteReader, RouteTable, Visit, waiting_page,
    },
    ports::{Clock, cloud, link, store},
    reaper::{Builder, Reaper, Task},
    routing::DomainIndex,
    savings::replay,
};
