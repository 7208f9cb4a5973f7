use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use http::Response;
use pin_project_lite::pin_project;
use reaper_core::Visit;

use crate::ReaperBody;

type Detour<B, E> = Pin<Box<dyn Future<Output = Result<Response<ReaperBody<B>>, E>> + Send>>;

pin_project! {
    /// The response of a [`ReaperService`](crate::ReaperService). Dropping it ends the request's count.
    pub struct ResponseFuture<F, B, E> {
        #[pin]
        way: Way<F, B, E>,
    }
}

pin_project! {
    #[project = WayProjection]
    enum Way<F, B, E> {
        Straight { #[pin] response: F, visit: Visit },
        // Held, answered or upgraded. Only these are boxed.
        Detour { response: Detour<B, E> },
    }
}

impl<F, B, E> ResponseFuture<F, B, E> {
    #[inline]
    pub(crate) fn straight(response: F, visit: Visit) -> Self {
        Self { way: Way::Straight { response, visit } }
    }

    pub(crate) fn detour(
        response: impl Future<Output = Result<Response<ReaperBody<B>>, E>> + Send + 'static,
    ) -> Self {
        Self { way: Way::Detour { response: Box::pin(response) } }
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for ResponseFuture<F, B, E> {
    type Output = Result<Response<ReaperBody<B>>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().way.project() {
            WayProjection::Straight { response, visit } => {
                let response = ready!(response.poll(context));
                let visit = std::mem::replace(visit, Visit::UNCOUNTED);
                Poll::Ready(response.map(|response| {
                    visit.saw(response.status(), response.headers());
                    response.map(|body| ReaperBody::new(body, visit))
                }))
            }
            WayProjection::Detour { response } => response.as_mut().poll(context),
        }
    }
}

impl<F, B, E> fmt::Debug for ResponseFuture<F, B, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
