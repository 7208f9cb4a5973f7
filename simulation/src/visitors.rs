//! Requests: some brief, some that stream, some whose caller leaves, some from a browser.

use std::time::Duration;

use http::{HeaderMap, HeaderValue, Request, Uri, header::ACCEPT};
use reaper_core::{Admission, LiveRoute, Reaper};
use tokio::time::{sleep, timeout};

use crate::{
    Count,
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
    /// It takes the route that leads to its app without managing it.
    takes_other_route: bool,
}

impl Visitor {
    pub fn new(app: usize, life: usize, world: &mut World) -> Self {
        let length = if world.chance(0.2) { world.millis(0..40_000) } else { world.millis(0..200) };
        let patience = if world.chance(0.2) { world.millis(0..5000) } else { secs(600) };
        let mut headers = HeaderMap::new();
        if world.chance(0.2) {
            headers.insert(ACCEPT, HeaderValue::from_static("text/html"));
        }
        Self { app, life, patience, length, headers, takes_other_route: world.chance(0.15) }
    }

    /// A script that makes one short call, and waits for it as long as it takes.
    pub fn patient(app: usize, life: usize) -> Self {
        Self {
            app,
            life,
            patience: secs(600),
            length: Duration::ZERO,
            headers: HeaderMap::new(),
            takes_other_route: false,
        }
    }

    /// Says whether the app answered.
    pub async fn visit(self, reaper: Reaper, shared: Shared) -> bool {
        let id = if self.takes_other_route {
            format!("other-{}", self.app)
        } else {
            self.app.to_string()
        };
        let Some(route) = reaper.routes().get(&id).cloned() else { return false };
        let mut request = Request::new(());
        *request.uri_mut() = Uri::from_static("/cart");
        *request.headers_mut() = self.headers.clone();
        let first = route.admit_head((&request).into());
        match self.wait_and_send(first, &route, &shared).await {
            Sent::Refused => match route.admit_after_refusal((&request).into()).await {
                Some(second) => self.wait_and_send(second, &route, &shared).await == Sent::Answered,
                None => false,
            },
            sent => sent == Sent::Answered,
        }
    }

    async fn wait_and_send(
        &self,
        admission: Admission,
        route: &LiveRoute,
        shared: &Shared,
    ) -> Sent {
        let Self { app, life, length, .. } = *self;
        let arrived = shared.lock().now();
        let Ok(result) = timeout(self.patience, admission.wait()).await else { return Sent::Never };
        if result.is_err() {
            // The event that explains it may be on its way in this same instant.
            sleep(Duration::from_millis(1)).await;
        }
        let (open, answers) = {
            let mut world = shared.lock();
            let waited = world.now().since(arrived);
            let answer = result.as_ref().err().map(|reply| reply.kind);
            world.log(format_args!("node {life}: a request to app_{app} lasting {length:?} waited {waited:?}: {answer:?}"));
            world.judge_service(app, life, arrived, result.is_ok());
            let is_counted = result.is_ok() && route.app().is_some();
            if is_counted && self.takes_other_route {
                world.tally.add(Count::OtherRouteCounted);
            }
            let visits =
                if is_counted { world.judge_admission(app, life, waited) } else { Vec::new() };
            (OpenRequest { visits, world: shared.clone() }, world.apps[app].answers(world.now()))
        };
        match result {
            Err(_) => Sent::Never,
            Ok(_) if !answers => Sent::Refused,
            Ok(visit) => {
                sleep(length).await;
                drop((open, visit));
                Sent::Answered
            }
        }
    }
}

#[derive(PartialEq, Eq)]
enum Sent {
    Never,
    /// The platform answered in the app's place.
    Refused,
    Answered,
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
