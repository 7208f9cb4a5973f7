//! What the store holds, and under which keys. Every value is JSON.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{traffic::LastAccess, unreadable::Flaw};
use crate::{
    model::{
        AppAlert, AppId, AppRecord, Declaration, Discovered, Edit, HistoryEntry, KillSwitch,
        NodeId, Route, RouteId, Settings, Timestamp, format::UnknownKeys,
    },
    ports::{
        link::NodeState,
        store::{Record, Revision, Shelf},
    },
    savings::Ledger,
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Key<'a> {
    App(&'a AppId),
    Traffic(&'a AppId),
    Ledger(&'a AppId),
    Alerts(&'a AppId),
    History(&'a AppId, u64),
    /// A place in a ring of hours.
    Activity(&'a AppId, i64),
    Node(&'a NodeId),
    Declared(&'a NodeId),
    Edit(&'a RouteId),
    Stored(&'a RouteId),
    Discovered,
    KillSwitch,
    Lease,
    /// Holds nothing. It is written with every change of nodes or routes, so that one
    /// expectation covers them all.
    Roster,
    /// The text of an unreadable record that had to be replaced, under that record's key.
    SetAside(&'a str),
}

impl Key<'_> {
    pub fn shelf(self) -> Shelf {
        if matches!(self, Self::History(..) | Self::Activity(..)) {
            Shelf::Archive
        } else {
            Shelf::Live
        }
    }
}

pub(crate) fn history_prefix(app: &AppId) -> String {
    format!("history/{app}/")
}

pub(super) fn activity_prefix(app: &AppId) -> String {
    format!("activity/{app}/")
}

pub(super) fn is_history(key: &str) -> bool {
    key.starts_with("history/")
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::App(app) => write!(f, "app/{app}"),
            Self::Traffic(app) => write!(f, "traffic/{app}"),
            Self::Alerts(app) => write!(f, "alerts/{app}"),
            Self::Ledger(app) => write!(f, "ledger/{app}"),
            Self::History(app, number) => write!(f, "{}{number:012}", history_prefix(app)),
            Self::Activity(app, place) => write!(f, "{}{place:03}", activity_prefix(app)),
            Self::Node(node) => write!(f, "node/{node}"),
            Self::Declared(node) => write!(f, "declared/{node}"),
            Self::Edit(route) => write!(f, "edit/{route}"),
            Self::Stored(route) => write!(f, "route/{route}"),
            Self::Discovered => f.write_str("discovered"),
            Self::KillSwitch => f.write_str("kill-switch"),
            Self::Lease => f.write_str("lease"),
            Self::Roster => f.write_str("roster"),
            Self::SetAside(key) => write!(f, "set-aside/{key}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lease {
    pub holder: NodeId,
    /// What the holder knows of the cloud, for the other leaders to show.
    pub cloud: CloudHealth,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CloudHealth {
    pub swept_at: Option<Timestamp>,
    pub sweep_error: Option<String>,
    /// The latest call of any kind found the cloud out of reach.
    pub call_error: Option<String>,
    pub token_refused: bool,
    pub priced_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct HistoryRow {
    pub entry: HistoryEntry,
    pub by: NodeId,
}

/// An alert is stored with its cause and deleted once it is raised, so that a crash loses none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct QueuedAlert {
    #[serde(flatten)]
    pub alert: AppAlert,
    pub routes: Vec<RouteId>,
    /// The leader that is to raise it, as long as it lives.
    pub by: NodeId,
    pub at: Timestamp,
}

/// A stored value, with the commit that wrote it.
#[derive(Clone, Debug)]
pub(crate) struct Versioned<T> {
    pub revision: Revision,
    pub written_at: Timestamp,
    pub value: T,
}

/// What a record holds. `None` if it was deleted, or cannot be read.
pub(super) enum Contents {
    App(AppId, Option<Box<AppRecord>>),
    Traffic(AppId, Option<LastAccess>),
    Ledger(AppId, Option<Ledger>),
    Alerts(AppId, Option<Vec<QueuedAlert>>),
    History(Option<Box<HistoryRow>>),
    Node(NodeId, Option<NodeState>),
    Declared(NodeId, Option<Declaration>),
    Edit(RouteId, Option<Box<Edit>>),
    Stored(RouteId, Option<Arc<Route>>),
    Discovered(Option<Arc<Discovered>>),
    KillSwitch(Option<KillSwitch>),
    Lease(Option<Lease>),
    Roster,
    /// A kind of record that this version does not use.
    Other,
}

pub(super) struct DecodedRecord {
    pub key: String,
    pub contents: Contents,
    pub flaw: Option<Flaw>,
}

pub(super) fn decode(record: Record) -> Versioned<DecodedRecord> {
    let mut decoder = Decoder { text: record.value.as_deref(), flaw: None };
    let contents = decoder.contents(&record.key).unwrap_or(Contents::Other);
    let value = DecodedRecord { contents, flaw: decoder.flaw, key: record.key };
    Versioned { revision: record.revision, written_at: record.written_at, value }
}

struct Decoder<'a> {
    text: Option<&'a str>,
    flaw: Option<Flaw>,
}

impl Decoder<'_> {
    fn contents(&mut self, key: &str) -> Option<Contents> {
        let (kind, id) = key.split_once('/').unwrap_or((key, ""));
        Some(match kind {
            "app" => Contents::App(id.parse().ok()?, self.json()),
            "traffic" => Contents::Traffic(id.parse().ok()?, self.json()),
            "ledger" => Contents::Ledger(id.parse().ok()?, self.json()),
            "alerts" => Contents::Alerts(id.parse().ok()?, self.json()),
            "history" => Contents::History(serde_json::from_str(self.text?).ok()),
            "node" => Contents::Node(id.parse().ok()?, self.json()),
            "declared" => Contents::Declared(id.parse().ok()?, self.declaration()),
            "edit" => Contents::Edit(id.parse().ok()?, self.json()),
            "route" => Contents::Stored(id.parse().ok()?, self.route().map(Arc::new)),
            "discovered" => Contents::Discovered(self.json()),
            "kill-switch" => Contents::KillSwitch(self.json()),
            "lease" => Contents::Lease(self.json()),
            "roster" => Contents::Roster,
            "set-aside" => {
                self.set_aside("it is the copy of a record that was replaced");
                Contents::Other
            }
            _ => Contents::Other,
        })
    }

    fn json<T: DeserializeOwned>(&mut self) -> Option<T> {
        serde_json::from_str(self.text?).map_err(|error| self.set_aside(error)).ok()
    }

    fn route(&mut self) -> Option<Route> {
        let value = self.json()?;
        let read = |unknown| Route::read(&value, &Settings::default(), unknown);
        read(UnknownKeys::Refuse)
            .or_else(|invalid| {
                self.flaw = Some(Flaw::UnknownField(invalid.field));
                read(UnknownKeys::Ignore)
            })
            .map_err(|invalid| self.set_aside(invalid))
            .ok()
    }

    fn declaration(&mut self) -> Option<Declaration> {
        let declaration: Declaration = self.json()?;
        if let Some(route) = declaration.unreadable.first() {
            let cause = format!("this version does not understand its route {}", route["id"]);
            let text = Value::from(declaration.unreadable.clone()).to_string();
            self.flaw = Some(Flaw::unreadable(cause, text));
        }
        Some(declaration)
    }

    fn set_aside(&mut self, cause: impl fmt::Display) {
        self.flaw = self.text.map(|text| Flaw::unreadable(cause.to_string(), text.to_owned()));
    }
}
