//! The `Cloud` port on Clever Cloud's API.

use async_trait::async_trait;
use reaper_core::{
    AppId, Currency, DeploymentId, Domain, Invalid, OwnerId, Timestamp,
    cloud::{
        Answer, AppRef, Cloud, CloudError, Condition, Deployment, Inspection, Listing,
        LoggedRequest, Price, Probe, Profile, Survey,
    },
};
use reqwest::{Method, Url, header::HOST};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    access_log,
    api::{Api, SUMMARY},
    wire,
};

const BRIDGE: &str = "https://api-bridge.clever-cloud.com";
const TOKEN_VARIABLE: &str = "CLEVER_CLOUD_API_TOKEN";
/// Enough for a command to stay in sight behind some scaling.
const DEPLOYMENTS_READ: usize = 20;
/// How many failed pushes may lie above the last one that worked.
const DEPLOYMENTS_SEARCHED: &str = "100";

/// A client of Clever Cloud's API. Its `Debug` output hides the token.
#[derive(Clone, Debug)]
pub struct CleverCloud {
    pub(crate) api: Api,
    default_owner: Option<OwnerId>,
    pub(crate) host_app: Option<AppId>,
}

/// Why a client could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// There is no token in the environment.
    #[error("{TOKEN_VARIABLE} is not set: create an API token with `clever tokens create`")]
    NoToken,
    /// The token could not be sent in a header.
    #[error(
        "the API token is empty, or has a space or odd characters: give it alone, without `Bearer`"
    )]
    BadToken,
    /// The API's address cannot be read.
    #[error("the API's address (CLEVER_CLOUD_API_URL) must be an http or https URL")]
    BadUrl,
    /// The default owner cannot be read.
    #[error("CLEVER_CLOUD_OWNER_ID: {0}")]
    BadOwner(Invalid),
    /// TLS could not be set up, for want of root certificates for instance.
    #[error("the HTTP client could not be set up")]
    Http(#[from] reqwest::Error),
}

impl CleverCloud {
    /// A client of the API bridge, the host that takes API tokens.
    pub fn new(token: impl Into<SecretString>) -> Result<Self, SetupError> {
        Self::at(BRIDGE, token)
    }

    /// A client of the API at `url`.
    pub fn at(url: &str, token: impl Into<SecretString>) -> Result<Self, SetupError> {
        let token = SecretString::from(token.into().expose_secret().trim());
        if token.expose_secret().is_empty()
            || !token.expose_secret().bytes().all(|b| b.is_ascii_graphic())
        {
            return Err(SetupError::BadToken);
        }
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        Ok(Self {
            api: Api::new(url.ok_or(SetupError::BadUrl)?, token)?,
            default_owner: None,
            host_app: None,
        })
    }

