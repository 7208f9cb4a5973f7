//! Child processes that end with the test that started them.

use std::{
    fs::{self, File},
    net::TcpListener,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use tempfile::NamedTempFile;

use crate::until;

/// A loopback port below the ephemeral range, so that it stays free across a restart.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidates = std::iter::repeat_with(|| {
        10_000 + (std::process::id() % 100 * 200 + NEXT.fetch_add(1, Relaxed)) % 20_000
    });
    candidates
        .map(|port| port as u16)
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

/// A binary of this workspace, built with the same profile as the running test.
pub fn binary(name: &str) -> PathBuf {
    let running = std::env::current_exe().unwrap();
    let found = running
        .ancestors()
        .skip(1)
        .take(2)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built: run scripts/test"))
}

pub struct Process {
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let output = || File::options().append(true).open(log.path()).unwrap();
        let child = command.stdin(Stdio::null()).stdout(output()).stderr(output()).spawn();
        Self {
            child: child.unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program())),
            log,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub async fn says(&self, text: &str) {
        until(&format!("the process says {text:?}"), async || self.log().contains(text)).await;
    }

    pub async fn listens(&mut self, port: u16) {
        until("the process listens", async || {
            assert_eq!(self.child.try_wait().unwrap(), None, "it has exited");
            tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()
        })
        .await;
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }

    pub async fn exit(&mut self) -> ExitStatus {
        until("the process exits", async || self.child.try_wait().unwrap().is_some()).await;
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let tail: Vec<_> = log.lines().rev().take(40).collect();
            tail.iter().rev().for_each(|line| eprintln!("[{}] {line}", self.id()));
        }
    }
}
