//! All that disturbs a run besides requests: outages, outsiders and admins.

use std::time::Duration;

use reaper_core::{
    RouteId, Settings,
    admin::{Admin, Caller},
    cloud::Action,
};
use tokio::time::sleep;

use crate::{
    Count,
    scenario::Scenario,
    secs,
    world::{Shared, World},
};

#[derive(Clone, Copy, Debug)]
enum Mishap {
    Crash,
    Shutdown,
    Partition,
    StoreOutage,
    StoreRestored,
    CloudOutage,
    Outsider(Action),
    Reload,
    Admin(Order),
}

#[derive(Clone, Copy, Debug)]
enum Order {
    Reset,
    KeepUp,
    KillSwitch,
    StopByHand,
    Disable,
    Lengthen,
    Revert,
    DeleteRoute,
    PutRoute,
}

/// Each with its weight.
const MISHAPS: &[(Mishap, usize)] = &[
    (Mishap::Crash, 4),
    (Mishap::Shutdown, 4),
    (Mishap::Partition, 4),
    (Mishap::StoreOutage, 2),
    (Mishap::StoreRestored, 1),
    (Mishap::CloudOutage, 2),
    (Mishap::Outsider(Action::Start), 4),
    (Mishap::Outsider(Action::Stop), 2),
    (Mishap::Reload, 3),
    (Mishap::Admin(Order::Reset), 2),
    (Mishap::Admin(Order::KeepUp), 2),
    (Mishap::Admin(Order::KillSwitch), 2),
    (Mishap::Admin(Order::StopByHand), 2),
    (Mishap::Admin(Order::Disable), 1),
    (Mishap::Admin(Order::Lengthen), 1),
    (Mishap::Admin(Order::Revert), 1),
    (Mishap::Admin(Order::DeleteRoute), 1),
    (Mishap::Admin(Order::PutRoute), 1),
];

impl Scenario {
    pub async fn mishap(&mut self, seat: usize, app: usize) {
        let weighted = MISHAPS.iter().flat_map(|&(mishap, weight)| vec![mishap; weight]);
        let weighted: Vec<_> = weighted.collect();
        let mishap = self.draw(|world| weighted[world.rng.usize(..weighted.len())]);
        let span = self.draw(|world| world.millis(1000..30_000));
        let now = self.draw(|world| world.now());
        let life = self.seats[seat].life;
        self.world.lock().log(format_args!("{mishap:?}: node {life}, app_{app}, {span:?}"));
        match mishap {
            Mishap::Crash => self.world.lock().kill(life),
            Mishap::Shutdown => self.shut_down(seat),
            Mishap::Partition => self.draw(|world| {
                world.lives[life].cut_off_until = now + span;
                world.trouble(life, span);
            }),
            Mishap::StoreOutage => self.draw(|world| begin_store_outage(world, span)),
            Mishap::StoreRestored => {
                self.ports.database.restore(now - span).await;
                self.draw(|world| {
                    world.tally.add(Count::Restores);
                    world.note_restore();
                    // A database is out of reach while it is being restored.
                    begin_store_outage(world, secs(4));
                });
            }
            Mishap::CloudOutage => self.world.lock().cloud_down_until = now + span,
            Mishap::Outsider(action) => _ = self.world.lock().queue(app, action, None),
            Mishap::Reload => self.toggle_declaration(app),
            Mishap::Admin(order) => self.give(order, seat, app, span),
        }
    }

    fn shut_down(&self, seat: usize) {
        let seat = &self.seats[seat];
        let life = seat.life;
        let reaper = seat.reaper.clone();
        let world = self.world.clone();
        // The host has finished its requests, but the reaper's task must live on to say goodbye.
        world.lock().trouble(life, secs(60));
        seat.spawn(async move {
            reaper.shutdown().await;
            world.lock().kill(life);
        });
    }

    fn give(&mut self, order: Order, seat: usize, app: usize, span: Duration) {
        let seat = &self.seats[seat];
        let Ok(admin) = seat.reaper.admin(Caller::host()) else { return };
        if self.draw(|world| world.lives[seat.life].dead) {
            return;
        }
        // Two at once would end each other, at a moment that the judge cannot know.
        let is_exclusive = matches!(order, Order::KeepUp | Order::KillSwitch | Order::StopByHand);
        if is_exclusive && std::mem::replace(&mut self.has_given_exclusive_order, true) {
            return;
        }
        let route = self.routes[app].clone();
        let world = self.world.clone();
        seat.spawn(async move { carry_out(order, &admin, &world, app, &route, span).await });
    }
}

pub fn begin_store_outage(world: &mut World, span: Duration) {
    let now = world.now();
    world.store_outage = now..world.store_outage.end.max(now + span);
    world.ban_stops(None, now..now + span);
    (0..world.lives.len()).for_each(|life| world.trouble(life, span));
}

async fn carry_out(
    order: Order,
    admin: &Admin,
    world: &Shared,
    app: usize,
    route: &reaper_core::Route,
    span: Duration,
) {
    let id = world.lock().apps[app].id.clone();
    let given_at = world.lock().now();
    // Stops are banned from when the order is known to be stored, until `span` after it was given.
    let ban = |app| {
        let mut world = world.lock();
        let now = world.now();
        if world.is_undisturbed_since(given_at, app) {
            world.ban_stops(app, now..given_at + span);
        }
    };
    match order {
        Order::Reset => _ = admin.reset(&id).await,
        Order::KeepUp => {
            if admin.keep_up(&id, span).await.is_ok() {
                ban(Some(app));
            }
        }
        Order::KillSwitch => {
            if admin.set_kill_switch(true).await.is_ok() {
                ban(None);
            }
            sleep(span).await;
            _ = admin.set_kill_switch(false).await;
        }
        Order::StopByHand => {
            world.lock().begin_stop_by_hand(app);
            if admin.reap(&id).await.is_ok() {
                world.lock().tally.add(Count::StopsByHand);
            }
            world.lock().end_stop_by_hand(app);
        }
        _ => {
            let _change = RouteChange::begin(world, app);
            if matches!(order, Order::Disable) {
                world.lock().note_disable(app);
            }
            if change_route(order, admin, route).await {
                world.lock().tally.add(Count::Edits);
            }
        }
    }
}

async fn change_route(order: Order, admin: &Admin, route: &reaper_core::Route) -> bool {
    let id: &RouteId = &route.id;
    let longer = route.managed_app().map(|(_, settings)| Settings {
        grace_period: settings.grace_period + secs(5),
        ..settings.clone()
    });
    match order {
        Order::Disable => admin.edit(id, false, None).await.is_ok(),
        Order::Lengthen => admin.edit(id, true, longer).await.is_ok(),
        Order::DeleteRoute => admin.delete_route(id).await.is_ok(),
        Order::PutRoute => admin.put_route(route).await.is_ok(),
        _ => admin.revert(id).await.is_ok(),
    }
}

/// An admin's call that may change a route, until it returns or its node dies.
struct RouteChange<'a> {
    world: &'a Shared,
    app: usize,
}

impl<'a> RouteChange<'a> {
    fn begin(world: &'a Shared, app: usize) -> Self {
        world.lock().begin_route_change(app);
        Self { world, app }
    }
}

impl Drop for RouteChange<'_> {
    fn drop(&mut self) {
        self.world.lock().end_route_change(self.app);
    }
}
