//! What the layer adds to a request on an awake app, over the bare inner service.

#![allow(clippy::unwrap_used, reason = "a benchmark")]

use std::{
    alloc::System,
    cell::Cell,
    convert::Infallible,
    future::{Ready, ready},
    hint::black_box,
    pin::pin,
    sync::Barrier,
    task::{Context, Waker},
    time::Instant,
};

use http::{Request, Response};
use reaper_clevercloud::simulator::App;
use reaper_core::{Reaper, RouteId, store::MemoryStore};
use reaper_tests::{is_selected, secs, site::Platform};
use reaper_tower::ReaperLayer;
use serde_json::{Value, json};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tower::{Layer, Service, service_fn};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const REQUESTS: u32 = 20_000;
const ROUNDS: usize = 500;
const BROWSER: &[(&str, &str)] = &[
    ("host", "staging.shop.example.com"),
    (
        "user-agent",
        "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/156.0.0.0 Safari/537.36",
    ),
    ("accept", "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"),
    ("accept-encoding", "gzip, deflate, br"),
    ("accept-language", "fr-FR,fr;q=0.9,en;q=0.8"),
    ("cookie", "session=8f14e45fceea167a5a36dedd4bea2543"),
    ("referer", "https://staging.shop.example.com/"),
    ("sec-fetch-dest", "document"),
    ("sec-fetch-mode", "navigate"),
    ("sec-fetch-site", "same-origin"),
    ("x-forwarded-for", "192.0.2.7"),
    ("x-forwarded-proto", "https"),
];

const CRAWLER: &[(&str, &str)] = &[
    ("host", "staging.shop.example.com"),
    ("user-agent", "Mozilla/5.0 (compatible; ExampleBot/2.1; +https://bot.example/about)"),
    ("accept", "text/html,*/*;q=0.8"),
    ("accept-encoding", "gzip"),
    ("x-forwarded-for", "192.0.2.7"),
    ("x-forwarded-proto", "https"),
];

/// Who sends the requests that are timed.
#[derive(Clone, Copy)]
struct Sender {
    name: &'static str,
    headers: &'static [(&'static str, &'static str)],
}

thread_local! {
    /// The inner service hands its request back here, so that building one is not measured.
    static REQUEST: Cell<Option<Request<()>>> = const { Cell::new(None) };
}

fn inner(request: Request<()>) -> Ready<Result<Response<()>, Infallible>> {
    REQUEST.set(Some(request));
    ready(Ok(Response::new(())))
}

/// Nanoseconds and allocations for each request.
fn measure(
    service: &(impl Service<Request<()>> + Clone),
    route: &str,
    sender: Sender,
) -> (f64, f64) {
    let request =
        Request::get("/catalogue/shoes?page=2").extension(route.parse::<RouteId>().unwrap());
    REQUEST.set(
        sender
            .headers
            .iter()
            .fold(request, |request, &(name, value)| request.header(name, value))
            .body(())
            .ok(),
    );
    let mut service = service.clone();
    let context = &mut Context::from_waker(Waker::noop());
    let region = Region::new(ALLOCATOR);
    let began = Instant::now();
    for _ in 0..REQUESTS {
        _ = service.poll_ready(context);
        let mut response = pin!(service.call(black_box(REQUEST.take().unwrap()))).poll(context);
        assert!(black_box(&mut response).is_ready());
    }
    (
        began.elapsed().as_nanos() as f64 / f64::from(REQUESTS),
        region.change().allocations as f64 / f64::from(REQUESTS),
    )
}

/// The first decile. Other work on a shared machine only ever adds time.
fn undisturbed(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 10]
}

fn filters(count: usize) -> Value {
    let agents = [
        "UptimeRobot|Pingdom",
        "StatusCake",
        "kube-probe/",
        "(?i)datadog",
        "Better Uptime",
        "^Prometheus/",
        "Site24x7",
        "Zabbix",
        "NewRelicPinger",
        "GoogleHC",
    ];
    let paths = [
        "^/health$",
        "^/healthz$",
        "^/ready$",
        "^/metrics",
        "^/ping$",
        r"^/robots\.txt$",
        r"^/favicon\.ico$",
        "^/status/[0-9]+$",
        "^/actuator/",
        r"^/\.well-known/",
    ];
    let pairs = paths
        .into_iter()
        .zip(agents)
        .flat_map(|(path, agent)| [("path", path), ("user_agent", agent)]);
    pairs.take(count).map(|(source, regex)| json!({ "source": source, "regex": regex })).collect()
}

/// One thread, so that the reaper's task rests, and allocates nothing, while requests are timed.
#[tokio::main(flavor = "current_thread")]
async fn main() {
    if !is_selected("layer") {
        return;
    }
    let platform = Platform::new().await;
    let app = platform.add(App::named("shop"));
    let (reaper, task) =
        Reaper::builder().leader(platform.client().unwrap(), MemoryStore::default());
    tokio::spawn(task);
    let route = |count| json!({ "id": format!("shop-{count}"), "reaper": { "app_id": app, "monitoring_filters": filters(count) } });
    assert_eq!(
        reaper.declare([0, 2, 20].map(|count| serde_json::from_value(route(count)).unwrap())),
        []
    );
    tokio::time::sleep(secs(1)).await;

    println!(
        "\n| The layer | ns added, one thread | two threads on one app | allocations |\n|---|---|---|---|"
    );
    let browser = Sender { name: "a browser", headers: BROWSER };
    let lone_crawler = Sender { name: "a crawler, on an app that nobody uses", headers: CRAWLER };
    let crawler = Sender { name: "a crawler, on an app in use", ..lone_crawler };
    // The reaper's task rests, so from the first browser on, the app stays in use.
    let cases = [
        (lone_crawler, 0, false),
        (browser, 0, false),
        (browser, 0, true),
        (browser, 2, false),
        (browser, 20, false),
        (crawler, 0, false),
    ];
    for (sender, count, by_extension) in cases {
        let id = format!("shop-{count}");
        let layer = if by_extension {
            ReaperLayer::by_extension(&reaper)
        } else {
            ReaperLayer::for_route(&reaper, id.parse().unwrap())
        };
        let bare = service_fn(inner);
        let layered = layer.layer(service_fn(inner));
        // Both threads time the same service at the same moment, or they would not contend.
        let added = |in_step: &Barrier| {
            let together = |time: &dyn Fn() -> f64| (in_step.wait(), time()).1;
            let round = |_| {
                (
                    together(&|| measure(&layered, &id, sender).0),
                    together(&|| measure(&bare, &id, sender).0),
                )
            };
            let (with, without) = (0..ROUNDS).map(round).unzip();
            undisturbed(with) - undisturbed(without)
        };
        let alone = added(&Barrier::new(1));
        let pair = Barrier::new(2);
        let paired = std::thread::scope(|scope| {
            let other = scope.spawn(|| added(&pair));
            added(&pair).max(other.join().unwrap())
        });
        let how = if by_extension { ", route from an extension" } else { "" };
        println!(
            "| {}, {count} filters{how} | {alone:.0} | {paired:.0} | {:.3} |",
            sender.name,
            measure(&layered, &id, sender).1
        );
    }
}
