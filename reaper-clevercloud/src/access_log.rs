//! Reading a stretch of an app's access log, which the API sends as a stream of events.

use std::{ops::Range, pin::pin, time::Duration};

use chrono::{DateTime, FixedOffset, SecondsFormat};
use futures_util::StreamExt;
use reaper_core::{
    AppId, OwnerId, Timestamp,
    cloud::{CloudError, LoggedRequest},
};
use serde::Deserialize;
use sse_stream::SseByteStream;

use crate::api::Api;

/// Five heartbeats.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);
/// The pace at which the platform's own command line reads.
const PACE: [(&str, &str); 2] =
    [("throttleElements", "2000"), ("throttlePerInMilliseconds", "100")];

/// An entry of an access log, as the API and `clever accesslogs` give it in JSON.
#[derive(Deserialize)]
pub struct LogEntry {
    date: DateTime<FixedOffset>,
    source: Option<Source>,
    /// TCP and SSH connections have none.
    http: Option<Http>,
}

#[derive(Deserialize)]
struct Source {
    ip: Option<String>,
}

#[derive(Deserialize)]
struct Http {
    request: Request,
    response: Option<Response>,
}

#[derive(Deserialize)]
struct Request {
    method: Option<String>,
    path: Option<String>,
    host: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    status_code: Option<u16>,
}

impl LogEntry {
    /// When it arrived.
    pub fn at(&self) -> Timestamp {
        self.date.into()
    }

    /// `None` for a TCP or SSH connection, and for what was no complete request.
    pub fn into_request(self) -> Option<LoggedRequest> {
        let Http { request, response } = self.http?;
        let host = request.host.unwrap_or_default().to_ascii_lowercase();
        Some(LoggedRequest {
            at: self.date.into(),
            address: self.source.and_then(|source| source.ip?.parse().ok()),
            method: request.method?.parse().ok()?,
            host: host.split(':').next()?.trim_end_matches('.').to_owned(),
            path: request.path?,
            status: response?.status_code?,
        })
    }
}

/// A stream that breaks is resumed, as long as each attempt gets further than the last.
pub async fn read(
    api: &Api,
    owner: &OwnerId,
    app: &AppId,
    span: Range<Timestamp>,
    each: &mut (dyn FnMut(LoggedRequest) + Send),
) -> Result<(), CloudError> {
    let path = format!("/v4/accesslogs/organisations/{owner}/applications/{app}/accesslogs");
    let [since, until] = [span.start, span.end].map(as_parameter);
    let query = [&[("since", &*since), ("until", &*until)], &PACE[..]].concat();
    let mut last_id = None;
    loop {
        let resumed_from = last_id.clone();
        let response = api.stream(&path, &query, resumed_from.as_deref()).await?;
        let mut events = pin!(SseByteStream::new(response.bytes_stream()));
        while let Ok(Some(Ok(event))) = tokio::time::timeout(LONGEST_SILENCE, events.next()).await {
            match event.event.as_deref() {
                Some("END_OF_STREAM") => return Ok(()),
                Some("ACCESS_LOG") => {
                    // A log in a form that is not understood must not pass for an empty one.
                    let entry: LogEntry = serde_json::from_str(
                        event.data.as_deref().unwrap_or_default(),
                    )
                    .map_err(|_| {
                        CloudError::Unknown("an entry of the log cannot be read".to_owned())
                    })?;
                    entry.into_request().into_iter().for_each(&mut *each);
                    last_id = event.id.or(last_id);
                }
                _ => {}
            }
        }
        if last_id == resumed_from {
            return Err(CloudError::Unknown("the log's stream broke off".to_owned()));
        }
    }
}

pub fn as_parameter(at: Timestamp) -> String {
    at.utc().to_rfc3339_opts(SecondsFormat::Millis, true)
}
