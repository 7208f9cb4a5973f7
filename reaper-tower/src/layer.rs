use std::{
    task::{Context, Poll},
    time::Instant,
};

use http::{Method, Request, Response};
use reaper_core::{Admission, AppId, Reaper, RouteId, RouteReader, Visit};
use tower::{Layer, Service, ServiceExt};

use crate::{Outcome, ReaperBody, ResponseFuture, reply};

/// Puts the reaper in front of a service that forwards requests to an app.
///
/// Place it inside authentication, so that a refused request wakes nothing, and outside
/// time-outs and concurrency limits, so that they do not count the wait.
#[derive(Clone, Debug)]
pub struct ReaperLayer {
    routes: RouteReader,
    fixed: Option<RouteId>,
}

impl ReaperLayer {
    /// For a service whose requests all take one route.
    pub fn for_route(reaper: &Reaper, route: RouteId) -> Self {
        Self { routes: reaper.route_reader(), fixed: Some(route) }
    }

    /// For a service with many routes: each request names its own in a [`RouteId`] extension.
    /// One that names none, or one that the reaper does not know, is left alone.
    pub fn by_extension(reaper: &Reaper) -> Self {
        Self { routes: reaper.route_reader(), fixed: None }
    }
}

impl<S> Layer<S> for ReaperLayer {
    type Service = ReaperService<S>;

    fn layer(&self, inner: S) -> ReaperService<S> {
        ReaperService { inner, layer: self.clone() }
    }
}

/// A service behind a [`ReaperLayer`].
#[derive(Clone, Debug)]
pub struct ReaperService<S> {
    inner: S,
    layer: ReaperLayer,
}

impl<S, In, Out> Service<Request<In>> for ReaperService<S>
where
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

async fn detour<S: Service<Request<In>, Response = Response<Out>>, In, Out>(
    inner: S,
    request: Request<In>,
    admission: Admission,
    app: Option<AppId>,
) -> Result<Response<ReaperBody<Out>>, S::Error> {
    let held_since = matches!(admission, Admission::Hold(_)).then(Instant::now);
    let visit = match admission.wait().await {
        Ok(visit) => visit,
        Err(reply) => {
            return Ok(
                reply::respond(&reply, request.method() == Method::HEAD).map(ReaperBody::from)
            );
        }
    };
    let outcome = app.zip(held_since).map(|(app, since)| Outcome {
        app,
        answer: None,
        held: since.elapsed(),
    });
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
