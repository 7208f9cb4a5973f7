//! The request side. Leaders and workers run the same code, and differ only in their link.

mod admission;
mod gate;
mod hold;
mod stripe;
mod sync;
mod table;
mod unmanaged;
mod visit;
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
    hold::{BodyRoom, DeliveryTurn, Hold},
    table::{RouteReader, RouteTable},
    visit::Visit,
};
use crate::{
    model::{AppId, Invalid, NodeId, Overrides, Route, RouteId, Timestamp, Tuning},
    ports::{
        Clock,
        link::{GateView, Update},
        store::Revision,
    },
    routing::ServedRoute,
    sync::Signal,
};

/// How long a node that boots holds requests while it asks which apps are asleep.
const BOOT_PATIENCE: Duration = Duration::from_secs(5);
/// File descriptors that are kept for the cloud's API, the store and the host's own files.
const RESERVED_FILES: u64 = 64;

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
    needs_whole_update: AtomicBool,
    pub leaving: Signal<bool>,
}

/// What the gates of a node have in common.
struct NodeShared {
    clock: Arc<dyn Clock>,
    tuning: Tuning,
    tickets: AtomicU64,
    places: AtomicUsize,
    max_places: usize,
    /// Read from the bodies of held requests.
    ordinary_body_bytes: Arc<AtomicUsize>,
    late_body_bytes: Arc<AtomicUsize>,
    is_token_refused: AtomicBool,
    draining: AtomicBool,
    report_now: Notify,
}

struct Routing {
    declared: Vec<Arc<Route>>,
    /// How many times the host has declared routes that differ.
    declarations: u64,
    overrides: Arc<Overrides>,
    /// The apps behind routes that do not manage them, as the leaders see it.
    apps_behind: BTreeMap<RouteId, AppId>,
    /// One for each app that any node manages, so that a new route finds its gate already set.
    gates: BTreeMap<AppId, Arc<AppGate>>,
    /// The gate of an app that the leaders have not named.
    default_position: GatePosition,
    shortest_period: Duration,
    /// When each route's app last refused a request from its own origin.
    refused_origins: BTreeMap<RouteId, Timestamp>,
}

impl Routing {
    /// The gate of the managed app that a route leads to without managing it.
    fn gate_behind(&self, route: &Route, before: Option<&LiveRoute>) -> Option<&Arc<AppGate>> {
        // A route that has just lost its settings still leads where it did.
        let as_before =
            before.filter(|before| before.route.targets == route.targets).and_then(LiveRoute::app);
        let named = route.app();
        let apps = [self.apps_behind.get(&route.id), named.as_ref(), as_before];
        apps.into_iter()
            .flatten()
            .filter_map(|app| self.gates.get(app))
            .find(|gate| gate.is_managed())
    }

    fn gate(&mut self, app: AppId, shared: &Arc<NodeShared>) -> &Arc<AppGate> {
        let position = self.default_position;
        self.gates
            .entry(app)
            .or_insert_with_key(|app| Arc::new(AppGate::new(app.clone(), shared.clone(), position)))
    }
}

impl Node {
    pub fn new(id: NodeId, clock: Arc<dyn Clock>, tuning: Tuning, max_open_files: u64) -> Self {
        let state = Routing {
            declared: Vec::new(),
            declarations: 0,
            overrides: Arc::default(),
            apps_behind: BTreeMap::new(),
            gates: BTreeMap::new(),
            default_position: GatePosition::Undecided {
                until: clock.steady() + BOOT_PATIENCE,
                at_boot: true,
            },
            shortest_period: Duration::MAX,
            refused_origins: BTreeMap::new(),
        };
        let shared = NodeShared {
            clock,
            tuning,
            tickets: AtomicU64::new(0),
            places: AtomicUsize::new(0),
            max_places: tuning.max_held.saturating_mul(10).min(places_for(max_open_files)),
            ordinary_body_bytes: Arc::default(),
            late_body_bytes: Arc::default(),
            is_token_refused: AtomicBool::new(false),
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
            needs_whole_update: AtomicBool::new(false),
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
            } else if running.as_deref().is_some_and(|running| is_same(running, &route)) {
                declared.extend(running);
            } else {
                let checked = route.checked().map_err(|invalid| refused.push(invalid));
                declared.extend(checked.ok().map(Arc::new).or(running));
            }
        }
        let mut state = self.state.lock();
        if state.declarations == 0
            || !(state.declared.len() == declared.len()
                && state.declared.iter().zip(&declared).all(|(a, b)| is_same(a, b)))
        {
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
        state.shortest_period = Duration::MAX;
        for ServedRoute { route, .. } in served {
            let old = before.routes.get(&route.id).map(|old| &**old);
            let gate = match route.managed_app() {
                Some((app, settings)) => {
                    state.shortest_period =
                        state.shortest_period.min(settings.brief_period_in_force());
                    Some(state.gate(app, &self.shared))
                }
                None => state.gate_behind(&route, old),
            };
            let counter = match (gate, old.and_then(LiveRoute::unmanaged).cloned()) {
                (Some(gate), open_requests) => {
                    open_requests.into_iter().for_each(|requests| gate.adopt(requests));
                    Counter::App(gate.clone())
                }
                (None, open_requests) => {
                    Counter::LeftAlone(open_requests.unwrap_or_else(UnmanagedRequests::new))
                }
            };
            table.routes.insert(route.id.clone(), Arc::new(LiveRoute { route, counter }));
        }
        let version = table.version;
        self.table.store(Arc::new(table));
        self.table_version.set(version);
    }

