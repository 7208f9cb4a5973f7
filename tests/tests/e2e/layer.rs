//! The tower layer, around inner services that know nothing of the reaper.

use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Waker},
};

use axum::{
    body::Body,
    http::{Request, Response},
    routing::any,
};
use futures_util::future::join_all;
use parking_lot::Mutex;
use reaper_core::{
    Admission, Options, Reaper, ReplyKind, Route, RouteId, Settings, Status, Tuning, admin::Caller,
    store::MemoryStore,
};
use reaper_tests::{browser::Browser, cases::Front, site};
use reaper_tower::{Gate, Outcome, ReaperLayer};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};

use crate::prelude::*;

async fn reaper(platform: &Platform, routes: &[Value], tuning: Tuning) -> Reaper {
    let (reaper, task) = Reaper::builder()
        .options(Options { tuning, ..Options::default() })
        .leader(platform.client().unwrap(), MemoryStore::default());
    tokio::spawn(task);
    assert_eq!(
        reaper.declare(routes.iter().map(|route| serde_json::from_value(route.clone()).unwrap())),
        []
    );
    let admin = reaper.admin(Caller::host()).unwrap();
    let is_known = |apps: Vec<reaper_core::admin::App>| {
        !apps.is_empty() && apps.iter().all(|app| app.status != Status::WaitingForInit)
    };
    until("the apps are known", async || admin.apps().is_ok_and(is_known)).await;
    sleep(secs(1) / 10).await;
    reaper
}

