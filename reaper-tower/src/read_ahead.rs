//! A request's body, of which a part may have been read while the request was held.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use reaper_core::BodyRoom;

/// A request's body, whole, with whatever was read of it while the request was held.
#[derive(Debug)]
pub struct ReadAhead<B> {
    read: Option<Box<Read>>,
    /// `None` once it has ended.
    rest: Option<B>,
}

#[derive(Debug)]
struct Read {
    data: Vec<u8>,
    trailers: Option<HeaderMap>,
    room: BodyRoom,
}

/// How far a body could be read.
pub(crate) enum Extent {
    Whole,
    /// The rest does not fit.
    Part,
    /// Its sender has left in the middle.
    Broken,
}

impl<B: Body<Data = Bytes> + Unpin> ReadAhead<B> {
    #[inline]
    pub(crate) fn new(body: B) -> Self {
        Self { read: None, rest: Some(body) }
    }

    /// Dropping the future loses nothing.
    pub(crate) async fn fill(&mut self, room: BodyRoom) -> Extent {
        let read = self.read.insert(Box::new(Read { data: Vec::new(), trailers: None, room }));
        let Some(rest) = &mut self.rest else { return Extent::Whole };
        let mut has_room = rest.size_hint().lower() <= read.room.limit() as u64;
        while !rest.is_end_stream() {
            if !has_room {
                return Extent::Part;
            }
            match rest.frame().await.map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(data))) => {
                    // A copy, since each small frame could keep a large buffer alive.
                    read.data.extend_from_slice(&data);
                    has_room = read.room.take(data.len());
                }
                Some(Ok(Err(other))) => read.trailers = other.into_trailers().ok(),
                Some(Err(_)) => return Extent::Broken,
                None => break,
            }
        }
        self.rest = None;
        Extent::Whole
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for ReadAhead<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        if let Some(read) = self.read.as_mut().filter(|read| !read.data.is_empty()) {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut read.data).into()))));
        }
        if let Some(trailers) = self.read.take().and_then(|read| read.trailers) {
            return Poll::Ready(Some(Ok(Frame::trailers(trailers))));
        }
        self.rest.as_mut().map_or(Poll::Ready(None), |rest| Pin::new(rest).poll_frame(context))
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.read.as_ref().is_none_or(|read| read.data.is_empty() && read.trailers.is_none())
            && self.rest.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let (length, has_trailers) = self
            .read
            .as_ref()
            .map_or((0, false), |read| (read.data.len() as u64, read.trailers.is_some()));
        let rest = self.rest.as_ref().map_or(SizeHint::with_exact(0), Body::size_hint);
        let mut hint = SizeHint::new();
        hint.set_lower(rest.lower().saturating_add(length));
        // A body of known length is sent without its trailers.
        if let Some(upper) = rest.upper().filter(|_| !has_trailers) {
            hint.set_upper(upper.saturating_add(length));
        }
        hint
    }
}
