//! Records that cannot be read, or not wholly. The rest of the store is used as usual.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use super::{keys::Key, snapshot::Snapshot, transaction::Transaction};
use crate::{model::AppId, ports::store::Shelf};

/// What is wrong with a record.
#[derive(Clone, Debug)]
pub(crate) enum Flaw {
    /// It is used all the same.
    UnknownField(String),
    /// It is taken to be absent.
    Unreadable {
        cause: String,
        text: String,
        /// The apps that it names. Empty if it names none, or is not even JSON.
        named_apps: BTreeSet<AppId>,
    },
}

impl Flaw {
    pub(super) fn unreadable(cause: String, text: String) -> Self {
        static APP_NAME: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\bapp[_-]([\w-]+)").expect("a valid regex"));
        let names = APP_NAME.captures_iter(&text).filter(|found| &found[1] != "id");
        let mut named_apps: BTreeSet<_> =
            names.filter_map(|found| format!("app_{}", &found[1]).parse().ok()).collect();
        if serde_json::from_str::<Value>(&text).is_err() {
            named_apps.clear();
        }
        Self::Unreadable { cause, text, named_apps }
    }

    pub fn is_unreadable(&self) -> bool {
        matches!(self, Self::Unreadable { .. })
    }

    /// A sentence for people about the record under `key`.
    pub fn describe(&self, key: &str) -> String {
        match self {
            Self::UnknownField(field) => format!(
                "The stored record `{key}` has a field that this version does not know, `{field}`. \
                 The field is ignored."
            ),
            Self::Unreadable { cause, .. } => format!(
                "The stored record `{key}` cannot be read ({cause}). No app that it may concern \
                 is stopped until it is replaced or deleted."
            ),
        }
    }
}

impl Snapshot {
    /// Whether a record that cannot be read might say something about `app`.
    pub fn has_unreadable_record_about(&self, app: &AppId) -> bool {
        self.flaws.iter().any(|(key, flaw)| {
            let Flaw::Unreadable { named_apps, .. } = &flaw.value else { return false };
            let key = key.trim_start_matches("set-aside/");
            // A record about one app also holds the traffic that keeps its needs up.
            let mut users = self.catalogue.with_dependents(app);
            match key.split_once('/').unwrap_or((key, "")) {
                ("lease" | "alerts", _) => false,
                ("app" | "traffic" | "ledger", id) => users.any(|user| user.as_str() == id),
                ("edit", id) => {
                    let mut routes = self.catalogue.governing(app);
                    routes.any(|route| route.id.as_str() == id) || named_apps.contains(app)
                }
                ("route" | "declared", _) if !named_apps.is_empty() => {
                    users.any(|user| named_apps.contains(user))
                }
                _ => true,
            }
        })
    }

    pub fn is_unreadable(&self, key: &str) -> bool {
        self.flaws.get(key).is_some_and(|flaw| flaw.value.is_unreadable())
    }
}

impl Transaction<'_> {
    /// The reaper must be able to wake an app whose record it cannot read, so it writes a new one.
    /// The old text is kept, and blocks stops, until an admin has dealt with it.
    pub(super) fn set_aside_if_unreadable(&mut self, key: Key<'_>) {
        if self.snapshot.flaws.is_empty() {
            return;
        }
        let key = key.to_string();
        if let Some(Flaw::Unreadable { text, .. }) =
            self.snapshot.flaws.get(&key).map(|flaw| &flaw.value)
        {
            self.write(Key::SetAside(&key).to_string(), Shelf::Live, Some(text.clone()));
        }
    }

    /// Deletes the record under `key` if it cannot be read, and says whether it did.
    pub fn delete_unreadable(&mut self, key: &str) -> bool {
        let Some(flaw) = self.snapshot.flaws.get(key).filter(|flaw| flaw.value.is_unreadable())
        else {
            return false;
        };
        self.expect_revision(key.to_owned(), flaw.revision);
        self.write(key.to_owned(), Shelf::Live, None);
        true
    }
}
