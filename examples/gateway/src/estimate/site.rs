//! What a log does not record, inferred from all of it: the headers that each request had.

use std::collections::{BTreeMap, HashSet};

use http::{
    HeaderValue, Method, Request, StatusCode, Uri,
    header::{ACCEPT, AUTHORIZATION, HOST, REFERER, UPGRADE, USER_AGENT},
};
use reaper_core::CallerAddress;

use super::log::Entry;

const RESOURCE_EXTENSIONS: [&str; 16] = [
    "css", "js", "mjs", "map", "json", "png", "jpg", "jpeg", "gif", "svg", "webp", "avif", "ico",
    "woff", "woff2", "ttf",
];

/// An address and a user agent.
pub type Client<'a> = (&'a str, Option<&'a str>);

pub struct Site<'a> {
    /// Without any `www.`.
    host: Option<&'a str>,
    /// The paths that appear as a referer, and so are pages.
    pages: HashSet<&'a str>,
    /// The clients that have loaded something for a page of the site.
    browsers: HashSet<Client<'a>>,
}

impl Entry {
    pub fn client(&self) -> Client<'_> {
        (&self.address, self.user_agent.as_deref())
    }

    fn has_succeeded(&self) -> bool {
        self.status.is_success() || self.status == StatusCode::NOT_MODIFIED
    }

    fn referring_host(&self) -> Option<&str> {
        Some(self.referer.as_ref()?.host()?.trim_start_matches("www."))
    }

    fn is_resource(&self) -> bool {
        let extension = self.uri.path().rsplit_once('.').map_or("", |(_, extension)| extension);
        RESOURCE_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension))
    }

    fn is_api_call(&self) -> bool {
        let path = self.uri.path();
        path.ends_with(".json") || path.split('/').any(|part| matches!(part, "api" | "graphql"))
    }
}

impl<'a> Site<'a> {
    pub fn infer(entries: &[&'a Entry]) -> Self {
        let successes = || entries.iter().copied().filter(|entry| entry.has_succeeded());
        // A site's own pages refer most of its resources. Failing those, most of the rest.
        let mut referrals = BTreeMap::<_, (u64, u64)>::new();
        for entry in successes() {
            if let Some(host) = entry.referring_host() {
                let (resources, all) = referrals.entry(host).or_default();
                *resources += u64::from(entry.is_resource());
                *all += 1;
            }
        }
        let host = referrals.into_iter().max_by_key(|(_, counts)| *counts).map(|(host, _)| host);
        let redirects: HashSet<_> = entries
            .iter()
            .filter(|entry| entry.status == StatusCode::MOVED_PERMANENTLY)
            .map(|entry| (entry.client(), entry.uri.path()))
            .collect();
        let mut site = Self { host, pages: HashSet::new(), browsers: HashSet::new() };
        for entry in successes() {
            if let Some(page) = site.own_referer(entry) {
                site.pages.insert(page.path());
                // Bots forge a referer from the address that they ask for, or that redirected them.
                let is_forged = page.path() == entry.uri.path()
                    || redirects.contains(&(entry.client(), page.path()));
                if entry.is_resource() || !is_forged {
                    site.browsers.insert(entry.client());
                }
            }
        }
        site
    }

    pub fn runs_page(&self, entry: &Entry) -> bool {
        self.browsers.contains(&entry.client())
    }

    fn own_referer<'e>(&self, entry: &'e Entry) -> Option<&'e Uri> {
        entry.referer.as_ref().filter(|_| entry.referring_host() == self.host)
    }

    fn is_navigation(&self, entry: &Entry) -> bool {
        let poses_as_browser =
            entry.user_agent.as_ref().is_some_and(|agent| agent.starts_with("Mozilla/"));
        let is_page = match self.own_referer(entry) {
            Some(_) => self.pages.contains(entry.uri.path()) && !entry.is_resource(),
            None => !(entry.is_api_call() && entry.has_succeeded()),
        };
        poses_as_browser && is_page && matches!(entry.method, Method::GET | Method::HEAD)
    }

    /// The request as the reaper would have seen it.
    pub fn request(&self, entry: &Entry) -> Request<()> {
        let mut request = Request::new(());
        *request.method_mut() = entry.method.clone();
        *request.uri_mut() = entry.uri.clone();
        if let Ok(address) = entry.address.parse() {
            request.extensions_mut().insert(CallerAddress(address));
        }
        let referer = entry.referer.as_ref().map(Uri::to_string);
        let host = self.own_referer(entry).and_then(Uri::authority);
        let headers = [
            (USER_AGENT, entry.user_agent.as_deref()),
            (REFERER, referer.as_deref()),
            (HOST, host.map(|host| host.as_str())),
            (ACCEPT, self.is_navigation(entry).then_some("text/html")),
            (AUTHORIZATION, (entry.is_signed_in && entry.status != 401).then_some("given")),
            (UPGRADE, (entry.status == StatusCode::SWITCHING_PROTOCOLS).then_some("websocket")),
        ];
        for (name, text) in headers {
            if let Some(value) = text.and_then(|text| HeaderValue::from_str(text).ok()) {
                request.headers_mut().insert(name, value);
            }
        }
        request
    }
}
