//! From routes to apps: which routes are served, and what they ask for each app.

mod bypass;
mod catalogue;
mod claims;
mod discovery;
mod domains;
mod policy;
mod sources;

pub(crate) use self::{
    bypass::hosts_sent_by,
    catalogue::{Catalogue, Versions},
    claims::Claims,
    discovery::Candidates,
    policy::Policy,
    sources::ServedRoute,
};
pub use self::{bypass::unwatched_domains, discovery::DiscoveryPreview, domains::DomainIndex};
