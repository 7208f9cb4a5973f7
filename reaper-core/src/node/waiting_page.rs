//! The waiting page, built-in or custom.

use std::fmt::Write;

use html_escape::encode_quoted_attribute_to_string as escape_into;

use super::admission::Reply;
use crate::model::{AppId, Route, Status, header};

const BUILT_IN: &str = include_str!("../../assets/waiting.html");
const SCRIPT: &str = include_str!("../../assets/waiting.js");

/// The waiting page of `route` with its placeholders filled in, and no script.
pub fn preview(route: &Route, app_name: Option<&str>) -> String {
    fill(route, route.app().as_ref(), app_name, Status::WaitingForUp)
}

/// The waiting page that answers a request, with the script that reloads it.
pub fn render(reply: &Reply) -> String {
    let mut page = fill(&reply.route, Some(&reply.app), reply.app_name.as_deref(), reply.status);
    // Fetching the image shows that a browser is there. Where a security policy blocks it, the
    // reload does, since it comes from the site's own page.
    let mut addition = format!(
        r#"<img src="?{}" alt="" hidden><noscript><meta http-equiv="refresh" content="3"></noscript>"#,
        header::WAKE_QUERY
    );
    let elapsed = reply.booting_for.as_millis();
    let usual = reply.usual_boot.unwrap_or_default().as_millis();
    _ = write!(
        addition,
        r#"<script data-status="{}" data-elapsed="{elapsed}" data-usual="{usual}">{SCRIPT}</script>"#,
        reply.status
    );
    let end_of_body =
        page.as_bytes().windows(7).rposition(|tag| tag.eq_ignore_ascii_case(b"</body>"));
    page.insert_str(end_of_body.unwrap_or(page.len()), &addition);
    page
}

/// One pass, so that a value that looks like a placeholder stays as it is.
fn fill(route: &Route, app: Option<&AppId>, app_name: Option<&str>, status: Status) -> String {
    let custom = route.waiting_page().map(|page| &**page);
    let app_id = app.map_or("", AppId::as_str);
    let values = [
        ("{{route_name}}", route.name.as_str()),
        ("{{app_name}}", app_name.unwrap_or(app_id)),
        ("{{app_id}}", app_id),
        ("{{status}}", status.as_str()),
    ];
    let mut rest = custom.unwrap_or(BUILT_IN);
    let mut page = String::with_capacity(rest.len() + SCRIPT.len() + 512);
    while let Some(start) = rest.find("{{") {
        page.push_str(&rest[..start]);
        rest = &rest[start..];
        if let Some((placeholder, value)) =
            values.iter().find(|(placeholder, _)| rest.starts_with(placeholder))
        {
            escape_into(value, &mut page);
            rest = &rest[placeholder.len()..];
        } else {
            page.push('{');
            rest = &rest[1..];
        }
    }
    page + rest
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Settings;

    #[test]
    fn placeholders_are_escaped_and_replaced_once() {
        let waiting_page =
            Some("{{{route_name}}} {{app_name}} {{app_id}} {{status}} {{other}}".into());
        let settings =
            Settings { waiting_page, app_id: "app_1".parse().ok(), ..Settings::default() };
        let mut route = Route::new("shop".parse().unwrap()).managed(settings);
        route.name = "<b a='1'>{{app_id}}".to_owned();
        assert_eq!(
            preview(&route, Some("\"&")),
            "{&lt;b a=&#x27;1&#x27;&gt;{{app_id}}} &quot;&amp; app_1 WaitingForUp {{other}}"
        );
    }
}
