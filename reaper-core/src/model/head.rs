//! What the reaper sees of a request.

use std::net::IpAddr;

use http::{Extensions, HeaderMap, Method, Request, Uri, request::Parts};

/// A request extension with the caller's address, for filters whose source is `address`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallerAddress(pub IpAddr);

/// A request without its body. Make one from a `&Request` or from its `&Parts`.
#[derive(Clone, Copy, Debug)]
pub struct RequestHead<'a> {
    pub(crate) method: &'a Method,
    pub(crate) uri: &'a Uri,
    pub(crate) headers: &'a HeaderMap,
    extensions: Option<&'a Extensions>,
}

impl<'a> RequestHead<'a> {
    #[inline]
    pub(crate) fn new(method: &'a Method, uri: &'a Uri, headers: &'a HeaderMap) -> Self {
        Self { method, uri, headers, extensions: None }
    }

    #[inline]
    pub(crate) fn with(self, extensions: &'a Extensions) -> Self {
        Self { extensions: Some(extensions), ..self }
    }

    pub(crate) fn address(&self) -> Option<IpAddr> {
        self.extensions?.get().map(|CallerAddress(address)| address.to_canonical())
    }

    pub(crate) fn is_read(&self) -> bool {
        matches!(*self.method, Method::GET | Method::HEAD)
    }
}

impl<'a> From<&'a Parts> for RequestHead<'a> {
    #[inline]
    fn from(parts: &'a Parts) -> Self {
        Self::new(&parts.method, &parts.uri, &parts.headers).with(&parts.extensions)
    }
}

impl<'a, B> From<&'a Request<B>> for RequestHead<'a> {
    #[inline]
    fn from(request: &'a Request<B>) -> Self {
        Self::new(request.method(), request.uri(), request.headers()).with(request.extensions())
    }
}
