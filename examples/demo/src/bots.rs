//! Bots that keep calling on an app, and fail to wake it.

use std::time::Duration;

use axum::{body::Body, http::Request};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use reaper_core::header;

const PAUSE: Duration = Duration::from_secs(4);

/// What each is, what it asks for, and its user agent.
const BOTS: [(&str, &str, &str); 4] = [
    ("a crawler", "", "Mozilla/5.0 (compatible; ExampleBot/1.0; +https://bot.example)"),
    ("a scanner", ".env", "Go-http-client/1.1"),
    ("an uptime check", "", "Uptime-Kuma/1.23"),
    ("a fake browser", "", "Mozilla/5.0 (Windows NT 10.0; Win64; x64) Chrome/140.0"),
];

/// Runs for ever. It says so the first time that each bot finds the app asleep.
pub async fn pester(name: String, url: String) -> anyhow::Result<()> {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let mut is_told = [false; BOTS.len()];
    loop {
        for ((bot, path, user_agent), is_told) in BOTS.into_iter().zip(&mut is_told) {
            tokio::time::sleep(PAUSE).await;
            let request = Request::get(format!("{url}{path}"))
                .header("user-agent", user_agent)
                .header("accept", "text/html");
            let response = client.request(request.body(Body::empty())?).await?;
            let is_asleep = response.headers().get(header::STATUS).is_some_and(|is| is == "Down");
            if is_asleep && !std::mem::replace(is_told, true) {
                println!("{:8}  {name:<15} sleeps on: {bot} asked for /{path}", "");
            }
        }
    }
}
