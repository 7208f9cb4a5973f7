#![doc = include_str!("../README.md")]

macro_rules! serialize_as_text {
    ($($name:ty),+) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    )+};
}

pub mod admin;
pub mod cloud;
pub mod header;
pub mod link;
pub mod store;
pub mod waiting_page;

mod calendar;
mod catalogue;
mod event;
mod id;
mod leader;
mod node;
mod options;
mod overrides;
mod per_thread;
mod reaper;
mod record;
mod route;
mod rules;
mod savings;
mod signal;
#[cfg(test)]
mod testing;
mod time;

/// Readers for the values that people write in settings files.
pub mod read {
    pub use crate::route::read::{duration, period, timezone};
}

pub use async_trait::async_trait;
pub use chrono_tz::Tz;

#[cfg(feature = "system-clock")]
pub use self::time::{SystemClock, VirtualClock};
pub use self::{
    event::{Alert, Change, Event, Events},
    id::{AppId, DeploymentId, NodeId, OwnerId, RouteId},
    node::{Admission, Hold, LiveRoute, Reply, ReplyKind, RouteReader, RouteTable, Visit},
    options::{Options, Tuning},
    reaper::{Builder, Reaper, Task},
    record::{Status, Transition, Visitor},
    route::{
        ApiBehavior, Domain, Filter, Filters, Invalid, Range, Route, Settings, Slot, Source, Target,
    },
    savings::Currency,
    time::{Clock, Timestamp},
};
