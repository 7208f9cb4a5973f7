//! Deciding, at each sweep, which apps get a route from the discovery rules.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::claims::{Claims, Taken};
use crate::{
    model::{AppId, DiscoveryRule, Domain, Findings, FoundApp, Route, RouteId},
    ports::cloud::{Condition, Survey},
};

const MAX_WARNINGS: usize = 20;

/// What discovery rules would add to some routes, in a reaper that has just started.
#[derive(Debug)]
#[non_exhaustive]
pub struct DiscoveryPreview {
    /// The discovered routes.
    pub routes: Vec<Route>,
    /// Why other apps that the rules choose get none.
    pub warnings: Vec<String>,
}

impl DiscoveryPreview {
    /// `domains` are those on which the cloud serves each app.
    pub fn new(
        rules: &[DiscoveryRule],
        declared: &[Route],
        survey: &Survey,
        domains: &BTreeMap<AppId, Vec<Domain>>,
    ) -> Self {
        let nothing = Findings::default();
        let candidates = Candidates::new(rules, &nothing, survey, |_| false);
        let Findings { apps, warnings, .. } = candidates.settle(&Claims::of(declared), domains);
        let route = |(id, app): (_, &FoundApp)| app.rule(rules)?.1.route_for(id, &app.name).ok();
        Self { routes: apps.iter().filter_map(route).collect(), warnings }
    }
}

/// The apps that the rules choose.
pub(crate) struct Candidates<'a> {
    rules: &'a [DiscoveryRule],
    before: &'a Findings,
    pub apps: BTreeMap<AppId, FoundApp>,
}

impl<'a> Candidates<'a> {
    /// An app that has a route and is not in the survey stays as it was, until it `is_deleted`.
    pub fn new(
        rules: &'a [DiscoveryRule],
        before: &'a Findings,
        survey: &Survey,
        is_deleted: impl Fn(&AppId) -> bool,
    ) -> Self {
        let mut apps = before.apps.clone();
        apps.retain(|id, _| !is_deleted(id));
        let is_asked_for = |tag: &&String| rules.iter().any(|rule| rule.tag.as_ref() == Some(tag));
        for listing in &survey.apps {
            // The reaper's own app is one of these. One that is barred for a while keeps its route.
            if matches!(listing.condition, Condition::Barred(_)) && !apps.contains_key(&listing.id)
            {
                continue;
            }
            let tags = survey.tags.get(&listing.id).into_iter().flatten();
            let app = FoundApp {
                name: listing.name.clone(),
                owner: listing.owner.clone(),
                tags: tags.filter(is_asked_for).cloned().collect(),
            };
            apps.insert(listing.id.clone(), app);
        }
        apps.retain(|_, app| app.rule(rules).is_some());
        Self { rules, before, apps }
    }

    /// Leaves out those that may not have their route.
    pub fn settle(self, claims: &Claims<'_>, domains: &BTreeMap<AppId, Vec<Domain>>) -> Findings {
        let Self { rules, before, apps } = self;
        let too_wide = rules_with_several_owners(rules, &apps);
        let mut warnings: Vec<_> = too_wide
            .iter()
            .map(|index| format!("discover[{index}] chooses apps of several owners, so it adds no route. Give it an `owner`."))
            .collect();
        let keeps_label = |(id, app): &(AppId, FoundApp)| {
            let label = |app: &FoundApp| RouteId::from_name(&app.name);
            before.apps.get(id).is_some_and(|old| old.name == app.name || label(old) == label(app))
        };
        let (established, new): (Vec<_>, Vec<_>) = apps.into_iter().partition(keeps_label);
        let mut found = BTreeMap::new();
        let mut taken_ids = HashSet::new();
        let mut taken_domains = HashSet::new();
        for (id, app) in established.into_iter().chain(new) {
            let Some((index, rule)) = app.rule(rules) else { continue };
            if too_wide.contains(&index) && !before.apps.contains_key(&id) {
                continue;
            }
            let mut refuse =
                |cause| warnings.push(format!("{} ({id}) gets no route: {cause}.", app.name));
            let route = match rule.route_for(&id, &app.name) {
                Ok(route) => route,
                Err(invalid) => {
                    refuse(invalid.to_string());
                    continue;
                }
            };
            let conflict = claims
                .conflict_with(&route, domains.get(&id).map_or(&[], Vec::as_slice))
                .or(taken_ids.contains(&route.id).then_some(Taken::Id))
                .or(taken_domains.contains(&route.domains).then_some(Taken::Domain));
            match conflict {
                Some(Taken::App) => {}
                Some(Taken::Id) => refuse(format!("another route has the id `{}`", route.id)),
                Some(Taken::Domain) => refuse("another route has its domain".to_owned()),
                None => {
                    taken_ids.insert(route.id);
                    taken_domains.insert(route.domains);
                    found.insert(id, app);
                }
            }
        }
        if warnings.len() > MAX_WARNINGS {
            let more = warnings.split_off(MAX_WARNINGS).len();
            warnings.push(format!("{more} more apps get no route."));
        }
        Findings { rules: rules.to_vec(), apps: found, warnings }
    }
}

/// Anyone who adds the token's user to an organisation could otherwise get a route for their app.
fn rules_with_several_owners(
    rules: &[DiscoveryRule],
    apps: &BTreeMap<AppId, FoundApp>,
) -> BTreeSet<usize> {
    let mut first_owners = BTreeMap::new();
    let chosen = apps.values().filter_map(|app| Some((app.rule(rules)?.0, &app.owner)));
    let with_other_owner =
        chosen.filter(|&(index, owner)| *first_owners.entry(index).or_insert(owner) != owner);
    with_other_owner.map(|(index, _)| index).collect()
}

#[cfg(test)]
mod tests;
