//! Estimating from Clever Cloud's own access logs and prices.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use futures_util::{StreamExt, stream};
use http::{Request, StatusCode};
use reaper_clevercloud::{CleverCloud, InventoryEntry};
use reaper_core::{
    CallerAddress, Timestamp,
    cloud::{AppRef, Cloud, CloudError, Condition, Listing, LoggedRequest, Price},
    replay::{Classifier, PastRequest, Replay},
};

use super::{Arguments, log::read_target, pollers::Senders, report::Estimate};
use crate::{
    selection::{last_week, paced_cloud},
    terminal,
};

const APPS_AT_ONCE: usize = 4;
/// The platform sends about this many entries in five seconds.
const PROGRESS_STEP: usize = 100_000;

struct Reader<'a> {
    cloud: CleverCloud,
    arguments: &'a Arguments,
    week: Range<Timestamp>,
    prices_by_zone: BTreeMap<String, Vec<Price>>,
}

pub async fn estimate(arguments: &Arguments) -> anyhow::Result<Vec<Estimate>> {
    let cloud =
        paced_cloud().map_err(|error| anyhow::anyhow!("{error}; or give log files with --log"))?;
    let apps = arguments.selection.apps(&cloud).await?;
    terminal::note(format_args!(
        "Reading the last 7 days of {} apps. Nothing is changed.",
        apps.len()
    ));
    let sizes = apps.iter().filter_map(|app| app.profile.size.as_ref());
    let mut prices_by_zone = BTreeMap::new();
    for zone in sizes.map(|size| &size.zone).collect::<BTreeSet<_>>() {
        let prices = cloud.prices(zone, &arguments.currency).await;
        prices_by_zone.insert(zone.clone(), prices.unwrap_or_default());
    }

    let reader = Reader { cloud, arguments, week: last_week(), prices_by_zone };

    let mut estimates = Vec::new();
    let mut readings =
        stream::iter(&apps).map(|app| reader.estimate(app)).buffer_unordered(APPS_AT_ONCE);
    while let Some(estimate) = readings.next().await {
        terminal::note(format_args!("[{}/{}] {}", estimates.len() + 1, apps.len(), estimate.name));
        estimates.push(estimate);
    }
    estimates.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(estimates)
}

impl Reader<'_> {
    async fn estimate(&self, entry: &InventoryEntry) -> Estimate {
        let app = &entry.profile.app;
        let mut estimate = Estimate {
            name: app.name.clone(),
            app_id: Some(app.id.clone()),
            ..Estimate::default()
        };
        match &app.condition {
            Condition::Stopped => {
                estimate.warn("stopped", "it is stopped already, so there is nothing to save");
                return estimate;
            }
            Condition::Barred(reason) => {
                estimate.warn(
                    "cannot sleep",
                    format_args!("the reaper would leave it alone: {reason}"),
                );
                return estimate;
            }
            Condition::Running | Condition::Starting | Condition::Unclear => {}
        }
        let size = entry.profile.size.as_ref();
        let hourly = size.and_then(|size| size.min.hourly(self.prices_by_zone.get(&size.zone)?));
        estimate.set_cost(hourly);
        if hourly.is_none() {
            estimate.warn("no price", "its price could not be read");
        }
        for caution in self.cloud.cautions(entry, self.week.clone()).await {
            estimate.warn(caution.label(), caution);
        }
        match self.read_log(app).await {
            Ok((senders, requests)) => {
                let Arguments { settings, currency, .. } = self.arguments;
                let assumed = self.arguments.assumptions(self.week.clone(), hourly);
                estimate
                    .set_totals(&Replay::all(&senders.activity(), settings, &assumed), &assumed);
                estimate.advise(&senders, settings, &assumed, currency);
                estimate.requests = Some(requests);
                estimate.is_cautious = true;
            }
            Err(error) => {
                estimate.warn("no log", format_args!("its access log cannot be read: {error}"));
            }
        }
        estimate
    }

    /// Also gives the number of requests.
    async fn read_log(&self, app: &Listing) -> Result<(Senders, usize), CloudError> {
        let mut classifier = Classifier::new((*self.arguments.settings).clone());
        let mut senders = Senders::default();
        let mut count = 0_usize;
        let mut note = |logged: LoggedRequest| {
            count += 1;
            if count.is_multiple_of(PROGRESS_STEP) {
                terminal::note(format_args!("  {}: {count} requests so far", app.name));
            }
            let LoggedRequest { at, address, method, path, status, .. } = logged;
            let Ok(status) = StatusCode::from_u16(status) else { return };
            let Some(uri) = read_target(path.as_bytes(), status) else { return };
            let mut request = Request::new(());
            *request.method_mut() = method;
            *request.uri_mut() = uri;
            if let Some(address) = address {
                request.extensions_mut().insert(CallerAddress(address));
            }
            let head = (&request).into();
            let effect =
                classifier.effect_of(PastRequest { at, head, status, has_known_sender: false });
            senders.note_anonymous(at, effect, &request);
        };
        let reference = AppRef::from(app);
        self.cloud.access_log(&reference, self.week.clone(), &mut note).await?;
        Ok((senders, count))
    }
}
