//! reaper-core alone, with no tower and no Clever Cloud: a TCP gateway that runs a local
//! process only while someone is connected to it.
//!
//! `reaper-example-embed LISTEN TARGET GRACE_SECONDS COMMAND [ARGUMENT…]`

mod local;

use std::{net::SocketAddr, time::Duration};

use anyhow::{anyhow, bail};
use reaper_core::{LiveRoute, Reaper, Route, Settings, store::MemoryStore};
use tokio::net::{TcpListener, TcpStream};

use self::local::LocalProcess;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [listen, target, grace, program, arguments @ ..] = &arguments[..] else {
        bail!("usage: reaper-example-embed LISTEN TARGET GRACE_SECONDS COMMAND [ARGUMENT…]");
    };
    let target: SocketAddr = target.parse()?;
    let cloud = LocalProcess::new(program, arguments, target)?;
    let settings = Settings {
        app_id: Some(cloud.app().clone()),
        grace_period: Duration::from_secs(grace.parse()?),
        ready_delay: Duration::ZERO,
        ..Settings::default()
    };

    let (reaper, task) = Reaper::builder().leader(cloud, MemoryStore::default());
    tokio::spawn(task);
    if let Some(refused) = reaper.declare([Route::new("tcp".parse()?).managed(settings)]).pop() {
        bail!(refused);
    }

    let listener = TcpListener::bind(listen).await?;
    println!("listening on {listen}");
    loop {
        let (client, _) = tokio::select! {
            accepted = listener.accept() => accepted?,
            _ = tokio::signal::ctrl_c() => break,
        };
        let Some(route) = reaper.routes().get("tcp").cloned() else { continue };
        tokio::spawn(async move {
            if let Err(error) = relay(&route, client, target).await {
                eprintln!("{error}");
            }
        });
    }
    reaper.shutdown().await;
    Ok(())
}

async fn relay(route: &LiveRoute, mut client: TcpStream, target: SocketAddr) -> anyhow::Result<()> {
    // The process is not stopped while this lives.
    let _visit = route.connect().await.map_err(|reply| anyhow!("not served: {:?}", reply.kind))?;
    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(target).await?).await?;
    Ok(())
}
