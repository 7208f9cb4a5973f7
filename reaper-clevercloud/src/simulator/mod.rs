//! A local Clever Cloud on loopback: the API, and a load balancer in front of each app.
//!
//! It is written from the platform's documentation, with its own JSON and none of the client's
//! types, and it is awkward wherever the platform is. What the documentation leaves open is a
//! switch in [`Quirks`].
//!
//! ```
//! use reaper_clevercloud::simulator::{App, Quirks, Simulator};
//! use reaper_core::cloud::Cloud;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let simulator = Simulator::start(Quirks::default()).await?;
//! simulator.add(App::named("shop"));
//! assert_eq!(simulator.client()?.survey().await?[0].name, "shop");
//! # Ok(()) }
//! ```

mod api;
mod app;
mod json;
mod log;

use std::{
    collections::BTreeMap,
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::Request,
    http::StatusCode,
    response::{Html, IntoResponse},
    serve::ListenerExt,
};
use parking_lot::Mutex;
use reaper_core::{AppId, Timestamp};
use tokio::{net::TcpListener, task::JoinSet};
use tower::ServiceExt;

use self::app::{Hosted, Verb};
pub use self::{app::App, log::Logged};
use crate::{CleverCloud, SetupError};

/// The only token that the simulator takes.
pub const TOKEN: &str = "simulated-token-5ecre7";
/// What each app has in its environment, so that tests can look for leaks.
pub const APP_SECRET: &str = "simulated-database-password";
/// The organisation that owns the apps.
pub const ORGANISATION: &str = "orga_00000000-0000-4000-8000-000000000010";
/// The token's user, who owns the personal apps.
pub const USER: &str = "user_00000000-0000-4000-8000-000000000020";

/// How the platform behaves where its documentation is silent.
#[derive(Clone, Copy, Debug)]
pub struct Quirks {
    /// How long a new deployment stays out of the list.
    pub listing_lag: Duration,
    /// How far behind an app's `state` is.
    pub state_lag: Duration,
    /// How long the balancer still refuses after a deployment is `OK`.
    pub balancer_lag: Duration,
    /// Whether the balancer refuses with a 404 rather than a 503.
    pub refuses_with_404: bool,
    /// Whether that refusal has `X-CleverCloudUpgrade`.
    pub marks_refusals: bool,
    /// Whether a failed start goes back to `SHOULD_BE_DOWN`, or stays `WANTS_TO_BE_UP`.
    pub failed_start_goes_down: bool,
    /// Whether a stop cancels the deployment under way, or waits behind it.
    pub stop_cancels: bool,
    /// Whether a failed deployment pins its commit, so that later starts fail too.
    pub failed_commit_sticks: bool,
    /// Whether dates are text and domains lack their final slash, as in older replies.
    pub old_spellings: bool,
    /// Whether a cancelled deployment is replaced by a `CANCEL` entry with another id.
    pub cancel_replaces_entry: bool,
}

impl Default for Quirks {
    fn default() -> Self {
        Self {
            listing_lag: Duration::from_millis(200),
            state_lag: Duration::from_millis(500),
            balancer_lag: Duration::from_millis(300),
            refuses_with_404: true,
            marks_refusals: true,
            failed_start_goes_down: false,
            stop_cancels: false,
            failed_commit_sticks: false,
            old_spellings: false,
            cancel_replaces_entry: false,
        }
    }
}

impl Quirks {
    /// The defaults with every switch the other way.
    pub fn contrary() -> Self {
        Self {
            refuses_with_404: false,
            marks_refusals: false,
            failed_start_goes_down: true,
            stop_cancels: true,
            failed_commit_sticks: true,
            old_spellings: true,
            cancel_replaces_entry: true,
            ..Self::default()
        }
    }
}

/// A way for the API to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Every call gets v2's rate limit, a 403.
    RateLimited,
    /// Every call gets a 429 with no body.
    TooManyRequests,
    /// Every call gets a proxy's HTML 502.
    Down,
    /// Every call gets a 401.
    TokenExpired,
    /// Starts and stops get the rate limit; reads work.
    CommandsRateLimited,
    /// Starts and stops take effect, and are answered with a 500.
    CommandsAnswer500,
    /// Starts and stops are answered with a 500, and have no effect.
    CommandsLost,
    /// Starts and stops take effect at once, and are answered this much later.
    CommandsSlow(Duration),
    /// Every call is carried out this much later.
    Slow(Duration),
    /// Every call gets the API's own 503, and has no effect.
    Shedding,
    /// So do the next so many starts and stops.
    CommandsShed(u32),
    /// Every call gets a 403 that is no rate limit.
    TokenForbidden,
    /// Access logs get a 500.
    LogsDown,
    /// Each stream of an access log breaks off after so many entries.
    LogsBreakAfter(usize),
    /// The token's user is no longer a member of the organisation.
    OrganisationLeft,
}

/// What the API has been asked to do for one app.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Commands {
    /// When each start arrived.
    pub starts: Vec<Instant>,
    /// When each stop arrived.
    pub stops: Vec<Instant>,
    /// The commit that each start named, if it named one.
    pub commits: Vec<Option<String>>,
    /// The stretches of its access log that were asked for.
    pub log_reads: Vec<std::ops::Range<Timestamp>>,
}

