//! `reaper-gateway init`: a starter file for the apps that the token can see.

use std::collections::BTreeSet;

use reaper_clevercloud::{Caution, InventoryEntry};
use reaper_core::{
    RouteId,
    cloud::{Condition, Profile},
};
use toml::Value;

use crate::{
    selection::{Selection, last_week, paced_cloud},
    terminal::{self, plain},
};

pub async fn run(selection: &Selection) -> anyhow::Result<()> {
    let cloud = paced_cloud()?;
    let apps = selection.apps(&cloud).await?;
    let mut file = format!(include_str!("starter.toml"), secret = uuid::Uuid::new_v4().simple());
    let mut taken = BTreeSet::new();
    for (index, entry) in apps.iter().enumerate() {
        let app = &entry.profile.app;
        terminal::note(format_args!("[{}/{}] {}", index + 1, apps.len(), app.name));
        file.push('\n');
        if let Some(reason) = reason_to_leave_out(entry) {
            file += &comment(&format!("{} ({}) is left out: {reason}.", app.name, app.id));
            continue;
        }
        for caution in cloud.cautions(entry, last_week()).await {
            file += &comment(&format!("Warning: {caution}."));
        }
        file += &route(&entry.profile, &mut taken);
    }
    terminal::print(file.trim_end())
}

fn comment(text: &str) -> String {
    format!("# {}\n", plain(text))
}

fn reason_to_leave_out(
    InventoryEntry { profile, cautions, .. }: &InventoryEntry,
) -> Option<String> {
    if let Condition::Barred(reason) = &profile.app.condition {
        return Some(reason.clone());
    }
    let is_reason =
        |caution: &&Caution| matches!(caution, Caution::ManagedAddon(_) | Caution::Unchecked(_));
    if let Some(caution) = cautions.iter().find(is_reason) {
        return Some(caution.to_string());
    }
    let default_domain = profile.app.id.default_domain();
    let has_it = profile.domains.iter().any(|domain| domain.host() == default_domain);
    (!has_it).then(|| format!("it lacks its default domain, {default_domain}, to forward to"))
}

/// `taken` has the ids and domains of the routes so far.
fn route(Profile { app, domains, .. }: &Profile, taken: &mut BTreeSet<String>) -> String {
    let stem = RouteId::from_name(&app.name).map_or("app".to_owned(), |id| id.to_string());
    let mut id = stem.clone();
    for number in 2.. {
        if taken.insert(id.clone()) {
            break;
        }
        id = format!("{stem}-{number}");
    }
    let target = app.id.default_domain();
    let others = domains.iter().filter(|domain| domain.host() != target);
    let mut public: Vec<_> = others.map(ToString::to_string).collect();
    public.retain(|domain| taken.insert(domain.clone()));
    if public.is_empty() {
        public.push(format!("{id}.localhost"));
    }
    let name: String = app.name.chars().filter(|c| !c.is_control()).take(200).collect();
    format!(
        "[[routes]]\nid = \"{id}\"\nname = {}\ndomains = {}\ntargets = [\"https://{target}\"]\n\n\
         [routes.reaper]\napp_id = \"{}\"\n",
        Value::from(name),
        Value::from(public),
        app.id
    )
}
