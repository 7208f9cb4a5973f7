//! Following an upgraded connection through an inner service that knows nothing of the reaper.
//!
//! The response body ends at the 101, long before a WebSocket does. So the layer keeps the
//! request's `OnUpgrade`, gives the inner service a stand-in at the far end of a pipe, and copies
//! between the two while it holds the visit. Only a hyper connection can make an `OnUpgrade`,
//! hence the little exchange of HTTP over the pipe.

use std::{io, sync::Mutex};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body_util::Empty;
use hyper::{server::conn::http1, service::service_fn, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use reaper_core::Visit;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::oneshot,
};

const PIPE_SIZE: usize = 64 * 1024;
const OPENING: &[u8] = b"GET / HTTP/1.1\r\nconnection: upgrade\r\nupgrade: pipe\r\n\r\n";

/// Waits to hear whether the inner service accepts the upgrade.
pub(crate) struct Bridge {
    accepted: Option<oneshot::Sender<Visit>>,
    is_connect: bool,
}

impl Bridge {
    /// Keeps the visit if the response begins an upgrade, and gives back what the body should hold.
    pub fn take_over(self, status: StatusCode, visit: Visit) -> Visit {
        let upgrades =
            status == StatusCode::SWITCHING_PROTOCOLS || self.is_connect && status.is_success();
        match self.accepted.filter(|_| upgrades) {
            Some(accepted) => accepted.send(visit).err().unwrap_or(Visit::UNCOUNTED),
            None => visit,
        }
    }
}

pub(crate) fn intercept<B>(
    mut request: Request<B>,
    visit: &Visit,
) -> impl Future<Output = (Request<B>, Bridge)> + use<B> {
    let real = visit.is_counted().then(|| request.extensions_mut().remove::<OnUpgrade>()).flatten();
    async move {
        let mut bridge = Bridge { accepted: None, is_connect: request.method() == Method::CONNECT };
        if let Some(real) = real {
            let (hand_over, stand_in) = oneshot::channel();
            let (accepted, visit) = oneshot::channel();
            tokio::spawn(span(real, hand_over, visit));
            if let Ok(stand_in) = stand_in.await {
                request.extensions_mut().insert(stand_in);
                bridge.accepted = Some(accepted);
            }
        }
        (request, bridge)
    }
}

async fn span(
    real: OnUpgrade,
    hand_over: oneshot::Sender<OnUpgrade>,
    visit: oneshot::Receiver<Visit>,
) {
    let (mut near, far) = tokio::io::duplex(PIPE_SIZE);
    let (confirm, confirmed) = oneshot::channel::<()>();
    let once = Mutex::new(Some((hand_over, confirmed)));
    let service = service_fn(move |request| {
        let taken = once.lock().ok().and_then(|mut once| once.take());
        async move {
            let (hand_over, confirmed) =
                taken.ok_or_else(|| io::Error::other("a second request"))?;
            _ = hand_over.send(hyper::upgrade::on(request));
            // The stand-in succeeds only if the real upgrade does.
            confirmed.await.map_err(io::Error::other)?;
            Response::builder()
                .status(StatusCode::SWITCHING_PROTOCOLS)
                .body(Empty::<Bytes>::new())
                .map_err(io::Error::other)
        }
    });
    let serve = http1::Builder::new().serve_connection(TokioIo::new(far), service).with_upgrades();
    let relay = async move {
        near.write_all(OPENING).await?;
        let visit = visit.await.map_err(io::Error::other)?;
        let client = real.await.map_err(io::Error::other)?;
        _ = confirm.send(());
        let mut near = BufReader::new(near);
        // Past the 101 that hyper wrote to the pipe, which ends with an empty line.
        while near.read_until(b'\n', &mut Vec::new()).await? > 2 {}
        crate::tunnel(TokioIo::new(client), near, visit).await
    };
    _ = tokio::join!(serve, relay);
}
