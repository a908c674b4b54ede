//! The request to shut down, which comes from a signal or from another part of the program.

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Shutdown(watch::Sender<bool>);

impl Shutdown {
    /// Installs signal handlers. The first SIGTERM or SIGINT requests a clean shutdown, and a
    /// second signal ends the process at once.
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
        // Waiting fails only when every sender is dropped, and `self` is a sender.
        let _ = self.0.subscribe().wait_for(|requested| *requested).await;
    }
}
