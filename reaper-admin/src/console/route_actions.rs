//! What the buttons of a route's page do.

use std::time::Duration;

use axum::{
    body::Bytes,
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
};
use reaper_core::{
    AppId, Filter, Filters, Invalid, Range, Route, RouteId, Status,
    admin::{Access, Admin, AdminError},
    read,
};

use super::{
    draft::{Draft, version},
    fields::Fields,
    page::Page,
    post_result::PostResult,
    validation,
};
use crate::{api::Id, error::ApiError};

const SAVED: &str = "The settings are saved, and apply on every node.";

/// A custom page is someone's HTML: it runs no script, loads nothing, and has no origin.
const PREVIEW_POLICY: &str =
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'";

pub async fn act(page: Page, Id(id): Id<RouteId>, body: Bytes) -> Response {
    let result = async |route: &Route| {
        let result = carry_out(&page.admin, route, &Fields::parse(&body)).await;
        result.map_or_else(PostResult::failed, PostResult::done)
    };
    post(&page, &id, result).await
}

pub async fn save(page: Page, Id(id): Id<RouteId>, body: Bytes) -> Response {
    let admin = &page.admin;
    let fields = Fields::parse(&body);
    let draft = Draft::from_form(&fields);
    let result = async |route: &Route| match fields.one("do") {
        "detect" => detect(admin, route, draft).await,
        "disable" => disable(admin, route, draft).await,
        "save" | "" => update(admin, route, draft).await,
        _ => PostResult::failed(no_such_action()).with(draft),
    };
    post(&page, &id, result).await
}

async fn post(
    page: &Page,
    id: &RouteId,
    result: impl AsyncFnOnce(&Route) -> PostResult,
) -> Response {
    let route = match page.admin.route(id) {
        Ok(detail) if page.admin.caller().may(Access::Write, &detail.route) => detail.route,
        Ok(_) => {
            return page.error(ApiError::new(
                StatusCode::FORBIDDEN,
                "this needs the right to write the route",
            ));
        }
        Err(error) => return page.error(error.into()),
    };
    page.redirect(&page.route_url(id), result(&route).await)
}

/// Each action names the state that it wants, so doing it twice changes nothing.
async fn carry_out(
    admin: &Admin,
    route: &Route,
    fields: &Fields,
) -> Result<&'static str, AdminError> {
    if fields.one("do") == "revert" {
        admin.revert(&route.id).await?;
        return Ok("The route has its own settings again.");
    }
    let (app, settings) =
        route.managed_app().ok_or(AdminError::NotFound("the reaper is off on this route"))?;
    match fields.one("do") {
        "wake" => admin.wake(&app).await.map(|_| "The app is asked to wake."),
        "keep_up" => {
            let span = read::duration(&fields.one("for").into())?;
            admin.keep_up(&app, span).await.map(|_| "The app is kept up.")
        }
        "end_keep_up" => {
            admin.keep_up(&app, Duration::ZERO).await.map(|_| "The app may sleep again.")
        }
        "reap" => put_to_sleep(admin, &app).await.map(|()| "The app is asked to stop."),
        "reset" => admin.reset(&app).await.map(|_| "The app's state is read from the cloud again."),
        "follow_advice" => {
            let grace_period = read::period(&fields.one("grace_period").into())?;
            let ranges = match fields.one("days") {
                "" => None,
                days => Some(vec![Range::new(days, fields.one("start"), fields.one("end"))?]),
            };
            admin.follow_advice(&app, grace_period, ranges).await.map(|()| SAVED)
        }
        "ignore" => {
            let mut settings = settings.clone();
            let filter = Filter::user_agent(fields.one("user_agent"));
            let mut filters = settings.monitoring_filters.as_slice().to_vec();
            filters.retain(|other| *other != filter);
            filters.push(filter);
            settings.monitoring_filters = Filters::new(filters)?;
            admin
                .edit(&route.id, true, Some(settings))
                .await
                .map(|_| "That user agent is now a filter.")
        }
        _ => Err(no_such_action()),
    }
}

async fn put_to_sleep(admin: &Admin, app: &AppId) -> Result<(), AdminError> {
    let Err(error) = admin.reap(app).await else { return Ok(()) };
    let is_done = matches!(admin.app(app)?.status, Status::WaitingForShutdown | Status::Down);
    if is_done && matches!(error, AdminError::Conflict(_)) { Ok(()) } else { Err(error) }
}

fn no_such_action() -> AdminError {
    Invalid::new("there is no such action").into()
}

async fn disable(admin: &Admin, route: &Route, mut draft: Draft) -> PostResult {
    // Its own change of the route must not count as someone else's.
    draft.version.take_if(|drawn| *drawn == version(route));
    let (typed, problems) = validation::read(&draft, &admin.defaults());
    let is_as_saved =
        problems.is_empty() && route.reaper.as_ref().is_some_and(|slot| slot.config == typed);
    match admin.edit(&route.id, false, None).await {
        Ok(_) if is_as_saved => PostResult::done("The reaper is off on this route."),
        Ok(_) => PostResult::done("The reaper is off on this route. What you typed is still in the form, and is not saved.").with(draft),
        Err(error) => PostResult::failed(error).with(draft),
    }
}

async fn update(admin: &Admin, route: &Route, mut draft: Draft) -> PostResult {
    let defaults = admin.defaults();
    let before = route.reaper.as_ref().map_or(&defaults, |slot| &slot.config);
    let (settings, mut problems) = validation::read(&draft, &defaults);
    // The form has been sent twice.
    if problems.is_empty() && route.managed_app().is_some() && settings == *before {
        return PostResult::done(SAVED);
    }
    if draft.version.take_if(|drawn| *drawn != version(route)).is_some() {
        let reason = "the settings have changed since this form was opened. Reload to see them, or save again to replace them";
        return PostResult::failed(AdminError::Conflict(reason.to_owned())).with(draft);
    }
    let save = async {
        problems.extend(validation::filters_for_every_visitor(&settings, before));
        problems.extend(admin.check_apps(&route.id, &settings).await?);
        if problems.is_empty() {
            admin.edit(&route.id, true, Some(settings)).await?;
        }
        Ok(())
    };
    match save.await {
        Ok(()) if problems.is_empty() => return PostResult::done(SAVED),
        Err(AdminError::Invalid(mut invalid)) => {
            invalid.field = invalid.field.trim_start_matches("config.").to_owned();
            problems.push(invalid);
        }
        Err(error) if problems.is_empty() => return PostResult::failed(error).with(draft),
        _ => {}
    }
    let summary = match &problems[..] {
        [only] => format!("one field needs a change: {}", only.problem),
        several => format!("{} fields need a change", several.len()),
    };
    draft.problems = problems;
    PostResult::failed(Invalid::new(summary)).with(draft)
}

async fn detect(admin: &Admin, route: &Route, mut draft: Draft) -> PostResult {
    match admin.detect(&route.id).await {
        Ok(found) => draft.choose(&found),
        Err(error) => draft.problems.push(Invalid::new(error.to_string()).within("app_id")),
    }
    PostResult::default().with(draft)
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
