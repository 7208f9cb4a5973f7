//! What the buttons of a route's page do.

use std::time::Duration;

use axum::{
    body::Bytes,
    http::{StatusCode, header},
    response::{Html, IntoResponse, Redirect, Response},
};
use reaper_core::{
    AppId, Filter, Filters, Invalid, Range, Route, RouteId, Settings, Source, Status,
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
        "reap" => put_to_sleep(admin, &app).await,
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

/// After a double-click, the app is as it was asked to be, so that is no failure.
async fn put_to_sleep(admin: &Admin, app: &AppId) -> Result<(), AdminError> {
    let Err(error) = admin.reap(app).await else { return Ok(()) };
    let is_done = matches!(admin.app(app)?.status, Status::WaitingForShutdown | Status::Down);
    if is_done && matches!(error, AdminError::Conflict(_)) { Ok(()) } else { Err(error) }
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
    let current = admin.route(id)?;
    let settings = draft.settings(&admin.defaults())?;
    let saved = current.route.reaper.as_ref();
    // The form has been sent twice.
    if saved.is_some_and(|slot| slot.enabled && slot.config == settings) {
        return Ok(current);
    }
    if draft.version.take_if(|drawn| *drawn != version(&current.route)).is_some() {
        let reason = "the settings have changed since this form was opened. Reload to see them, or save again to replace them";
        return Err(AdminError::Conflict(reason.to_owned()));
    }
    let before = saved.map(|slot| &slot.config);
    refuse_filter_for_everything(&settings, before)?;
    refuse_unknown_apps(admin, &settings, before).await?;
    admin.edit(id, true, Some(settings)).await
}

fn refuse_filter_for_everything(
    settings: &Settings,
    before: Option<&Settings>,
) -> Result<(), Invalid> {
    let known = before.map_or(&[][..], |before| before.monitoring_filters.as_slice());
    let is_mistake = |filter: &Filter| {
        !matches!(filter.source, Source::Header(_) | Source::Query(_))
            && !known.contains(filter)
            && filter.matches_anything()
    };
    let Some(index) = settings.monitoring_filters.as_slice().iter().position(is_mistake) else {
        return Ok(());
    };
    let problem = "this matches every request, so no visitor would wake the app";
    Err(Invalid::new(problem).within(&format!("monitoring_filters[{index}].regex")))
}

/// A mistyped id would release the real app. Other callers can only name their route's own apps.
async fn refuse_unknown_apps(
    admin: &Admin,
    settings: &Settings,
    before: Option<&Settings>,
) -> Result<(), AdminError> {
    fn named(settings: &Settings) -> impl Iterator<Item = (&'static str, &AppId)> {
        let needs = settings.needs.iter().map(|app| ("needs", app));
        settings.app_id.iter().map(|app| ("app_id", app)).chain(needs)
    }
    let known: Vec<_> = before.into_iter().flat_map(named).collect();
    let new: Vec<_> = named(settings).filter(|entry| !known.contains(entry)).collect();
    if new.is_empty() || !admin.caller().is_super_admin() {
        return Ok(());
    }
    let apps = admin.cloud_apps().await?;
    match new.into_iter().find(|(_, id)| apps.iter().all(|app| app.app_id != **id)) {
        Some((field, id)) => Err(Invalid::new(format!("the token sees no app with the id {id}"))
            .within(field)
            .into()),
        None => Ok(()),
    }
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
