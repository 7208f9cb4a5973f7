//! After the storm: with no fault left and no admin's help, every app must sleep, wake, sleep
//! again, and be left running when its route goes.

use std::time::Duration;

use reaper_core::{
    Status,
    admin::{self, Admin, StaysUp},
    cloud::Action,
};
use tokio::time::{sleep, timeout};

use crate::{
    Count,
    mishaps::begin_store_outage,
    scenario::Scenario,
    secs,
    visitors::Visitor,
    world::{APPS, Odds},
};

/// Long enough for ten failed starts, with their pauses.
const RECOVERY: Duration = secs(1200);
/// The storm's last requests arrive within this.
const LAST_REQUESTS: Duration = secs(22);
const LONG_OUTAGE: Duration = secs(70);

impl Scenario {
    pub async fn recover(&mut self) {
        self.end_storm().await;
        self.await_sleep().await;
        for app in 0..APPS {
            if self.draw(|world| world.chance(0.5)) {
                self.await_wake(app).await;
            }
        }
        self.await_sleep().await;
        self.await_release().await;
        self.judge_savings();
    }

    /// Waits until `holds`, and counts it as a broken promise if it never does.
    async fn eventually(&mut self, what: &str, holds: impl AsyncFn(&Admin, &Self) -> bool) {
        let deadline = self.draw(|world| world.now() + RECOVERY);
        while self.draw(|world| world.broken.is_none()) {
            self.refill_seats(1.0);
            sleep(secs(2)).await;
            self.draw(|world| world.require(world.now() < deadline, format_args!("{what}")));
            if let Some(admin) = self.admin()
                && holds(&admin, self).await
            {
                return;
            }
        }
    }

    async fn end_storm(&mut self) {
        self.draw(|world| {
            let now = world.now();
            world.log(format_args!("the storm is over"));
            world.odds = Odds::default();
            world.cloud_down_until = now;
            world.store_outage.end = world.store_outage.end.min(now);
            world.lives.iter_mut().for_each(|life| life.cut_off_until = now);
            world.lift_bans();
        });
        self.refill_seats(1.0);
        sleep(LAST_REQUESTS).await;
        // Whoever turned the kill switch on may have crashed before turning it off.
        self.eventually("the kill switch stayed on", async |admin, _| {
            admin.kill_switch().is_ok_and(|switch| !switch.enabled)
                || admin.set_kill_switch(false).await.is_ok()
        })
        .await;
    }

    async fn await_sleep(&mut self) {
        self.eventually("an idle app was never stopped", async |admin, this| {
            let mut world = this.world.lock();
            let dependent = &world.apps[0];
            let is_needed_unseen = world.has_needs
                && dependent.is_bypassed
                && dependent.up_since(world.now()).is_some();
            let mut rests = |app: &admin::App| {
                let truth = &world.apps[world.index_of(&app.app_id)];
                match (app.status, app.stays_up_because) {
                    (_, Some(StaysUp::BypassTraffic)) if truth.is_bypassed => {
                        world.tally.add(Count::BypassKeptUp);
                        true
                    }
                    (_, Some(StaysUp::Needed)) => is_needed_unseen,
                    (Status::Down | Status::Error, _) => truth.up_since(world.now()).is_none(),
                    (_, reason) => reason == Some(StaysUp::DeployFailed),
                }
            };
            admin.apps().is_ok_and(|apps| apps.iter().all(&mut rests))
        })
        .await;
    }

    /// Visitors come until one is served. In a calm run the store goes first.
    async fn await_wake(&mut self, app: usize) {
        let seat = self.draw(|world| world.rng.usize(..self.seats.len()));
        let route = self.seats[seat].reaper.routes().get(&app.to_string()).cloned();
        let is_managed = route.is_some_and(|route| route.route().managed_app().is_some());
        if !is_managed || self.draw(|world| world.apps.iter().any(|app| app.is_broken)) {
            return;
        }
        let visit = async |this: &Self| {
            let seat = &this.seats[seat];
            let visit =
                Visitor::patient(app, seat.life).visit(seat.reaper.clone(), this.world.clone());
            timeout(LONG_OUTAGE, visit).await == Ok(true)
        };
        if self.is_calm && self.draw(|world| !world.apps[app].answers(world.now())) {
            self.draw(|world| begin_store_outage(world, LONG_OUTAGE));
            // A store that fails slowly can use up the first visitor's fail timeout.
            let ends_at = self.draw(|world| world.store_outage.end);
            let mut was_served = false;
            while !was_served && self.draw(|world| world.now() < ends_at) {
                was_served = visit(self).await && self.draw(|world| world.now() < ends_at);
                sleep(secs(1)).await;
            }
            return self.draw(|world| {
                world.tally.add(Count::WokenWithoutStore);
                world.require(was_served, format_args!("app_{app} did not wake without the store"));
                world.store_outage.end = world.now();
                world.lift_bans();
            });
        }
        self.draw(|world| {
            let last = world.apps[app].last();
            if last.action == Action::Start && world.apps[app].up_since(world.now()).is_none() {
                world.tally.add(Count::Healed);
            }
        });
        self.eventually("a visitor was never served", async |_, this| visit(this).await).await;
    }

    async fn await_release(&mut self) {
        let stopped_by_owner = [0, 1].map(|app| self.draw(|world| world.is_stopped_by_owner(app)));
        for app in 0..APPS {
            if self.draw(|world| world.left_stopped_at(app).is_some()) {
                self.world.lock().tally.add(Count::ReleaseStartedApp);
            }
            self.declared[app] = true;
            self.toggle_declaration(app);
        }
        self.eventually("an app was never released", async |admin, this| {
            for route in &this.routes {
                _ = admin.delete_route(&route.id).await;
            }
            admin.apps().is_ok_and(|apps| apps.is_empty())
        })
        .await;
        // An alert can follow the release by a moment.
        sleep(secs(2)).await;
        let mut world = self.world.lock();
        for (app, was_stopped_by_owner) in stopped_by_owner.into_iter().enumerate() {
            let is_looked_after = world.is_looked_after(app);
            world.require(is_looked_after, format_args!("app_{app} was stranded"));
            if world.was_alerted(app) {
                world.tally.add(Count::StrandedWithAlert);
            }
            if was_stopped_by_owner {
                world.tally.add(Count::LeftToOwner);
                let is_untouched = world.apps[app].last().action == Action::Stop;
                world.require(
                    is_untouched,
                    format_args!("a release started app_{app}, which its owner had stopped"),
                );
            }
        }
    }

    fn judge_savings(&self) {
        let Some(admin) = self.admin() else { return };
        let mut world = self.world.lock();
        for app in 0..APPS {
            if let Ok(savings) = admin.app_savings(&world.apps[app].id) {
                world.judge_savings(app, &savings);
            }
        }
    }
}
