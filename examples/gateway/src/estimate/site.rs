//! What a log does not record, inferred from all of it: the headers that each request had.

use std::collections::BTreeMap;

use foldhash::HashSet;
use http::{
    HeaderValue, Method, Request, StatusCode, Uri,
    header::{ACCEPT, AUTHORIZATION, HOST, REFERER, UPGRADE, USER_AGENT},
};
use reaper_core::{CallerAddress, replay::has_succeeded};

use super::log::{ClientId, Entry};

const RESOURCE_EXTENSIONS: [&str; 16] = [
    "css", "js", "mjs", "map", "json", "png", "jpg", "jpeg", "gif", "svg", "webp", "avif", "ico",
    "woff", "woff2", "ttf",
];

pub struct Site<'a> {
    /// Without any `www.`.
    host: Option<&'a str>,
    /// The paths that appear as a referer, and so are pages.
    pages: HashSet<&'a str>,
    /// The clients that have loaded something for a page of the site.
    browsers: HashSet<ClientId>,
}

impl Entry {
    fn has_succeeded(&self) -> bool {
        has_succeeded(self.status)
    }

    fn path(&self) -> &str {
        self.asked.uri.path()
    }

    fn referring_host(&self) -> Option<&str> {
        Some(self.referer.as_ref()?.uri.host()?.trim_start_matches("www."))
    }

    fn is_resource(&self) -> bool {
        let extension = self.path().rsplit_once('.').map_or("", |(_, extension)| extension);
        RESOURCE_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension))
    }

    fn is_api_call(&self) -> bool {
        let path = self.path();
        path.ends_with(".json") || path.split('/').any(|part| matches!(part, "api" | "graphql"))
    }
}

impl<'a> Site<'a> {
    pub fn infer(entries: &'a [Entry]) -> Self {
        let successes = || entries.iter().filter(|entry| entry.has_succeeded());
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
            .map(|entry| (entry.client.id, entry.path()))
            .collect();
        let mut site = Self { host, pages: HashSet::default(), browsers: HashSet::default() };
        for entry in successes() {
            if let Some(page) = site.own_referer(entry) {
                site.pages.insert(page.path());
                // Bots forge a referer from the address that they ask for, or that redirected them.
                let is_forged = page.path() == entry.path()
                    || redirects.contains(&(entry.client.id, page.path()));
                if entry.is_resource() || !is_forged {
                    site.browsers.insert(entry.client.id);
                }
            }
        }
        site
    }

    pub fn runs_page(&self, entry: &Entry) -> bool {
        self.browsers.contains(&entry.client.id)
    }

    fn own_referer<'e>(&self, entry: &'e Entry) -> Option<&'e Uri> {
        let referer = entry.referer.as_ref()?;
        (entry.referring_host() == self.host).then_some(&referer.uri)
    }

    fn is_navigation(&self, entry: &Entry) -> bool {
        let poses_as_browser = entry
            .client
            .user_agent
            .as_ref()
            .is_some_and(|agent| agent.as_bytes().starts_with(b"Mozilla/"));
        let is_page = match self.own_referer(entry) {
            Some(_) => self.pages.contains(entry.path()) && !entry.is_resource(),
            None => !(entry.is_api_call() && entry.has_succeeded()),
        };
        poses_as_browser && is_page && matches!(entry.asked.method, Method::GET | Method::HEAD)
    }

    /// The request as the reaper would have seen it.
    pub fn request(&self, entry: &Entry) -> Request<()> {
        let mut request = Request::new(());
        *request.method_mut() = entry.asked.method.clone();
        *request.uri_mut() = entry.asked.uri.clone();
        if let Some(address) = entry.client.address {
            request.extensions_mut().insert(CallerAddress(address));
        }
        let host = self.own_referer(entry).and_then(Uri::authority);
        let when = |is_sent: bool, text| is_sent.then(|| HeaderValue::from_static(text));
        let headers = [
            (USER_AGENT, entry.client.user_agent.clone()),
            (REFERER, entry.referer.as_ref().map(|referer| referer.header.clone())),
            (HOST, host.and_then(|host| host.as_str().parse().ok())),
            (ACCEPT, when(self.is_navigation(entry), "text/html")),
            (AUTHORIZATION, when(entry.is_signed_in && entry.status != 401, "given")),
            (UPGRADE, when(entry.status == StatusCode::SWITCHING_PROTOCOLS, "websocket")),
        ];
        for (name, value) in headers {
            if let Some(value) = value {
                request.headers_mut().insert(name, value);
            }
        }
        request
    }
}