    /// Reads `CLEVER_CLOUD_API_TOKEN`, and if they are set `CLEVER_CLOUD_API_URL`,
    /// `CLEVER_CLOUD_OWNER_ID` and the platform's own `APP_ID`.
    pub fn from_env() -> Result<Self, SetupError> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let token = variable(TOKEN_VARIABLE).ok_or(SetupError::NoToken)?;
        let owner = variable("CLEVER_CLOUD_OWNER_ID").map(|owner| owner.parse()).transpose();
        Ok(Self {
            default_owner: owner.map_err(SetupError::BadOwner)?,
            host_app: variable("APP_ID").and_then(|app| app.parse().ok()),
            ..Self::at(variable("CLEVER_CLOUD_API_URL").as_deref().unwrap_or(BRIDGE), token)?
        })
    }

    /// Names the app that this program runs on, which the reaper must never stop.
    #[must_use]
    pub fn hosted_on(self, app: AppId) -> Self {
        Self { host_app: Some(app), ..self }
    }

    /// For use without a reaper: readings keep to this rate, and are repeated when the API is busy.
    #[must_use]
    pub fn paced(self, calls_per_second: u32) -> Self {
        Self { api: self.api.paced(calls_per_second), ..self }
    }

    /// What [`Cloud::probe`] judges: the head of the target's response, or why there was none.
    pub async fn send_probe(&self, probe: &Probe) -> reqwest::Result<http::Response<()>> {
        let (method, path) =
            probe.ready_path.as_deref().map_or((Method::HEAD, "/"), |path| (Method::GET, path));
        let send = |client: &reqwest::Client| {
            let mut request = client.request(method.clone(), format!("{}{path}", probe.target));
            if let Some(host) = &probe.host {
                request = request.header(HOST, host);
            }
            request.send()
        };
        let response = match send(&self.api.unpooled).await {
            // Something listens there, but did not understand.
            Err(error) if !error.is_connect() && !error.is_timeout() => {
                send(&self.api.http2_only).await
            }
            response => response,
        };
        Ok(http::Response::from(response?).map(drop))
    }

    pub(crate) async fn summary(&self) -> Result<wire::Summary, CloudError> {
        match self.api.get(SUMMARY, &[]).await {
            // That says nothing of any app: the address is wrong, or a proxy is confused.
            Err(CloudError::NotFound) => {
                Err(CloudError::Unknown("the API has no /v2/summary".to_owned()))
            }
            summary => summary,
        }
    }

    pub(crate) async fn applications(
        &self,
        owner: &OwnerId,
    ) -> Result<Vec<wire::Application>, CloudError> {
        self.api.get(&format!("/v2/organisations/{owner}/applications"), &[]).await
    }

    async fn owner_of(&self, app: &AppRef) -> Result<OwnerId, CloudError> {
        match app.owner.as_ref().or(self.default_owner.as_ref()) {
            Some(owner) => Ok(owner.clone()),
            None => self.find_owner(&app.id).await,
        }
    }

    async fn find_owner(&self, app: &AppId) -> Result<OwnerId, CloudError> {
        let listing = self.survey().await?.into_iter().find(|listing| listing.id == *app);
        listing.map(|listing| listing.owner).ok_or(CloudError::NotFound)
    }

    async fn inspect_under(&self, owner: &OwnerId, id: &AppId) -> Result<Inspection, CloudError> {
        let path = app_path(owner, id);
        let (application, deployments) = tokio::try_join!(
            self.api.get::<wire::Application>(&path, &[]),
            self.read_deployments(&path)
        )?;
        let unreadable = || CloudError::Unknown("the reply does not describe the app".to_owned());
        let mut app = application.listing(owner, self.host_app.as_ref()).ok_or_else(unreadable)?;
        let instances: Vec<_> = match app.condition {
            Condition::Running => self.api.get(&format!("{path}/instances"), &[]).await?,
            _ => Vec::new(),
        };
        app.condition = application.health(app.condition, &deployments, &instances);
        Ok(Inspection { app, deployments })
    }

    async fn read_deployments(&self, app_path: &str) -> Result<Vec<Deployment>, CloudError> {
        let path = format!("{app_path}/deployments");
        let limit = DEPLOYMENTS_READ.to_string();
        let mut entries: Vec<wire::Deployment> =
            match self.api.get(&path, &[("limit", &limit)]).await {
                // What an app that was never deployed may answer.
                Err(CloudError::NotFound) => Vec::new(),
                entries => entries?,
            };
        // Much scaling must not hide that the last deployment failed.
        if entries.len() >= DEPLOYMENTS_READ && !entries.iter().any(wire::Deployment::is_deploy) {
            let query = [("limit", "1"), ("action", wire::DEPLOY)];
            let older: Vec<wire::Deployment> = self.api.get(&path, &query).await?;
            entries.extend(older.into_iter().filter(wire::Deployment::is_deploy));
        }
        Ok(wire::deployments(entries))
    }

    async fn command(
        &self,
        method: Method,
        app: &AppRef,
        query: &[(&str, &str)],
    ) -> Result<Vec<u8>, CloudError> {
        let owner = self.owner_of(app).await.map_err(before_command)?;
        self.api.command(method, &format!("{}/instances", app_path(&owner, &app.id)), query).await
    }

    async fn start_with(
        &self,
        app: &AppRef,
        query: &[(&str, &str)],
    ) -> Result<Option<DeploymentId>, CloudError> {
        let reply = self.command(Method::POST, app, query).await?;
        Ok(serde_json::from_slice(&reply)
            .ok()
            .and_then(|started: wire::Started| started.deployment_id))
    }

    /// The commit of the app's latest deployment that succeeded.
    pub async fn last_working_commit(&self, app: &AppRef) -> Result<Option<String>, CloudError> {
        let path = format!("{}/deployments", app_path(&self.owner_of(app).await?, &app.id));
        let entries = self
            .api
            .get(&path, &[("limit", DEPLOYMENTS_SEARCHED), ("action", wire::DEPLOY)])
            .await?;
        Ok(wire::last_working_commit(entries))
    }
}

