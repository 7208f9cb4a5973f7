//! The commands for daily work, `init`, and settings in a variable.

use reaper_clevercloud::simulator::APP_SECRET;
use reaper_tests::gateway::{ADMIN, Output, run_command};

use crate::prelude::*;

async fn run_as(platform: &Platform, gateway: &Gateway, key: &str, line: &str) -> Output {
    let env = [("REAPER_URL", &*gateway.admin_url("")), ("REAPER_KEY", key)];
    run_command(platform, &line.split(' ').collect::<Vec<_>>(), &env).await
}

async fn run(platform: &Platform, gateway: &Gateway, line: &str) -> Output {
    run_as(platform, gateway, &format!("{}:{}", ADMIN.0, ADMIN.1), line).await
}

fn fails_with(output: &Output, cause: &str) {
    assert!(!output.has_succeeded && output.stderr.contains(cause), "{output:?}");
}

#[tokio::test]
async fn an_app_is_put_to_sleep_woken_and_shown_from_the_terminal() {
    let app = App { boot_time: secs(7), ..shop() };
    let (platform, site, gateway) =
        stage_with(app, patient(), json!({ "tuning": { "max_hold": 2 } })).await;
    let said = async |line| {
        let output = run(&platform, &gateway, line).await;
        assert!(output.has_succeeded, "{output:?}");
        output
    };
    let listed = said("status").await.stdout;
    assert!(listed.starts_with("App   State") && listed.contains("sleeps in 60 min"), "{listed}");
    assert!(said("sleep shop").await.stdout.starts_with("shop: Stopping"));
    gateway.reaches(&site, "Down").await;
    assert!(said("sleep shop").await.stdout.starts_with("shop: Asleep"));

    let woken = said("wake shop --for 2h --wait").await;
    assert!(woken.stdout.starts_with("shop: Up") && woken.stderr.contains("5 s"), "{woken:?}");
    assert_eq!(platform.counts(&site), (1, 1));
    let app: Value = serde_json::from_str(&said("status shop --json").await.stdout).unwrap();
    assert_eq!(app["stays_up_because"], "keep_up");
    assert!(said("status shop").await.stdout.contains(site.id.as_str()));
    assert!(said("savings").await.stdout.contains("This month"));

    fails_with(&run(&platform, &gateway, "sleep shop").await, "it is being kept up");
    fails_with(&run(&platform, &gateway, "wake shop --for soon").await, "for: expected");
    fails_with(
        &run(&platform, &gateway, "status a/b?c").await,
        "a/b?c: the reaper does not manage",
    );
    fails_with(
        &run_as(&platform, &gateway, "ops:wrong", "status").await,
        "does not accept REAPER_KEY",
    );
    fails_with(&run_as(&platform, &gateway, "", "status").await, "set REAPER_KEY");
}

#[tokio::test]
async fn a_wake_that_fails_exits_with_its_cause() {
    let (platform, _, gateway) = stage(App { broken: true, ..shop().stopped() }, patient()).await;
    fails_with(&run(&platform, &gateway, "wake shop --wait").await, "its deployment failed");
}

#[tokio::test]
async fn a_name_is_looked_up_among_what_the_caller_may_see() {
    let platform = Platform::new().await;
    let mut routes = Vec::new();
    for (team, name) in [("red", "My API"), ("blue", "My API")] {
        let site = Site { name: team.to_owned(), ..platform.site(App::named(name)).await };
        routes.push(site.route(patient()));
        routes.last_mut().unwrap()["teams"] = json!([team]);
    }
    let mut setup = Setup::new(&platform, json!({ "routes": routes }));
    let rights = json!([{ "tenant": "*", "teams": ["red"], "access": "read" }]);
    setup.config["admin"]["keys"][1] = json!({ "id": "red", "secret": "s", "rights": rights });
    setup.write();
    let gateway = setup.start().await;
    until("both are known", async || gateway.read("/overview").await["counts"]["Up"] == 2).await;
    assert_eq!(gateway.call("GET /apps/My%20API", Value::Null).await.0, 409);
    assert_eq!(gateway.read("/apps/blue").await["routes"], json!(["blue"]));
    for (method, path, status) in [
        (Method::GET, "My%20API", 200),
        (Method::GET, "red/history", 200),
        (Method::GET, "blue", 404),
        (Method::POST, "My%20API/_reap", 403),
    ] {
        let request =
            gateway.client.request(method, gateway.admin_url(&format!("/api/apps/{path}")));
        assert_eq!(
            request.basic_auth("red", Some("s")).send().await.unwrap().status(),
            status,
            "{path}"
        );
    }
}

#[tokio::test]
async fn init_prints_a_file_that_check_accepts_from_a_variable() {
    let platform = Platform::new().await;
    for name in ["Shop \"é\"\n[admin]", "shop", "shop", "…"] {
        platform.add(App { domains: vec!["shop.example.com".into()], ..App::named(name) });
    }
    platform.add(App { task: true, ..App::named("job") });
    platform.add(App { managed_addon: Some("keycloak"), ..App::named("sso") });
    let domains = vec!["api.cleverapps.io".into()];
    let api = platform.add(App {
        domains,
        variables: vec!["CC_WORKER_COMMAND"],
        tags: vec!["reaper".into()],
        ..App::named("api")
    });
    let init = async |arguments: &[&str]| run_command(&platform, arguments, &[]).await.stdout;
    let check =
        async |file: &str| run_command(&platform, &["check"], &[("REAPER_CONFIG", file)]).await;

    let file = init(&["init"]).await;
    assert!(check(&file).await.stdout.ends_with("ok: 5 routes, in dry-run\n"), "{file}");
    assert!(file.contains("is left out: it runs a managed add-on") && !file.contains(APP_SECRET));
    let file = init(&["init", "--tag", "reaper", "--match", "a*"]).await;
    let expected = format!(
        "which stop while it sleeps.\n[[routes]]\nid = \"api\"\nname = \"api\"\n\
         domains = [\"api.cleverapps.io\"]\ntargets = [\"https://{}\"]",
        api.default_domain()
    );
    assert!(file.contains(&expected) && file.matches("[[routes]]").count() == 1, "{file}");

    assert!(check(r#"{"dry_run": true}"#).await.has_succeeded);
    fails_with(&check("").await, "REAPER_CONFIG: is not set");
    fails_with(&check("reaper.toml").await, "give a path with --config");
}
