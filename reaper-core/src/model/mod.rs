//! The words of the reaper, as plain data: ids, time, routes, an app's record, and events.

#[macro_use]
pub(crate) mod format;

mod activity;
mod app;
pub(crate) mod calendar;
mod cause;
mod class;
mod deployment;
mod event;
mod head;
pub mod header;
mod id;
mod invalid;
mod kill_switch;
mod options;
mod overrides;
mod record;
mod route;
mod sleep;
mod status;
mod time;
mod zones;

pub use self::{
    activity::Activity,
    app::App,
    class::TrafficClass,
    deployment::{Action, Progress},
    event::{Alert, Change, Event},
    head::{CallerAddress, RequestHead},
    id::{AppId, DeploymentId, NodeId, OwnerId, RouteId},
    invalid::Invalid,
    kill_switch::KillSwitch,
    options::{Options, Tuning},
    overrides::Origin,
    route::{
        AfterFailedDeploy, ApiBehavior, BypassTraffic, DiscoveryRule, Domain, Filter, Filters,
        Range, Route, Settings, Slot, Source, Target, Traffic,
    },
    sleep::{Currency, EndedSleep},
    status::{Status, StaysUp, Transition, Visitor},
    time::{Timestamp, span_as_written, span_in_words},
};
pub(crate) use self::{
    cause::{Awaited, Cause},
    overrides::{Edit, EditScope, Overrides, OwnDeclaration},
    record::{
        AppAlert, AppRecord, Backoff, Boot, BypassCheck, BypassEvidence, BypassFinding, Closing,
        Credit, Failure, HistoryEntry, LastStart, LastUse, Management, PendingCommand, Phase,
        Running, StartStep, Startup, Trouble, WakeRequest, WakeSource,
    },
    route::{
        Audience, Declaration, Discovered, ExchangedRoute, Findings, FoundApp, Schedule, Tolerant,
    },
    sleep::{AppCost, FinishedSleep, Rate, Sleep, amount, rounded},
    status::MAX_VISITOR_TEXT,
    time::{backoff, hours, millis},
};
