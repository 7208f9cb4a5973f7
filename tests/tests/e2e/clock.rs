//! A wall clock that jumps.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::Relaxed},
};

use futures_util::future::join_all;
use reaper_core::{
    Clock, Reaper, Status, SystemClock, Timestamp, admin::Caller, async_trait, store::MemoryStore,
};

use crate::prelude::*;

#[derive(Clone, Default)]
struct JumpingClock(Arc<AtomicI64>);

#[async_trait]
impl Clock for JumpingClock {
    fn now(&self) -> Timestamp {
        Timestamp(SystemClock.now().0 + self.0.load(Relaxed))
    }

    fn steady(&self) -> Timestamp {
        SystemClock.steady()
    }

    async fn sleep(&self, span: std::time::Duration) {
        sleep(span).await;
    }
}

#[tokio::test]
async fn a_jump_of_the_clock_during_a_wake_changes_no_wait_and_is_followed_afterwards() {
    join_all([-120_000, 3_600_000].map(async |jump| {
        let platform = Platform::new().await;
        let site = platform.site(App { boot_time: secs(5), ..shop().stopped() }).await;
        let clock = JumpingClock::default();
        let store = MemoryStore::with_clock(clock.clone());
        let (reaper, task) =
            Reaper::with_clock(clock.clone()).leader(platform.client().unwrap(), store);
        tokio::spawn(task);
        let route = site.route(json!({ "grace_period": 600 }));
        assert_eq!(reaper.declare([serde_json::from_value(route).unwrap()]), []);
        let admin = reaper.admin(Caller::host()).unwrap();
        let status = || admin.app(&site.id).map(|app| app.status);
        until("it is down", async || status() == Ok(Status::Down)).await;
        sleep(secs(1) / 10).await;

        let route = reaper.routes().get("shop").cloned().unwrap();
        let jumps = async {
            platform.reaches(&site, (1, 0)).await;
            clock.0.store(jump, Relaxed);
        };
        let (visit, ()) = tokio::join!(tokio::time::timeout(secs(40), route.connect()), jumps);
        drop(visit.unwrap().unwrap());
        until("the reaper follows the clock", async || {
            (admin.now().0 - clock.now().0).abs() < 1000
        })
        .await;
        let history = admin.history(&site.id).await.unwrap();
        assert!(history.iter().all(|transition| transition.to != Status::Error));
        assert!(admin.app(&site.id).unwrap().reap_at > Some(admin.now() + secs(500)));
    }))
    .await;
}
