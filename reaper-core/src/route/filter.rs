//! Filters that tell monitoring from traffic.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::{Arc, LazyLock, Weak},
};

use http::{HeaderMap, HeaderName, Uri, header::USER_AGENT};
use parking_lot::Mutex;
use regex_automata::{meta::Regex, util::syntax};
use serde::Serialize;
use serde_json::Value;

use super::read::{self, Invalid, Table};
use crate::per_thread::PerThread;

const MAX_FILTERS: usize = 100;
const MAX_REGEX_LENGTH: usize = 1000;
/// Of all the regexes of one route on one source, compiled.
const MAX_COMPILED_SIZE: usize = 2 << 20;

/// The part of a request that a filter looks at.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(tag = "source", content = "name", rename_all = "snake_case")]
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
}

/// Marks the requests in whose `source` the `regex` is found as monitoring.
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
        let end = if text.chars().count() < crate::record::MAX_VISITOR_TEXT { "$" } else { "" };
        Self { source: Source::UserAgent, regex: format!("^{}{end}", regex_syntax::escape(text)) }
    }

    fn read(value: &Value) -> Result<Self, Invalid> {
        type Make = fn(Option<String>) -> Option<Source>;
        let sources: [(_, Make); 5] = [
            ("path", |name| name.is_none().then_some(Source::Path)),
            ("uri", |name| name.is_none().then_some(Source::Uri)),
            ("user_agent", |name| name.is_none().then_some(Source::UserAgent)),
            ("header", |name| name.map(Source::Header)),
            ("query", |name| name.map(Source::Query)),
        ];
        let mut table = Table::new(value)?;
        let mut name = None;
        table.set_unless_blank("name", &mut name, read::label)?;
        let make = table.require("source", |value| read::choice(value, &sources))?;
        let regex = table.require("regex", read::text)?.to_owned();
        table.finish()?;
        let misplaced =
            || Invalid::new("the sources header and query need a name, and the others take none");
        Ok(Self { source: make(name).ok_or_else(|| misplaced().within("name"))?, regex })
    }

    fn check(&self) -> Result<(), Invalid> {
        if let Source::Header(name) = &self.source {
            header_name(name)?;
        }
        compile([self.regex.as_str()]).map(drop).map_err(|invalid| invalid.within("regex"))
    }
}

/// A route's filters, compiled to one search for each source.
#[derive(Clone, Default)]
pub struct Filters(Option<Arc<Compiled>>);

struct Compiled {
    filters: Vec<Filter>,
    searches: Vec<(Place, Regex)>,
    /// A regex lends its scratch space without a lock only to the first thread that used it.
    /// A clone shares the program and has scratch space of its own.
    clones: PerThread<Box<[(Place, Regex)]>, 32>,
}

#[derive(Clone)]
enum Place {
    Path,
    Uri,
    Header(HeaderName),
    Query(String),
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
        let searches = searches(&filters).map_err(|together| {
            let mut filters = filters.iter().enumerate();
            let culprit = filters
                .find_map(|(i, filter)| Some(filter.check().err()?.within(&format!("[{i}]"))));
            culprit.unwrap_or(together)
        })?;
        let compiled =
            Arc::new(Compiled { filters: filters.clone(), searches, clones: PerThread::new() });
        let mut in_use = IN_USE.lock();
        if in_use.len() == in_use.capacity() {
            in_use.retain(|_, compiled| compiled.strong_count() > 0);
        }
        in_use.insert(filters, Arc::downgrade(&compiled));
        Ok(Self(Some(compiled)))
    }

    pub(crate) fn read(value: &Value) -> Result<Self, Invalid> {
        Self::new(read::list(value, Filter::read)?)
    }

    /// The filters as they were given.
    pub fn as_slice(&self) -> &[Filter] {
        self.0.as_ref().map_or(&[], |compiled| &compiled.filters)
    }

    #[inline]
    pub(crate) fn matches(&self, uri: &Uri, headers: &HeaderMap) -> bool {
        self.0.as_ref().is_some_and(|compiled| compiled.matches(uri, headers))
    }
}

impl Compiled {
    fn matches(&self, uri: &Uri, headers: &HeaderMap) -> bool {
        let searches = self.clones.mine().get_or_init(|| self.searches.as_slice().into());
        searches.iter().any(|(place, regexes)| {
            let found = |text: &str| regexes.is_match(text);
            match place {
                Place::Path => found(uri.path()),
                Place::Uri => found(uri.path_and_query().map_or("/", |both| both.as_str())),
                Place::Header(name) => {
                    headers.get_all(name).iter().any(|value| regexes.is_match(value.as_bytes()))
                }
                Place::Query(name) => form_urlencoded::parse(uri.query().unwrap_or("").as_bytes())
                    .any(|(key, value)| key == *name && found(&value)),
            }
        })
    }
}

fn searches(filters: &[Filter]) -> Result<Vec<(Place, Regex)>, Invalid> {
    let mut by_source = BTreeMap::<_, Vec<_>>::new();
    for filter in filters {
        by_source.entry(&filter.source).or_default().push(filter.regex.as_str());
    }
    let search = |(source, regexes): (&Source, Vec<&str>)| {
        let place = match source {
            Source::Path => Place::Path,
            Source::Uri => Place::Uri,
            Source::UserAgent => Place::Header(USER_AGENT),
            Source::Header(name) => Place::Header(header_name(name)?),
            Source::Query(name) => Place::Query(name.clone()),
        };
        Ok((place, compile(regexes)?))
    };
    by_source.into_iter().map(search).collect()
}

fn header_name(name: &str) -> Result<HeaderName, Invalid> {
    name.parse().map_err(|_| Invalid::expected("a header's name", &name.into()).within("name"))
}

fn compile<'a>(regexes: impl IntoIterator<Item = &'a str>) -> Result<Regex, Invalid> {
    let regexes: Vec<_> = regexes.into_iter().collect();
    // An empty regex would make every request monitoring, and so stop an app that is in use.
    if regexes.iter().any(|regex| regex.is_empty() || regex.len() > MAX_REGEX_LENGTH) {
        return Err(Invalid::new(format!("expected a regex of 1 to {MAX_REGEX_LENGTH} bytes")));
    }
    // Not `regex::RegexSet`, which must be able to name every match and so skips ahead less.
    let config = Regex::config().utf8_empty(false).nfa_size_limit(Some(MAX_COMPILED_SIZE));
    let on_bytes = syntax::Config::new().utf8(false);
    Regex::builder().configure(config).syntax(on_bytes).build_many(&regexes).map_err(|error| {
        let cause = match error.syntax_error() {
            Some(regex_syntax::Error::Parse(error)) => error.kind().to_string(),
            Some(regex_syntax::Error::Translate(error)) => error.kind().to_string(),
            _ => "it exceeds the size limit once compiled".to_owned(),
        };
        Invalid::new(format!("bad regex: {cause}"))
    })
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
