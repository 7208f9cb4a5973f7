//! The routes that a node serves.

use std::sync::Arc;

use arc_swap::{ArcSwap, Cache};
use foldhash::HashMap;

use super::admission::LiveRoute;
use crate::model::RouteId;

/// The routes that a node serves at one moment: declared, edited and stored.
#[derive(Debug, Default)]
pub struct RouteTable {
    pub(super) version: u64,
    pub(super) routes: HashMap<RouteId, Arc<LiveRoute>>,
}

impl RouteTable {
    /// The route with this id.
    #[inline]
    pub fn get(&self, id: &str) -> Option<&Arc<LiveRoute>> {
        self.routes.get(id)
    }

    /// Every route, in no order.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<LiveRoute>> {
        self.routes.values()
    }
}

/// Reads the current [`RouteTable`] for the price of one load, as long as it does not change.
#[derive(Clone, Debug)]
pub struct RouteReader(pub(super) Cache<Arc<ArcSwap<RouteTable>>, Arc<RouteTable>>);

impl RouteReader {
    /// The table as it is now.
    #[inline]
    pub fn current(&mut self) -> &RouteTable {
        self.0.load()
    }
}
