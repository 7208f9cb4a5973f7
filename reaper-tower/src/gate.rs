//! The way in for hosts that are not built on tower.

use bytes::Bytes;
use http::{Response, request::Parts};
use reaper_core::{LiveRoute, Reaper, Visit};

use crate::reply;

/// Decides on requests, on plain `http` types.
///
/// ```
/// # async fn forward(_: http::request::Parts) {}
/// # fn send(_: http::Response<bytes::Bytes>) {}
/// # async fn handle(gate: reaper_tower::Gate, head: http::request::Parts) {
/// match gate.pass("shop", &head).await {
///     Ok(visit) => {
///         forward(head).await;
///         drop(visit); // only once the response, or the upgraded connection, has ended
///     }
///     Err(answer) => send(*answer),
/// }
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Gate {
    reaper: Reaper,
}

impl Gate {
    /// A gate to every route of `reaper`.
    pub fn new(reaper: &Reaper) -> Self {
        Self { reaper: reaper.clone() }
    }

    /// Waits until the request may be forwarded, or gives the answer to send in the app's place.
    /// A route that the reaper does not know is left alone.
    ///
    /// Drop the future if the caller leaves: that frees its place, and the wake goes on.
    pub async fn pass(&self, route: &str, head: &Parts) -> Result<Visit, Box<Response<Bytes>>> {
        let route = self.reaper.routes().get(route).cloned();
        match route {
            Some(route) => Self::pass_to(&route, head).await,
            None => Ok(Visit::UNCOUNTED),
        }
    }

    /// The same, for a host that has already looked the route up.
    pub async fn pass_to(route: &LiveRoute, head: &Parts) -> Result<Visit, Box<Response<Bytes>>> {
        let admission = route.admit(&head.method, &head.uri, &head.headers);
        admission.wait().await.map_err(|reply| Box::new(reply::respond(&reply)))
    }
}
