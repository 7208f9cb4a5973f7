//! Rules that give apps a route by their name or tag, and the routes that they have given.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::{DEFAULT_GROUP, Declaration, Route, Settings, Slot};
use crate::model::{
    AppId, Invalid, OwnerId, RouteId,
    format::{Flag, Label, ListOf, Optional, Parsed, Table, UnknownKeys, read_text},
};

const NAME: &str = "{name}";

/// Gives a route to each app that it chooses. Pass it to [`Reaper::discover`](crate::Reaper::discover).
///
/// ```
/// use reaper_core::{DiscoveryRule, Settings};
///
/// let rule = serde_json::json!({ "match": "shop-PR-*", "domain": "{name}.review.example.com" });
/// let rule = DiscoveryRule::from_json(&rule, &Settings::default())?;
/// assert!(rule.chooses("shop-PR-12", &"orga_1".parse()?, &[]));
/// let route = rule.route_for(&"app_1".parse()?, "shop-PR-12")?;
/// assert_eq!(route.domains, ["shop-pr-12.review.example.com".parse()?]);
/// # Ok::<(), reaper_core::Invalid>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiscoveryRule {
    pattern: Option<String>,
    pub(crate) tag: Option<String>,
    pub(crate) owner: Option<OwnerId>,
    domain: String,
    target: Option<String>,
    /// All that its routes have in common.
    #[serde(serialize_with = "write_template", deserialize_with = "read_template")]
    template: Arc<Route>,
}

impl DiscoveryRule {
    /// Reads a rule. Its settings start from `defaults`, field by field.
    pub fn from_json(value: &Value, defaults: &Settings) -> Result<Self, Invalid> {
        let mut table = Table::new(value, UnknownKeys::Refuse)?;
        let (mut pattern, mut tag, mut owner, mut target) = (None, None, None, None);
        let mut template = Route::new("template".parse()?);
        table.read_over::<Optional<Label>>("match", &mut pattern)?;
        table.read_over::<Optional<Label>>("tag", &mut tag)?;
        table.read_over::<Optional<Parsed<OwnerId>>>("owner", &mut owner)?;
        let domain = table.get("domain", read_text)?.unwrap_or_default().to_owned();
        table.read_over::<Optional<Label>>("target", &mut target)?;
        table.read_over::<Label>("tenant", &mut template.tenant)?;
        table.read_over::<ListOf<Label>>("teams", &mut template.teams)?;
        table.read_over::<Flag>("preserve_host", &mut template.preserve_host)?;
        table.read_over::<Flag>("rewrite_origin", &mut template.rewrite_origin)?;
        let slot = table.get("reaper", |slot| Slot::from_json(slot, defaults))?;
        table.finish()?;
        template.reaper = Some(slot.map_or_else(|| Slot::from_json(&json!({}), defaults), Ok)?);
        if template.teams.is_empty() {
            template.teams.push(DEFAULT_GROUP.to_owned());
        }
        let rule = Self { pattern, tag, owner, domain, target, template: Arc::new(template) };
        rule.check().map(|()| rule)
    }

    fn check(&self) -> Result<(), Invalid> {
        if self.pattern.is_none() && self.tag.is_none() {
            return Err(Invalid::new(
                "a rule must choose its apps by `match`, by `tag`, or by both",
            ));
        }
        if !self.domain.contains(NAME) {
            let example = "a domain with {name} in it, such as \"{name}.review.example.com\"";
            return Err(Invalid::expected(example, &self.domain.as_str().into()).within("domain"));
        }
        if self.template.app().is_some() {
            return Err(Invalid::new("a rule finds its apps by itself").within("reaper.app_id"));
        }
        self.route_for(&"app_1".parse()?, "name").map(drop)
    }

    /// Whether an app with this name, owner and tags is one of the rule's.
    pub fn chooses(&self, name: &str, owner: &OwnerId, tags: &[String]) -> bool {
        let fits = |pattern: &String| WildMatch::new_case_insensitive(pattern).matches(name);
        self.owner.as_ref().is_none_or(|own| own == owner)
            && self.tag.as_ref().is_none_or(|tag| tags.contains(tag))
            && self.pattern.as_ref().is_none_or(fits)
    }

    /// The route that it gives an app, unless another route is in the way.
    pub fn route_for(&self, app: &AppId, name: &str) -> Result<Route, Invalid> {
        let no_label = || Invalid::new("its name has no ASCII letter or digit to make a domain of");
        let id = RouteId::from_name(name).ok_or_else(no_label)?;
        let domain = self.domain.replace(NAME, id.as_str());
        let target = match &self.target {
            Some(target) => target.replace(NAME, id.as_str()),
            None => format!("https://{}", app.default_domain()),
        };
        let mut route = Route {
            name: name.to_owned(),
            domains: vec![domain.parse().map_err(|bad: Invalid| bad.within("domain"))?],
            targets: vec![target.parse().map_err(|bad: Invalid| bad.within("target"))?],
            id,
            ..Route::clone(&self.template)
        };
        if let Some(slot) = &mut route.reaper {
            slot.config.app_id = Some(app.clone());
        }
        Ok(route)
    }
}

fn write_template<S: Serializer>(template: &Arc<Route>, serializer: S) -> Result<S::Ok, S::Error> {
    Declaration::of(vec![template.clone()]).serialize(serializer)
}

fn read_template<'de, D: Deserializer<'de>>(source: D) -> Result<Arc<Route>, D::Error> {
    let template = Declaration::deserialize(source)?.routes.pop();
    template.ok_or_else(|| D::Error::custom("this version does not understand a rule's settings"))
}

/// What the last sweep made of the rules. The routes follow from it, so they are not stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub rules: Vec<DiscoveryRule>,
    /// The apps that have a route.
    pub apps: BTreeMap<AppId, FoundApp>,
    /// Why others have none.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FoundApp {
    pub name: String,
    pub owner: OwnerId,
    /// Only those that a rule asks for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
}

impl FoundApp {
    /// The first rule that chooses it, and that rule's index.
    pub fn rule<'a>(&self, rules: &'a [DiscoveryRule]) -> Option<(usize, &'a DiscoveryRule)> {
        rules.iter().enumerate().find(|(_, rule)| rule.chooses(&self.name, &self.owner, &self.tags))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(from = "Findings")]
pub(crate) struct Discovered {
    pub findings: Findings,
    pub routes: BTreeMap<RouteId, Arc<Route>>,
}

impl From<Findings> for Discovered {
    fn from(findings: Findings) -> Self {
        let route = |(id, app): (&AppId, &FoundApp)| {
            let (_, rule) = app.rule(&findings.rules)?;
            let route = rule.route_for(id, &app.name).ok()?;
            Some((route.id.clone(), Arc::new(route)))
        };
        Self { routes: findings.apps.iter().filter_map(route).collect(), findings }
    }
}

impl PartialEq for Discovered {
    fn eq(&self, other: &Self) -> bool {
        self.findings == other.findings
    }
}
