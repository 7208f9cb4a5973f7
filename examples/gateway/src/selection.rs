//! Choosing among the apps that the token can see.

use std::{ops::Range, time::Duration};

use anyhow::{Context, ensure};
use reaper_clevercloud::{CleverCloud, InventoryEntry};
use reaper_core::{Clock, SystemClock, Timestamp};
use wildmatch::WildMatch;

#[derive(clap::Args)]
pub struct Selection {
    /// Only apps whose name fits this pattern, such as 'shop-*'. It can be repeated
    #[arg(long = "match", id = "match", value_name = "GLOB")]
    patterns: Vec<String>,
    /// Only apps with this tag. It can be repeated
    #[arg(long = "tag", id = "tag", value_name = "TAG")]
    tags: Vec<String>,
}

/// The client for a command that runs without the engine, which would pace its calls.
pub fn paced_cloud() -> anyhow::Result<CleverCloud> {
    Ok(CleverCloud::from_env()?.paced(reaper_core::Tuning::default().max_calls_per_second))
}

/// As far back as the platform keeps logs.
pub fn last_week() -> Range<Timestamp> {
    let now = SystemClock.now();
    now - Duration::from_hours(7 * 24)..now
}

impl Selection {
    /// The chosen apps, by name.
    pub async fn apps(&self, cloud: &CleverCloud) -> anyhow::Result<Vec<InventoryEntry>> {
        let mut apps = cloud.inventory().await.context("the apps cannot be listed")?;
        let count = apps.len();
        ensure!(count > 0, "the token can see no app");
        apps.retain(|app| self.chooses(app));
        ensure!(!apps.is_empty(), "none of the token's {count} apps fits --match and --tag");
        apps.sort_by(|a, b| a.profile.app.name.cmp(&b.profile.app.name));
        Ok(apps)
    }

    fn chooses(&self, app: &InventoryEntry) -> bool {
        let fits = |pattern: &String| {
            WildMatch::new_case_insensitive(pattern).matches(&app.profile.app.name)
        };
        (self.patterns.is_empty() || self.patterns.iter().any(fits))
            && (self.tags.is_empty() || self.tags.iter().any(|tag| app.tags.contains(tag)))
    }
}
