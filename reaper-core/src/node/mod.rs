//! The request side. Leaders and workers run the same code, and differ only in their link.

mod admission;
mod gate;
mod hold;
mod stripe;
mod sync;
mod table;
mod unmanaged;
pub mod waiting_page;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use arc_swap::{ArcSwap, Cache};
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::{
    admission::Counter,
    gate::{AppGate, GatePosition},
    unmanaged::UnmanagedRequests,
};
pub use self::{
    admission::{Admission, LiveRoute, Reply, ReplyKind},
    gate::Visit,
    hold::Hold,
    table::{RouteReader, RouteTable},
};
use crate::{
    model::{AppId, Invalid, NodeId, Overrides, Route, Timestamp, Tuning},
    ports::{
        Clock,
        link::{GateView, Update},
        store::Revision,
    },
    sync::Signal,
};

/// How long a node that boots holds requests while it asks which apps are asleep.
const BOOT_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Node {
    pub id: NodeId,
    pub is_leader: bool,
    pub dry_run: bool,
    shared: Arc<NodeShared>,
    table: Arc<ArcSwap<RouteTable>>,
    table_version: Signal<u64>,
    state: Mutex<Routing>,
    /// How far the gates have been set; `None` until the node has heard from a leader or given up.
    pub seen: Signal<Option<Revision>>,
    pub leaving: Signal<bool>,
}

/// What the gates of a node have in common.
struct NodeShared {
    clock: Arc<dyn Clock>,
    tuning: Tuning,
    tickets: AtomicU64,
    places: AtomicUsize,
    draining: AtomicBool,
    report_now: Notify,
}

struct Routing {
    declared: Vec<Arc<Route>>,
    /// How many times the host has declared routes that differ.
    declarations: u64,
    overrides: Arc<Overrides>,
    /// One for each app that any node manages, so that a new route finds its gate already set.
    gates: BTreeMap<AppId, Arc<AppGate>>,
    /// The gate of an app that the leaders have not named.
    default_position: GatePosition,
    shortest_grace: Duration,
}

impl Routing {
    fn gate(&mut self, app: AppId, shared: &Arc<NodeShared>) -> &Arc<AppGate> {
        let position = self.default_position;
        self.gates
            .entry(app)
            .or_insert_with_key(|app| Arc::new(AppGate::new(app.clone(), shared.clone(), position)))
    }
}

impl Node {
    pub fn new(id: NodeId, clock: Arc<dyn Clock>, tuning: Tuning) -> Self {
        let state = Routing {
            declared: Vec::new(),
            declarations: 0,
            overrides: Arc::default(),
            gates: BTreeMap::new(),
            default_position: GatePosition::Undecided {
                until: clock.now() + BOOT_PATIENCE,
                at_boot: true,
            },
            shortest_grace: Duration::MAX,
        };
        let shared = NodeShared {
            clock,
            tuning,
            tickets: AtomicU64::new(0),
            places: AtomicUsize::new(0),
            draining: AtomicBool::new(false),
            report_now: Notify::new(),
        };
        Self {
            id,
            is_leader: false,
            dry_run: false,
            shared: Arc::new(shared),
            table: Arc::default(),
            table_version: Signal::default(),
            state: Mutex::new(state),
            seen: Signal::default(),
            leaving: Signal::default(),
        }
    }

    pub fn clock(&self) -> &dyn Clock {
        &*self.shared.clock
    }

    pub fn table(&self) -> Arc<RouteTable> {
        self.table.load_full()
    }

    pub fn reader(&self) -> RouteReader {
        RouteReader(Cache::new(self.table.clone()))
    }

    pub async fn table_after(&self, known: &RouteTable) -> Arc<RouteTable> {
        self.table_version.wait_for(|version| version > known.version).await;
        self.table()
    }

