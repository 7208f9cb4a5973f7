//! The layer's two ways to hold a request.

use bytes::Bytes;
use http::{Method, Request, Response};
use reaper_core::{Admission, Visit};

use crate::gate::conclude;

/// Outside this crate it cannot be named, and so not implemented.
pub trait Holding<In>: Clone + Send + 'static {
    /// Calls `forward` once the request may pass, or gives the answer to send instead.
    fn serve<F>(
        self,
        admission: Admission,
        request: Request<In>,
        forward: impl FnOnce(Request<In>, Visit) -> F + Send + 'static,
    ) -> impl Future<Output = Result<F::Output, Box<Response<Bytes>>>> + Send
    where
        F: Future<Output: Send + 'static> + Send + 'static;
}

/// By default the layer never touches a request's body.
#[derive(Clone, Copy, Debug)]
pub struct LeaveBodies;

impl<In: Send + 'static> Holding<In> for LeaveBodies {
    async fn serve<F>(
        self,
        admission: Admission,
        request: Request<In>,
        forward: impl FnOnce(Request<In>, Visit) -> F + Send + 'static,
    ) -> Result<F::Output, Box<Response<Bytes>>>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let visit = conclude(admission, request.method() == Method::HEAD).await?;
        Ok(forward(request, visit).await)
    }
}

/// See [`ReaperLayer::reading_bodies`](crate::ReaperLayer::reading_bodies).
#[cfg(feature = "read-ahead")]
#[derive(Clone, Copy, Debug)]
pub struct ReadBodies<Rebuild>(pub(crate) Rebuild);

#[cfg(feature = "read-ahead")]
impl<In, Rebuild> Holding<In> for ReadBodies<Rebuild>
where
    In: http_body::Body<Data = Bytes> + Send + Unpin + 'static,
    Rebuild: FnOnce(crate::ReadAhead<In>) -> In + Clone + Send + 'static,
{
    async fn serve<F>(
        self,
        admission: Admission,
        request: Request<In>,
        forward: impl FnOnce(Request<In>, Visit) -> F + Send + 'static,
    ) -> Result<F::Output, Box<Response<Bytes>>>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let Admission::Hold(hold) = admission else {
            return LeaveBodies.serve(admission, request, forward).await;
        };
        crate::held::serve(hold, request, |request, visit| forward(request.map(self.0), visit))
            .await
    }
}
