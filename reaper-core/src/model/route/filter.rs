//! Filters that pick requests out, such as monitors and webhooks.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::{self, Write},
    sync::{Arc, LazyLock, OnceLock, Weak},
};

use arrayvec::ArrayString;
use http::{HeaderName, header::USER_AGENT};
use parking_lot::Mutex;
use regex::bytes::{RegexSet, RegexSetBuilder};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    model::{
        Invalid, MAX_VISITOR_TEXT, RequestHead,
        format::{
            Format, Label, ListOf, Optional, Table, UnknownKeys, read_choice, read_text,
            table_schema,
        },
    },
    sync::PerThread,
};

const LONGEST_ADDRESS: usize = 45;
const MAX_FILTERS: usize = 100;
const MAX_REGEX_LENGTH: usize = 1000;
/// The regexes on one source are compiled together, and count as the first of these sizes that
/// they fit in. The regex crate does not tell their exact size.
const COMPILED_SIZES: [usize; 4] = [32 << 10, 128 << 10, 512 << 10, 2 << 20];
/// Of a whole list of filters, compiled.
const MAX_TOTAL_SIZE: usize = 8 << 20;

/// Code hosts name the event in one of these, and do not send a webhook again.
const CODE_HOST_HEADERS: [&str; 6] = [
    "X-GitHub-Event",
    "X-Gitlab-Event",
    "X-Gitea-Event",
    "X-Gogs-Event",
    "X-Forgejo-Event",
    "X-Event-Key",
];

/// The part of a request that a filter looks at.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(tag = "source", content = "name", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// The path, without the query.
    Path,
    /// The path and the query.
    Uri,
    /// The `User-Agent` header.
    UserAgent,
    /// Any value of this header.
    Header(String),
    /// Any value of this query parameter, decoded.
    Query(String),
    /// The method, in capitals.
    Method,
    /// The [caller's address](crate::CallerAddress), as text.
    Address,
}

/// Matches the requests in whose `source` the `regex` is found.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Filter {
    /// Where to search.
    #[serde(flatten)]
    pub source: Source,
    /// What to search for. It is not anchored.
    pub regex: String,
}

impl Filter {
    /// The filter for exactly this [`Visitor`](crate::Visitor)'s user agent. It is anchored, or
    /// a scanner that calls itself `Mozilla/5.0` would take every browser with it.
    pub fn user_agent(text: &str) -> Self {
        let end = if text.chars().count() < MAX_VISITOR_TEXT { "$" } else { "" };
        Self { source: Source::UserAgent, regex: format!("^{}{end}", regex::escape(text)) }
    }

    fn matches_every_visitor(&self) -> bool {
        let ordinary: &[&str] = match self.source {
            Source::Path | Source::Uri => &["/", "/orders/7"],
            Source::UserAgent => &[
                "Mozilla/5.0 (Windows NT 10.0) AppleWebKit/537.36 Chrome/156.0.0.0 Safari/537.36",
                "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
            ],
            Source::Method => &["GET"],
            Source::Address => &["192.0.2.1", "203.0.113.9"],
            Source::Header(_) | Source::Query(_) => return false,
        };
        let matches_all =
            |(regex, _): (RegexSet, _)| ordinary.iter().all(|text| regex.is_match(text.as_bytes()));
        compile(&[&self.regex]).is_ok_and(matches_all)
    }

    fn check(&self) -> Result<(), Invalid> {
        if let Source::Header(name) = &self.source {
            header_name(name)?;
        }
        compile(&[&self.regex]).map(drop).map_err(|invalid| invalid.within("regex"))
    }
}

/// Makes a source from the name that came with it, unless that does not fit.
type MakeSource = fn(Option<String>) -> Option<Source>;

const SOURCES: &[(&str, MakeSource)] = &[
    ("path", |name| name.is_none().then_some(Source::Path)),
    ("uri", |name| name.is_none().then_some(Source::Uri)),
    ("user_agent", |name| name.is_none().then_some(Source::UserAgent)),
    ("header", |name| name.map(Source::Header)),
    ("query", |name| name.map(Source::Query)),
    ("method", |name| name.is_none().then_some(Source::Method)),
    ("address", |name| name.is_none().then_some(Source::Address)),
];

impl Format for Filter {
    type Typed = Self;

