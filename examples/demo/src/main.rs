//! The reaper in front of a simulated Clever Cloud, all on loopback, with nothing to configure.

mod apps;
mod bots;
mod past;

use std::time::Duration;

use anyhow::Context;
use axum::{Router, extract::Request, http::StatusCode};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use reaper_admin::{AdminRouter, Key, Keys};
use reaper_clevercloud::simulator::{ORGANISATION, Quirks, Simulator};
use reaper_core::{Currency, Event, Options, Reaper, Route, Tuning, admin::Caller, cloud::Cloud};
use reaper_tower::ReaperLayer;
use tokio::net::TcpListener;

const NOTICE: &str = "This is a demo: the cloud is simulated, and so is the past month in the charts and the history.";

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let simulator = Simulator::start(Quirks::default()).await?;
    let apps = apps::create(&simulator).await?;
    let cloud = simulator.client()?;
    let profiles = cloud.profiles(&ORGANISATION.parse()?).await?;
    let prices = cloud.prices("par", &Currency::default()).await?;
    let visited = apps.iter().map(|app| (app.route.clone(), app.visits_a_day)).collect();
    let store = tokio::task::spawn_blocking(|| past::live(visited, profiles, prices)).await??;

    let tuning = Tuning {
        sweep_interval: Duration::from_secs(5),
        report_interval: Duration::from_secs(1),
        ..Tuning::default()
    };
    let (reaper, task) =
        Reaper::builder().options(Options { tuning, ..Options::default() }).leader(cloud, store);
    anyhow::ensure!(reaper.declare(apps.iter().map(|app| app.route.clone())).is_empty());
    tokio::spawn(task);
    reaper.ready().await;
    // The simulator numbers its deployments afresh, so what the past knew of them is void.
    let admin = reaper.admin(Caller::super_admin("the demo, as the simulated past ends"))?;
    for app in admin.apps()? {
        admin.reset(&app.app_id).await?;
    }
    admin.set_kill_switch(false).await?;

    println!(
        "A simulated Clever Cloud runs these apps. Wait for one to fall asleep, then open it:\n"
    );
    let mut bots_target = None;
    for app in &apps {
        let url = serve(front(&reaper, &app.route)?).await?;
        println!("  {:<15} {url}  {}", app.route.name, app.about);
        bots_target.get_or_insert((app.route.name.clone(), url));
    }
    if let Some((name, url)) = bots_target {
        tokio::spawn(bots::pester(name, url));
    }
    let secret = format!("{:.12}", uuid::Uuid::new_v4().simple().to_string());
    let console = AdminRouter::new(&reaper, Keys::new([Key::super_admin("demo", secret.as_str())]))
        .with_notice(NOTICE);
    println!(
        "\n  {:<15} {}  sign in as demo, password {secret}\n",
        "the console",
        serve(console.router()).await?
    );

    let mut events = admin.events()?;
    while let Some(event) = events.next().await {
        if let Event::Transition(change) = event {
            let name = change.app.name.unwrap_or_default();
            let transition = change.transition;
            let time = transition.at.local(admin.options().timezone).format("%H:%M:%S");
            println!("{time}  {name:<15} {:<19} {}", transition.to, transition.cause);
        }
    }
    Ok(())
}

/// The smallest of proxies, with the reaper's layer on it.
fn front(reaper: &Reaper, route: &Route) -> anyhow::Result<Router> {
    let target = route.targets.first().context("a target")?.clone();
    let client = Client::builder(TokioExecutor::new()).build_http();
    let forward = async move |mut request: Request| {
        *request.uri_mut() = target.locate(request.uri()).map_err(|_| StatusCode::BAD_REQUEST)?;
        client.request(request).await.map_err(|_| StatusCode::BAD_GATEWAY)
    };
    Ok(Router::new().fallback(forward).layer(ReaperLayer::for_route(reaper, route.id.clone())))
}

async fn serve(router: Router) -> anyhow::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(url)
}
