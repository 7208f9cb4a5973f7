//! One app's log files, read into entries that share whatever they repeat.

pub mod files;
mod line;
mod records;

use std::{
    io,
    net::IpAddr,
    ops::Range,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, bail};
use foldhash::HashMap;
use http::{HeaderValue, Method, StatusCode, Uri};
use reaper_clevercloud::LogEntry;
use reaper_core::{Timestamp, replay::has_succeeded};

use self::{line::Line, records::Record};

const FORMATS: &str = "it must be in Combined or Common Log Format, or from `clever accesslogs` with `--format` clf, json or json-stream; plain or gzipped";
/// A file that begins with so many unreadable lines is no log.
const MOST_UNREADABLE_AT_START: usize = 100_000;

pub struct Log {
    /// In order of time.
    pub entries: Vec<Entry>,
    /// From the first line's time to the last.
    pub span: Range<Timestamp>,
    /// With those that were no valid HTTP, and so would never have reached the reaper.
    pub request_count: usize,
    /// A JSON entry counts as one line.
    pub line_count: usize,
    /// The number of lines that could not be read, for each file that has any.
    pub unreadable: Vec<(PathBuf, usize)>,
}

pub struct Entry {
    pub at: Timestamp,
    /// Its place among all lines, from 0.
    pub line: usize,
    pub client: Rc<Client>,
    pub asked: Rc<Asked>,
    pub referer: Option<Rc<Referer>>,
    pub status: StatusCode,
    pub is_signed_in: bool,
}

/// An address with a user agent.
pub struct Client {
    pub id: ClientId,
    pub address: Option<IpAddr>,
    pub user_agent: Option<HeaderValue>,
    /// Whether the log's format has user agents at all.
    pub is_agent_logged: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ClientId(usize);

pub struct Asked {
    pub method: Method,
    pub uri: Uri,
}

pub struct Referer {
    pub uri: Uri,
    pub header: HeaderValue,
}

impl Log {
    pub fn read(paths: &[&Path]) -> anyhow::Result<Self> {
        let mut reader = Reader::default();
        let mut unreadable = Vec::new();
        for &path in paths {
            let count = reader.read_file(path).with_context(|| path.display().to_string())?;
            unreadable.extend((count > 0).then(|| (path.to_owned(), count)));
        }
        let Reader { mut entries, span: Some(span), request_count, line_count, .. } = reader else {
            let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
            bail!("{}: has no request: {FORMATS}", names.join(", "));
        };
        // Servers log a request when it ends, and rotated files come in any order.
        entries.sort_by_key(|entry| entry.at);
        Ok(Self { entries, span, request_count, line_count, unreadable })
    }
}

/// A target that cannot be read was still someone's request, if the app served it.
pub fn read_target(text: &[u8], status: StatusCode) -> Option<Uri> {
    let stand_in = || has_succeeded(status).then(|| Uri::from_static("/(unreadable)"));
    Uri::try_from(text).ok().or_else(stand_in)
}

#[derive(Default)]
struct Reader {
    entries: Vec<Entry>,
    span: Option<Range<Timestamp>>,
    request_count: usize,
    line_count: usize,
    clients: Shared<Client>,
    requests: Shared<Asked>,
    referers: Shared<Referer>,
    /// The last time that was read, and its text.
    last_time: (Vec<u8>, Option<Timestamp>),
    /// Room to join two fields into a key.
    key: Vec<u8>,
}

impl Reader {
    /// Gives the number of unreadable lines.
    fn read_file(&mut self, path: &Path) -> anyhow::Result<usize> {
        let not_a_log = || io::Error::other(format!("no line can be read: {FORMATS}"));
        let mut has_entry = false;
        let mut unreadable = 0;
        records::read(files::open(path).context("cannot be read")?, |record| {
            let is_blank = matches!(record, Record::Line([]));
            let at = match record {
                Record::Line(text) => Line::parse(text).and_then(|line| self.add_line(&line)),
                Record::Json(entry) => Some(self.add_json(entry)),
                Record::OtherJson => None,
            };
            self.line_count += 1;
            if let Some(at) = at {
                has_entry = true;
                self.request_count += 1;
                let span = self.span.get_or_insert(at..at);
                *span = span.start.min(at)..span.end.max(at);
            } else if !is_blank {
                unreadable += 1;
            }
            if has_entry || unreadable < MOST_UNREADABLE_AT_START {
                Ok(())
            } else {
                Err(not_a_log())
            }
        })?;
        if unreadable > 0 && !has_entry {
            return Err(not_a_log().into());
        }
        Ok(unreadable)
    }

