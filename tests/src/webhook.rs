//! A server that keeps the alerts that are posted to it.

use std::sync::Arc;

use axum::{Json, Router, routing::post};
use parking_lot::Mutex;
use serde_json::Value;

use crate::until;

pub struct Webhook {
    pub url: String,
    posts: Arc<Mutex<Vec<Value>>>,
}

impl Webhook {
    pub async fn start() -> Self {
        let posts = Arc::<Mutex<Vec<Value>>>::default();
        let received = posts.clone();
        let keep = async move |Json(body): Json<Value>| received.lock().push(body);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().route("/", post(keep))).into_future());
        Self { url, posts }
    }

    pub fn posts(&self) -> Vec<Value> {
        self.posts.lock().clone()
    }

    pub fn kinds(&self) -> Vec<Value> {
        self.posts().iter().map(|post| post["kind"].clone()).collect()
    }

    /// Waits until exactly these kinds have come.
    pub async fn gets(&self, kinds: &[&str]) {
        until(&format!("the alerts are {kinds:?}"), async || self.posts().len() >= kinds.len())
            .await;
        assert_eq!(self.kinds(), kinds);
    }
}
