//! What a target says to the reaper's probe.

use std::fmt;

use http::StatusCode;
use reaper_clevercloud::CleverCloud;
use reaper_core::{
    cloud::{Answer, Probe},
    header::is_platform_refusal,
};

#[derive(Clone, PartialEq)]
pub enum ProbeReply {
    Response { status: StatusCode, is_marked: bool, shows_ready: bool },
    None { cause: String },
}

impl ProbeReply {
    pub async fn to(probe: &Probe, cloud: &CleverCloud) -> Self {
        let head = match cloud.send_probe(probe).await {
            Ok(response) => response.into_parts().0,
            Err(error) => {
                return Self::None { cause: anyhow::Error::new(error).root_cause().to_string() };
            }
        };

        Self::Response {
            status: head.status,
            is_marked: is_platform_refusal(head.status, &head.headers),
            shows_ready: Answer::of(head.status, &head.headers)
                .shows_ready(probe.ready_path.is_some()),
        }
    }

    /// Whether the reaper would let requests through on this.
    pub fn shows_ready(&self) -> bool {
        matches!(self, Self::Response { shows_ready: true, .. })
    }

    pub fn is_marked(&self) -> bool {
        matches!(self, Self::Response { is_marked: true, .. })
    }
}

impl fmt::Display for ProbeReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Response { status, is_marked: true, .. } => {
                write!(f, "{status}, marked as the platform's own")
            }
            Self::Response { status, .. } => status.fmt(f),
            Self::None { cause } => write!(f, "nothing ({cause})"),
        }
    }
}
