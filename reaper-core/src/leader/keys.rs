//! What the store holds, and under which keys. Every value is JSON.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::health::CloudHealth;
use crate::{
    AppId, NodeId, Route, RouteId, Timestamp, Visitor,
    admin::KillSwitch,
    link::Presence,
    overrides::Edit,
    record::AppRecord,
    route::Declaration,
    rules::Entry,
    savings::Ledger,
    store::{Record, Shelf, StoreError},
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Key<'a> {
    App(&'a AppId),
    Traffic(&'a AppId),
    Ledger(&'a AppId),
    History(&'a AppId, u64),
    Node(&'a NodeId),
    Declared(&'a NodeId),
    Edit(&'a RouteId),
    Stored(&'a RouteId),
    KillSwitch,
    Lease,
    /// Holds nothing. It is written with every change of nodes or routes, so that one
    /// expectation covers them all.
    Roster,
}

impl Key<'_> {
    pub fn shelf(self) -> Shelf {
        if matches!(self, Self::History(..)) { Shelf::Archive } else { Shelf::Live }
    }
}

pub(crate) fn history_prefix(app: &AppId) -> String {
    format!("history/{app}/")
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::App(app) => write!(f, "app/{app}"),
            Self::Traffic(app) => write!(f, "traffic/{app}"),
            Self::Ledger(app) => write!(f, "ledger/{app}"),
            Self::History(app, number) => write!(f, "{}{number:012}", history_prefix(app)),
            Self::Node(node) => write!(f, "node/{node}"),
            Self::Declared(node) => write!(f, "declared/{node}"),
            Self::Edit(route) => write!(f, "edit/{route}"),
            Self::Stored(route) => write!(f, "route/{route}"),
            Self::KillSwitch => f.write_str("kill-switch"),
            Self::Lease => f.write_str("lease"),
            Self::Roster => f.write_str("roster"),
        }
    }
}

/// An app's last access, from any node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Traffic {
    pub at: Timestamp,
    pub visitor: Option<Visitor>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lease {
    pub holder: NodeId,
    /// What the holder knows of the cloud, for the other leaders to show.
    pub cloud: CloudHealth,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct HistoryRow {
    pub entry: Entry,
    pub by: NodeId,
}

/// A record, decoded. `None` is a deletion.
pub(crate) enum Item {
    App(AppId, Option<Box<AppRecord>>),
    Traffic(AppId, Option<Traffic>),
    Ledger(AppId, Option<Ledger>),
    History(Option<HistoryRow>),
    Node(NodeId, Option<Presence>),
    Declared(NodeId, Option<Declaration>),
    Edit(RouteId, Option<Box<Edit>>),
    Stored(RouteId, Option<Arc<Route>>),
    KillSwitch(Option<KillSwitch>),
    Lease(Option<Lease>),
    Roster,
    /// Written by a later version that shares the schema.
    Foreign,
}

impl Item {
    pub fn decode(record: &Record) -> Result<Self, StoreError> {
        let (kind, id) = record.key.split_once('/').unwrap_or((&record.key, ""));
        let bad_key = |error| damaged(record, error);
        Ok(match kind {
            "app" => Self::App(id.parse().map_err(bad_key)?, value(record)?),
            "traffic" => Self::Traffic(id.parse().map_err(bad_key)?, value(record)?),
            "ledger" => Self::Ledger(id.parse().map_err(bad_key)?, value(record)?),
            "history" => Self::History(value(record)?),
            "node" => Self::Node(id.parse().map_err(bad_key)?, value(record)?),
            "declared" => Self::Declared(id.parse().map_err(bad_key)?, value(record)?),
            "edit" => Self::Edit(id.parse().map_err(bad_key)?, value(record)?),
            "route" => Self::Stored(id.parse().map_err(bad_key)?, value(record)?),
            "kill-switch" => Self::KillSwitch(value(record)?),
            "lease" => Self::Lease(value(record)?),
            "roster" => Self::Roster,
            _ => Self::Foreign,
        })
    }
}

pub(crate) fn value<T: DeserializeOwned>(record: &Record) -> Result<Option<T>, StoreError> {
    record
        .value
        .as_deref()
        .map(serde_json::from_str)
        .transpose()
        .map_err(|error| damaged(record, error))
}

fn damaged(record: &Record, error: impl fmt::Display) -> StoreError {
    StoreError::Corrupt(format!("record `{}` cannot be read: {error}", record.key))
}
