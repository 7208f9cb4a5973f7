//! A pingora proxy with the reaper's gate in front of one app.
//!
//! It reads `LISTEN`, `ROUTE` (a route as JSON) and `CLEVER_CLOUD_API_TOKEN`. With `UNGATED` set,
//! it is the same proxy without the reaper, to measure against.

use std::{net::ToSocketAddrs, sync::Mutex, time::Duration};

use anyhow::Context;
use async_trait::async_trait;
use pingora::{
    http::{RequestHeader, ResponseHeader},
    prelude::*,
    server::{ShutdownWatch, configuration::ServerConf},
    services::background::BackgroundService,
};
use reaper_clevercloud::CleverCloud;
use reaper_core::{Reaper, Route, RouteId, Target, Task};
use reaper_store_sqlite::SqliteStore;
use reaper_tower::{Gate, Visit};

/// How long open requests have to finish at a shutdown.
const GRACE: Duration = Duration::from_secs(30);

struct Proxy {
    gate: Option<Gate>,
    route: RouteId,
    target: Target,
    peer: HttpPeer,
}

#[async_trait]
impl ProxyHttp for Proxy {
    /// Pingora drops this when the response, or the upgraded connection, has ended.
    type CTX = Option<Visit>;

    fn new_ctx(&self) -> Self::CTX {
        None
    }

    async fn request_filter(&self, session: &mut Session, visit: &mut Self::CTX) -> Result<bool> {
        let Some(gate) = &self.gate else { return Ok(false) };
        // Or a client that stops reading would keep the app awake.
        session.set_write_timeout(Some(Duration::from_secs(60)));
        let verdict = tokio::select! {
            biased;
            verdict = gate.pass(self.route.as_str(), session.req_header()) => verdict,
            // Pingora does not drop a filter whose client has left, so watch for that. It cannot
            // be seen behind a body without reading it: such a request waits until its time-out.
            Err(left) = async { if session.is_body_done() { session.read_body_or_idle(true).await } else { Ok(None) } } => {
                return Err(left.into_down());
            }
        };
        match verdict {
            Ok(admitted) => *visit = Some(admitted),
            Err(answer) => {
                let (head, body) = answer.into_parts();
                session.write_response_header(Box::new(head.into()), false).await?;
                session.write_response_body(Some(body), true).await?;
            }
        }
        Ok(visit.is_none())
    }

    async fn upstream_peer(&self, _: &mut Session, _: &mut Self::CTX) -> Result<Box<HttpPeer>> {
        Ok(Box::new(self.peer.clone()))
    }

    async fn upstream_request_filter(
        &self,
        _: &mut Session,
        request: &mut RequestHeader,
        _: &mut Self::CTX,
    ) -> Result<()> {
        // The platform routes by Host.
        request.insert_header("host", self.target.authority().as_str())
    }

    async fn response_filter(
        &self,
        _: &mut Session,
        response: &mut ResponseHeader,
        visit: &mut Self::CTX,
    ) -> Result<()> {
        visit.iter().for_each(|visit| visit.saw(response.status, &response.headers));
        Ok(())
    }
}

/// The reaper's task, as a service of pingora's.
struct Engine(Reaper, Mutex<Option<Task>>);

#[async_trait]
impl BackgroundService for Engine {
    async fn start(&self, mut shutdown: ShutdownWatch) {
        self.1.lock().ok().and_then(|mut task| task.take()).map(tokio::spawn);
        _ = shutdown.changed().await;
        self.0.drain();
        tokio::time::sleep(GRACE).await;
        self.0.shutdown().await;
    }
}

fn main() -> anyhow::Result<()> {
    let variable = |name| std::env::var(name).with_context(|| format!("{name} is not set"));
    let route: Route = serde_json::from_str(&variable("ROUTE")?)?;
    let target = route.targets.first().context("the route has no target")?.clone();
    let host = target.authority().host();
    let is_tls = target.scheme() == "https";
    let port = target.authority().port_u16().unwrap_or(if is_tls { 443 } else { 80 });
    let address = (host, port).to_socket_addrs()?.next().context("the target has no address")?;
    let peer = HttpPeer::new(address, is_tls, host.to_owned());

    let (reaper, task) =
        Reaper::builder().leader(CleverCloud::from_env()?, SqliteStore::new("reaper.db"));
    let is_gated = variable("UNGATED").is_err();
    let proxy =
        Proxy { gate: is_gated.then(|| Gate::new(&reaper)), route: route.id.clone(), target, peer };
    anyhow::ensure!(reaper.declare(is_gated.then_some(route)).is_empty(), "the route was refused");

    let configuration =
        ServerConf { grace_period_seconds: Some(GRACE.as_secs() + 5), ..ServerConf::default() };
    let mut server = Server::new_with_opt_and_conf(None, configuration);
    server.bootstrap();
    let mut service = http_proxy_service(&server.configuration, proxy);
    service.add_tcp(&variable("LISTEN")?);
    server.add_service(service);
    server.add_service(background_service("reaper", Engine(reaper, Mutex::new(Some(task)))));
    server.run_forever()
}
