//! Lines on their way to a thread that writes them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError, SyncSender},
    },
    time::{Duration, Instant},
};

const CAPACITY: usize = 8192;
/// A batch ends after this long, so that a sink can write what it has held back.
const TICK: Duration = Duration::from_secs(1);
/// How long the end of the process waits for a sink.
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

pub trait Sink<Line>: Send + 'static {
    /// Takes the lines that have come, perhaps none, and the number that did not fit the queue.
    fn write(&mut self, lines: Vec<Line>, dropped: u64);

    /// Writes whatever it has held back.
    fn flush(&mut self) {}
}

enum Message<Line> {
    Line(Line),
    Flush(mpsc::Sender<()>),
}

pub struct Queue<Line> {
    messages: SyncSender<Message<Line>>,
    dropped: Arc<AtomicU64>,
}

impl<Line: Send + 'static> Queue<Line> {
    pub fn spawn(mut sink: impl Sink<Line>) -> std::io::Result<Arc<Self>> {
        let (messages, waiting) = mpsc::sync_channel(CAPACITY);
        let dropped = Arc::<AtomicU64>::default();
        let queue = Arc::new(Self { messages, dropped: dropped.clone() });
        let write = move || {
            loop {
                let first = match waiting.recv_timeout(TICK) {
                    Err(RecvTimeoutError::Disconnected) => return,
                    first => first.ok(),
                };
                let mut lines = Vec::new();
                let mut flusher = None;
                for message in first.into_iter().chain(waiting.try_iter().take(CAPACITY)) {
                    match message {
                        Message::Line(line) => lines.push(line),
                        Message::Flush(done) => flusher = Some(done),
                    }
                }
                sink.write(lines, dropped.swap(0, Relaxed));
                if let Some(done) = flusher {
                    sink.flush();
                    _ = done.send(());
                }
            }
        };
        std::thread::Builder::new().name("log".to_owned()).spawn(write)?;
        Ok(queue)
    }

    pub fn push(&self, line: Line) {
        if self.messages.try_send(Message::Line(line)).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    /// Waits a moment for all that is queued to be written.
    pub fn flush(&self) {
        let deadline = Instant::now() + FLUSH_PATIENCE;
        let (done, has_flushed) = mpsc::channel();
        while self.messages.try_send(Message::Flush(done.clone())).is_err()
            && Instant::now() < deadline
        {
            std::thread::sleep(FLUSH_PATIENCE / 100);
        }
        _ = has_flushed.recv_timeout(deadline.saturating_duration_since(Instant::now()));
    }
}
