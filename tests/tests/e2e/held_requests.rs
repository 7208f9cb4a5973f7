//! Held requests whose senders leave: webhooks arrive all the same, and the others free their place.

use std::sync::Arc;

use axum::{Router, body::Body, routing::post};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use reaper_core::{Reaper, Route, Settings, store::MemoryStore};
use reaper_tests::{cases::Front, site};
use reaper_tower::ReaperLayer;

use crate::prelude::*;

const EVENT: &str = "x-github-event: push\r\n";

/// The length of each body that reached the app; `None` for one that was cut.
type Received = Arc<Mutex<Vec<Option<usize>>>>;

fn recorder() -> (Router, Received) {
    let received = Received::default();
    let log = received.clone();
    let record = async move |body: Body| {
        let length = body.collect().await.ok().map(|body| body.to_bytes().len());
        log.lock().push(length);
    };
    (site::router().route("/hook", post(record)), received)
}

async fn asleep(app: App, tuning: Value) -> (Platform, Site, Gateway, Received) {
    let platform = Platform::new().await;
    let (router, received) = recorder();
    let site = platform.site_serving(app.stopped(), router).await;
    let config = json!({ "routes": [site.route(patient())], "tuning": tuning });
    let gateway = Gateway::start(&platform, config).await;
    gateway.reaches(&site, "Down").await;
    (platform, site, gateway, received)
}

fn slow(seconds: u64) -> App {
    App { boot_time: secs(seconds), ..shop() }
}

async fn post_and_leave(front: &Front, headers: &str, declared: usize, sent: usize) {
    let head = format!(
        "POST /hook HTTP/1.1\r\nhost: shop.test\r\n{headers}content-length: {declared}\r\n\r\n"
    );
    let mut connection = front.connect().await;
    connection.write_all((head + &"x".repeat(sent)).as_bytes()).await.unwrap();
    sleep(secs(1) / 4).await;
}

#[tokio::test]
async fn webhooks_arrive_whole_once_and_in_order_after_their_senders_have_left() {
    let (_platform, _, gateway, received) = asleep(slow(7), json!({ "max_hold": 4 })).await;
    for length in [1 << 20, 0, 300, 2] {
        post_and_leave(&gateway, EVENT, length, length).await;
    }
    post_and_leave(&gateway, EVENT, 10, 5).await;
    gateway.process.says("its body was cut").await;
    until("they have arrived", async || received.lock().len() >= 4).await;
    sleep(secs(1)).await;
    assert_eq!(*received.lock(), [1 << 20, 0, 300, 2].map(Some));
}

#[tokio::test]
async fn a_webhook_that_the_reaper_has_answered_is_not_delivered() {
    let (_platform, site, gateway, received) = asleep(slow(5), json!({ "max_hold": 1 })).await;
    let send = async |body| {
        let request =
            gateway.request(Method::POST, &site, "/hook").header("x-gitlab-event", "Push");
        request.body(body).send().await.unwrap().status()
    };
    assert_eq!(send("first").await, 504);
    gateway.process.says("delivered late is dropped").await;
    gateway.reaches(&site, "Up").await;
    assert_eq!(send("second").await, 200);
    assert_eq!(*received.lock(), [Some(6)]);
}

#[tokio::test]
async fn a_webhook_is_dropped_when_the_start_fails() {
    let (_platform, _, gateway, received) =
        asleep(App { broken: true, ..slow(2) }, json!({})).await;
    post_and_leave(&gateway, EVENT, 3, 3).await;
    gateway.process.says("is dropped route=shop cause=Failed").await;
    assert_eq!(*received.lock(), []);
}

#[tokio::test]
async fn other_callers_that_leave_free_their_place_and_deliver_nothing() {
    let (_platform, site, gateway, received) = asleep(slow(5), json!({ "max_held": 1 })).await;
    for (declared, sent) in [(10_000, 10_000), (64 << 10, 64 << 10), (10_000, 9_999)] {
        post_and_leave(&gateway, "", declared, sent).await;
        gateway.shows(&site, "held", 0).await;
    }
    let patient_caller = gateway.request(Method::POST, &site, "/hook").body(vec![7; 200_000]);
    assert_eq!(patient_caller.send().await.unwrap().status(), 200);
    assert_eq!(*received.lock(), [Some(200_000)]);
}

#[tokio::test]
async fn a_body_of_unknown_length_that_outgrows_the_room_arrives_whole() {
    let (_platform, site, gateway, _) = asleep(slow(2), json!({})).await;
    let body: Vec<u8> = (0..300_000_u32).map(|index| (index % 251) as u8).collect();
    let chunks: Vec<_> =
        body.chunks(7000).map(|chunk| Ok::<_, std::io::Error>(chunk.to_vec())).collect();
    let stream = reqwest::Body::wrap_stream(futures_util::stream::iter(chunks));
    let response = gateway.request(Method::PUT, &site, "/echo").body(stream).send().await;
    assert_eq!(response.unwrap().json::<Value>().await.unwrap()["sum"], site::checksum(&body));
}

#[tokio::test]
async fn the_layer_delivers_late_too() {
    let platform = Platform::new().await;
    let app = platform.add(slow(3).stopped());
    let (reaper, task) =
        Reaper::builder().leader(platform.client().unwrap(), MemoryStore::default());
    tokio::spawn(task);
    let settings =
        Settings { app_id: Some(app.clone()), ready_delay: secs(0), ..Settings::default() };
    assert_eq!(reaper.declare([Route::new("shop".parse().unwrap()).managed(settings)]), []);
    let (router, received) = recorder();
    let layer = ReaperLayer::for_route(&reaper, "shop".parse().unwrap()).reading_bodies(Body::new);
    let front = Front::on(site::serve(router.layer(layer)).await);
    let admin = reaper.admin(reaper_core::admin::Caller::host()).unwrap();
    until("it sleeps", async || admin.app(&app).is_ok_and(|app| app.status.is_asleep())).await;
    post_and_leave(&front, "", 20_000, 20_000).await;
    post_and_leave(&front, EVENT, 30_000, 30_000).await;
    assert_eq!(*received.lock(), []);
    until("it has arrived", async || !received.lock().is_empty()).await;
    assert_eq!(*received.lock(), [Some(30_000)]);
}

#[tokio::test]
async fn a_wait_for_a_wake_ends_by_max_hold() {
    let (_platform, site, gateway, _) = asleep(slow(600), json!({ "max_hold": 1 })).await;
    assert_eq!(gateway.act(&site, "_wake?wait=true").await.0, 504);
}
