//! The settings form. It is never refreshed, so nothing that someone types is lost.

use maud::{Markup, html};
use reaper_core::admin::RouteDetail;

use super::{
    draft::{Draft, FILTERS, LATE_FILTERS, RANGES, Row, Rows, version},
    layout::Page,
    schema::{Control, SETTINGS, Setting},
    words,
};

const SOURCES: [(&str, &str); 7] = [
    ("user_agent", "User agent"),
    ("path", "Path"),
    ("uri", "Path and query"),
    ("method", "Method"),
    ("address", "Caller's address"),
    ("header", "Header"),
    ("query", "Query parameter"),
];

/// The settings that have a place of their own in the form. The others are folded away.
const PLACED: [&str; 11] = [
    "app_id",
    "owner_id",
    "needs",
    "grace_period",
    "timezone",
    "api_behavior",
    "fail_timeout",
    "ready_delay",
    "ready_path",
    "allow_waiting_page",
    "waiting_page",
];

pub fn render(page: &Page, detail: &RouteDetail, draft: &Draft, writes: bool) -> Markup {
    let url = page.route_url(&detail.route.id);
    let is_on = detail.route.reaper.as_ref().is_some_and(|slot| slot.enabled);
    let lists_apps = page.admin.caller().is_super_admin();
    let field =
        |name, label, hint: &str| labelled(draft, name, label, hint, input(draft, name, None));
    let zone_hint = format!("Of the ranges. By default {}.", page.admin.options().timezone);
    let save = if is_on { "Update" } else { "Enable" };
    html! {
        form #settings.card method="post" action={ (url) "/settings" } autocomplete="off" {
            h2 { "Settings" @if !writes { span.soft { " · read only" } } }
            input type="hidden" name="version" value=(draft.version.clone().unwrap_or_else(|| version(&detail.route)));
            // The first button is the one that Enter presses.
            @if writes { button hidden name="do" value="save" { (save) } }
            fieldset disabled[!writes] {
                legend { "App" }
                div.grid {
                    (labelled(draft, "app_id", "Clever Cloud app", "Leave it empty to have it guessed from the targets.", html! {
                        div.joined {
                            (input(draft, "app_id", lists_apps.then_some("cloud-apps")))
                            @if writes { button #detect name="do" value="detect" formaction={ (url) "/settings#settings" } { "Detect" } }
                        }
                        @if lists_apps { datalist #cloud-apps {} }
                        @if let Some(name) = &draft.detected { p.found role="status" { "Found " (name) ". Not saved yet." } }
                    }))
                    (field("owner_id", "Owner", "Only a hint: the reaper finds the owner by itself."))
                    (field("needs", "Needs", "Ids of apps that wake and stay awake with this one."))
                }
            }
            fieldset disabled[!writes] {
                legend { "Going to sleep" }
                div.grid {
                    (field("grace_period", "Grace period", "How long without traffic, such as 30m or 2h."))
                    (field("timezone", "Time zone", &zone_hint))
                }
                (rows(draft, RANGES, &draft.ranges, writes, "Must be up", "Add a range"))
                (rows(draft, FILTERS, &draft.filters, writes, "Monitoring filters: requests that are not traffic", "Add a filter"))
            }
            fieldset disabled[!writes] {
                legend { "Waking up" }
                div.grid {
                    (labelled(draft, "api_behavior", "Requests without a page", "What APIs and scripts get while it wakes.", html! {
                        select #api_behavior name="api_behavior" {
                            option value="hold" selected[draft.text("api_behavior") != "unavailable"] { "Wait, then go through" }
                            option value="unavailable" selected[draft.text("api_behavior") == "unavailable"] { "Get a 503 at once" }
                        }
                    }))
                    (field("fail_timeout", "Fail timeout", "The longest start, stop or wait."))
                    (field("ready_delay", "Ready delay", "Extra wait after the cloud says it is up."))
                    (field("ready_path", "Ready path", "Answers 2xx once ready; replaces the delay."))
                }
            }
            fieldset disabled[!writes] {
                legend { "Waiting page" }
                label.check { input type="checkbox" name="allow_waiting_page" checked[!draft.text("allow_waiting_page").is_empty()]; "Browsers get a page that reloads by itself" }
                div.columns {
                    (labelled(draft, "waiting_page", "Your own HTML", "Empty for the built-in page. It may use {{route_name}}, {{app_name}}, {{app_id}} and {{status}}.", html! {
                        // A browser drops the first newline of a text area.
                        textarea #waiting_page name="waiting_page" rows="12" spellcheck="false" { "\n" (draft.text("waiting_page")) }
                    }))
                    div.field {
                        span.label { "Preview, without scripts " @if writes { button #preview.link formaction={ (url) "/preview" } formtarget="preview" { "Refresh" } } }
                        iframe name="preview" title="Preview of the waiting page" sandbox="" src={ (url) "/preview" } {}
                    }
                }
            }
            (more_settings(draft, writes))
            @if writes {
                div.actions {
                    button #save.primary name="do" value="save" { (save) " the reaper" }
                    @if is_on {
                        button #disable name="do" value="disable" { "Disable the reaper" }
                        span.soft { "Disabling keeps the settings, and starts the app if it sleeps." }
                    }
                }
            }
        }
    }
}

fn more_settings(draft: &Draft, writes: bool) -> Markup {
    let is_folded =
        |setting: &&Setting| setting.control != Control::Rows && !PLACED.contains(&&*setting.name);
    let folded: Vec<_> = SETTINGS.iter().filter(is_folded).collect();
    let has_problem = folded.iter().any(|setting| draft.problem(&setting.name).is_some())
        || draft.problem(LATE_FILTERS.setting).is_some();
    html! {
        details #more-settings open[has_problem] {
            summary { "More settings" }
            fieldset.grid disabled[!writes] { @for setting in folded { (any_setting(draft, setting)) } }
            fieldset disabled[!writes] {
                (rows(draft, LATE_FILTERS, &draft.late_filters, writes, "Deliver late: webhooks that reach the app even if their sender has left", "Add a filter"))
            }
        }
    }
}

fn any_setting(draft: &Draft, Setting { name, description, control }: &Setting) -> Markup {
    let label = words::sentence(&name.replace('_', " "));
    let control = html! {
        @match control {
            Control::Checkbox => input id=(name) type="checkbox" name=(name) checked[!draft.text(name).is_empty()];,
            Control::Choice(choices) => select id=(name) name=(name) {
                @for choice in choices { option selected[draft.text(name) == choice] { (choice) } }
            },
            _ => (input(draft, name, None)),
        }
    };
    labelled(draft, name, label.trim_end_matches('.'), description, control)
}

fn input(draft: &Draft, name: &str, list: Option<&str>) -> Markup {
    let refused = draft.problem(name).is_some();
    html! {
        input id=(name) name=(name) value=(draft.text(name)) list=[list] spellcheck="false" autofocus[refused]
            aria-invalid=[refused.then_some("true")] aria-describedby={ (name) "-note" };
    }
}

fn labelled(draft: &Draft, name: &str, label: &str, hint: &str, control: Markup) -> Markup {
    html! {
        div.field {
            label for=(name) { (label) }
            (control)
            @match draft.problem(name) {
                Some(problem) => p.problem id={ (name) "-note" } { (words::sentence(problem)) },
                None => p.hint id={ (name) "-note" } { (hint) },
            }
        }
    }
}

fn rows(draft: &Draft, kind: Rows, filled: &[Row], writes: bool, label: &str, add: &str) -> Markup {
    let problem = |index: usize| draft.problem(&format!("{}[{index}]", kind.setting));
    let is_a_row_refused = draft.problem(&format!("{}[", kind.setting)).is_some();
    let problem_of_list = draft.problem(kind.setting).filter(|_| !is_a_row_refused);
    html! {
        div.rows role="group" aria-label=(label) {
            span.label { (label) }
            @if let Some(problem) = problem_of_list { p.problem { (words::sentence(problem)) } }
            @for (index, cells) in filled.iter().enumerate() { (row(kind, cells, problem(index), writes)) }
            @if writes {
                template { (row(kind, &kind.fresh.map(str::to_owned), None, true)) }
                noscript { (row(kind, &Row::default(), None, true)) }
                button.link.needs-script type="button" data-add id={ "add-" (kind.setting) } { "+ " (add) }
            } @else if filled.is_empty() {
                p.hint { "None." }
            }
        }
    }
}

fn row(kind: Rows, cells: &Row, problem: Option<&str>, writes: bool) -> Markup {
    html! {
        div.row.(kind.setting) {
            @for (column, value) in kind.columns.into_iter().zip(cells) {
                @let (label, example) = match column {
                    "days" => ("Days", "days, such as mon-fri"),
                    "start" => ("From", "from"),
                    "end" => ("Until", "until"),
                    "source" => ("Where to look", ""),
                    "name" => ("Name of the header or parameter", "its name, if any"),
                    _ => ("Regular expression", "regular expression"),
                };
                @if column == "source" {
                    select name={ (kind.prefix) (column) } aria-label=(label) {
                        @for (source, name) in SOURCES { option value=(source) selected[source == value] { (name) } }
                    }
                } @else {
                    input name={ (kind.prefix) (column) } value=(value) aria-label=(label) placeholder=(example) spellcheck="false"
                        aria-invalid=[problem.map(|_| "true")] autofocus[problem.is_some()];
                }
            }
            @if writes { button.link.needs-script type="button" data-remove { "Remove" } }
            @if let Some(problem) = problem { p.problem { (words::sentence(problem)) } }
        }
    }
}
