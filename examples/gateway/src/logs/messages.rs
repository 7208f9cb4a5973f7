//! The log on standard error, in which a warning that repeats is counted.

use std::{
    collections::HashMap,
    io::{self, IsTerminal, Write},
    sync::Arc,
    time::{Duration, Instant},
};

use tracing::{Level, Metadata};
use tracing_subscriber::{EnvFilter, fmt::MakeWriter};

use super::queue::{Queue, Sink};

/// A warning is written at once. Its repeats are written as one line this often.
const COUNTING_PERIOD: Duration = Duration::from_secs(10);
const MAX_COUNTED: usize = 1000;

#[derive(Clone)]
pub struct MessageLog(Arc<Queue<Line>>);

struct Line {
    text: String,
    is_trouble: bool,
}

impl MessageLog {
    /// Takes all of the process's `tracing` events.
    pub fn install() -> io::Result<Self> {
        let log = Self(Queue::spawn(Counter::default())?);
        let filter = EnvFilter::builder().with_default_directive(Level::INFO.into());
        tracing_subscriber::fmt()
            .with_env_filter(filter.from_env_lossy())
            .with_ansi(io::stderr().is_terminal())
            .with_writer(log.clone())
            .init();
        Ok(log)
    }

    pub fn flush(&self) {
        self.0.flush();
    }
}

/// Gets one whole event in each write.
pub struct EventWriter<'a> {
    log: &'a MessageLog,
    is_trouble: bool,
}

impl<'a> MakeWriter<'a> for MessageLog {
    type Writer = EventWriter<'a>;

    fn make_writer(&'a self) -> EventWriter<'a> {
        EventWriter { log: self, is_trouble: false }
    }

    fn make_writer_for(&'a self, event: &Metadata<'_>) -> EventWriter<'a> {
        EventWriter { log: self, is_trouble: *event.level() <= Level::WARN }
    }
}

impl Write for EventWriter<'_> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event).into_owned();
        self.log.0.push(Line { text, is_trouble: self.is_trouble });
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Default)]
struct Counter {
    /// By the line without its time.
    repeats: HashMap<String, Repeats>,
}

struct Repeats {
    since: Instant,
    count: u64,
    last: String,
}

impl Counter {
    /// Gives the line back unless it is a repeat.
    fn count(&mut self, line: Line) -> Option<String> {
        let Some((_time, message)) = line.text.split_once(' ').filter(|_| line.is_trouble) else {
            return Some(line.text);
        };
        if let Some(repeats) = self.repeats.get_mut(message) {
            repeats.count += 1;
            repeats.last = line.text;
            return None;
        }
        if self.repeats.len() < MAX_COUNTED {
            let first = Repeats { since: Instant::now(), count: 0, last: String::new() };
            self.repeats.insert(message.to_owned(), first);
        }
        Some(line.text)
    }

    fn summaries(&mut self, period: Duration) -> String {
        let mut text = String::new();
        self.repeats.retain(|_, repeats| {
            if repeats.since.elapsed() < period {
                return true;
            }
            let count = std::mem::take(&mut repeats.count);
            if count > 0 {
                text += &format!("{} repeats={count}\n", repeats.last.trim_end());
            }
            repeats.since = Instant::now();
            count > 0
        });
        text
    }
}

impl Sink<Line> for Counter {
    fn write(&mut self, lines: Vec<Line>, dropped: u64) {
        let mut text = self.summaries(COUNTING_PERIOD);
        text.extend(lines.into_iter().filter_map(|line| self.count(line)));
        if dropped > 0 {
            text += &format!("{dropped} lines are missing here: the log was not read in time\n");
        }
        _ = io::stderr().write_all(text.as_bytes());
    }

    fn flush(&mut self) {
        _ = io::stderr().write_all(self.summaries(Duration::ZERO).as_bytes());
    }
}