/// The app's own router stands in for anyone's proxy, WebSockets included.
async fn start(platform: &Platform, site: &Site) -> (Front, ()) {
    let reaper = reaper(platform, &[site.route(json!({}))], Tuning::default()).await;
    let router = site::router().route("/panic", any(async || -> () { panic!("on purpose") }));
    let router = router.layer(ReaperLayer::for_route(&reaper, "shop".parse().unwrap()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let front = Front::on(listener.local_addr().unwrap().port());
    tokio::spawn(axum::serve(listener, router).into_future());
    (front, ())
}

reaper_tests::proxy_cases!(start);

#[tokio::test]
async fn a_browser_gets_in_under_a_policy_that_blocks_the_pages_script_and_image() {
    let browser = Browser::open(false).await;
    let platform = Platform::new().await;
    let site = platform.site(shop().stopped()).await;
    let reaper = reaper(&platform, &[site.route(patient())], Tuning::default()).await;
    let forbid = async |response: Response<Body>| {
        ([("content-security-policy", "default-src 'none'")], response)
    };
    let router = site::router()
        .layer(ReaperLayer::for_route(&reaper, "shop".parse().unwrap()))
        .layer(axum::middleware::map_response(forbid));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}:{}/", site.host(), listener.local_addr().unwrap().port());
    tokio::spawn(axum::serve(listener, router).into_future());
    browser.goto(&url).await.unwrap();
    browser.sees("#app", "Hello from the app").await;
    assert_eq!(platform.counts(&site), (1, 0));
}

fn to(route: &str, rank: usize) -> Request<usize> {
    Request::builder().extension(route.parse::<RouteId>().unwrap()).body(rank).unwrap()
}

#[tokio::test]
async fn a_panic_an_abort_and_a_refused_upgrade_leak_no_count() {
    let platform = Platform::new().await;
    let site = platform.site(shop()).await;
    let (front, ()) = start(&platform, &site).await;
    assert!(front.request(Method::GET, &site, "/panic").send().await.is_err());
    drop(front.get(&site, "/ticks/1000").await);
    let mut kept_open = front.connect().await;
    kept_open
        .write_all(
            b"GET / HTTP/1.1\r\nhost: shop.test\r\nconnection: upgrade\r\nupgrade: other\r\n\r\n",
        )
        .await
        .unwrap();
    platform.reaches(&site, (0, 1)).await;
}

#[tokio::test]
async fn held_requests_pin_no_permit_and_go_in_order_of_arrival() {
    let platform = Platform::new().await;
    let asleep = platform.site(App::named("asleep").stopped()).await;
    let awake = platform.site(App::named("awake")).await;
    let reaper =
        reaper(&platform, &[asleep.route(patient()), awake.route(patient())], Tuning::default())
            .await;
    let served = Arc::new(Mutex::new(Vec::new()));
    let log = served.clone();
    let inner = service_fn(move |request: Request<usize>| {
        log.lock().push(*request.body());
        async { Ok::<_, Infallible>(Response::new(Body::empty())) }
    });
    let mut service = ServiceBuilder::new()
        .layer(ReaperLayer::by_extension(&reaper))
        .concurrency_limit(1)
        .service(inner);
    let mut held = Vec::new();
    for rank in 1..=100 {
        held.push(tokio::spawn(service.ready().await.unwrap().call(to("asleep", rank))));
    }
    let straight = service.clone().oneshot(to("awake", 0)).await.unwrap();
    assert_eq!(straight.extensions().get::<Outcome>(), None);
    for response in join_all(held).await {
        let outcome = response.unwrap().unwrap().extensions().get::<Outcome>().unwrap().clone();
        assert_eq!(
            (outcome.app, outcome.answer, outcome.held.is_zero()),
            (asleep.id.clone(), None, false)
        );
    }
    assert_eq!(*served.lock(), (0..=100).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_node_holds_ten_times_what_one_app_may_and_for_no_longer_than_max_hold() {
    let platform = Platform::new().await;
    let sleeper = |number| {
        platform.site(App { boot_time: secs(600), ..App::named(&format!("app{number}")).stopped() })
    };
    let routes: Vec<_> =
        join_all((0..11).map(sleeper)).await.iter().map(|site| site.route(patient())).collect();
    let reaper = reaper(
        &platform,
        &routes,
        Tuning { max_held: 1, max_hold: Some(secs(1)), ..Tuning::default() },
    )
    .await;
    let inner = service_fn(async |_| Ok::<_, Infallible>(Response::new(Body::empty())));
    let mut service = ReaperLayer::by_extension(&reaper).layer(inner);
    assert!(service.poll_ready(&mut Context::from_waker(Waker::noop())).is_ready());
    let responses =
        join_all((0..11).map(|number| service.call(to(&format!("app{number}"), 0)))).await;
    let answers: Vec<_> = responses
        .into_iter()
        .map(|r| r.unwrap().extensions().get::<Outcome>().unwrap().answer.unwrap())
        .collect();
    assert_eq!(answers, [[ReplyKind::TimedOut; 10].as_slice(), &[ReplyKind::Unavailable]].concat());
}

#[tokio::test]
async fn a_bad_route_is_refused_on_its_own_and_keeps_its_last_good_version() {
    let platform = Platform::new().await;
    let site = platform.site(shop()).await;
    let reaper = reaper(&platform, &[site.route(patient())], Tuning::default()).await;
    let route = |id: &str| Route::new(id.parse().unwrap());
    let bad = route("shop").managed(Settings { grace_period: secs(0), ..Settings::default() });
    let refused: Vec<_> =
        reaper.declare([bad, route("new"), route("new")]).iter().map(ToString::to_string).collect();
    assert_eq!(
        refused,
        [
            "route `shop`: reaper.config.grace_period: expected at least 1 second, found 0",
            "route `new`: id: another route has this id"
        ]
    );
    let table = reaper.routes();
    assert_eq!((table.get("shop").unwrap().app(), table.iter().count()), (Some(&site.id), 2));
}

#[tokio::test]
async fn a_host_with_its_own_table_hears_of_a_new_route_and_passes_its_gate() {
    let platform = Platform::new().await;
    let site = platform.site(shop().stopped()).await;
    let route = site.route(patient());
    let reaper = reaper(&platform, std::slice::from_ref(&route), Tuning::default()).await;
    let known = reaper.routes();
    let alias = Site { name: "alias".to_owned(), ..site.clone() }.route(patient());
    assert_eq!(reaper.declare([route, alias].map(|it| serde_json::from_value(it).unwrap())), []);
    let table = reaper.routes_after(&known).await;
    let alias = table.get("alias").unwrap();
    let (head, ()) = Request::new(()).into_parts();
    assert!(matches!(alias.admit(&head.method, &head.uri, &head.headers), Admission::Hold(_)));
    assert!(Gate::pass_to(alias, &head).await.unwrap().is_counted());
    assert_eq!(platform.counts(&site), (1, 0));
}
