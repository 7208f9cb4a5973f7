//! The deciding side. A [`Leader`] only wires four parts together, each of which keeps its own
//! state and uses only those before it:
//!
//! - the [`Replica`] of the store,
//! - the [`CloudCaller`], with its budget,
//! - the [`Engine`], which runs the rules,
//! - the [`Cluster`]: the lease, and the other nodes.
//!
//! All of them tell the outside what happens through the [`Announcer`].

mod announcer;
mod cloud;
mod cluster;
mod engine;
mod outage;
mod replica;

use std::sync::Arc;

use self::{announcer::Announcer, cluster::Cluster, engine::Engine};
pub(crate) use self::{
    announcer::Shutdown,
    cloud::{CloudCaller, StartOrder, may_have_taken_effect},
    cluster::ENDED_EDIT_SHOWN,
    engine::{EngineEvent, EngineHandle, StopRefusal},
    replica::{
        ACTIVITY_KEPT, AffectedApps, Key, NewTraffic, QueuedAlert, Replica, Snapshot,
        SnapshotChange, Transaction,
    },
};
use crate::{
    model::{NodeId, Options},
    ports::{Clock, cloud::Cloud, store::Store},
};

pub(crate) struct Leader {
    pub replica: Arc<Replica>,
    pub cloud: Arc<CloudCaller>,
    pub engine: EngineHandle,
    pub cluster: Arc<Cluster>,
    pub announcer: Arc<Announcer>,
}

impl Leader {
    /// A leader, and the future that does its work.
    pub fn new(
        id: NodeId,
        options: Options,
        clock: Arc<dyn Clock>,
        store: Arc<dyn Store>,
        cloud: Arc<dyn Cloud>,
    ) -> (Self, impl Future<Output = ()> + Send + 'static) {
        let announcer = Arc::new(Announcer::new(id.clone(), options.clone()));
        let (handle, inbox) = EngineHandle::new();
        let on_change = {
            let announcer = announcer.clone();
            let engine = handle.clone();
            move |snapshot: &Snapshot, change: SnapshotChange, now| {
                announcer.transitions(snapshot, change.history, now);
                engine.send(EngineEvent::StoreChanged(change.affected));
            }
        };
        let replica = Arc::new(Replica::new(id, options, clock, store, Box::new(on_change)));
        let cloud = Arc::new(CloudCaller::new(cloud, replica.clone(), announcer.clone()));
        let engine = Engine::new(replica.clone(), cloud.clone(), handle.clone());
        let cluster = Arc::new(Cluster::new(
            replica.clone(),
            cloud.clone(),
            handle.clone(),
            announcer.clone(),
        ));
        let leader = Self {
            replica: replica.clone(),
            cloud,
            engine: handle,
            cluster: cluster.clone(),
            announcer,
        };
        let work = async move {
            tokio::join!(biased; replica.follow_store(), cluster.run(), engine.run(inbox));
        };
        (leader, work)
    }
}
