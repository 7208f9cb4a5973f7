//! The handle that a host keeps.

use std::{fmt, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::{
    admin::{Admin, AdminError, Caller},
    leader::{EngineEvent, Leader, Shutdown},
    model::{DiscoveryRule, Invalid, NodeId, Options, Route, RouteId, Settings, Tuning},
    node::{Node, RouteReader, RouteTable},
    ports::{Clock, cloud::Cloud, link::Link, store::Store},
    sync::Signal,
};

/// How long a shutdown waits for a leader or the store.
const GOODBYE_PATIENCE: Duration = Duration::from_secs(5);

/// The reaper's own work. The host spawns it; it ends after [`Reaper::shutdown`].
pub type Task = BoxFuture<'static, ()>;

/// One node of the reaper. Clones are cheap, and share it.
#[derive(Clone)]
pub struct Reaper {
    node: Arc<Node>,
    leader: Option<Arc<Leader>>,
    defaults: Arc<Mutex<Settings>>,
    ended: Arc<Signal<bool>>,
}

/// Chooses a node's clock, name and options.
#[must_use]
pub struct Builder {
    clock: Arc<dyn Clock>,
    id: NodeId,
    options: Options,
    max_open_files: u64,
}

impl Builder {
    /// Sets the options. A worker uses only their [`Tuning`].
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Sets just the intervals and limits.
    pub fn tuning(mut self, tuning: Tuning) -> Self {
        self.options.tuning = tuning;
        self
    }

    /// Names the node; by default at random. No other run of any node may have the same name.
    pub fn id(self, id: NodeId) -> Self {
        Self { id, ..self }
    }

    /// A node that decides: alone, or with other leaders on the same store.
    pub fn leader(self, cloud: impl Cloud, store: impl Store) -> (Reaper, Task) {
        let mut node = Node::new(
            self.id.clone(),
            self.clock.clone(),
            self.options.tuning,
            self.max_open_files,
        );
        node.is_leader = true;
        node.dry_run = self.options.dry_run;
        let (leader, lead) =
            Leader::new(self.id, self.options, self.clock, Arc::new(store), Arc::new(cloud));
        let link = leader.cluster.clone();
        Reaper::assemble(node, Some(Arc::new(leader)), link, lead)
    }

    /// A node that only serves requests, with neither store nor token.
    pub fn worker(self, link: impl Link) -> (Reaper, Task) {
        let node = Node::new(self.id, self.clock, self.options.tuning, self.max_open_files);
        Reaper::assemble(node, None, Arc::new(link), std::future::pending())
    }
}

impl Reaper {
    /// Begins a node on the machine's clock. It holds no more requests than the process's present
    /// limit on open files allows.
    #[cfg(feature = "system-clock")]
    pub fn builder() -> Builder {
        #[cfg(unix)]
        let max_open_files = rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX);
        #[cfg(not(unix))]
        let max_open_files = u64::MAX;
        Builder { max_open_files, ..Self::with_clock(crate::ports::SystemClock) }
    }

    /// Begins a node on any clock.
    pub fn with_clock(clock: impl Clock) -> Builder {
        Builder {
            clock: Arc::new(clock),
            id: NodeId::random(),
            options: Options::default(),
            max_open_files: u64::MAX,
        }
    }

    fn assemble(
        node: Node,
        leader: Option<Arc<Leader>>,
        link: Arc<dyn Link>,
        lead: impl Future<Output = ()> + Send + 'static,
    ) -> (Self, Task) {
        let reaper =
            Self { node: Arc::new(node), leader, defaults: Arc::default(), ended: Arc::default() };
        let this = reaper.clone();
        let task = async move {
            let serve = async {
                this.node.run(&*link).await;
                if let Some(leader) = &this.leader {
                    leader.engine.finish_commands(this.node.clock()).await;
                }
            };
            tokio::select! {
                biased;
                () = serve => {}
                () = lead => {}
            }
            if let Some(leader) = &this.leader {
                leader.cluster.leave().await;
            }
            this.ended.set(true);
        };
        (reaper, Box::pin(task))
    }

    /// Says which routes this node serves, replacing those declared before.
    ///
    /// Returns the routes that were refused. Each of those keeps its last good version, if any.
    #[must_use = "a refused route is not served"]
    pub fn declare(&self, routes: impl IntoIterator<Item = Route>) -> Vec<Invalid> {
        self.node.declare(routes)
    }

    /// Says which apps get a route by themselves, replacing the rules given before. Give every leader
    /// the same. They apply once each node has called [`declare`](Self::declare), with no routes if
    /// it has none. Rules are stored, so it takes an empty list to end them.
    pub fn discover(
        &self,
        rules: impl IntoIterator<Item = DiscoveryRule>,
    ) -> Result<(), AdminError> {
        let leader = self.leader.as_ref().ok_or(AdminError::NotALeader)?;
        leader.engine.send(EngineEvent::Discover(rules.into_iter().collect()));
        Ok(())
    }

    /// Sets what the settings given to the admin API start from, field by field.
    pub fn set_defaults(&self, defaults: Settings) {
        *self.defaults.lock() = defaults;
    }

    /// The routes that this node serves now: declared, stored and discovered, with their edits.
    pub fn routes(&self) -> Arc<RouteTable> {
        self.node.table()
    }

    /// Waits for a table that is newer than `known`.
    pub async fn routes_after(&self, known: &RouteTable) -> Arc<RouteTable> {
        self.node.table_after(known).await
    }

    /// The cheapest way to read the routes for each request.
    pub fn route_reader(&self) -> RouteReader {
        self.node.reader()
    }

    /// Waits until the node knows which apps sleep, or has given up asking: 5 s at most.
    /// Until then, requests to managed apps are held.
    pub async fn ready(&self) {
        self.node.seen.wait_for(|seen| seen.is_some()).await;
    }

    /// Says that the route's app has answered 403 to a write or a WebSocket from its own origin.
    /// The route's page in the console then suggests `rewrite_origin`.
    pub fn note_refused_origin(&self, route: &RouteId) {
        self.node.note_refused_origin(route);
    }

    /// What `caller` may see and do. A worker has none of it.
    pub fn admin(&self, caller: Caller) -> Result<Admin, AdminError> {
        let leader = self.leader.clone().ok_or(AdminError::NotALeader)?;
        Ok(Admin { leader, node: self.node.clone(), caller, defaults: self.defaults.clone() })
    }

    /// The first step of a shutdown: held requests get their 503, none is held any more, and
    /// streams of events end. Awake apps are still served, and their traffic reported.
    pub fn drain(&self) {
        self.node.drain();
        if let Some(leader) = &self.leader {
            leader.announcer.enter(Shutdown::Draining);
        }
    }

    /// Drains, reports the last traffic and leaves the cluster. Apps stay as they are.
    /// Call it once open requests have finished.
    pub async fn shutdown(&self) {
        self.drain();
        self.node.leaving.set(true);
        self.node.clock().within(GOODBYE_PATIENCE, self.ended.wait_for(|ended| ended)).await;
        if let Some(leader) = &self.leader {
            leader.announcer.enter(Shutdown::Finished);
        }
    }
}

impl fmt::Debug for Reaper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reaper").field("node", &self.node.id).finish_non_exhaustive()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("id", &self.id)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