struct Platform {
    quirks: Quirks,
    apps: BTreeMap<String, Hosted>,
    fault: Option<Fault>,
    calls: usize,
}

impl Platform {
    fn shows(&self, hosted: &Hosted) -> bool {
        !hosted.app.deleted && (hosted.app.personal || self.fault != Some(Fault::OrganisationLeft))
    }
}

type Shared = Arc<Mutex<Platform>>;

/// A running simulator. Its servers stop when it is dropped. Its methods panic on an unknown app.
pub struct Simulator {
    url: String,
    platform: Shared,
    servers: Mutex<JoinSet<()>>,
}

impl Simulator {
    /// Starts the API on a free loopback port.
    pub async fn start(quirks: Quirks) -> io::Result<Self> {
        let platform =
            Arc::new(Mutex::new(Platform { quirks, apps: BTreeMap::new(), fault: None, calls: 0 }));
        let mut this =
            Self { url: String::new(), platform: platform.clone(), servers: Mutex::default() };
        this.url = this.listen(api::router(platform)).await?;
        Ok(this)
    }

    /// The API's address.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// A client of this simulator.
    pub fn client(&self) -> Result<CleverCloud, SetupError> {
        CleverCloud::at(&self.url, TOKEN)
    }

    /// Creates an app. Ids are numbered in the order of creation, from 1.
    pub fn add(&self, app: App) -> AppId {
        let mut platform = self.platform.lock();
        let id = format!("app_00000000-0000-4000-8000-{:012}", platform.apps.len() + 1);
        platform.apps.insert(id.clone(), Hosted::new(app));
        id.parse().expect("it has the form of an app id")
    }

    /// Serves `site` as the app, behind the balancer, and gives its address.
    pub async fn serve(&self, app: &AppId, site: Router) -> io::Result<String> {
        let platform = self.platform.clone();
        let app = app.clone();
        let balancer = move |request: Request| async move {
            let (answers, quirks) = {
                let platform = platform.lock();
                (
                    platform
                        .apps
                        .get(app.as_str())
                        .is_some_and(|app| app.answers(&platform.quirks)),
                    platform.quirks,
                )
            };
            if answers {
                return site.oneshot(request).await.into_response();
            }
            let status = if quirks.refuses_with_404 {
                StatusCode::NOT_FOUND
            } else {
                StatusCode::SERVICE_UNAVAILABLE
            };
            let mark = quirks.marks_refusals.then_some([("X-CleverCloudUpgrade", "true")]);
            (status, mark, Html("<h1>This application is not running</h1>")).into_response()
        };
        self.listen(Router::new().fallback(balancer)).await
    }

    /// Changes an app's description from now on.
    pub fn change(&self, app: &AppId, change: impl FnOnce(&mut App)) {
        self.with(app, |hosted, _| change(&mut hosted.app));
    }

    /// Deploys the app as a `git push` or the platform's console would.
    pub fn deploy(&self, app: &AppId) {
        self.with(app, |hosted, quirks| _ = hosted.queue(Verb::Push, quirks));
    }

    /// Stops the app as the platform's console would.
    pub fn undeploy(&self, app: &AppId) {
        self.with(app, |hosted, quirks| _ = hosted.queue(Verb::Stop, quirks));
    }

    /// Cancels the deployment under way.
    pub fn cancel(&self, app: &AppId) {
        self.with(app, |hosted, _| hosted.cancel());
    }

    /// Takes the cancelled deployments out of the list, as the platform sometimes does later.
    pub fn forget_cancelled(&self, app: &AppId) {
        self.with(app, |hosted, _| hosted.unlist_cancelled());
    }

    /// Adds to the app's access log. What passes the simulated balancer is not logged by itself.
    pub fn log(&self, app: &AppId, requests: impl IntoIterator<Item = Logged>) {
        self.with(app, |hosted, _| {
            hosted.log.extend(requests);
            hosted.log.sort_by_key(|entry| entry.at);
        });
    }

    /// Makes the API fail, or work again.
    pub fn set_fault(&self, fault: Option<Fault>) {
        self.platform.lock().fault = fault;
    }

    /// The starts and stops that came through the API.
    pub fn commands(&self, app: &AppId) -> Commands {
        self.with(app, |hosted, _| hosted.commands.clone())
    }

    /// Since when the balancer passes requests to the app, if it does.
    pub fn answering_since(&self, app: &AppId) -> Option<Instant> {
        self.with(app, |hosted, quirks| hosted.answering_since(quirks))
    }

    /// How many calls the API has had.
    pub fn calls(&self) -> usize {
        self.platform.lock().calls
    }

    fn with<T>(&self, app: &AppId, act: impl FnOnce(&mut Hosted, &Quirks) -> T) -> T {
        let platform = &mut *self.platform.lock();
        act(platform.apps.get_mut(app.as_str()).expect("the app was added"), &platform.quirks)
    }

    async fn listen(&self, router: Router) -> io::Result<String> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        self.servers.lock().spawn(async { _ = axum::serve(listener, router).await });
        Ok(url)
    }
}

impl std::fmt::Debug for Simulator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Simulator").field("url", &self.url).finish_non_exhaustive()
    }
}