    fn read(value: &Value, unknown: UnknownKeys) -> Result<Self, Invalid> {
        let mut table = Table::new(value, unknown)?;
        let mut name = None;
        table.read_over::<Optional<Label>>("name", &mut name)?;
        let make_source = table.require("source", |value| read_choice(value, SOURCES))?;
        let regex = table.require("regex", read_text)?.to_owned();
        table.finish()?;
        let misplaced = "the sources header and query need a name, and the others take none";
        let source = make_source(name).ok_or_else(|| Invalid::new(misplaced).within("name"))?;
        Ok(Self { source, regex })
    }

    fn write(filter: &Self) -> impl Serialize {
        filter
    }

    fn schema() -> Value {
        let sources: Vec<_> = SOURCES.iter().map(|(name, _)| name).collect();
        table_schema(&[
            ("source", "Where to search.", json!({ "type": "string", "enum": sources })),
            ("name", "The name of the header or of the query parameter.", Label::schema()),
            ("regex", "What to search for. It is not anchored.", Label::schema()),
        ])
    }
}

/// A route's filters, compiled to one search for each source.
#[derive(Clone, Default)]
pub struct Filters(Option<Arc<Compiled>>);

struct Compiled {
    filters: Vec<Filter>,
    searches: Vec<(RequestPart, RegexSet)>,
    /// A regex lends its scratch space without a lock only to the first thread that used it.
    /// A clone shares the program and has scratch space of its own.
    clones: PerThread<Box<[(RequestPart, RegexSet)]>, 32>,
    /// Places in `filters`. Finding them compiles each filter alone, so that is done once.
    for_every_visitor: OnceLock<Vec<usize>>,
}

#[derive(Clone)]
enum RequestPart {
    Path,
    Uri,
    Header(HeaderName),
    Query(String),
    Method,
    Address,
}

/// Thousands of routes tend to have the same few filters, which are large once compiled.
static IN_USE: LazyLock<Mutex<HashMap<Vec<Filter>, Weak<Compiled>>>> =
    LazyLock::new(Mutex::default);

impl Filters {
    /// Compiles at most 100 filters.
    pub fn new(filters: Vec<Filter>) -> Result<Self, Invalid> {
        if filters.is_empty() {
            return Ok(Self(None));
        }
        if filters.len() > MAX_FILTERS {
            return Err(Invalid::new(format!(
                "at most {MAX_FILTERS} filters, found {}",
                filters.len()
            )));
        }
        if let Some(compiled) = IN_USE.lock().get(&filters).and_then(Weak::upgrade) {
            return Ok(Self(Some(compiled)));
        }
        let searches = searches(&filters)?;
        let compiled = Arc::new(Compiled {
            filters: filters.clone(),
            searches,
            clones: PerThread::new(),
            for_every_visitor: OnceLock::new(),
        });
        let mut in_use = IN_USE.lock();
        if in_use.len() == in_use.capacity() {
            in_use.retain(|_, compiled| compiled.strong_count() > 0);
        }
        in_use.insert(filters, Arc::downgrade(&compiled));
        Ok(Self(Some(compiled)))
    }

    /// The webhooks of GitHub, GitLab, Gitea, Gogs, Forgejo and Bitbucket.
    pub(super) fn code_host_webhooks() -> Self {
        static WEBHOOKS: LazyLock<Filters> = LazyLock::new(|| {
            let filter =
                |name: &str| Filter { source: Source::Header(name.into()), regex: ".".into() };
            Filters::new(CODE_HOST_HEADERS.map(filter).into()).expect("they are valid filters")
        });
        WEBHOOKS.clone()
    }

    /// The filters as they were given.
    pub fn as_slice(&self) -> &[Filter] {
        self.0.as_ref().map_or(&[], |compiled| &compiled.filters)
    }

    /// The filters that would take every visitor for a monitor, as `.`, `Mozilla` or `/health|` do,
    /// each with its place in the list.
    pub fn matching_every_visitor(&self) -> impl Iterator<Item = (usize, &Filter)> {
        let filters = self.as_slice();
        let find =
            || (0..filters.len()).filter(|&place| filters[place].matches_every_visitor()).collect();
        let places = self.0.as_ref().map(|compiled| compiled.for_every_visitor.get_or_init(find));
        places.into_iter().flatten().map(|&place| (place, &filters[place]))
    }

    pub(super) fn need_address(&self) -> bool {
        self.as_slice().iter().any(|filter| filter.source == Source::Address)
    }

    #[inline]
    pub(crate) fn matches(&self, head: RequestHead<'_>) -> bool {
        self.0.as_ref().is_some_and(|compiled| compiled.matches(head))
    }
}

