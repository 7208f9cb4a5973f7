//! Where a route listens, and where it leads.

use std::{fmt, str::FromStr};

use http::{
    Uri,
    uri::{Authority, Scheme},
};

use crate::model::{AppId, Invalid};

/// A host, or all hosts under `*.`, with an optional path prefix: `*.example.com/api`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Domain {
    host: Box<str>,
    path: Box<str>,
}

impl Domain {
    /// The host in lower case, with its `*.` if it is a wildcard.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The path prefix with no final slash; empty for the whole host.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Whether this stands for every host under it.
    pub fn is_wildcard(&self) -> bool {
        self.host.starts_with('*')
    }

    /// Whether `path` is the prefix or lies under it. `/api` does not cover `/apiary`.
    #[inline]
    pub fn covers_path(&self, path: &str) -> bool {
        self.path.is_empty()
            || path
                .strip_prefix(&*self.path)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// The app whose default domain this is.
    pub(crate) fn default_app(&self) -> Option<AppId> {
        app_of_default_domain(&self.host)
    }

    pub(crate) fn covers_host(&self, host: &str) -> bool {
        self.host.strip_prefix('*').map_or(*self.host == *host, |suffix| host.ends_with(suffix))
    }
}

impl FromStr for Domain {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let (host, path) = text.split_at(text.find('/').unwrap_or(text.len()));
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        let is_label = |label: &str| {
            !label.is_empty()
                && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
        };
        let host_fits =
            host.len() <= 253 && host.strip_prefix("*.").unwrap_or(&host).split('.').all(is_label);
        let path_fits = path.bytes().all(|b| b.is_ascii_graphic() && !b"?#*".contains(&b));
        if host_fits && path_fits {
            Ok(Self { host: host.into(), path: path.trim_end_matches('/').into() })
        } else {
            let accepted = "an ASCII domain with no scheme or port, such as \"example.com\", \
                            \"*.example.com\" or \"example.com/api\"";
            Err(Invalid::expected(accepted, &text.into()))
        }
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.host, self.path)
    }
}

/// An `http` or `https` address of an app, with an optional base path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    scheme: Scheme,
    authority: Authority,
    path: Box<str>,
}

impl Target {
    /// `http` or `https`.
    pub fn scheme(&self) -> &Scheme {
        &self.scheme
    }

    /// The host in lower case, and the port if one was given.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// What goes before each request's path, with no final slash; usually empty.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Where a request for `uri` goes. Its path and query pass byte for byte.
    pub fn locate(&self, uri: &Uri) -> Result<Uri, http::Error> {
        let target = Uri::builder().scheme(self.scheme.clone()).authority(self.authority.clone());
        match uri.path_and_query() {
            Some(rest) if self.path.is_empty() => target.path_and_query(rest.clone()),
            Some(rest) => target.path_and_query(format!("{}{rest}", self.path)),
            None => target.path_and_query(format!("{}/", self.path)),
        }
        .build()
    }

    pub(crate) fn host(&self) -> &str {
        self.authority.host().trim_end_matches('.')
    }

    /// Whether it is under `cleverapps.io`, and so behind Clever Cloud's balancer.
    pub fn is_on_platform(&self) -> bool {
        self.host().ends_with(".cleverapps.io")
    }

    /// The app whose default domain, `app-<uuid>.cleverapps.io`, this is.
    pub fn default_app(&self) -> Option<AppId> {
        app_of_default_domain(self.host())
    }
}

fn app_of_default_domain(host: &str) -> Option<AppId> {
    let uuid = host.strip_suffix(".cleverapps.io")?.strip_prefix("app-")?;
    let is_uuid = uuid.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && uuid.bytes().all(|b| b == b'-' || b.is_ascii_hexdigit());
    is_uuid.then(|| format!("app_{uuid}").parse().ok())?
}

impl FromStr for Target {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.contains('@') {
            // Not quoted: it may hold a password.
            return Err(Invalid::new("a target cannot carry a user name or password"));
        }
        let read =
            || {
                let uri: Uri = text.trim().parse().ok()?;
                let scheme =
                    uri.scheme().filter(|s| [Scheme::HTTP, Scheme::HTTPS].contains(s))?.clone();
                let authority: Authority =
                    uri.authority()?.as_str().to_ascii_lowercase().parse().ok()?;
                let port_fits =
                    authority.port_u16().is_some() || authority.as_str() == authority.host();
                let path = uri.path().trim_end_matches('/').into();
                (port_fits && !authority.host().is_empty() && uri.query().is_none())
                    .then_some(Self { scheme, authority, path })
            };
        let accepted = "an address that begins with http:// or https:// and has no query, such as \"https://app.example.com\"";
        read().ok_or_else(|| Invalid::expected(accepted, &text.into()))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.authority, self.path)
    }
}

serialize_as_text!(Domain, Target);
