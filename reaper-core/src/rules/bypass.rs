//! Before an idle app is stopped: is it in use on a domain that the reaper does not watch?

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use http::{HeaderMap, StatusCode};

use super::Evaluation;
use crate::{
    model::{
        AppAlert, AppId, BypassCheck, BypassEvidence, BypassFinding, CallerAddress, Domain,
        RequestHead, Timestamp,
    },
    ports::cloud::{CloudError, LoggedRequest},
    routing::{Policy, hosts_sent_by},
    traffic::{has_succeeded, is_bot_path, is_front_door},
};

/// How long one such request keeps the app up. The platform keeps its logs no longer.
const LOOK_BACK: Duration = Duration::from_hours(7 * 24);
/// Entries can reach the log late, so this much of it is read a second time.
const LATE_ENTRIES: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_mins(15);

/// One pass over a stretch of an app's access log. It keeps no entry.
pub(crate) struct BypassScan<'a> {
    policy: &'a Policy,
    /// The hosts under which the reaper's own requests reach the app.
    sent_hosts: Vec<Domain>,
    other_domains: Vec<Domain>,
    now: Timestamp,
    check: BypassCheck,
    look_back: Duration,
    found_since: Timestamp,
    /// The time of the last entry, as long as they have come in order.
    reached: Option<Timestamp>,
}

impl<'a> BypassScan<'a> {
    pub fn new(
        app: &AppId,
        policy: &'a Policy,
        domains: Vec<Domain>,
        last: &BypassCheck,
        now: Timestamp,
    ) -> Self {
        let sent_hosts = hosts_sent_by(policy.all_routes().map(Arc::as_ref));
        let domains = policy.unwatched_domains(app, domains);
        let mut hasher = DefaultHasher::new();
        domains.hash(&mut hasher);
        policy
            .settings()
            .for_each(|settings| settings.monitoring_filters.as_slice().hash(&mut hasher));
        let made_for = if domains.is_empty() { 0 } else { hasher.finish() };
        let mut check = if last.made_for == made_for {
            last.clone()
        } else {
            BypassCheck { made_for, ..BypassCheck::default() }
        };
        // A review app gets a few visits on its own domain, from the link in its pull request.
        let look_back =
            if policy.is_discovered { policy.grace_period.min(LOOK_BACK) } else { LOOK_BACK };
        check.finding.take_if(|finding| {
            !matches!(finding.evidence, BypassEvidence::Request { at } if now < at + look_back)
        });
        let found_since = last.finding.as_ref().map_or(now, |finding| finding.since);
        Self {
            policy,
            sent_hosts,
            other_domains: domains,
            now,
            check,
            look_back,
            found_since,
            reached: Some(Timestamp(0)),
        }
    }

    /// The stretch to read. `None` if there is no other domain, or what is known keeps the app up.
    pub fn unread_span(&self) -> Option<std::ops::Range<Timestamp>> {
        let from = (self.check.read_until - LATE_ENTRIES).max(self.now - self.look_back);
        (!self.other_domains.is_empty() && self.check.finding.is_none()).then_some(from..self.now)
    }

    pub fn note(&mut self, request: &LoggedRequest) {
        self.reached =
            self.reached.filter(|&at| at <= request.at + LATE_ENTRIES).map(|at| at.max(request.at));
        let is_newer = |finding: &BypassFinding| !matches!(finding.evidence, BypassEvidence::Request { at } if request.at <= at);
        if self.check.finding.as_ref().is_none_or(is_newer) && self.is_bypass(request) {
            self.find(request.host.clone(), BypassEvidence::Request { at: request.at });
        }
    }

    /// Scanners try every domain, so only a success on a path of the app's own is a sign of use.
    fn is_bypass(&self, request: &LoggedRequest) -> bool {
        let covers = |domain: &Domain| domain.covers_host(&request.host);
        let path = request.path.split('?').next().unwrap_or_default();
        StatusCode::from_u16(request.status).is_ok_and(has_succeeded)
            && self.now < request.at + self.look_back
            && self.other_domains.iter().any(covers)
            && !self.sent_hosts.iter().any(covers)
            && !is_front_door(path)
            && !is_bot_path(path)
            && !self.is_filtered(request)
    }

    fn is_filtered(&self, request: &LoggedRequest) -> bool {
        let Ok(uri) = request.path.parse() else { return false };
        let headers = HeaderMap::new();
        let mut extensions = http::Extensions::new();
        if let Some(address) = request.address {
            extensions.insert(CallerAddress(address));
        }
        let head = RequestHead::new(&request.method, &uri, &headers).with(&extensions);
        self.policy.settings().any(|settings| settings.monitoring_filters.matches(head))
    }

    fn find(&mut self, domain: String, evidence: BypassEvidence) {
        self.check.finding = Some(BypassFinding { domain, evidence, since: self.found_since });
    }

    /// `read` is how reading the unread span went.
    pub fn finish(mut self, read: Option<Result<(), CloudError>>) -> BypassCheck {
        match read {
            None => {}
            Some(Ok(())) => self.check.read_until = self.now,
            Some(Err(error)) => {
                self.check.read_until = self.check.read_until.max(self.reached.unwrap_or_default());
                if let (None, [domain, ..]) = (&self.check.finding, &self.other_domains[..]) {
                    self.find(
                        domain.to_string(),
                        BypassEvidence::LogUnreadable { error: error.to_string() },
                    );
                }
            }
        }
        self.check
    }
}

impl Evaluation<'_> {
    pub(super) fn take_in_bypass_check(&mut self) {
        let was_found = self.record().bypass.finding.is_some();
        if self.situation.policy.ignores_bypass {
            self.decision.record.bypass = BypassCheck::default();
        } else if let Some(check) = &self.inputs.bypass_check {
            self.decision.record.bypass = BypassCheck::clone(check);
        }
        let cause = match &self.record().bypass.finding {
            Some(finding) if !was_found => format!("it stays up, because {finding}"),
            None if was_found => {
                "no traffic that bypasses the reaper keeps it up any more".to_owned()
            }
            _ => return,
        };
        self.decision.alerts.push(AppAlert {
            is_about_bypass: true,
            is_recovery: was_found,
            cause,
        });
    }

    /// How often to look whether a finding still holds: less often the longer it has.
    pub(super) fn bypass_pause(&self) -> Duration {
        let finding = self.record().bypass.finding.as_ref();
        let lasted =
            finding.map_or(Duration::ZERO, |finding| self.situation.now.since(finding.since));
        (lasted / 4).min(LONGEST_PAUSE).max(self.situation.options.tuning.sweep_interval)
    }
}
