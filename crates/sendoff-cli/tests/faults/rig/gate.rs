use tokio::sync::watch;

/// Keeps a receiver's replies back until the test opens it. Clones are the same gate.
#[derive(Clone, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub fn opened(&self) -> impl Future<Output = ()> + use<> {
        let mut is_open = self.0.subscribe();
        async move { drop(is_open.wait_for(|&is_open| is_open).await) }
    }
}
