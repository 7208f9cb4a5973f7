//! Holding a request while its body is read: to notice that its sender has left, and to deliver a
//! webhook all the same.

use std::future::pending;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body::Body;
use reaper_core::{Hold, Reply, Visit};
use tokio::sync::watch;

use crate::{
    read_ahead::{Extent, ReadAhead},
    reply,
};

/// What `forward` gave, or the answer to send instead.
type Served<T> = Result<T, Box<Response<Bytes>>>;

pub(crate) async fn serve<B, F>(
    hold: Box<Hold>,
    request: Request<B>,
    forward: impl FnOnce(Request<ReadAhead<B>>, Visit) -> F + Send + 'static,
) -> Served<F::Output>
where
    B: Body<Data = Bytes> + Send + Unpin + 'static,
    F: Future<Output: Send + 'static> + Send + 'static,
{
    let mut request = request.map(ReadAhead::new);
    let is_head = request.method() == Method::HEAD;
    let respond = move |reply: Box<Reply>| Box::new(reply::respond(&reply, is_head));
    let room = hold.body_room();
    if !hold.is_delivered_late() {
        let visit = tokio::select! {
            biased;
            Extent::Broken = request.body_mut().fill(room) => return Err(incomplete()),
            admitted = hold.wait() => admitted.map_err(respond)?,
        };
        return Ok(forward(request, visit).await);
    }

    // The server drops this future, and the receiver with it, when the sender leaves.
    let (sender_watch, _while_sender_waits) = watch::channel(());
    let delivery = tokio::spawn(async move {
        let lost = async {
            match request.body_mut().fill(room).await {
                Extent::Whole => pending().await,
                Extent::Part => sender_watch.closed().await,
                Extent::Broken => {}
            }
        };
        let (visit, turn) = tokio::select! {
            biased;
            () = lost => {
                tracing::warn!("a request that was to be delivered late is dropped: its sender left, and its body was cut or too large to keep");
                return Err(incomplete());
            }
            admitted = hold.wait_in_turn(|| sender_watch.is_closed()) => admitted.map_err(respond)?,
        };
        Ok(turn.run(forward(request, visit)).await)
    });
    delivery.await.unwrap_or_else(|_| Err(bare(StatusCode::INTERNAL_SERVER_ERROR)))
}

fn incomplete() -> Box<Response<Bytes>> {
    bare(StatusCode::BAD_REQUEST)
}

fn bare(status: StatusCode) -> Box<Response<Bytes>> {
    let mut response = Response::new(Bytes::new());
    *response.status_mut() = status;
    Box::new(response)
}
