use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use reaper_core::Visit;

pin_project! {
    /// An app's response body, which keeps the app up until it ends or is dropped; or the
    /// reaper's own answer.
    #[derive(Debug)]
    pub struct ReaperBody<B> {
        #[pin]
        app: Option<B>,
        own: Bytes,
        visit: Visit,
    }
}

impl<B> ReaperBody<B> {
    /// `body`, holding `visit` for as long as it lasts.
    #[inline]
    pub fn new(body: B, visit: Visit) -> Self {
        Self { app: Some(body), own: Bytes::new(), visit }
    }
}

impl<B> From<Bytes> for ReaperBody<B> {
    fn from(own: Bytes) -> Self {
        Self { app: None, own, visit: Visit::UNCOUNTED }
    }
}

impl<B: Body<Data = Bytes>> Body for ReaperBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    #[inline]
    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        let Some(app) = this.app.as_pin_mut() else {
            return Poll::Ready(
                (!this.own.is_empty()).then(|| Ok(Frame::data(std::mem::take(this.own)))),
            );
        };
        let frame = ready!(app.poll_frame(context));
        if !matches!(frame, Some(Ok(_))) {
            *this.visit = Visit::UNCOUNTED;
        }
        Poll::Ready(frame)
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.app.as_ref().map_or(self.own.is_empty(), Body::is_end_stream)
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        self.app.as_ref().map_or(SizeHint::with_exact(self.own.len() as u64), Body::size_hint)
    }
}
