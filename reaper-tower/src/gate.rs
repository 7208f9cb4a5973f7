//! The way in for hosts that are not built on tower.

use bytes::Bytes;
use http::{Method, Response, request::Parts};
use reaper_core::{Admission, LiveRoute, Reaper, Visit};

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
    pub fn pass(&self, route: &str, head: &Parts) -> impl Future<Output = Verdict> + use<> {
        let admission = self.reaper.routes().get(route).map(|route| route.admit_head(head.into()));
        conclude(
            admission.unwrap_or(Admission::Pass(Visit::UNCOUNTED)),
            head.method == Method::HEAD,
        )
    }

    /// The same, for a host that has already looked the route up.
    pub fn pass_to(route: &LiveRoute, head: &Parts) -> impl Future<Output = Verdict> + use<> {
        conclude(route.admit_head(head.into()), head.method == Method::HEAD)
    }

    /// Takes a whole request through the gate, and calls `forward` once it may pass. A held request's
    /// body is read meanwhile, so `deliver_late` works, and a caller that leaves is noticed.
    #[cfg(feature = "read-ahead")]
    pub async fn serve<B, F>(
        route: &LiveRoute,
        request: http::Request<B>,
        forward: impl FnOnce(http::Request<crate::ReadAhead<B>>, Visit) -> F + Send + 'static,
    ) -> Result<F::Output, Box<Response<Bytes>>>
    where
        B: http_body::Body<Data = Bytes> + Send + Unpin + 'static,
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        match route.admit_head((&request).into()) {
            Admission::Pass(visit) => Ok(forward(request.map(crate::ReadAhead::new), visit).await),
            Admission::Reply(reply) => {
                Err(Box::new(reply::respond(&reply, request.method() == Method::HEAD)))
            }
            Admission::Hold(hold) => Box::pin(crate::held::serve(hold, request, forward)).await,
        }
    }

    /// For a request that has passed and then got [the platform's refusal]. If the app turns out
    /// not to run, it is woken and this gives a new verdict to wait for. If not, send the refusal on.
    ///
    /// Only a request that is safe to repeat may be forwarded a second time.
    ///
    /// [the platform's refusal]: reaper_core::header::is_platform_refusal
    pub async fn after_refusal(
        route: &LiveRoute,
        head: &Parts,
    ) -> Option<impl Future<Output = Verdict> + use<>> {
        let admission = route.admit_after_refusal(head.into()).await?;
        Some(conclude(admission, head.method == Method::HEAD))
    }
}

/// A visit to keep while the request is forwarded, or the answer to send instead.
pub type Verdict = Result<Visit, Box<Response<Bytes>>>;

pub(crate) async fn conclude(admission: Admission, is_head: bool) -> Verdict {
    admission.wait().await.map_err(|reply| Box::new(reply::respond(&reply, is_head)))
}
