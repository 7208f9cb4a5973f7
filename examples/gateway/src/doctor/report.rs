//! The doctor's findings, printed as they come. None may hold a secret.

use std::fmt::Display;

use crate::terminal::{self, plain};

#[derive(Default)]
pub struct Report {
    warnings: usize,
    failures: usize,
}

impl Report {
    pub fn heading(&self, text: impl Display) {
        _ = terminal::print(format!("\n{}", plain(&text.to_string())));
    }

    pub fn ok(&self, text: impl Display) {
        line("ok", text);
    }

    pub fn warn(&mut self, text: impl Display) {
        self.warnings += 1;
        line("warn", text);
    }

    pub fn fail(&mut self, text: impl Display) {
        self.failures += 1;
        line("FAIL", text);
    }

    /// Sets something that the reaper relies on beside what was seen. `Err` if the two disagree.
    pub fn compare(&mut self, assumed: &str, seen: Result<String, String>) {
        let assumed = format!("assumed: {assumed}");
        match seen {
            Ok(_) => self.ok(assumed),
            Err(_) => self.fail(assumed),
        }
        let (Ok(seen) | Err(seen)) = seen;
        line("", format!("seen:    {seen}"));
    }

    pub fn conclude(self) -> anyhow::Result<()> {
        let Self { warnings, failures } = self;
        terminal::print(format!("\nFailed: {failures}. Warnings: {warnings}."))?;
        anyhow::ensure!(failures == 0, "the check-up has failed: see the lines marked FAIL");
        Ok(())
    }
}

/// A reader that has left must not end a cycle half-way.
fn line(verdict: &str, text: impl Display) {
    _ = terminal::print(format!("  {verdict:<4}  {}", plain(&text.to_string())));
}
