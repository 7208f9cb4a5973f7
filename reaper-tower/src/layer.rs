use std::{
    task::{Context, Poll},
    time::Instant,
};

use http::{Request, Response};
use reaper_core::{Admission, AppId, Reaper, RouteId, RouteReader, Visit};
use tower::{Layer, Service, ServiceExt};

use crate::{
    Outcome, ReaperBody, ResponseFuture,
    holding::{Holding, LeaveBodies},
};

/// Puts the reaper in front of a service that forwards requests to an app.
///
/// Place it inside authentication, so that a refused request wakes nothing, and outside
/// time-outs and concurrency limits, so that they do not count the wait.
#[derive(Clone, Debug)]
pub struct ReaperLayer<H = LeaveBodies> {
    routes: RouteReader,
    fixed: Option<RouteId>,
    holding: H,
}

impl ReaperLayer {
    /// For a service whose requests all take one route.
    pub fn for_route(reaper: &Reaper, route: RouteId) -> Self {
        Self { routes: reaper.route_reader(), fixed: Some(route), holding: LeaveBodies }
    }

    /// For a service with many routes: each request names its own in a [`RouteId`] extension.
    /// One that names none, or one that the reaper does not know, is left alone.
    pub fn by_extension(reaper: &Reaper) -> Self {
        Self { routes: reaper.route_reader(), fixed: None, holding: LeaveBodies }
    }

    /// Has the bodies of held requests read while they wait, so that `deliver_late` works and a
    /// caller that leaves is noticed. `rebuild` turns such a body back into the service's own type:
    /// with axum, it is `Body::new`.
    #[cfg(feature = "read-ahead")]
    pub fn reading_bodies<In, Rebuild>(
        self,
        rebuild: Rebuild,
    ) -> ReaperLayer<crate::ReadBodies<Rebuild>>
    where
        Rebuild: FnOnce(crate::ReadAhead<In>) -> In,
    {
        ReaperLayer { routes: self.routes, fixed: self.fixed, holding: crate::ReadBodies(rebuild) }
    }
}

impl<S, H: Clone> Layer<S> for ReaperLayer<H> {
    type Service = ReaperService<S, H>;

    fn layer(&self, inner: S) -> ReaperService<S, H> {
        ReaperService { inner, layer: self.clone() }
    }
}

/// A service behind a [`ReaperLayer`].
#[derive(Clone, Debug)]
pub struct ReaperService<S, H = LeaveBodies> {
    inner: S,
    layer: ReaperLayer<H>,
}

impl<S, H, In, Out> Service<Request<In>> for ReaperService<S, H>
where
    H: Holding<In>,
    S: Service<Request<In>, Response = Response<Out>, Future: Send, Error: Send>
        + Clone
        + Send
        + 'static,
    In: Send + 'static,
    Out: Send + 'static,
{
    type Response = Response<ReaperBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future, Out, S::Error>;

    #[inline]
    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    #[inline]
    fn call(&mut self, request: Request<In>) -> Self::Future {
        let id = self.layer.fixed.as_ref().or_else(|| request.extensions().get());
        let table = self.layer.routes.current();
        let Some(route) = id.and_then(|id| table.get(id.as_str())) else {
            return ResponseFuture::straight(self.inner.call(request), Visit::UNCOUNTED);
        };
        match route.admit_head((&request).into()) {
            Admission::Pass(visit) if !may_upgrade(&request) => {
                ResponseFuture::straight(self.inner.call(request), visit)
            }
            admission => {
                // The instance that was polled ready may hold a permit of some inner limit.
                // It is dropped here, so that a long wait pins none.
                self.inner = self.inner.clone();
                ResponseFuture::detour(detour(
                    self.inner.clone(),
                    self.layer.holding.clone(),
                    request,
                    admission,
                    route.app().cloned(),
                ))
            }
        }
    }
}

#[inline]
fn may_upgrade<In>(_request: &Request<In>) -> bool {
    #[cfg(feature = "upgrade")]
    return _request.extensions().get::<hyper::upgrade::OnUpgrade>().is_some();
    #[cfg(not(feature = "upgrade"))]
    false
}

async fn detour<S, In, Out>(
    inner: S,
    holding: impl Holding<In>,
    request: Request<In>,
    admission: Admission,
    app: Option<AppId>,
) -> Result<Response<ReaperBody<Out>>, S::Error>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send, Error: Send> + Send + 'static,
    In: Send + 'static,
    Out: Send + 'static,
{
    let held_since = matches!(admission, Admission::Hold(_)).then(Instant::now);
    let forward = move |request, visit| {
        let outcome = app.zip(held_since).map(|(app, since)| Outcome {
            app,
            answer: None,
            held: since.elapsed(),
        });
        call(inner, request, visit, outcome)
    };
    let served = holding.serve(admission, request, forward).await;
    served.unwrap_or_else(|answer| Ok(answer.map(ReaperBody::from)))
}

async fn call<S: Service<Request<In>, Response = Response<Out>>, In, Out>(
    inner: S,
    request: Request<In>,
    visit: Visit,
    outcome: Option<Outcome>,
) -> Result<Response<ReaperBody<Out>>, S::Error> {
    #[cfg(feature = "upgrade")]
    let (request, bridge) = crate::upgrade::intercept(request, &visit).await;
    let mut response = inner.oneshot(request).await?;
    visit.saw(response.status(), response.headers());
    #[cfg(feature = "upgrade")]
    let visit = bridge.take_over(response.status(), visit);
    if let Some(outcome) = outcome {
        response.extensions_mut().insert(outcome);
    }
    Ok(response.map(|body| ReaperBody::new(body, visit)))
}
