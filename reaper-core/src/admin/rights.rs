//! Who may read and write what, by tenant and team.

use std::sync::Arc;

use serde::Deserialize;

use super::AdminError;
use crate::{
    leader::Snapshot,
    model::{App, AppId, Route, RouteId, Visitor, format::read_choice},
};

/// Someone whom the host has authenticated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    name: Arc<str>,
    role: Role,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Role {
    SuperAdmin,
    Member(Arc<[Right]>),
    Worker,
}

/// Access to the routes of some teams of one tenant. `*` stands for any tenant or team.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Right {
    /// The tenant.
    pub tenant: String,
    /// The teams. One in common with a route is enough.
    pub teams: Vec<String>,
    /// What is allowed there.
    pub access: Access,
}

/// How much a [`Right`] allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// Seeing routes, their apps and their savings.
    Read,
    /// Also editing the routes, and waking, stopping and resetting their apps.
    Write,
}

impl<'de> Deserialize<'de> for Access {
    fn deserialize<D: serde::Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let choices = [("read", Self::Read), ("write", Self::Write)];
        read_choice(&Deserialize::deserialize(source)?, &choices).map_err(serde::de::Error::custom)
    }
}

impl Caller {
    /// The host program itself, with every right.
    pub fn host() -> Self {
        Self::super_admin("the host program")
    }

    /// Someone with every right. The history shows `name`: "put to sleep by `name`".
    pub fn super_admin(name: &str) -> Self {
        Self { name: name.into(), role: Role::SuperAdmin }
    }

    /// Someone with these rights and no others.
    pub fn member(name: &str, rights: impl IntoIterator<Item = Right>) -> Self {
        Self { name: name.into(), role: Role::Member(rights.into_iter().collect()) }
    }

    /// A worker node, which may report and follow, and nothing else.
    pub fn worker(name: &str) -> Self {
        Self { name: name.into(), role: Role::Worker }
    }

    /// The name that the history shows.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the caller has every right.
    pub fn is_super_admin(&self) -> bool {
        self.role == Role::SuperAdmin
    }

    /// Whether no tenant or team is hidden from the caller.
    pub fn reads_everything(&self) -> bool {
        self.reaches(Access::Read, "*", &[])
    }

    /// Whether the caller has `access` to `route`.
    pub fn may(&self, access: Access, route: &Route) -> bool {
        self.reaches(access, &route.tenant, &route.teams)
    }

    fn reaches(&self, access: Access, tenant: &str, teams: &[String]) -> bool {
        let Role::Member(rights) = &self.role else { return self.is_super_admin() };
        rights.iter().any(|right| {
            right.access >= access
                && (right.tenant == "*" || right.tenant == tenant)
                && right.teams.iter().any(|team| team == "*" || teams.contains(team))
        })
    }

    /// Leaves out what belongs to routes that the caller cannot read.
    pub(super) fn hide_foreign_routes(&self, app: &mut App, snapshot: &Snapshot) {
        app.routes.retain(|route| self.reads_route_id(snapshot, route));
        self.hide_foreign_visitor(&mut app.woken_by, snapshot);
        self.hide_foreign_visitor(&mut app.last_visitor, snapshot);
    }

    pub(super) fn hide_foreign_visitor(&self, visitor: &mut Option<Visitor>, snapshot: &Snapshot) {
        visitor.take_if(|visitor| !self.reads_route_id(snapshot, &visitor.route));
    }

    pub(super) fn reads_route_id(&self, snapshot: &Snapshot, id: &RouteId) -> bool {
        self.is_super_admin()
            || snapshot
                .catalogue
                .routes
                .get(id)
                .is_some_and(|route| self.may(Access::Read, &route.newest))
    }

    /// An app without routes can still be read by those who had it last.
    pub(crate) fn reads_app(&self, snapshot: &Snapshot, app: &AppId) -> bool {
        if self.is_super_admin() {
            true
        } else if snapshot.catalogue.governing(app).next().is_some() {
            snapshot.catalogue.governing(app).any(|route| self.may(Access::Read, route))
        } else {
            let mut audience =
                snapshot.ledgers.get(app).into_iter().flat_map(|ledger| &ledger.audience);
            audience.any(|audience| self.reaches(Access::Read, &audience.tenant, &audience.teams))
        }
    }

    pub(super) fn require_app(
        &self,
        access: Access,
        snapshot: &Snapshot,
        app: &AppId,
    ) -> Result<(), AdminError> {
        if !(snapshot.knows(app) && self.reads_app(snapshot, app)) {
            return Err(super::NO_SUCH_APP);
        }
        let writes = || {
            self.is_super_admin()
                || snapshot.catalogue.governing(app).any(|route| self.may(access, route))
        };
        require(
            access == Access::Read || writes(),
            "this needs the right to write one of the app's routes",
        )
    }

    /// History and savings outlive an app's release.
    pub(super) fn require_past(&self, snapshot: &Snapshot, app: &AppId) -> Result<(), AdminError> {
        let exists = snapshot.knows(app) || snapshot.apps.contains_key(app);
        if exists && self.reads_app(snapshot, app) { Ok(()) } else { Err(super::NO_SUCH_APP) }
    }

    /// Refuses anyone but a super admin.
    pub fn require_super_admin(&self) -> Result<(), AdminError> {
        require(self.is_super_admin(), "this needs a super admin")
    }

    /// Refuses anyone but a worker or a super admin.
    pub fn require_node(&self) -> Result<(), AdminError> {
        require(!matches!(self.role, Role::Member(_)), "this needs a worker's key or a super admin")
    }

    /// Refuses a worker.
    pub fn require_person(&self) -> Result<(), AdminError> {
        require(self.role != Role::Worker, "a worker's key is good for the cluster endpoints only")
    }
}

pub(super) fn require(allowed: bool, refusal: &str) -> Result<(), AdminError> {
    if allowed { Ok(()) } else { Err(AdminError::Forbidden(refusal.to_owned())) }
}
