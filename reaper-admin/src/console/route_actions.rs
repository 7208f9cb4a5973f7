//! What the buttons of a route's page do.

use std::time::Duration;

use axum::{
    body::Bytes,
    http::{StatusCode, header},
    response::{Html, IntoResponse, Redirect, Response},
};
use reaper_core::{
    Filter, Filters, Invalid, Range, Route, RouteId,
    admin::{Admin, AdminError, RouteDetail},
    read,
};

use super::{
    draft::{Draft, Fields, version},
    layout::Page,
    route::{self, Feedback},
};
use crate::{api::Id, error::ApiError};

/// A custom page is someone's HTML: it runs no script, loads nothing, and has no origin.
const PREVIEW_POLICY: &str =
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'";

pub async fn act(page: Page, Id(id): Id<RouteId>, body: Bytes) -> Response {
    match carry_out(&page, &id, &Fields::parse(&body)).await {
        Ok(()) => Redirect::to(&page.route_url(&id)).into_response(),
        Err(error) => refuse(&page, &id, error, None).await,
    }
}

async fn carry_out(page: &Page, id: &RouteId, fields: &Fields) -> Result<(), AdminError> {
    let admin = &page.admin;
    let route = page.admin.route(id)?.route;
    if fields.one("do") == "revert" {
        return admin.revert(id).await.map(drop);
    }
    let (app, settings) =
        route.managed_app().ok_or(AdminError::NotFound("the reaper is off on this route"))?;
    match fields.one("do") {
        "wake" => admin.wake(&app).await.map(drop),
        "keep_up" => {
            admin.keep_up(&app, read::duration(&fields.one("for").into())?).await.map(drop)
        }
        "end_keep_up" => admin.keep_up(&app, Duration::ZERO).await.map(drop),
        "reap" => admin.reap(&app).await.map(drop),
        "reset" => admin.reset(&app).await.map(drop),
        "follow_advice" => {
            let grace_period = read::period(&fields.one("grace_period").into())?;
            let ranges = match fields.one("days") {
                "" => None,
                days => Some(vec![Range::new(days, fields.one("start"), fields.one("end"))?]),
            };
            admin.follow_advice(&app, grace_period, ranges).await
        }
        "ignore" => {
            let mut settings = settings.clone();
            let filter = Filter::user_agent(fields.one("user_agent"));
            let others = settings
                .monitoring_filters
                .as_slice()
                .iter()
                .filter(|&other| *other != filter)
                .cloned();
            settings.monitoring_filters = Filters::new(others.chain([filter.clone()]).collect())?;
            admin.edit(id, true, Some(settings)).await.map(drop)
        }
        _ => Err(no_such_action()),
    }
}

fn no_such_action() -> AdminError {
    Invalid::new("there is no such action").into()
}

pub async fn save(page: Page, Id(id): Id<RouteId>, body: Bytes) -> Response {
    let admin = &page.admin;
    let fields = Fields::parse(&body);
    let mut draft = Draft::from_form(&fields);
    let saved = match fields.one("do") {
        "detect" => return detect(&page, &id, draft).await,
        "disable" => admin.edit(&id, false, None).await,
        "save" | "" => update(admin, &id, &mut draft).await,
        _ => Err(no_such_action()),
    };
    match saved {
        Ok(_) => Redirect::to(&format!("{}?saved=1", page.route_url(&id))).into_response(),
        Err(error) => {
            if let AdminError::Invalid(invalid) = &error {
                draft.blame(invalid);
            }
            refuse(&page, &id, error, Some(draft)).await
        }
    }
}

async fn update(admin: &Admin, id: &RouteId, draft: &mut Draft) -> Result<RouteDetail, AdminError> {
    let current = version(&admin.route(id)?.route);
    if draft.version.take_if(|drawn| *drawn != current).is_some() {
        let reason = "the settings have changed since this form was opened. Reload to see them, or save again to replace them";
        return Err(AdminError::Conflict(reason.to_owned()));
    }
    admin.edit(id, true, Some(draft.settings(&admin.defaults())?)).await
}

async fn detect(page: &Page, id: &RouteId, mut draft: Draft) -> Response {
    match page.admin.detect(id).await {
        Ok(found) => draft.choose(&found),
        Err(error @ AdminError::Forbidden(_)) => return refuse(page, id, error, Some(draft)).await,
        Err(error) => draft.blame(&Invalid::new(error.to_string()).within("app_id")),
    }
    page.respond(
        route::render(page, id, Feedback { draft: Some(draft), ..Feedback::default() }).await,
    )
}

async fn refuse(page: &Page, id: &RouteId, error: AdminError, draft: Option<Draft>) -> Response {
    let ApiError { status, error } = error.into();
    match route::render(page, id, Feedback { saved: false, refusal: Some(error), draft }).await {
        Ok(markup) => (status, markup).into_response(),
        Err(error) => page.error(error),
    }
}

/// The saved waiting page, or the one in the form that was sent.
pub async fn preview(
    page: Page,
    Id(id): Id<RouteId>,
    body: Bytes,
) -> Result<impl IntoResponse, ApiError> {
    let mut route = Route::clone(&page.admin.route(&id)?.route);
    let slot = route.reaper.get_or_insert_with(|| page.admin.defaults().into());
    if !body.is_empty() {
        let html = Fields::parse(&body).one("waiting_page").to_owned();
        slot.config.waiting_page = (!html.trim().is_empty()).then(|| html.into());
    }
    let name = route.app().and_then(|app| page.admin.app(&app).ok()?.name);
    let html = Html(reaper_core::waiting_page::preview(&route, name.as_deref()));
    Ok((StatusCode::OK, [(header::CONTENT_SECURITY_POLICY, PREVIEW_POLICY)], html))
}
