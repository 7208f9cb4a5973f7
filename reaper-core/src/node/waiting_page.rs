//! The waiting page, built-in or custom.

use std::{fmt::Write, sync::LazyLock};

use html_escape::encode_quoted_attribute_to_string as escape_into;

use super::admission::Reply;
use crate::model::{AppId, Route, Status, header};

const BUILT_IN: &str = include_str!("../../assets/waiting.html");
/// Only markup chooses the message, since a security policy may block both style and script.
static BUILT_IN_FAILED: LazyLock<String> = LazyLock::new(|| {
    BUILT_IN
        .replace(r#"="failed" hidden"#, r#"="failed""#)
        .replace(r#"="waking""#, r#"="waking" hidden"#)
});
const SCRIPT: &str = include_str!("../../assets/waiting.js");

/// The waiting page of `route` with its placeholders filled in, and no script.
pub fn preview(route: &Route, app_name: Option<&str>) -> String {
    fill(route, route.app().as_ref(), app_name, Status::WaitingForUp)
}

/// The waiting page that answers a request, with the script that reloads it.
pub fn render(reply: &Reply) -> String {
    let mut page = fill(&reply.route, Some(&reply.app), reply.app_name.as_deref(), reply.status);
    page.insert_str(end_of_body(&page), &additions(reply));
    page
}

fn additions(reply: &Reply) -> String {
    // Fetching the image shows that a browser is there. Where a security policy blocks it, the
    // refresh does, since it comes from the site's own page.
    let mut html = format!(r#"<img src="?{}" alt="" hidden>"#, header::WAKE_QUERY);
    let elapsed = reply.booting_for.as_millis();
    let usual = reply.usual_boot.unwrap_or_default().as_millis();
    _ = write!(html, r#"<script data-status="{}""#, reply.status);
    _ = write!(html, r#" data-elapsed="{elapsed}" data-usual="{usual}" data-words=""#);
    for status in Status::ALL {
        _ = write!(html, "{status}={}&amp;", status.in_words());
    }
    _ = write!(html, r#"">{SCRIPT}</script>"#);
    // The refresh is for browsers that do not run the script, which opens a template to hide it.
    // It names an address, since at a `#fragment` a bare refresh only scrolls.
    let seconds = if reply.status == Status::Error { 30 } else { 3 };
    _ = write!(html, r#"<meta http-equiv="refresh" content="{seconds}; url=?"#);
    escape_into(reply.uri.query().unwrap_or_default(), &mut html);
    html + r#""></template>"#
}

/// Before a `</body>` that ends the page. Any other may be in a comment or a script, and a browser
/// puts what follows the page into its body all the same.
fn end_of_body(page: &str) -> usize {
    fn without_end<'a>(html: &'a str, tag: &str) -> Option<&'a str> {
        let html = html.trim_end();
        let (before, end) = html.split_at_checked(html.len().checked_sub(tag.len())?)?;
        end.eq_ignore_ascii_case(tag).then_some(before)
    }
    let inside_html = without_end(page, "</html>").unwrap_or(page);
    without_end(inside_html, "</body>").unwrap_or(page).len()
}

/// One pass, so that a value that looks like a placeholder stays as it is.
fn fill(route: &Route, app: Option<&AppId>, app_name: Option<&str>, status: Status) -> String {
    let custom = route.waiting_page().map(|page| &**page);
    let app_id = app.map_or("", AppId::as_str);
    let values = [
        ("{{route_name}}", route.name.as_str()),
        ("{{app_name}}", app_name.unwrap_or(app_id)),
        ("{{app_id}}", app_id),
        ("{{status}}", status.in_words()),
    ];
    let built_in = if status == Status::Error { &*BUILT_IN_FAILED } else { BUILT_IN };
    let mut rest = custom.unwrap_or(built_in);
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
            "{&lt;b a=&#x27;1&#x27;&gt;{{app_id}}} &quot;&amp; app_1 Waking {{other}}"
        );
    }

    #[test]
    fn the_script_goes_before_a_closing_body_tag_only_if_that_ends_the_page() {
        for (page, rest) in [
            ("<p>é</BODY>\n</html>\n", "</BODY>\n</html>\n"),
            ("<p></body>", "</body>"),
            ("<p></body></html><!-- </body> -->", ""),
            ("ééééé", ""),
        ] {
            assert_eq!(&page[end_of_body(page)..], rest);
        }
    }
}
