//! Accepting connections, within limits, until told to stop.

use std::{
    convert::Infallible,
    error::Error,
    io,
    net::SocketAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use anyhow::Context;
use bytes::Bytes;
use futures_util::{
    StreamExt,
    future::{Either, select},
    stream::FuturesUnordered,
};
use http::{Request, Response};
use http_body::Body;
use hyper::{
    body::Incoming,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto::Builder,
};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    runtime::{self, Handle},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::seats::{Seat, Seats};

const FIRST_HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// Also how long an idle connection is kept.
const NEXT_HEAD_TIMEOUT: Duration = Duration::from_secs(75);
const MAX_HEAD_SIZE: u32 = 64 * 1024;
const STREAMS: u32 = 2000;
const STREAM_WINDOW: u32 = 64 * 1024;
/// Finds peers that vanish in the middle of a quiet stream.
pub const KEEPALIVE: Duration = Duration::from_secs(60);

pub fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket
        .bind(address)
        .and_then(|()| socket.listen(8192))
        .with_context(|| format!("cannot listen on {address}"))
}

/// A single-threaded runtime for each core. A request and its connection to the target then stay
/// on one thread, and none waits behind the reaper's own work.
pub fn one_runtime_per_core() -> io::Result<Vec<Handle>> {
    let start = |core| {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        thread::Builder::new()
            .name(format!("proxy-{core}"))
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(handle)
    };
    (0..thread::available_parallelism()?.get()).map(start).collect()
}

/// A new connection.
pub struct Accepted {
    pub address: SocketAddr,
    /// The index of the runtime that serves it.
    pub runtime: usize,
    pub seat: Seat,
}

#[derive(Clone)]
pub struct Servers {
    http: Arc<Builder<TokioExecutor>>,
    stall_timeout: Duration,
    closing: CancellationToken,
    tasks: TaskTracker,
}

impl Servers {
    pub fn new(stall_timeout: Duration) -> Self {
        let mut http = Builder::new(TokioExecutor::new());
        http.http1()
            .timer(TokioTimer::new())
            .header_read_timeout(NEXT_HEAD_TIMEOUT)
            .max_buf_size(MAX_HEAD_SIZE as usize);
        http.http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(KEEPALIVE)
            .max_header_list_size(MAX_HEAD_SIZE);
        // For the usual small response, one copy is cheaper than a vectored write.
        http.http1().writev(false);
        // A held request's body is not read. It must not use up the window of its whole connection.
        http.http2()
            .max_concurrent_streams(STREAMS)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(STREAMS * STREAM_WINDOW);
        Self {
            http: Arc::new(http),
            stall_timeout,
            closing: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    /// For work that outlives its request, and that a shutdown should wait for.
    pub fn tasks(&self) -> TaskTracker {
        self.tasks.clone()
    }

    /// Stops accepting, and waits for what is open to finish.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Deals up to `max_connections` out to the runtimes in turn.
    pub fn serve<S, B>(
        &self,
        listener: TcpListener,
        runtimes: Vec<Handle>,
        max_connections: usize,
        service_for: impl Fn(Accepted) -> S + Send + 'static,
    ) where
        S: Service<
                Request<Incoming>,
                Response = Response<B>,
                Error = Infallible,
                Future: Send + 'static,
            > + Send
            + Sync
            + 'static,
        B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        let this = self.clone();
        let seats = Arc::new(Seats::new(max_connections, &self.closing));
        self.tasks.spawn(async move {
            for (index, runtime) in runtimes.iter().enumerate().cycle() {
                let next = async {
                    let (stream, address) = listener.accept().await?;
                    let accepted = Accepted { address, runtime: index, seat: seats.take().await };
                    io::Result::Ok((stream.into_std()?, accepted))
                };
                let Some(next) = this.closing.run_until_cancelled(next).await else { return };
                match next {
                    Ok((stream, accepted)) => {
                        let seat = accepted.seat.clone();
                        let service = service_for(accepted);
                        let conversation =
                            this.clone().converse(stream, service, seats.clone(), seat);
                        this.tasks.spawn_on(conversation, runtime);
                    }
                    Err(error) => {
                        tracing::error!(%error, "cannot accept a connection");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        });
    }

    async fn converse<S, B>(
        self,
        stream: std::net::TcpStream,
        service: S,
        seats: Arc<Seats>,
        _seat: Seat,
    ) where
        S: Service<
                Request<Incoming>,
                Response = Response<B>,
                Error = Infallible,
                Future: Send + 'static,
            >,
        B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        let Ok(stream) = TcpStream::from_std(stream) else { return };
        _ = stream.set_nodelay(true);
        _ = SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE));
        // A peer that stops reading would otherwise keep its app awake for ever.
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(self.stall_timeout));
        let has_asked = AtomicBool::new(false);
        let service = service_fn(|request| {
            has_asked.store(true, Relaxed);
            service.call(request)
        });
        let mut connection =
            pin!(self.http.serve_connection_with_upgrades(TokioIo::new(Box::pin(stream)), service));
        // In a set of its own, it is polled when it is woken, and not again with every request.
        let mut ending = FuturesUnordered::from_iter([reason_to_end(&seats, &has_asked)]);
        let Either::Right((Some(Ending::AskedToLeave), _)) =
            select(connection.as_mut(), ending.next()).await
        else {
            return;
        };
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }
}

/// Why the gateway ends a connection.
enum Ending {
    NoFirstRequest,
    AskedToLeave,
}

async fn reason_to_end(seats: &Seats, has_asked: &AtomicBool) -> Ending {
    let is_silent = async {
        tokio::time::sleep(FIRST_HEAD_TIMEOUT).await;
        !has_asked.load(Relaxed)
    };
    tokio::select! {
        true = is_silent => Ending::NoFirstRequest,
        () = seats.asked_to_leave(|| has_asked.load(Relaxed)) => Ending::AskedToLeave,
    }
}
