//! What goes on after a response's head: tunnels, and bodies under HTTP/2's flow control.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use hyper::{body::Incoming, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use reaper_tower::{ReaperBody, Visit};
use tokio::sync::mpsc;

use crate::seats::Seat;

/// Joins an upgraded connection to the app's.
pub async fn tunnel(
    client: OnUpgrade,
    app: OnUpgrade,
    visit: Visit,
    _seat: Seat,
) -> io::Result<()> {
    let (client, app) = tokio::try_join!(client, app).map_err(io::Error::other)?;
    reaper_tower::tunnel(TokioIo::new(client), TokioIo::new(app), visit).await
}

/// An HTTP/2 client can stall one stream while its socket stays healthy, and then the body is
/// never polled again. Feeding it from a task gives that stall a time limit.
pub fn watched(mut body: ReaperBody<Incoming>, stall_timeout: Duration) -> Watched {
    let (sender, frames) = mpsc::channel(1);
    tokio::spawn(async move {
        loop {
            let frame = tokio::select! {
                frame = body.frame() => frame,
                () = sender.closed() => return,
            };
            let is_last = !matches!(frame, Some(Ok(_)));
            if sender.send_timeout(frame, stall_timeout).await.is_err() || is_last {
                return;
            }
        }
    });
    Watched(frames)
}

pub struct Watched(mpsc::Receiver<Option<hyper::Result<Frame<Bytes>>>>);

impl Body for Watched {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.0.poll_recv(context).map(|received| match received {
            Some(frame) => frame.map(|frame| frame.map_err(io::Error::other)),
            // Not a clean end: the client must not take a part for the whole.
            None => Some(Err(io::ErrorKind::TimedOut.into())),
        })
    }
}
