//! Names of things. Each is safe as it stands in a URL path and in a store key.

use std::{borrow::Borrow, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use super::invalid::Invalid;

const MAX_LENGTH: usize = 200;
const MAX_LABEL_LENGTH: usize = 63;
const DELETED_APPS: &str = "app_deleted_";

fn is_plain(text: &str) -> bool {
    text.len() <= MAX_LENGTH
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.:".contains(&b))
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $prefixes:expr, $expected:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String))]
        #[serde(try_from = "String")]
        pub struct $name(Arc<str>);

        impl $name {
            /// The id as text.
            #[inline]
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                let text = text.trim();
                if is_plain(text) && $prefixes.iter().any(|prefix| text.starts_with(prefix)) {
                    Ok(Self(text.into()))
                } else {
                    Err(Invalid::expected($expected, &text.into()))
                }
            }
        }

        impl TryFrom<String> for $name {
            type Error = Invalid;

            fn try_from(text: String) -> Result<Self, Invalid> {
                text.parse()
            }
        }

        impl Borrow<str> for $name {
            #[inline]
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

id!(
    /// An app in the cloud: `app_…`.
    AppId, ["app_"], "an app id, `app_<uuid>`"
);
id!(
    /// The organisation or user that owns an app: `orga_…` or `user_…`.
    OwnerId, ["orga_", "user_"], "an owner id, `orga_<uuid>` or `user_<uuid>`"
);
id!(
    /// A route of the host program.
    RouteId, [""], "an id of at most 200 letters, digits and `_-.:` that starts with a letter or digit"
);
id!(
    /// One run of one process. A restarted process is a new node.
    NodeId, [""], "a node id"
);
id!(
    /// A start or a stop, as the cloud names it.
    DeploymentId, [""], "a deployment id"
);

impl AppId {
    /// `app-<uuid>.cleverapps.io`, which Clever Cloud gives each app.
    pub fn default_domain(&self) -> String {
        format!("{}.cleverapps.io", self.0.replacen('_', "-", 1))
    }

    /// Names one team's sum of the savings of apps that were deleted long ago.
    pub(crate) fn of_deleted_apps(number: usize) -> Self {
        Self(format!("{DELETED_APPS}{number}").into())
    }

    pub(crate) fn stands_for_deleted_apps(&self) -> bool {
        self.0.starts_with(DELETED_APPS)
    }
}

impl RouteId {
    /// An app's name as a DNS label: `Shop PR #12` gives `shop-pr-12`. `None` if nothing is left of it.
    pub fn from_name(name: &str) -> Option<Self> {
        let words =
            name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut label = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
        label.truncate(MAX_LABEL_LENGTH);
        label.trim_end_matches('-').parse().ok()
    }
}

impl NodeId {
    pub(crate) fn random() -> Self {
        Self(format!("node-{:016x}", fastrand::u64(..)).into())
    }
}

/// For a provider that only numbers its deployments.
impl From<u64> for DeploymentId {
    fn from(number: u64) -> Self {
        Self(number.to_string().into())
    }
}