    /// Sets the gates as a leader says.
    pub fn apply(&self, update: Update) {
        let now = self.clock().steady();
        let mut state = self.state.lock();
        self.shared.is_token_refused.store(update.is_token_refused, Relaxed);
        // Two leaders may answer out of order. Only a store that was restored really goes back.
        if self.seen.get() > Some(update.revision) && update.overrides.is_none() {
            return;
        }
        let mut table_is_stale = false;
        if let Some(overrides) = update.overrides {
            table_is_stale =
                overrides != state.overrides || update.apps_behind != state.apps_behind;
            state.overrides = overrides;
            state.apps_behind = update.apps_behind;
            state.default_position = GatePosition::Open;
            let named: BTreeSet<_> = update.apps.iter().map(|(app, _)| app).collect();
            state.gates.retain(|app, gate| {
                if named.contains(app) {
                    return true;
                }
                table_is_stale |= gate.is_managed();
                gate.apply(GateView::default(), now);
                Arc::strong_count(gate) > 1 || !gate.has_nothing_to_report(now)
            });
        }
        let must_answer = update.apps.iter().any(|(_, view)| view.closing.is_some());
        table_is_stale |= self.set_gates(&mut state, update.apps, update.now);
        if table_is_stale {
            self.rebuild_table(&mut state);
        }
        self.seen.set(Some(update.revision));
        if must_answer {
            self.shared.report_now.notify_one();
        }
    }

    /// Says whether that changes which routes take a gate.
    fn set_gates(
        &self,
        state: &mut Routing,
        views: Vec<(AppId, GateView)>,
        leaders_now: Timestamp,
    ) -> bool {
        let now = self.clock().steady();
        let local = |at: Timestamp| now + at.since(leaders_now) - leaders_now.since(at);
        let has_other_routes = !state.apps_behind.is_empty();
        let mut table_is_stale = false;
        for (app, view) in views {
            let gate = state.gate(app, &self.shared);
            table_is_stale |=
                gate.is_managed() != view.is_managed && (has_other_routes || !view.is_managed);
            let view = GateView {
                since: local(view.since),
                deployed_at: view.deployed_at.map(|at| local(at).min(now)),
                retry_at: view.retry_at.map(local),
                ..view
            };
            gate.apply(view, now);
        }
        table_is_stale
    }

    /// With no leader in reach at boot, every app is taken to be awake.
    fn give_up_waiting(&self) {
        let mut state = self.state.lock();
        let now = self.clock().steady();
        if self.seen.get().is_none() {
            state.default_position = GatePosition::Open;
            state.gates.values().for_each(|gate| gate.apply(GateView::default(), now));
            self.seen.set(Some(Revision::NONE));
        }
    }

    pub fn note_refused_origin(&self, route: &RouteId) {
        let now = self.clock().steady();
        if self.state.lock().refused_origins.insert(route.clone(), now).is_none() {
            self.shared.report_now.notify_one();
        }
    }

    /// Answers the requests that wait for a wake, and lets no more wait.
    pub fn drain(&self) {
        self.shared.draining.store(true, Relaxed);
        let now = self.clock().steady();
        self.state.lock().gates.values().for_each(|gate| gate.lock(now).dismiss_waiters(now));
    }
}

/// A held request takes one descriptor, and a second when it is released. The last third is for
/// the requests that are answered or pass meanwhile.
fn places_for(max_open_files: u64) -> usize {
    usize::try_from(max_open_files.saturating_sub(RESERVED_FILES) / 3).unwrap_or(usize::MAX)
}

/// Also in which settings they inherit, since that decides whether an edit still applies.
fn is_same(a: &Route, b: &Route) -> bool {
    a == b && a.given().0 == b.given().0
}
