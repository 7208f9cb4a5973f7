//! The access log, in Combined Log Format with the host at the end of each line.

use std::{
    fs::File,
    io::{self, Write},
    net::IpAddr,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use anyhow::Context;
use chrono::{DateTime, Utc};
use http::{
    HeaderValue, Method, Response, Uri, Version,
    header::{REFERER, USER_AGENT},
    request::Parts,
};
use http_body::Body;

use super::queue::{Queue, Sink};

/// As nginx logs a request whose caller left before the answer.
const CALLER_LEFT: u16 = 499;
/// The value of a query parameter whose name has one of these is left out.
const SECRET_WORDS: [&str; 10] =
    ["auth", "code", "credential", "jwt", "key", "pass", "secret", "session", "sig", "token"];

#[derive(Clone)]
pub struct AccessLog(Arc<Queue<Box<Record>>>);

struct Record {
    caller: Option<IpAddr>,
    at: SystemTime,
    method: Method,
    uri: Uri,
    version: Version,
    referer: Option<HeaderValue>,
    user_agent: Option<HeaderValue>,
    host: HeaderValue,
    status: u16,
    size: Option<u64>,
}

/// A request that has no answer yet. It is logged when it is dropped.
pub struct Entry {
    log: AccessLog,
    record: Option<Box<Record>>,
}

impl AccessLog {
    /// `-` is standard output.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let output = Output(path.to_owned());
        output.append(b"").with_context(|| format!("cannot write to {}", path.display()))?;
        Ok(Self(Queue::spawn(output)?))
    }

    pub fn begin(&self, head: &Parts, host: &HeaderValue, caller: Option<IpAddr>) -> Entry {
        let record = Record {
            caller,
            at: SystemTime::now(),
            method: head.method.clone(),
            uri: head.uri.clone(),
            version: head.version,
            referer: head.headers.get(REFERER).cloned(),
            user_agent: head.headers.get(USER_AGENT).cloned(),
            host: host.clone(),
            status: CALLER_LEFT,
            size: None,
        };
        Entry { log: self.clone(), record: Some(Box::new(record)) }
    }

    pub fn flush(&self) {
        self.0.flush();
    }
}

impl Entry {
    pub fn finish(mut self, response: &Response<impl Body>) {
        if let Some(record) = &mut self.record {
            record.status = response.status().as_u16();
            record.size = response.body().size_hint().exact();
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if let Some(record) = self.record.take() {
            self.log.0.push(record);
        }
    }
}

impl Record {
    fn line(&self) -> String {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let escaped = |value: &HeaderValue| value.as_bytes().escape_ascii().to_string();
        let target = self.uri.path_and_query().map_or("/", |target| target.as_str());
        format!(
            "{} - - [{}] \"{} {} {:?}\" {} {} \"{}\" \"{}\" {}\n",
            or_dash(self.caller.map(|caller| caller.to_string())),
            DateTime::<Utc>::from(self.at).format("%d/%b/%Y:%H:%M:%S +0000"),
            self.method,
            without_secrets(target).as_bytes().escape_ascii(),
            self.version,
            self.status,
            or_dash(self.size.map(|size| size.to_string())),
            without_secrets(&or_dash(self.referer.as_ref().map(escaped))),
            or_dash(self.user_agent.as_ref().map(escaped)),
            escaped(&self.host),
        )
    }
}

fn without_secrets(url: &str) -> String {
    let Some((path, query)) = url.split_once('?') else { return url.to_owned() };
    let is_secret = |name: &str| {
        let name = name.to_ascii_lowercase();
        SECRET_WORDS.iter().any(|word| name.contains(word))
    };
    let pairs = query.split('&').map(|pair| match pair.split_once('=') {
        Some((name, _)) if is_secret(name) => format!("{name}=-"),
        _ => pair.to_owned(),
    });
    format!("{path}?{}", pairs.collect::<Vec<_>>().join("&"))
}

struct Output(PathBuf);

impl Output {
    /// The file is opened each time, so that rotating it takes no signal.
    fn append(&self, text: &[u8]) -> io::Result<()> {
        if self.0 == Path::new("-") {
            return io::stdout().write_all(text);
        }
        File::options().append(true).create(true).mode(0o600).open(&self.0)?.write_all(text)
    }
}

impl Sink<Box<Record>> for Output {
    fn write(&mut self, records: Vec<Box<Record>>, dropped: u64) {
        if dropped > 0 {
            tracing::warn!(dropped, "the access log could not keep up");
        }
        let text: String = records.iter().map(|record| record.line()).collect();
        if !text.is_empty()
            && let Err(error) = self.append(text.as_bytes())
        {
            tracing::error!(%error, "cannot write the access log");
        }
    }
}
