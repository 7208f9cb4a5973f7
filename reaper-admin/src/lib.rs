#![doc = include_str!("../README.md")]

mod api;
mod auth;
mod console;
mod error;
mod worker;
mod wrong_tries;

use std::sync::Arc;

use axum::{Router, extract::DefaultBodyLimit, middleware};
use reaper_core::Reaper;

pub use self::{
    auth::{Authenticate, Key, Keys},
    worker::{HttpLink, LinkSetupError},
};

const MAX_BODY_SIZE: usize = 1 << 20;

/// The admin API and the console of one reaper, behind one way of signing in.
#[derive(Clone)]
pub struct AdminRouter {
    reaper: Reaper,
    authenticator: Arc<dyn Authenticate>,
    notice: Option<Arc<str>>,
    wrong_tries: Arc<wrong_tries::WrongTries>,
    post_results: Arc<console::PostResults>,
}

impl AdminRouter {
    /// There is no open mode: `authenticator` is [`Keys`], or the host's own.
    pub fn new(reaper: &Reaper, authenticator: impl Authenticate) -> Self {
        Self {
            reaper: reaper.clone(),
            authenticator: Arc::new(authenticator),
            notice: None,
            wrong_tries: Arc::default(),
            post_results: Arc::default(),
        }
    }

    /// Shows a line of text at the top of every page of the console.
    #[must_use]
    pub fn with_notice(self, notice: &str) -> Self {
        Self { notice: Some(notice.into()), ..self }
    }

    /// The console at `/` and the API under `/api`. Mount it under any prefix with `nest_service`.
    pub fn router(&self) -> Router {
        console::router(self).nest("/api", self.api())
    }

    /// The API alone.
    pub fn api(&self) -> Router {
        self.protect(api::router().with_state(self.clone()))
            .layer(middleware::map_response(error::ensure_json))
    }

    /// Puts routes of the host's behind the same sign-in and the same guard against other sites.
    /// Their handlers find the [`Caller`](reaper_core::admin::Caller) among the request's extensions.
    pub fn protect(&self, router: Router) -> Router {
        router
            .layer(DefaultBodyLimit::max(MAX_BODY_SIZE))
            .layer(middleware::from_fn_with_state(self.clone(), auth::sign_in))
            .layer(tower_http::csrf::CsrfLayer::new())
    }
}

impl std::fmt::Debug for AdminRouter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AdminRouter").field("reaper", &self.reaper).finish_non_exhaustive()
    }
}
