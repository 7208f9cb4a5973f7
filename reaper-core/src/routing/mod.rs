//! From routes to apps: which routes are served, and what they ask for each app.

mod catalogue;
mod claims;
mod discovery;
mod domains;
mod policy;
mod sources;

pub use self::domains::DomainIndex;
pub(crate) use self::{
    catalogue::{Catalogue, Versions},
    claims::Claims,
    discovery::Candidates,
    policy::Policy,
    sources::ServedRoute,
};
