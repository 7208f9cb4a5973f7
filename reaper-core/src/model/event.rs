//! What a leader tells the outside.

use std::fmt;

use serde::Serialize;

use super::{app::App, id::AppId, sleep::EndedSleep, status::Transition};

/// Something that happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// An app changed state. Every leader tells of every change.
    Transition(Box<Change>),
    /// Someone should act. An app's alert comes from one leader only.
    Alert(Alert),
    /// The reader was too slow, and missed this many events.
    Missed(u64),
}

/// A transition, with the app as it was just after.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Change {
    /// What changed.
    pub transition: Transition,
    /// The app.
    pub app: App,
    /// The sleep that has ended since the transition before.
    pub sleep: Option<EndedSleep>,
    /// This leader made the change. Act only on these to act once in a cluster.
    #[serde(skip)]
    pub is_local: bool,
}

/// Something that a person should look into. `Display` gives a sentence for them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Alert {
    /// An app is in `Error`, or was lost from sight while the reaper had it stopped.
    App {
        /// The app.
        id: AppId,
        /// Its name in the cloud.
        name: Option<String>,
        /// What went wrong.
        cause: String,
    },
    /// The cloud refuses the token.
    TokenRefused,
    /// The cloud has failed for five minutes, most recently like this.
    CloudUnreachable(String),
    /// The store has failed for five minutes, most recently like this.
    StoreUnreachable(String),
}

impl Alert {
    /// A word for programs: `app_error`, `token_refused`, `cloud_unreachable` or `store_unreachable`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::App { .. } => "app_error",
            Self::TokenRefused => "token_refused",
            Self::CloudUnreachable(_) => "cloud_unreachable",
            Self::StoreUnreachable(_) => "store_unreachable",
        }
    }

    /// The app that it is about.
    pub fn app(&self) -> Option<&AppId> {
        if let Self::App { id, .. } = self { Some(id) } else { None }
    }
}

impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::App { id, name: Some(name), cause } => {
                write!(f, "{name} ({id}) needs attention: {cause}")
            }
            Self::App { id, name: None, cause } => write!(f, "{id} needs attention: {cause}"),
            Self::TokenRefused => f.write_str(
                "The cloud refuses the token, which may have expired: no app can be woken",
            ),
            Self::CloudUnreachable(error) => {
                write!(f, "The cloud has been out of reach for five minutes ({error})")
            }
            Self::StoreUnreachable(error) => {
                write!(f, "The store has been out of reach for five minutes ({error})")
            }
        }
    }
}

/// `{"text", "kind", "app_id"}`, which chat webhooks take as it is.
impl Serialize for Alert {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({ "text": self.to_string(), "kind": self.kind(), "app_id": self.app() })
            .serialize(serializer)
    }
}
