//! What every proxy with the reaper in it must do: the gateway, the layer and the pingora example.

use std::time::Instant;

use futures_util::{SinkExt, StreamExt, future::join_all};
use reqwest::{Client, Method, RequestBuilder, Response, redirect};
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_tungstenite::{WebSocketStream, tungstenite::Message};

use crate::{
    secs,
    site::{HOME, Platform, Site},
    until,
};

/// The public side of a proxy.
#[derive(Clone)]
pub struct Front {
    pub port: u16,
    pub client: Client,
}

impl Front {
    pub fn on(port: u16) -> Self {
        let client = Client::builder()
            .tls_certs_only([])
            .redirect(redirect::Policy::none())
            .timeout(secs(60));
        Self { port, client: client.pool_max_idle_per_host(0).build().unwrap() }
    }

    /// For a browser.
    pub fn url(&self, site: &Site, path: &str) -> String {
        format!("http://{}:{}{path}", site.host(), self.port)
    }

    pub fn request(&self, method: Method, site: &Site, path: &str) -> RequestBuilder {
        self.client
            .request(method, format!("http://127.0.0.1:{}{path}", self.port))
            .header("host", site.host())
    }

    pub async fn get(&self, site: &Site, path: &str) -> Response {
        self.get_with(site, path, ("accept", "*/*")).await
    }

    pub async fn get_with(&self, site: &Site, path: &str, (name, value): (&str, &str)) -> Response {
        self.request(Method::GET, site, path).header(name, value).send().await.unwrap()
    }

    pub async fn serves(&self, site: &Site) {
        let response = self.get(site, "/").await;
        assert_eq!(
            (response.status().as_u16(), response.text().await.unwrap().as_str()),
            (200, HOME)
        );
    }

    pub async fn status(&self, site: &Site) -> String {
        let reply: Option<Value> =
            self.get_with(site, "/", ("CleverCloud-Reaper", "Status")).await.json().await.ok();
        reply.and_then(|reply| Some(reply["status"].as_str()?.to_owned())).unwrap_or_default()
    }

    pub async fn reaches(&self, site: &Site, status: &str) {
        until(&format!("{} is {status}", site.name), async || self.status(site).await == status)
            .await;
    }

    pub async fn connect(&self) -> TcpStream {
        TcpStream::connect(("127.0.0.1", self.port)).await.unwrap()
    }

    /// Sends these bytes, and reads until the connection is closed.
    pub async fn raw(&self, request: &str) -> String {
        let mut connection = self.connect().await;
        let mut response = Vec::new();
        _ = connection.write_all(request.as_bytes()).await;
        _ = connection.read_to_end(&mut response).await;
        String::from_utf8(response).unwrap()
    }

    /// How the app describes a `GET` with these header lines.
    pub async fn echo(&self, target: &str, headers: &str) -> Value {
        let request = format!("GET {target} HTTP/1.1\r\nconnection: close\r\n{headers}\r\n\r\n");
        serde_json::from_str(self.raw(&request).await.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    pub async fn websocket(&self, site: &Site) -> WebSocketStream<TcpStream> {
        tokio_tungstenite::client_async(
            format!("ws://{}/socket", site.host()),
            self.connect().await,
        )
        .await
        .unwrap()
        .0
    }
}

/// Each case takes a running app whose grace period is two seconds.
pub async fn an_idle_app_sleeps_and_a_burst_wakes_it_once(
    front: &Front,
    platform: &Platform,
    site: &Site,
) {
    front.reaches(site, "Down").await;
    assert_eq!(platform.counts(site), (0, 1));
    join_all((0..200).map(|_| front.serves(site))).await;
    assert_eq!(platform.counts(site).0, 1);
}

pub async fn a_browser_gets_the_page_and_its_script_does_not(
    front: &Front,
    _: &Platform,
    site: &Site,
) {
    front.reaches(site, "Down").await;
    let page = front.get_with(site, "/", ("accept", "text/html,*/*;q=0.8")).await;
    let header = |name| page.headers()[name].to_str().unwrap();
    assert_eq!(page.status(), 503);
    assert_eq!(
        ["cache-control", "retry-after", "clevercloud-reaper-status"].map(header),
        ["no-store", "30", "Down"]
    );
    assert!(page.text().await.unwrap().contains("is waking up"));
    let script = front.get(site, "/app.js").await;
    assert_eq!(script.json::<Value>().await.unwrap()["uri"], "/app.js");
}

pub async fn a_long_stream_is_not_cut(front: &Front, platform: &Platform, site: &Site) {
    let mut chunks = front.get(site, "/ticks/26").await.bytes_stream();
    let mut length = 0;
    let mut pieces = 0;
    while let Some(chunk) = chunks.next().await {
        length += chunk.unwrap().len();
        pieces += 1;
    }
    assert_eq!(length, 26 * "data: tick\n\n".len());
    assert!(pieces > 13, "the events came in {pieces} lumps");
    the_stop_comes_a_grace_period_later(platform, site).await;
}

pub async fn a_quiet_websocket_is_not_cut(front: &Front, platform: &Platform, site: &Site) {
    let mut socket = front.websocket(site).await;
    tokio::time::sleep(secs(7)).await;
    let message = Message::binary(vec![7; 300_000]);
    socket.send(message.clone()).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), message);
    drop(socket);
    the_stop_comes_a_grace_period_later(platform, site).await;
}

/// Call it as soon as the app's only request has ended.
pub async fn the_stop_comes_a_grace_period_later(platform: &Platform, site: &Site) {
    let ended = Instant::now();
    assert_eq!(platform.counts(site), (0, 0));
    platform.reaches(site, (0, 1)).await;
    // Less a little, for the time that the end took to get here.
    assert!(platform.commands(&site.id).stops[0] > ended + secs(3) / 2);
}

/// Writes a test for each case. `$start` takes the platform and the app, and gives a `Front` and
/// whatever keeps it running.
#[macro_export]
macro_rules! proxy_cases {
    ($start:path) => {
        $crate::proxy_cases!(
            $start;
            an_idle_app_sleeps_and_a_burst_wakes_it_once,
            a_browser_gets_the_page_and_its_script_does_not,
            a_long_stream_is_not_cut,
            a_quiet_websocket_is_not_cut
        );
    };
    ($start:path; $($case:ident),+) => {$(
        #[tokio::test]
        async fn $case() {
            let platform = $crate::site::Platform::new().await;
            let site = platform.site(reaper_clevercloud::simulator::App::named("shop")).await;
            let (front, _running) = $start(&platform, &site).await;
            $crate::cases::$case(&front, &platform, &site).await;
        }
    )+};
}
