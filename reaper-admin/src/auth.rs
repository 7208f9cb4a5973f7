//! Finding out who calls. What they may do is the core's business.

use async_trait::async_trait;
use axum::{
    extract::{FromRequestParts, OriginalUri, Request, State},
    http::{
        HeaderMap, HeaderValue, StatusCode,
        header::{
            AUTHORIZATION, CACHE_CONTROL, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
        },
        request::Parts,
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use headers::{Authorization, HeaderMapExt, authorization::Basic};
use reaper_core::admin::{Admin, Caller, Right};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use crate::{AdminRouter, error::ApiError, wrong_tries};

const CLIENT_SECRET: &str = "otoroshi-client-secret";

/// Tells who sent a request. A closure over the request's head will do.
#[async_trait]
pub trait Authenticate: Send + Sync + 'static {
    /// The caller, or `None` for a 401.
    async fn authenticate(&self, head: &Parts) -> Option<Caller>;

    /// The `WWW-Authenticate` header of that 401.
    fn challenge(&self) -> Option<HeaderValue> {
        None
    }
}

#[async_trait]
impl<F: Fn(&Parts) -> Option<Caller> + Send + Sync + 'static> Authenticate for F {
    async fn authenticate(&self, head: &Parts) -> Option<Caller> {
        self(head)
    }
}

/// An id and a secret, and what they allow. A key with an empty secret opens nothing.
#[derive(Clone, Debug)]
pub struct Key {
    id: String,
    secret: SecretString,
    caller: Caller,
}

impl Key {
    /// A key with every right.
    pub fn super_admin(id: &str, secret: impl Into<SecretString>) -> Self {
        Self::new(id, secret, Caller::super_admin)
    }

    /// A key with these rights.
    pub fn member(
        id: &str,
        secret: impl Into<SecretString>,
        rights: impl IntoIterator<Item = Right>,
    ) -> Self {
        Self::new(id, secret, |name| Caller::member(name, rights))
    }

    /// A key for the cluster endpoints only.
    pub fn worker(id: &str, secret: impl Into<SecretString>) -> Self {
        Self::new(id, secret, Caller::worker)
    }

    fn new(id: &str, secret: impl Into<SecretString>, caller: impl FnOnce(&str) -> Caller) -> Self {
        Self { id: id.to_owned(), secret: secret.into(), caller: caller(&format!("apikey {id}")) }
    }
}

/// Takes keys as Basic credentials, or in `Otoroshi-Client-Id` and `Otoroshi-Client-Secret`.
#[derive(Clone, Debug)]
pub struct Keys(Vec<Key>);

impl Keys {
    /// These keys and no others.
    pub fn new(keys: impl IntoIterator<Item = Key>) -> Self {
        Self(keys.into_iter().collect())
    }

    fn find(&self, id: &[u8], secret: &[u8]) -> Option<Caller> {
        let opens = |key: &&Key| {
            (key.id.as_bytes().ct_eq(id) & key.secret.expose_secret().as_bytes().ct_eq(secret))
                .into()
        };
        self.0.iter().find(opens).filter(|_| !secret.is_empty()).map(|key| key.caller.clone())
    }

    fn by_headers(&self, headers: &HeaderMap) -> Option<Caller> {
        self.find(
            headers.get("otoroshi-client-id")?.as_bytes(),
            headers.get(CLIENT_SECRET)?.as_bytes(),
        )
    }
}

#[async_trait]
impl Authenticate for Keys {
    async fn authenticate(&self, head: &Parts) -> Option<Caller> {
        let basic = head.headers.typed_get::<Authorization<Basic>>();
        let by_basic = basic
            .and_then(|basic| self.find(basic.username().as_bytes(), basic.password().as_bytes()));
        by_basic.or_else(|| self.by_headers(&head.headers))
    }

    fn challenge(&self) -> Option<HeaderValue> {
        Some(HeaderValue::from_static(r#"Basic realm="reaper", charset="UTF-8""#))
    }
}

pub(crate) async fn sign_in(
    State(site): State<AdminRouter>,
    request: Request,
    next: Next,
) -> Response {
    let (mut head, body) = request.into_parts();
    let Some(caller) = site.authenticator.authenticate(&head).await else {
        return refuse(&site, &head);
    };
    head.extensions.insert(caller);
    let mut response = next.run(Request::from_parts(head, body)).await;
    response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

fn refuse(site: &AdminRouter, head: &Parts) -> Response {
    // A browser first asks with none, to be told how to sign in.
    let has_credentials =
        head.headers.contains_key(AUTHORIZATION) || head.headers.contains_key(CLIENT_SECRET);
    if has_credentials && site.wrong_tries.note(head) {
        let error = ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too many wrong credentials");
        return ([(RETRY_AFTER, wrong_tries::PERIOD.as_secs())], error).into_response();
    }
    let challenge = site.authenticator.challenge().map(|value| [(WWW_AUTHENTICATE, value)]);
    (challenge, unauthorized()).into_response()
}

fn unauthorized() -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, "the credentials are missing or wrong")
}

fn admin(head: &Parts, site: &AdminRouter) -> Result<Admin, ApiError> {
    Ok(site.reaper.admin(head.extensions.get::<Caller>().ok_or_else(unauthorized)?.clone())?)
}

/// The reaper as the person or script that calls may use it.
pub(crate) struct Person(pub Admin);

impl FromRequestParts<AdminRouter> for Person {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, site: &AdminRouter) -> Result<Self, ApiError> {
        let admin = admin(head, site)?;
        admin.caller().require_person()?;
        Ok(Self(admin))
    }
}

/// The same for a worker. It is checked before any body is read.
pub(crate) struct Node(pub Admin);

impl FromRequestParts<AdminRouter> for Node {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, site: &AdminRouter) -> Result<Self, ApiError> {
        let admin = admin(head, site)?;
        admin.caller().require_node()?;
        Ok(Self(admin))
    }
}

/// The prefix under which the host has mounted the router that got this request.
pub(crate) fn mount_point(head: &Parts) -> String {
    let whole =
        head.extensions.get::<OriginalUri>().map_or(head.uri.path(), |original| original.path());
    whole.strip_suffix(head.uri.path()).unwrap_or(whole).to_owned()
}
