//! `reaper-gateway run`: putting the parts together, and taking them apart in order.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use axum::Extension;
use hyper_util::service::TowerToHyperService;
use reaper_clevercloud::CleverCloud;
use reaper_core::{
    CallerAddress, Reaper, Task,
    store::{MemoryStore, Store, StoreError},
};
use reaper_store_postgres::PostgresStore;
use reaper_store_sqlite::SqliteStore;
use tokio::{
    runtime::Handle,
    signal::unix::{SignalKind, signal},
    time::timeout,
};
use tower::Layer;

use crate::{
    admin,
    config::{Config, Source, StoreAddress},
    logs::AccessLog,
    proxy::{Means, Proxy},
    reload::{self, Reloader},
    seats::FileBudget,
    server::{self, Servers},
    webhooks,
};

/// How long open requests have to finish.
const DRAIN_TIME: Duration = Duration::from_secs(30);
/// How long the last alerts have to reach their webhook, which may need several tries.
const WEBHOOK_TIME: Duration = Duration::from_secs(10);
/// How long the start waits for a store.
const SHORT_WAIT: Duration = Duration::from_secs(2);

pub async fn run(source: &Source) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let reloader = Reloader::watch(source)?;
    let (config, routes) = Config::load(source)?;
    // Each held request is an open socket.
    let max_open_files =
        rlimit::increase_nofile_limit(1 << 20).context("cannot raise the limit on open files")?;
    let budget = FileBudget::of(max_open_files);
    let access_log =
        config.access_log.as_deref().map(AccessLog::open).transpose().context("access_log")?;

    let (reaper, task) = node(&config).await?;
    let admin =
        config.admin.as_ref().map(|admin| admin::router(&reaper, admin.keys()?)).transpose()?;
    let admin_listener =
        config.admin_listen.map(server::bind).transpose().context("admin.listen")?;
    let listener = server::bind(config.listen).context("listen")?;
    let servers = Servers::new(config.stall_timeout);
    let runtimes = server::one_runtime_per_core()?;
    let means = Means {
        admin: admin.clone(),
        access_log: access_log.clone(),
        tunnels: servers.tasks(),
        runtimes: runtimes.len(),
        max_idle_connections: budget.idle_to_targets,
    };
    let proxy = Proxy::new(&reaper, &config, means)?;
    let webhooks = webhooks::spawn(&reaper, &config)?;
    reload::declare(&reaper, routes);
    let mut task = tokio::spawn(task);
    reaper.ready().await;

    tracing::info!(address = %listener.local_addr()?, dry_run = config.options.dry_run, "serving");
    servers.serve(listener, runtimes, budget.clients, move |accepted| proxy.connection(accepted));
    if let Some((listener, admin)) = admin_listener.zip(admin) {
        tracing::info!(address = %listener.local_addr()?, "serving the console and the admin API");
        servers.serve(listener, vec![Handle::current()], budget.admin_clients, move |accepted| {
            TowerToHyperService::new(
                Extension(CallerAddress(accepted.address.ip())).layer(admin.clone()),
            )
        });
    }
    let outcome = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        () = reloader.run(&reaper, &config) => Ok(()),
        // Serving on without it would strand every app that sleeps; a supervisor can start afresh.
        ended = &mut task => ended.context("the reaper has crashed"),
    };

    tracing::info!("shutting down; apps stay as they are");
    reaper.drain();
    if timeout(DRAIN_TIME, servers.close()).await.is_err() {
        tracing::warn!("some requests were still open after {DRAIN_TIME:?}");
    }
    reaper.shutdown().await;
    _ = timeout(WEBHOOK_TIME, webhooks.wait()).await;
    access_log.inspect(AccessLog::flush);
    outcome
}

async fn node(config: &Config) -> anyhow::Result<(Reaper, Task)> {
    let builder = Reaper::builder().options(config.options.clone());
    Ok(match &config.worker {
        Some(worker) => builder.worker(worker.link()?),
        None => builder.leader(CleverCloud::from_env()?, open(config.store()?).await?),
    })
}

async fn open(address: &StoreAddress) -> anyhow::Result<Arc<dyn Store>> {
    Ok(match address {
        StoreAddress::Memory => Arc::new(MemoryStore::default()),
        StoreAddress::Sqlite(path) => {
            let store = sqlite(path)?;
            refuse_if_hopeless(store.open()).await?;
            Arc::new(store)
        }
        StoreAddress::Postgres(url) => {
            let store = PostgresStore::new(&url.0)?;
            refuse_if_hopeless(store.open()).await?;
            Arc::new(store)
        }
    })
}

pub fn sqlite(path: &Path) -> anyhow::Result<SqliteStore> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    anyhow::ensure!(
        folder.is_none_or(Path::is_dir),
        "store: the folder of {} does not exist",
        path.display()
    );
    Ok(SqliteStore::new(path))
}

/// A store that is only out of reach must not keep awake apps from being served.
async fn refuse_if_hopeless(
    opening: impl Future<Output = Result<(), StoreError>>,
) -> Result<(), StoreError> {
    match timeout(SHORT_WAIT, opening).await {
        Ok(Err(StoreError::Unavailable(_))) | Err(_) => Ok(()),
        Ok(opened) => opened,
    }
}
