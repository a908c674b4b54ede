//! The request to stop, from a signal or from within.

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Shutdown(watch::Sender<bool>);

impl Shutdown {
    /// From now on SIGTERM or SIGINT requests a clean stop, and a second one ends the process.
    pub fn on_signals() -> Result<Self> {
        let listen = |kind| {
            signal(kind).map_err(|error| Error::Failed(format!("cannot handle signals: {error}")))
        };
        let mut terminate = listen(SignalKind::terminate())?;
        let mut interrupt = listen(SignalKind::interrupt())?;
        let shutdown = Self(watch::Sender::new(false));
        let requester = shutdown.clone();
        tokio::spawn(async move {
            let mut next_signal = async || {
                tokio::select! {
                    _ = terminate.recv() => "SIGTERM",
                    _ = interrupt.recv() => "SIGINT",
                }
            };
            let signal = next_signal().await;
            requester.request();
            tracing::info!(signal, "stopping; a second signal exits at once");
            let signal = next_signal().await;
            tracing::warn!(
                signal,
                "exiting at once; messages that are being sent will be sent again"
            );
            std::process::exit(1);
        });
        Ok(shutdown)
    }

    pub fn request(&self) {
        self.0.send_replace(true);
    }

    pub fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn requested(&self) {
        // This fails only when the sender is gone, and `self` is one.
        let _ = self.0.subscribe().wait_for(|requested| *requested).await;
    }
}
