//! The request side. Leaders and workers run the same code, and differ only in their link.

mod admission;
mod bystanders;
mod cell;
mod hold;
mod stripe;
mod sync;
mod table;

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
    bystanders::Bystanders,
    cell::{Cell, Gate},
};
pub use self::{
    admission::{Admission, LiveRoute, Reply, ReplyKind},
    cell::Visit,
    hold::Hold,
    table::{RouteReader, RouteTable},
};
use crate::{
    AppId, Clock, Invalid, NodeId, Route, Timestamp, Tuning,
    link::{Update, View},
    overrides::Overrides,
    signal::Signal,
    store::Revision,
};

/// How long a node that boots holds requests while it asks which apps are asleep.
const BOOT_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Node {
    pub id: NodeId,
    pub is_leader: bool,
    pub dry_run: bool,
    shared: Arc<Shared>,
    table: Arc<ArcSwap<RouteTable>>,
    table_version: Signal<u64>,
    state: Mutex<State>,
    /// How far the gates have been set; `None` until the node has heard from a leader or given up.
    pub seen: Signal<Option<Revision>>,
    pub leaving: Signal<bool>,
}

/// What the cells of a node have in common.
struct Shared {
    clock: Arc<dyn Clock>,
    tuning: Tuning,
    tickets: AtomicU64,
    places: AtomicUsize,
    draining: AtomicBool,
    report_now: Notify,
}

struct State {
    declared: Vec<Arc<Route>>,
    /// How many times the host has declared routes that differ.
    declarations: u64,
    overrides: Arc<Overrides>,
    /// One for each app that any node manages, so that a new route finds its gate already set.
    cells: BTreeMap<AppId, Arc<Cell>>,
    /// The gate of an app that the leaders have not named.
    default_gate: Gate,
    shortest_grace: Duration,
}

impl State {
    fn cell(&mut self, app: AppId, shared: &Arc<Shared>) -> &Arc<Cell> {
        let gate = self.default_gate;
        self.cells
            .entry(app)
            .or_insert_with_key(|app| Arc::new(Cell::new(app.clone(), shared.clone(), gate)))
    }
}

impl Node {
    pub fn new(id: NodeId, clock: Arc<dyn Clock>, tuning: Tuning) -> Self {
        let state = State {
            declared: Vec::new(),
            declarations: 0,
            overrides: Arc::default(),
            cells: BTreeMap::new(),
            default_gate: Gate::Undecided { until: clock.now() + BOOT_PATIENCE, at_boot: true },
            shortest_grace: Duration::MAX,
        };
        let shared = Shared {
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
        let (mut declared, mut refused, mut ids) = (Vec::new(), Vec::new(), BTreeSet::new());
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

    fn rebuild_table(&self, state: &mut State) {
        let (before, served) = (self.table(), state.overrides.apply(&state.declared));
        let mut table =
            RouteTable { version: self.table_version.get() + 1, ..RouteTable::default() };
        table.routes.reserve(served.len());
        state.shortest_grace = Duration::MAX;
        for (route, _) in served {
            let bystanders = before.routes.get(&route.id).and_then(|old| old.bystanders()).cloned();
            let counter = match route.managed_app() {
                Some((app, settings)) => {
                    state.shortest_grace = state.shortest_grace.min(settings.grace_period);
                    let cell = state.cell(app, &self.shared).clone();
                    if let Some(bystanders) = bystanders {
                        cell.adopt(bystanders);
                    }
                    Counter::App(cell)
                }
                None => Counter::LeftAlone(bystanders.unwrap_or_else(Bystanders::new)),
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
            state.default_gate = Gate::Open;
            state.cells.retain(|app, cell| {
                named.contains(app) || {
                    cell.apply(View::default(), now);
                    Arc::strong_count(cell) > 1 || !cell.is_spent(now)
                }
            });
        }
        let mut must_answer = false;
        for (app, view) in update.apps {
            must_answer |= view.closing.is_some();
            let view =
                View { since: local(view.since), deployed_at: view.deployed_at.map(local), ..view };
            state.cell(app, &self.shared).apply(view, now);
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
        let (mut state, now) = (self.state.lock(), self.clock().now());
        if self.seen.get().is_none() {
            state.default_gate = Gate::Open;
            state.cells.values().for_each(|cell| cell.apply(View::default(), now));
            self.seen.set(Some(Revision::NONE));
        }
    }

    /// Answers the requests that wait for a wake, and lets no more wait.
    pub fn drain(&self) {
        self.shared.draining.store(true, Relaxed);
        let now = self.clock().now();
        self.state.lock().cells.values().for_each(|cell| cell.lock(now).dismiss_waiters(now));
    }
}
