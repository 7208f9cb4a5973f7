use std::{io, pin::pin, time::Duration};

use reaper_core::Visit;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, copy_buf, split};

const BUFFER_SIZE: usize = 64 * 1024;
/// How long a connection still counts after its client has hung up.
const LINGER: Duration = Duration::from_secs(60);

/// Copies between a client's upgraded connection and the app's, keeping the app awake meanwhile.
///
/// A side that never hangs up, though the other has, does not keep it awake for ever.
pub async fn tunnel(
    client: impl AsyncRead + AsyncWrite,
    app: impl AsyncRead + AsyncWrite,
    visit: Visit,
) -> io::Result<()> {
    let (from_client, to_client) = split(client);
    let (from_app, to_app) = split(app);
    let mut inward = pin!(carry(from_client, to_app));
    let mut outward = pin!(carry(from_app, to_client));
    tokio::select! {
        ended = &mut outward => {
            drop(visit);
            ended?;
            inward.await
        }
        ended = &mut inward => {
            ended?;
            let lingered = tokio::time::timeout(LINGER, &mut outward).await;
            drop(visit);
            if let Ok(ended) = lingered { ended } else { outward.await }
        }
    }
}

async fn carry(from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    copy_buf(&mut BufReader::with_capacity(BUFFER_SIZE, from), &mut to).await?;
    to.shutdown().await
}
