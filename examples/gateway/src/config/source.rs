//! Where the settings come from: a file, or a variable that holds a file's text.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use serde_json::Value;

use super::{text, values::variable};

const VARIABLE: &str = "REAPER_CONFIG";

#[derive(Clone, clap::Args)]
pub struct Source {
    /// A .toml or .json file. Without it, the variable REAPER_CONFIG holds such a file's text
    #[arg(long = "config", value_name = "FILE")]
    pub file: Option<PathBuf>,
}

impl Source {
    pub(super) fn read(&self) -> anyhow::Result<Value> {
        if let Some(file) = &self.file {
            return text::read(file);
        }
        let text = variable(VARIABLE)
            .context("is not set: give --config FILE, or put the file's text in it")?;
        let text = text.trim_start_matches('\u{feff}');
        let is_path = !text.contains(['=', '{', '\n']);
        anyhow::ensure!(!is_path, "must hold the file's text; give a path with --config");
        if text.starts_with('{') { text::from_json(text) } else { text::from_toml(text) }
    }

    /// What relative paths count from.
    pub(super) fn folder(&self) -> &Path {
        self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new("."))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => file.display().fmt(f),
            None => f.write_str(VARIABLE),
        }
    }
}
