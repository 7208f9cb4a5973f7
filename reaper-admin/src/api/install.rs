use std::borrow::Cow;

use axum::{
    Json,
    body::Bytes,
    extract::Query,
    http::{StatusCode, header},
    response::{
        IntoResponse,
        sse::{self, KeepAlive, Sse},
    },
};
use futures_util::{StreamExt, stream};
use reaper_core::{
    Change, Event,
    admin::{KillSwitch, MonthlySaving, Overview, Savings},
};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::{Answer, parse};
use crate::{auth::Person, error::ApiError};

/// What all the sleeps have saved
#[utoipa::path(get, path = "/savings", responses((status = OK, body = Savings)))]
pub async fn savings(Person(admin): Person) -> Answer<Savings> {
    Ok(Json(admin.savings()?))
}

/// The savings by month, app and team
#[utoipa::path(get, path = "/savings.csv", responses((status = OK, body = String, content_type = "text/csv")))]
pub async fn savings_csv(Person(admin): Person) -> Result<impl IntoResponse, ApiError> {
    let csv = csv(&admin.monthly_savings()?);
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, r#"attachment; filename="savings.csv""#),
    ];
    Ok((
        headers,
        csv.map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?,
    ))
}

fn csv(rows: &[MonthlySaving]) -> csv::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    // Quoted, or a spreadsheet that splits at semicolons would find a formula inside a name.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(&mut bytes);
    writer.write_record([
        "month",
        "app_id",
        "app_name",
        "tenant",
        "teams",
        "currency",
        "saved",
        "hours_asleep",
        "wakes",
    ])?;
    for row in rows {
        writer.write_record([
            &row.month,
            row.app_id.as_str(),
            &as_text(row.name.as_deref().unwrap_or_default()),
            &as_text(&row.tenants.join(", ")),
            &as_text(&row.teams.join(", ")),
            &row.currency.to_string(),
            &format!("{:.4}", row.saved),
            &row.hours_asleep.map(|hours| format!("{hours:.2}")).unwrap_or_default(),
            &row.wakes.map(|wakes| wakes.to_string()).unwrap_or_default(),
        ])?;
    }
    writer.flush()?;
    drop(writer);
    Ok(bytes)
}

/// A spreadsheet runs a cell that begins like a formula, and rewrites one that reads as a number.
fn as_text(name: &str) -> Cow<'_, str> {
    let is_risky =
        name.trim_start().starts_with(['=', '+', '-', '@']) || name.trim().parse::<f64>().is_ok();
    if is_risky { format!("'{name}").into() } else { name.into() }
}

/// Counts, nodes and warnings
#[utoipa::path(get, path = "/overview", responses((status = OK, body = Overview)))]
pub async fn overview(Person(admin): Person) -> Answer<Overview> {
    Ok(Json(admin.overview()?))
}

/// The kill switch (super admin)
#[utoipa::path(get, path = "/kill-switch", responses((status = OK, body = KillSwitch)))]
pub async fn kill_switch(Person(admin): Person) -> Answer<KillSwitch> {
    Ok(Json(admin.kill_switch()?))
}

#[derive(Deserialize, ToSchema)]
struct Switch {
    enabled: bool,
}

/// Forbid or allow every stop (super admin)
#[utoipa::path(put, path = "/kill-switch", request_body = Switch, responses((status = OK, body = KillSwitch)))]
pub async fn set_kill_switch(Person(admin): Person, body: Bytes) -> Answer<KillSwitch> {
    admin.caller().require_super_admin()?;
    Ok(Json(admin.set_kill_switch(parse::<Switch>(&body)?.enabled).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RecordKey {
    /// The record's key, as its warning gives it.
    key: String,
}

/// Delete a stored record that cannot be read (super admin)
#[utoipa::path(delete, path = "/unreadable-records", params(RecordKey), responses((status = OK, body = Overview)))]
pub async fn delete_unreadable_record(
    Person(admin): Person,
    Query(record): Query<RecordKey>,
) -> Answer<Overview> {
    admin.delete_unreadable_record(&record.key).await?;
    Ok(Json(admin.overview()?))
}

/// Server-sent events named `transition`, `alert` and `missed`
#[utoipa::path(get, path = "/events", responses((status = OK, body = Change, content_type = "text/event-stream")))]
pub async fn events(Person(admin): Person) -> Result<impl IntoResponse, ApiError> {
    let events =
        stream::unfold(admin.events()?, async |mut events| Some((events.next().await?, events)));
    let events = events.filter_map(async |event| {
        let named = |name| sse::Event::default().event(name);
        Some(match event {
            Event::Transition(change) => named("transition").json_data(change),
            Event::Alert(alert) => named("alert").json_data(alert),
            Event::Missed(count) => named("missed").json_data(count),
            _ => return None,
        })
    });
    let opening = stream::iter([Ok(sse::Event::default().comment("listening"))]);
    Ok(Sse::new(opening.chain(events)).keep_alive(KeepAlive::default()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_stay_text() {
        let names = ["=1+1", " @cmd", "\t-2", "007", "1e5", "shop", "a=b"].map(super::as_text);
        assert_eq!(names, ["'=1+1", "' @cmd", "'\t-2", "'007", "'1e5", "shop", "a=b"]);
    }
}