impl Compiled {
    fn matches(&self, head: RequestHead<'_>) -> bool {
        let RequestHead { method, uri, headers, .. } = head;
        let searches = self.clones.mine().get_or_init(|| self.searches.as_slice().into());
        searches.iter().any(|(part, regexes)| {
            let found = |text: &str| regexes.is_match(text.as_bytes());
            match part {
                RequestPart::Method => found(method.as_str()),
                RequestPart::Address => head.address().is_some_and(|address| {
                    let mut text = ArrayString::<LONGEST_ADDRESS>::new();
                    write!(text, "{address}").is_ok() && found(&text)
                }),
                RequestPart::Path => found(uri.path()),
                RequestPart::Uri => found(uri.path_and_query().map_or("/", |both| both.as_str())),
                RequestPart::Header(name) => {
                    headers.get_all(name).iter().any(|value| regexes.is_match(value.as_bytes()))
                }
                RequestPart::Query(name) => {
                    form_urlencoded::parse(uri.query().unwrap_or("").as_bytes())
                        .any(|(key, value)| key == *name && found(&value))
                }
            }
        })
    }
}

fn searches(filters: &[Filter]) -> Result<Vec<(RequestPart, RegexSet)>, Invalid> {
    let mut by_source = BTreeMap::<_, Vec<_>>::new();
    for filter in filters {
        by_source.entry(&filter.source).or_default().push(filter.regex.as_str());
    }
    let mut searches = Vec::new();
    let mut total_size = 0;
    for (source, regexes) in by_source {
        let blame_one = |together| {
            let mut suspects = filters.iter().enumerate().filter(|(_, f)| f.source == *source);
            let culprit = suspects
                .find_map(|(i, filter)| Some(filter.check().err()?.within(&format!("[{i}]"))));
            culprit.unwrap_or(together)
        };
        let part = RequestPart::of(source).map_err(blame_one)?;
        let (regexes, size) = compile(&regexes).map_err(blame_one)?;
        total_size += size;
        if total_size > MAX_TOTAL_SIZE {
            return Err(Invalid::new(
                "together these regexes exceed 8 MiB once compiled; [a-z0-9_] is far smaller than \\w",
            ));
        }
        searches.push((part, regexes));
    }
    Ok(searches)
}

impl RequestPart {
    fn of(source: &Source) -> Result<Self, Invalid> {
        Ok(match source {
            Source::Path => Self::Path,
            Source::Uri => Self::Uri,
            Source::Method => Self::Method,
            Source::Address => Self::Address,
            Source::UserAgent => Self::Header(USER_AGENT),
            Source::Header(name) => Self::Header(header_name(name)?),
            Source::Query(name) => Self::Query(name.clone()),
        })
    }
}

fn header_name(name: &str) -> Result<HeaderName, Invalid> {
    name.parse().map_err(|_| Invalid::expected("a header's name", &name.into()).within("name"))
}

/// Also gives the size that they count as.
fn compile(regexes: &[&str]) -> Result<(RegexSet, usize), Invalid> {
    // An empty regex would make every request monitoring, and so stop an app that is in use.
    if regexes.iter().any(|regex| regex.is_empty() || regex.len() > MAX_REGEX_LENGTH) {
        return Err(Invalid::new(format!("expected a regex of 1 to {MAX_REGEX_LENGTH} bytes")));
    }
    for size in COMPILED_SIZES {
        match RegexSetBuilder::new(regexes).size_limit(size).build() {
            Ok(compiled) => return Ok((compiled, size)),
            Err(regex::Error::Syntax(message)) => {
                // The lines before the last repeat the regex, and point into it.
                let cause = message.lines().last().unwrap_or_default();
                let cause = cause.trim_start_matches("error: ");
                return Err(Invalid::new(format!("bad regex: {cause}")));
            }
            Err(_) => {}
        }
    }
    Err(Invalid::new("bad regex: it exceeds the size limit once compiled"))
}

impl Format for Filters {
    type Typed = Self;

    fn read(value: &Value, unknown: UnknownKeys) -> Result<Self, Invalid> {
        Self::new(ListOf::<Filter>::read(value, unknown)?)
    }

    fn write(filters: &Self) -> impl Serialize {
        filters
    }

    fn schema() -> Value {
        ListOf::<Filter>::schema()
    }
}

impl PartialEq for Filters {
    fn eq(&self, other: &Self) -> bool {
        self.as_slice() == other.as_slice()
    }
}

impl fmt::Debug for Filters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_slice().fmt(f)
    }
}

impl Serialize for Filters {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_slice().serialize(serializer)
    }
}
