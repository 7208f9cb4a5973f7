//! Requests: some brief, some that stream, some whose caller leaves, some from a browser.

use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method, Uri, header::ACCEPT};
use reaper_core::Reaper;
use tokio::time::{sleep, timeout};

use crate::{
    judge::VisitId,
    secs,
    world::{Shared, World},
};

pub struct Visitor {
    app: usize,
    life: usize,
    /// How long it waits for an answer.
    patience: Duration,
    /// How long its response takes.
    length: Duration,
    headers: HeaderMap,
}

impl Visitor {
    pub fn new(app: usize, life: usize, world: &mut World) -> Self {
        let length = if world.chance(0.2) { world.millis(0..40_000) } else { world.millis(0..200) };
        let patience = if world.chance(0.2) { world.millis(0..5000) } else { secs(600) };
        let mut headers = HeaderMap::new();
        if world.chance(0.2) {
            headers.insert(ACCEPT, HeaderValue::from_static("text/html"));
        }
        Self { app, life, patience, length, headers }
    }

    pub async fn visit(self, reaper: Reaper, shared: Shared) {
        let Self { app, life, length, .. } = self;
        let Some(route) = reaper.routes().get(&app.to_string()).cloned() else { return };
        let is_managed = route.app().is_some();
        let arrived = shared.lock().now();
        let admission = route.admit(&Method::GET, &Uri::from_static("/cart"), &self.headers);
        let Ok(result) = timeout(self.patience, admission.wait()).await else { return };
        let open = {
            let mut world = shared.lock();
            let waited = world.now().since(arrived);
            let answer = result.as_ref().err().map(|reply| reply.kind);
            world.log(format_args!(
                "node {life}: a request to app_{app} lasting {length:?} waited {waited:?}: {answer:?}"
            ));
            world.judge_service(app, life, arrived, result.is_ok());
            (result.is_ok() && is_managed).then(|| OpenRequest {
                visits: world.judge_admission(app, life, waited),
                world: shared.clone(),
            })
        };
        sleep(length).await;
        drop((open, result));
    }
}

/// A request that has been let through, until it ends or its node dies.
struct OpenRequest {
    world: Shared,
    visits: Vec<VisitId>,
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.world.lock().end_visits(&self.visits);
    }
}
