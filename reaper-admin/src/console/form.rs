//! The settings form.

use std::time::Duration;

use maud::{Markup, html};
use reaper_core::{
    Settings,
    admin::{App, RouteDetail},
};

use super::{
    draft::{Draft, FILTERS, LATE_FILTERS, RANGES, Row, Rows, version},
    page::Page,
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

struct Form<'a> {
    page: &'a Page,
    url: String,
    draft: &'a Draft,
    /// What the host's defaults say, and what is built in.
    defaults: Draft,
    built_in: Draft,
    /// An edit has values of its own, which do not follow the defaults.
    is_edited: bool,
    writes: bool,
}

/// `unsaved` is what someone has typed and not saved.
pub fn render(
    page: &Page,
    detail: &RouteDetail,
    app: Option<&App>,
    unsaved: Option<&Draft>,
    writes: bool,
) -> Markup {
    let route = &detail.route;
    let defaults = page.admin.defaults();
    let settings = route.reaper.as_ref().map_or(&defaults, |slot| &slot.config);
    let saved = Draft::of(settings);
    let form = Form {
        page,
        url: page.route_url(&route.id),
        draft: unsaved.unwrap_or(&saved),
        defaults: Draft::of(&defaults),
        built_in: Draft::of(&Settings::default()),
        is_edited: detail.edit.is_some(),
        writes,
    };
    let in_force = app.map(|app| Duration::from_millis(app.grace_period));
    let longer_grace = in_force.filter(|&in_force| in_force > settings.grace_period);
    let is_on = route.managed_app().is_some();
    let save = if is_on { "Update" } else { "Enable" };
    html! {
        form #settings.card method="post" action={ (form.url) "/settings" } autocomplete="off" data-unsaved[unsaved.is_some()] {
            h2 { "Settings" @if !writes { span.soft { " · read only" } } }
            input type="hidden" name="version" value=(form.draft.version.clone().unwrap_or_else(|| version(route)));
            // The first button is the one that Enter presses.
            @if writes { button hidden name="do" value="save" { (save) } }
            (form.group("App", form.app()))
            (form.group("Going to sleep", form.going_to_sleep(longer_grace.map(words::exact_span))))
            (form.group("Waking up", form.waking_up()))
            (form.group("Waiting page", form.waiting_page()))
            (form.more_settings())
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

impl Form<'_> {
    fn group(&self, legend: &str, fields: Markup) -> Markup {
        html! { fieldset disabled[!self.writes] { legend { (legend) } (fields) } }
    }

    fn app(&self) -> Markup {
        let lists_apps = self.page.admin.caller().is_super_admin();
        let app_id = html! {
            div.joined {
                (self.input("app_id", lists_apps.then_some("cloud-apps")))
                @if self.writes { button #detect name="do" value="detect" { "Detect" } }
            }
            @if lists_apps { datalist #cloud-apps {} }
            @if let Some(name) = &self.draft.detected { p.found role="status" { "Found " (name) ". Not saved yet." } }
        };
        html! {
            div.grid {
                (self.labelled("app_id", "Clever Cloud app", "Leave it empty to have it guessed from the targets.", app_id))
                (self.field("owner_id", "Owner", "Only a hint: the reaper finds the owner by itself."))
                (self.field("needs", "Needs", "Ids of apps that wake and stay awake with this one."))
            }
        }
    }

    /// `longer_grace` is another route's grace period, if that is the one in force.
    fn going_to_sleep(&self, longer_grace: Option<String>) -> Markup {
        let grace_hint = match longer_grace {
            Some(longer) => format!(
                "Not in force: another route of this app has {longer}, and the longest counts."
            ),
            None => "How long without traffic, such as 30m or 2h.".to_owned(),
        };
        let zone_hint = format!("Of the ranges. Empty for {}.", self.page.admin.options().timezone);
        html! {
            div.grid {
                (self.field("grace_period", "Grace period", &grace_hint))
                (self.field("timezone", "Time zone", &zone_hint))
            }
            (self.rows(RANGES, "Must be up", "Add a range"))
            (self.rows(FILTERS, "Monitoring filters: requests that are not traffic", "Add a filter"))
        }
    }

    fn waking_up(&self) -> Markup {
        let behaviors = [("hold", "Wait, then go through"), ("unavailable", "Get a 503 at once")];
        html! {
            div.grid {
                (self.labelled("api_behavior", "Requests without a page", "What APIs and scripts get while it wakes.", self.select("api_behavior", behaviors)))
                (self.field("fail_timeout", "Fail timeout", "The longest start, stop or wait."))
                (self.field("ready_delay", "Ready delay", "Extra wait after the cloud says it is up."))
                (self.field("ready_path", "Ready path", "Answers 2xx once ready; replaces the delay."))
            }
        }
    }

    fn waiting_page(&self) -> Markup {
        let is_refused = self.draft.problem("waiting_page").is_some();
        let hint = "Empty for the built-in page. It may use {{route_name}}, {{app_name}}, {{app_id}} and {{status}}.";
        let html = html! {
            // A browser drops the first newline of a text area.
            textarea #waiting_page name="waiting_page" rows="12" spellcheck="false" autofocus[is_refused]
                aria-invalid=[is_refused.then_some("true")] aria-describedby="waiting_page-note" {
                "\n" (self.draft.text("waiting_page"))
            }
        };
        html! {
            label.check { (self.checkbox("allow_waiting_page")) "Browsers get a page that reloads by itself" (self.inherited("allow_waiting_page")) }
            div.columns {
                (self.labelled("waiting_page", "Your own HTML", hint, html))
                div.field {
                    span.label {
                        "Preview, without scripts "
                        @if self.writes { button #preview.link formaction={ (self.url) "/preview" } formtarget="preview" { "Refresh" } }
                    }
                    iframe name="preview" title="Preview of the waiting page" sandbox="" src={ (self.url) "/preview" } {}
                }
            }
        }
    }

    fn more_settings(&self) -> Markup {
        let is_folded = |setting: &&Setting| {
            setting.control != Control::Rows && !PLACED.contains(&&*setting.name)
        };
        let folded: Vec<_> = SETTINGS.iter().filter(is_folded).collect();
        let mut names = folded.iter().map(|setting| &*setting.name).chain([LATE_FILTERS.setting]);
        let has_problem = names.any(|name| self.draft.problem(name).is_some());
        html! {
            details #more-settings open[has_problem] {
                summary { "More settings" }
                fieldset disabled[!self.writes] {
                    div.grid { @for setting in folded { (self.any_setting(setting)) } }
                    (self.rows(LATE_FILTERS, "Deliver late: webhooks that reach the app even if their sender has left", "Add a filter"))
                }
            }
        }
    }

    fn any_setting(&self, Setting { name, description, control }: &Setting) -> Markup {
        let label = words::sentence(&name.replace('_', " "));
        let control = match control {
            Control::Checkbox => self.checkbox(name),
            Control::Choice(choices) => {
                self.select(name, choices.iter().map(|choice| (&**choice, &**choice)))
            }
            _ => self.input(name, None),
        };
        self.labelled(name, label.trim_end_matches('.'), description, control)
    }

    fn field(&self, name: &str, label: &str, hint: &str) -> Markup {
        self.labelled(name, label, hint, self.input(name, None))
    }

    fn labelled(&self, name: &str, label: &str, hint: &str, control: Markup) -> Markup {
        html! {
            div.field {
                label for=(name) { (label) (self.inherited(name)) }
                (control)
                @match self.draft.problem(name) {
                    Some(invalid) => p.problem id={ (name) "-note" } { (words::sentence(&invalid.problem)) },
                    None => p.hint id={ (name) "-note" } { (hint) },
                }
            }
        }
    }

    /// Marks a value that the host's defaults give.
    fn inherited(&self, name: &str) -> Markup {
        let is_inherited = !self.is_edited
            && self.draft.agrees_with(&self.defaults, name)
            && !self.defaults.agrees_with(&self.built_in, name);
        html! { @if is_inherited { span.inherited { " · from the defaults" } } }
    }

    fn input(&self, name: &str, list: Option<&str>) -> Markup {
        let is_refused = self.draft.problem(name).is_some();
        // Only a setting that cannot be absent takes its default when it is left empty.
        let if_empty = (!self.built_in.text(name).is_empty()).then(|| self.defaults.text(name));
        html! {
            input id=(name) name=(name) value=(self.draft.text(name)) placeholder=[if_empty] list=[list] spellcheck="false"
                autofocus[is_refused] aria-invalid=[is_refused.then_some("true")] aria-describedby={ (name) "-note" };
        }
    }

    fn checkbox(&self, name: &str) -> Markup {
        html! { input id=(name) type="checkbox" name=(name) checked[!self.draft.text(name).is_empty()]; }
    }

    fn select<'a>(
        &self,
        name: &str,
        choices: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Markup {
        html! { select id=(name) name=(name) { (options(choices, self.draft.text(name))) } }
    }

    fn rows(&self, kind: Rows, label: &str, add: &str) -> Markup {
        let filled = self.draft.rows(kind);
        let of_list = self.draft.problems.iter().find(|invalid| invalid.field == kind.setting);
        html! {
            div.rows role="group" aria-label=(label) {
                span.label { (label) (self.inherited(kind.setting)) }
                @if let Some(invalid) = of_list { p.problem tabindex="-1" autofocus { (words::sentence(&invalid.problem)) } }
                @for (index, cells) in filled.iter().enumerate() { (self.row(kind, cells, Some(index))) }
                @if self.writes {
                    template { (self.row(kind, &kind.fresh.map(str::to_owned), None)) }
                    noscript { (self.row(kind, &Row::default(), None)) }
                    button.link.needs-script type="button" data-add id={ "add-" (kind.setting) } { "+ " (add) }
                } @else if filled.is_empty() {
                    p.hint { "None." }
                }
            }
        }
    }

    /// A row that can be added has no `index`.
    fn row(&self, kind: Rows, cells: &Row, index: Option<usize>) -> Markup {
        let problem =
            index.and_then(|index| self.draft.problem(&format!("{}[{index}]", kind.setting)));
        html! {
            div.row.(kind.setting) {
                @for (column, value) in kind.columns.into_iter().zip(cells) {
                    @let (label, example) = label_and_example(column);
                    @let is_refused = problem.is_some_and(|invalid| invalid.field.ends_with(column));
                    @if column == "source" {
                        select name={ (kind.prefix) (column) } aria-label=(label) { (options(SOURCES, value)) }
                    } @else {
                        input name={ (kind.prefix) (column) } value=(value) aria-label=(label) placeholder=(example) spellcheck="false"
                            aria-invalid=[is_refused.then_some("true")] autofocus[is_refused];
                    }
                }
                @if self.writes { button.link.needs-script type="button" data-remove { "Remove" } }
                @if let Some(invalid) = problem { p.problem { (words::sentence(&invalid.problem)) } }
            }
        }
    }
}

fn options<'a>(choices: impl IntoIterator<Item = (&'a str, &'a str)>, chosen: &str) -> Markup {
    html! { @for (value, label) in choices { option value=(value) selected[value == chosen] { (label) } } }
}

fn label_and_example(column: &str) -> (&'static str, &'static str) {
    match column {
        "days" => ("Days", "days, such as mon-fri"),
        "start" => ("From", "from"),
        "end" => ("Until", "until"),
        "source" => ("Where to look", ""),
        "name" => ("Name of the header or parameter", "its name, if any"),
        _ => ("Regular expression", "regular expression"),
    }
}