    /// Replaces the declared routes. A bad one is refused, and its last good version stays.
    pub fn declare(&self, routes: impl IntoIterator<Item = Route>) -> Vec<Invalid> {
        let before = self.state.lock().declared.clone();
        let running: BTreeMap<_, _> = before.iter().map(|route| (&route.id, route)).collect();
        let mut declared = Vec::new();
        let mut refused = Vec::new();
        let mut ids = BTreeSet::new();
        for route in routes {
            let running = running.get(&route.id).copied().cloned();
            if !ids.insert(route.id.clone()) {
                refused.push(
                    Invalid::new("another route has this id").within("id").in_route(&route.id),
                );
            } else if running.as_deref() == Some(&route) {
                declared.extend(running);
            } else {
                let checked = route.checked().map_err(|invalid| refused.push(invalid));
                declared.extend(checked.ok().map(Arc::new).or(running));
            }
        }
        let mut state = self.state.lock();
        if state.declarations == 0 || state.declared != declared {
            state.declared = declared;
            state.declarations += 1;
            self.rebuild_table(&mut state);
            self.shared.report_now.notify_one();
        }
        refused
    }

    fn rebuild_table(&self, state: &mut Routing) {
        let before = self.table();
        let served = state.overrides.apply(&state.declared);
        let mut table =
            RouteTable { version: self.table_version.get() + 1, ..RouteTable::default() };
        table.routes.reserve(served.len());
        state.shortest_grace = Duration::MAX;
        for (route, _) in served {
            let unmanaged = before.routes.get(&route.id).and_then(|old| old.unmanaged()).cloned();
            let counter = match route.managed_app() {
                Some((app, settings)) => {
                    state.shortest_grace = state.shortest_grace.min(settings.grace_period);
                    let gate = state.gate(app, &self.shared).clone();
                    if let Some(unmanaged) = unmanaged {
                        gate.adopt(unmanaged);
                    }
                    Counter::App(gate)
                }
                None => Counter::LeftAlone(unmanaged.unwrap_or_else(UnmanagedRequests::new)),
            };
            table.routes.insert(route.id.clone(), Arc::new(LiveRoute { route, counter }));
        }
        let version = table.version;
        self.table.store(Arc::new(table));
        self.table_version.set(version);
    }

    /// Sets the gates as a leader says.
    pub fn apply(&self, update: Update) {
        let now = self.clock().now();
        let local = |at: Timestamp| now - update.now.since(at);
        let mut state = self.state.lock();
        // Two leaders may answer out of order. Only a store that was restored really goes back.
        if self.seen.get() > Some(update.revision) && update.overrides.is_none() {
            return;
        }
        if update.overrides.is_some() {
            let named: BTreeSet<_> = update.apps.iter().map(|(app, _)| app).collect();
            state.default_position = GatePosition::Open;
            state.gates.retain(|app, gate| {
                named.contains(app) || {
                    gate.apply(GateView::default(), now);
                    Arc::strong_count(gate) > 1 || !gate.has_nothing_to_report(now)
                }
            });
        }
        let mut must_answer = false;
        for (app, view) in update.apps {
            must_answer |= view.closing.is_some();
            let view = GateView {
                since: local(view.since),
                deployed_at: view.deployed_at.map(local),
                ..view
            };
            state.gate(app, &self.shared).apply(view, now);
        }
        if let Some(overrides) = update.overrides.filter(|overrides| *overrides != state.overrides)
        {
            state.overrides = overrides;
            self.rebuild_table(&mut state);
        }
        self.seen.set(Some(update.revision));
        if must_answer {
            self.shared.report_now.notify_one();
        }
    }

    /// With no leader in reach at boot, every app is taken to be awake.
    fn give_up_waiting(&self) {
        let mut state = self.state.lock();
        let now = self.clock().now();
        if self.seen.get().is_none() {
            state.default_position = GatePosition::Open;
            state.gates.values().for_each(|gate| gate.apply(GateView::default(), now));
            self.seen.set(Some(Revision::NONE));
        }
    }

    /// Answers the requests that wait for a wake, and lets no more wait.
    pub fn drain(&self) {
        self.shared.draining.store(true, Relaxed);
        let now = self.clock().now();
        self.state.lock().gates.values().for_each(|gate| gate.lock(now).dismiss_waiters(now));
    }
}