    /// Gives the line's time, if that can be read.
    fn add_line(&mut self, line: &Line<'_>) -> Option<Timestamp> {
        let (last_text, last_time) = &mut self.last_time;
        if line.time != last_text {
            line.time.clone_into(last_text);
            *last_time = line::read_time(line.time);
        }
        let at = (*last_time)?;
        let entry = self.entry(at, line);
        self.entries.extend(entry);
        Some(at)
    }

    fn add_json(&mut self, entry: LogEntry) -> Timestamp {
        let at = entry.at();
        if let Some(request) = entry.into_request() {
            let address = request.address.map(|address| address.to_string()).unwrap_or_default();
            let asked = [request.method.as_str(), &request.path].join(" ");
            let line = Line {
                address: address.as_bytes(),
                user: b"-",
                time: &[],
                request: asked.as_bytes(),
                status: StatusCode::from_u16(request.status).ok(),
                referer_and_agent: None,
            };
            let entry = self.entry(at, &line);
            self.entries.extend(entry);
        }
        at
    }

    /// `None` for what was no valid HTTP request.
    fn entry(&mut self, at: Timestamp, line: &Line<'_>) -> Option<Entry> {
        let status = line.status?;
        let (referer, agent) = line.referer_and_agent.unzip();
        // A server that gives up on a request's head has read no user agent.
        if status == StatusCode::BAD_REQUEST && agent == Some(b"-") {
            return None;
        }
        let asked = self.requests.get(line.request, || {
            let mut words = line.request.split(|&byte| byte == b' ');
            let method = Method::from_bytes(words.next()?).ok()?;
            Some(Asked { method, uri: read_target(words.next()?, status)? })
        })?;
        let referer = referer.filter(|text| *text != b"-").and_then(|text| {
            self.referers.get(text, || {
                let uri = Uri::try_from(text).ok().filter(|uri| uri.scheme().is_some())?;
                Some(Referer { uri, header: HeaderValue::from_bytes(text).ok()? })
            })
        });
        Some(Entry {
            at,
            line: self.line_count,
            client: self.client(line.address, agent)?,
            asked,
            referer,
            status,
            is_signed_in: !matches!(line.user, b"-" | b"\"\""),
        })
    }

    fn client(&mut self, address: &[u8], agent: Option<&[u8]>) -> Option<Rc<Client>> {
        address.clone_into(&mut self.key);
        if let Some(agent) = agent {
            self.key.push(b' ');
            self.key.extend_from_slice(agent);
        }
        let id = ClientId(self.clients.0.len());
        self.clients.get(&self.key, || {
            let given = agent.filter(|agent| *agent != b"-");
            Some(Client {
                id,
                address: str::from_utf8(address).ok().and_then(|text| text.parse().ok()),
                user_agent: given.and_then(|agent| HeaderValue::from_bytes(agent).ok()),
                is_agent_logged: agent.is_some(),
            })
        })
    }
}

/// Values by their text, so that each is parsed and kept once.
struct Shared<T>(HashMap<Box<[u8]>, Rc<T>>);

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T> Shared<T> {
    fn get(&mut self, text: &[u8], parse: impl FnOnce() -> Option<T>) -> Option<Rc<T>> {
        if let Some(known) = self.0.get(text) {
            return Some(known.clone());
        }
        let value = Rc::new(parse()?);
        self.0.insert(text.into(), value.clone());
        Some(value)
    }
}