/// A call that failed before the command leaves no doubt that the command was not sent.
fn before_command(error: CloudError) -> CloudError {
    match error {
        CloudError::Unknown(_) | CloudError::Shed => CloudError::Unreachable(error.to_string()),
        clear => clear,
    }
}

pub(crate) fn app_path(owner: &OwnerId, app: &AppId) -> String {
    format!("/v2/organisations/{owner}/applications/{app}")
}

#[async_trait]
impl Cloud for CleverCloud {
    async fn survey(&self) -> Result<Vec<Listing>, CloudError> {
        Ok(self.survey_in_full().await?.apps)
    }

    async fn survey_in_full(&self) -> Result<Survey, CloudError> {
        Ok(self.summary().await?.survey(self.host_app.as_ref()))
    }

    async fn inspect(&self, app: &AppRef) -> Result<Inspection, CloudError> {
        let hint = self.owner_of(app).await?;
        match self.inspect_under(&hint, &app.id).await {
            // The hint may be wrong, or the app have moved. Only the summary can say that it is gone.
            Err(error @ (CloudError::NotFound | CloudError::Refused(_))) => {
                match self.find_owner(&app.id).await? {
                    owner if owner != hint => self.inspect_under(&owner, &app.id).await,
                    _ => Err(CloudError::Unknown(format!(
                        "the app is listed but cannot be read ({error})"
                    ))),
                }
            }
            result => result,
        }
    }

    fn calls_per_inspection(&self) -> u32 {
        3
    }

    async fn deployments(&self, app: &AppRef) -> Result<Vec<Deployment>, CloudError> {
        self.read_deployments(&app_path(&self.owner_of(app).await?, &app.id)).await
    }

    /// With no `commit`, this starts the version that ran last, so a rollback survives a sleep.
    async fn start(&self, app: &AppRef) -> Result<Option<DeploymentId>, CloudError> {
        self.start_with(app, &[]).await
    }

    async fn start_last_working(&self, app: &AppRef) -> Result<Option<DeploymentId>, CloudError> {
        match self.last_working_commit(app).await.map_err(before_command)? {
            Some(commit) => self.start_with(app, &[("commit", &commit)]).await,
            None => self.start(app).await,
        }
    }

    async fn stop(&self, app: &AppRef) -> Result<(), CloudError> {
        self.command(Method::DELETE, app, &[]).await.map(drop)
    }

    async fn probe(&self, probe: &Probe) -> Answer {
        self.send_probe(probe)
            .await
            .map_or(Answer::Silent, |response| Answer::of(response.status(), response.headers()))
    }

    async fn probe_status(&self, probe: &Probe) -> Option<http::StatusCode> {
        Some(self.send_probe(probe).await.ok()?.status())
    }

    async fn profiles(&self, owner: &OwnerId) -> Result<Vec<Profile>, CloudError> {
        let apps = self.applications(owner).await?;
        Ok(apps.iter().filter_map(|app| app.profile(owner, self.host_app.as_ref())).collect())
    }

    async fn domains(&self, app: &AppRef) -> Result<Vec<Domain>, CloudError> {
        let path = app_path(&self.owner_of(app).await?, &app.id);
        Ok(self.api.get::<wire::Application>(&path, &[]).await?.domains())
    }

    async fn access_log(
        &self,
        app: &AppRef,
        span: std::ops::Range<Timestamp>,
        each: &mut (dyn FnMut(LoggedRequest) + Send),
    ) -> Result<(), CloudError> {
        access_log::read(&self.api, &self.owner_of(app).await?, &app.id, span, each).await
    }

    async fn prices(&self, zone: &str, currency: &Currency) -> Result<Vec<Price>, CloudError> {
        let currency = currency.to_string();
        let query = [("zone_id", zone), ("currency", &currency)];
        Ok(self
            .api
            .get::<wire::PriceSystem>("/v4/billing/price-system", &query)
            .await?
            .hourly(&currency))
    }
}
