//! The app behind the reaper, and the simulated platform that it runs on.

use std::{convert::Infallible, ops::Deref, time::Duration};

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, Request, WebSocketUpgrade},
    http::{HeaderMap, StatusCode, header},
    response::Html,
    routing::{any, get},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Full};
use reaper_clevercloud::simulator::{App, Quirks, Simulator};
use reaper_core::AppId;
use serde_json::{Map, Value, json};

use crate::until;

pub const HOME: &str = "<h1 id=app>Hello from the app</h1>";

pub fn router() -> Router {
    let lines = async |Path(count): Path<usize>| {
        let line = async |_| {
            tokio::time::sleep(Duration::from_millis(250)).await;
            Ok::<_, Infallible>("data: tick\n\n")
        };
        (
            [(header::CONTENT_TYPE, "text/event-stream")],
            Body::from_stream(stream::iter(0..count).then(line)),
        )
    };
    let endless = async || {
        Body::from_stream(stream::repeat(Ok::<_, Infallible>(Bytes::from(vec![0; 1 << 16]))))
    };
    let socket = async |upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async |mut socket| {
            while let Some(Ok(message)) = socket.recv().await {
                _ = socket.send(message).await;
            }
        })
    };
    let trailers = async || {
        let trailers = HeaderMap::from_iter([("checksum".parse().unwrap(), "42".parse().unwrap())]);
        let body = Full::new(Bytes::from("body")).with_trailers(async { Some(Ok(trailers)) });
        (
            [(header::TRAILER, "checksum")],
            Body::new(http_body_util::StreamBody::new(http_body_util::BodyStream::new(body))),
        )
    };
    let redirect = async |headers: HeaderMap| {
        let location = format!("http://{}/login?next=%2f", headers[header::HOST].to_str().unwrap());
        (
            StatusCode::FOUND,
            [
                (header::LOCATION, location),
                (header::SET_COOKIE, "a=1; Domain=127.0.0.1".to_owned()),
            ],
        )
    };
    Router::new()
        .route("/", get(Html(HOME)))
        .route("/ticks/{count}", get(lines))
        .route("/endless", get(endless))
        .route("/socket", any(socket))
        .route("/trailers", get(trailers))
        .route("/redirect", get(redirect))
        .fallback(echo)
}

/// Describes the request as the app received it.
async fn echo(request: Request) -> Result<Json<Value>, StatusCode> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(|_| StatusCode::BAD_REQUEST)?;
    let table = |headers: &HeaderMap| -> Map<_, _> {
        headers
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()))
            .collect()
    };
    let trailers = body.trailers().map(table);
    let body = body.to_bytes();
    Ok(Json(json!({
        "method": head.method.as_str(),
        "uri": head.uri.to_string(),
        "headers": table(&head.headers),
        "trailers": trailers,
        "length": body.len(),
        "sum": checksum(&body),
    })))
}

pub fn checksum(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |sum: u32, &byte| sum.wrapping_mul(31).wrapping_add(byte.into()))
}

/// Serves `router` on loopback, outside the simulator, and gives the port.
pub async fn serve(router: Router) -> u16 {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(axum::serve(listener, router).into_future());
    port
}

/// An app on the simulator.
#[derive(Clone)]
pub struct Site {
    pub name: String,
    pub id: AppId,
    pub url: String,
}

impl Site {
    /// A route on `<name>.test`, with these settings over a grace period of two seconds.
    pub fn route(&self, settings: Value) -> Value {
        let mut reaper = json!({ "app_id": self.id, "grace_period": 2, "ready_delay": 0 });
        crate::merge(&mut reaper, settings);
        json!({ "id": self.name, "domains": [self.host()], "targets": [self.url], "reaper": reaper })
    }

    pub fn host(&self) -> String {
        format!("{}.test", self.name)
    }
}

pub struct Platform(Simulator);

impl Platform {
    pub async fn new() -> Self {
        Self::with(Quirks::default()).await
    }

    pub async fn with(quirks: Quirks) -> Self {
        Self(Simulator::start(quirks).await.unwrap())
    }

    pub async fn site(&self, app: App) -> Site {
        self.site_serving(app, router()).await
    }

    pub async fn site_serving(&self, app: App, router: Router) -> Site {
        let name = app.name.clone();
        let id = self.add(app);
        Site { url: self.serve(&id, router).await.unwrap(), name, id }
    }

    /// How many starts and how many stops the API has carried out.
    pub fn counts(&self, site: &Site) -> (usize, usize) {
        let commands = self.commands(&site.id);
        (commands.starts.len(), commands.stops.len())
    }

    pub async fn reaches(&self, site: &Site, counts: (usize, usize)) {
        until(&format!("{} has had {counts:?} starts and stops", site.name), async || {
            self.counts(site) == counts
        })
        .await;
    }
}

impl Deref for Platform {
    type Target = Simulator;

    fn deref(&self) -> &Simulator {
        &self.0
    }
}
