//! `reaper-gateway init`: a starter file for the apps that the token can see.

use std::{collections::BTreeSet, fmt::Write};

use anyhow::Context;
use reaper_clevercloud::CleverCloud;
use reaper_core::{
    Domain,
    cloud::{Cloud, Condition, Profile},
};
use toml::Value;

pub async fn starter_file() -> anyhow::Result<String> {
    let cloud = CleverCloud::from_env()?;
    let owners: BTreeSet<_> =
        cloud.survey().await?.into_iter().map(|listing| listing.owner).collect();
    let mut file = format!(include_str!("starter.toml"), secret = uuid::Uuid::new_v4().simple());
    let mut taken = BTreeSet::new();
    for owner in owners {
        match cloud.profiles(&owner).await {
            Ok(apps) => apps.iter().try_for_each(|app| add_route(&mut file, app, &mut taken))?,
            Err(error) => writeln!(file, "\n# The apps of {owner} could not be read: {error}")?,
        }
    }
    Ok(file)
}

fn add_route(
    file: &mut String,
    Profile { app, domains, .. }: &Profile,
    taken: &mut BTreeSet<String>,
) -> anyhow::Result<()> {
    let on_platform = |domain: &&Domain| domain.host().ends_with(".cleverapps.io");
    let target = match (
        &app.condition,
        domains.iter().find(|domain| on_platform(domain) && !domain.is_wildcard()),
    ) {
        (Condition::Barred(reason), _) => Err(reason.as_str()),
        (_, target) => target.ok_or("it has no cleverapps.io domain to forward to"),
    };
    let target = match target {
        Ok(target) => target,
        Err(reason) => {
            return Ok(writeln!(
                file,
                "\n# {:?} ({}) is left out: {}.",
                app.name,
                app.id,
                reason.escape_debug()
            )?);
        }
    };
    let words =
        app.name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let stem = words.collect::<Vec<_>>().join("-").to_lowercase();
    let stem = if (1..=50).contains(&stem.len()) { &stem } else { "app" };
    let mut ids =
        std::iter::once(stem.to_owned()).chain((2..).map(|number| format!("{stem}-{number}")));
    let id = ids.find(|id| taken.insert(id.clone())).context("no id is free")?;
    let mut public: Vec<_> =
        domains.iter().filter(|domain| !on_platform(domain)).map(Domain::to_string).collect();
    public.retain(|domain| taken.insert(domain.clone()));
    if public.is_empty() {
        public.push(format!("{id}.localhost"));
    }
    let name: String = app.name.chars().filter(|c| !c.is_control()).take(200).collect();
    writeln!(
        file,
        "\n[[routes]]\nid = \"{id}\"\nname = {}\ndomains = {}",
        Value::from(name),
        Value::from(public)
    )?;
    writeln!(
        file,
        "targets = [\"https://{}\"]\n\n[routes.reaper]\napp_id = \"{}\"",
        target.host(),
        app.id
    )?;
    Ok(())
}
