//! The Clever Cloud client on its own.

use reaper_clevercloud::{CleverCloud, simulator::USER};
use reaper_core::cloud::{Action, AppRef, Cloud, CloudError, Progress};
use reaper_tests::process::free_port;

use crate::prelude::*;

#[tokio::test]
async fn each_failure_says_whether_a_command_may_have_landed() {
    let platform = Platform::new().await;
    let cloud = platform.client().unwrap();
    let id = platform.add(shop());
    let app = AppRef { owner: Some(cloud.survey().await.unwrap()[0].owner.clone()), id };
    let unknown = |status: &str| CloudError::Unknown(status.to_owned());
    for (fault, expected) in [
        (Fault::RateLimited, CloudError::RateLimited),
        (Fault::TooManyRequests, CloudError::RateLimited),
        (Fault::TokenExpired, CloudError::Unauthorized),
        (Fault::Down, unknown("502 Bad Gateway")),
        (Fault::CommandsLost, unknown("500 Internal Server Error")),
    ] {
        platform.set_fault(Some(fault));
        assert_eq!(cloud.start(&app).await, Err(expected));
    }
    platform.set_fault(None);
    let foreign = AppRef { owner: "orga_other".parse().ok(), ..app.clone() };
    assert!(matches!(cloud.stop(&foreign).await, Err(CloudError::Refused(_))));
    let nobody = CleverCloud::at(&format!("http://127.0.0.1:{}", free_port()), "5ecret").unwrap();
    assert!(matches!(nobody.start(&app).await, Err(CloudError::Unreachable(_))));
    assert!(!format!("{nobody:?}").contains("5ecret"));
}

#[tokio::test]
async fn the_owner_that_the_cloud_reports_wins_over_a_hint() {
    let platform = Platform::new().await;
    let cloud = platform.client().unwrap();
    let id = platform.add(App { personal: true, ..shop() });
    for hint in ["orga_other", reaper_clevercloud::simulator::ORGANISATION, ""] {
        let found =
            cloud.inspect(&AppRef { id: id.clone(), owner: hint.parse().ok() }).await.unwrap();
        assert_eq!(found.app.owner.as_str(), USER);
    }
}

#[tokio::test]
async fn a_failed_deployment_is_found_behind_any_amount_of_scaling() {
    let list = async |uri: http::Uri| {
        let entry = |id, action, state| json!({ "id": id, "uuid": format!("deployment_{id}"), "action": action, "state": state });
        axum::Json(if uri.to_string().contains("action=DEPLOY") {
            vec![entry(1, "DEPLOY", "FAIL")]
        } else {
            (80..100).map(|id| entry(id, "UPSCALE", "OK")).collect()
        })
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let cloud =
        CleverCloud::at(&format!("http://{}", listener.local_addr().unwrap()), "token").unwrap();
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(list)).into_future());
    let app = AppRef { id: "app_1".parse().unwrap(), owner: "orga_1".parse().ok() };
    let oldest = cloud.deployments(&app).await.unwrap().pop().unwrap();
    assert_eq!((oldest.action, oldest.progress), (Action::Start, Progress::Failed));
}

/// What a month of sleep does to a pool: the peer has forgotten the connection without a word.
#[tokio::test]
async fn a_command_never_rides_a_connection_that_was_used_before() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let cloud =
        CleverCloud::at(&format!("http://{}", listener.local_addr().unwrap()), "token").unwrap();
    tokio::spawn(async move {
        let mut gone_silent = Vec::new();
        loop {
            let (mut connection, _) = listener.accept().await.unwrap();
            _ = connection.read(&mut [0; 2048]).await;
            connection.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n[]").await.unwrap();
            gone_silent.push(connection);
        }
    });
    let app = AppRef { id: "app_1".parse().unwrap(), owner: "orga_1".parse().ok() };
    assert_eq!(cloud.deployments(&app).await, Ok(vec![]));
    for _ in 0..2 {
        assert_eq!(cloud.start(&app).await, Ok(None));
    }
}

#[tokio::test]
async fn the_app_that_hosts_the_reaper_is_barred() {
    let platform = Platform::new().await;
    let id = platform.add(shop());
    let cloud = platform.client().unwrap().hosted_on(id.clone());
    let found = cloud.inspect(&AppRef { id, owner: None }).await.unwrap();
    assert!(matches!(found.app.condition, reaper_core::cloud::Condition::Barred(_)));
}
