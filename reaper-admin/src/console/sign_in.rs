//! What a browser sees when its key is not accepted, and signing out.

use axum::{
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};

use super::{layout, page::Page};
use crate::{AdminRouter, auth::mount_point};

/// On the script's own requests. A browser would answer their 401 with a dialog, again and again.
const FROM_SCRIPT: &str = "x-reaper-console";

/// Turns the API's refusals of a caller into pages.
pub async fn explain_refusal(request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let base = mount_point(&head);
    let is_from_script = head.headers.contains_key(FROM_SCRIPT);
    let accept = head.headers.get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
    let wants_page = accept.is_some_and(|accept| accept.contains("text/html"));
    let mut response = next.run(Request::from_parts(head, body)).await;
    if is_from_script {
        response.headers_mut().remove(header::WWW_AUTHENTICATE);
    }
    let is_json =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    let (heading, advice) = match response.status() {
        _ if !(wants_page && is_json) => return response,
        StatusCode::UNAUTHORIZED => (
            "You are not signed in.",
            "The key is missing, wrong or no longer valid. Give its id as the user name, and its secret as the password.",
        ),
        StatusCode::TOO_MANY_REQUESTS => {
            ("There have been too many wrong keys.", "Try again in a minute.")
        }
        StatusCode::FORBIDDEN => (
            "This key cannot open the console.",
            "It is a worker's key. Close the browser to sign in with another.",
        ),
        StatusCode::BAD_REQUEST => ("This node is a worker.", "Open the console of a leader."),
        _ => return response,
    };
    let (mut head, _) = response.into_parts();
    head.headers.remove(header::CONTENT_TYPE);
    head.headers.remove(header::CONTENT_LENGTH);
    (head, page_for_stranger(&base, heading, advice)).into_response()
}

/// A browser forgets Basic credentials only when they are refused. So this refuses the caller that
/// the address names, and sends any other to the first page.
pub async fn sign_out(State(site): State<AdminRouter>, page: Page) -> Response {
    if page.query.one("as") != page.admin.caller().name() {
        return Redirect::to(page.home()).into_response();
    }
    let challenge = site.authenticator.challenge().map(|value| [(header::WWW_AUTHENTICATE, value)]);
    let signed_out = page_for_stranger(
        &page.base,
        "You are signed out.",
        "On a shared computer, close the browser too.",
    );
    (StatusCode::UNAUTHORIZED, challenge, signed_out).into_response()
}

fn page_for_stranger(base: &str, heading: &str, advice: &str) -> Markup {
    let link = html! { a #sign-in href=(layout::home(base)) { "Sign in" } };
    layout::document(base, "Sign in", None, html! {}, layout::message(heading, advice, link))
}
