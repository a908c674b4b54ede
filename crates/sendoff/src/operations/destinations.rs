//! Pauses, resumes, renames, narrows and removes destinations, for all relays at once.

use sendoff_core::MessageId;

use super::{Batch, Operations, bad_cursor};
use crate::backlog::removal;
use crate::error::{Error, ErrorKind, Result, quoted};
use crate::model::{ClusterState, DestinationId, DestinationRow, DestinationStatus};
use crate::store::{self, ClusterRows, Store};
use crate::{DestinationSettings, engine};

impl Operations {
    /// Stops all relays from sending to a destination, from their next round on. Its messages
    /// wait in order. Tells whether it was not paused before.
    ///
    /// # Errors
    /// `NotFound` for an unknown destination.
    pub async fn pause_destination(&self, destination: &str) -> Result<bool> {
        self.set_standing(destination, DestinationStatus::Paused)
            .await
    }

    /// Ends a pause. Tells whether there was one.
    ///
    /// # Errors
    /// `NotFound` for an unknown destination.
    pub async fn resume_destination(&self, destination: &str) -> Result<bool> {
        self.set_standing(destination, DestinationStatus::Active)
            .await
    }

    async fn set_standing(&self, destination: &str, status: DestinationStatus) -> Result<bool> {
        let mut store = self.0.writers.take().await?;
        let is_changed = set_standing(&mut *store, destination, status).await?;
        store.end(is_changed)
    }

    /// Gives a destination, with all that it is owed, another name.
    ///
    /// # Errors
    /// `NotFound` for an unknown destination. `InvalidInput` for a name that is not allowed.
    /// `InUse` if the new name is taken, or a running relay has the old one.
    pub async fn rename_destination(&self, destination: &str, new_name: &str) -> Result<()> {
        if let Some(problem) = DestinationSettings::default().problems(new_name).first() {
            let text = format!("cannot rename {}: {problem}", quoted(destination));
            return Err(Error::new(ErrorKind::InvalidInput, text));
        }
        let mut store = self.0.writers.take().await?;
        let rename = |cluster: &ClusterState| {
            let row = unused(cluster, destination, "rename")?;
            if named(cluster, new_name).is_ok() {
                let text = format!(
                    "cannot rename {destination}: a destination named {new_name} exists; choose another name, or remove that one first"
                );
                return Err(Error::new(ErrorKind::InUse, text));
            }
            Ok(DestinationRow {
                name: new_name.to_owned(),
                ..row.clone()
            })
        };
        edit(&mut *store, rename).await?;
        store.end(())
    }

    /// Drops the filters that a destination has had and that its relays no longer have, and skips
    /// the waiting messages that only those took. Tells how many it skipped.
    ///
    /// Until this is called such messages wait, because the relay that takes them may only be
    /// restarting. After an interruption, call it again.
    ///
    /// # Errors
    /// `NotFound` for an unknown destination.
    pub async fn narrow_destination(&self, destination: &str) -> Result<u64> {
        let mut store = self.0.writers.take().await?;
        let narrow = |cluster: &ClusterState| {
            let mut row = named(cluster, destination)?.clone();
            row.rules.unserved.clear();
            Ok(row)
        };
        let (row, _) = edit(&mut *store, narrow).await?;
        let skipped = removal::skip_unmatched(&mut *store, &row, self.0.clock.now()).await?;
        store.end(skipped as u64)
    }

    /// Removes a destination, and skips one batch of what it was owed or had failed. Call it
    /// without a cursor, and then with each `next`. After an interruption, start again.
    ///
    /// # Errors
    /// `NotFound` for an unknown destination. `InUse` if a running relay has it, because that
    /// relay would register it again. `InvalidInput` for a bad cursor.
    pub async fn remove_destination(
        &self,
        destination: &str,
        cursor: Option<&str>,
    ) -> Result<Batch> {
        let mut store = self.0.writers.take().await?;
        let (row, after) = match cursor {
            None => (start_removal(&mut *store, destination).await?, None),
            Some(text) => {
                let cluster = store.cluster().await?;
                let find = |(id, after)| {
                    let row = cluster.destination(id)?;
                    (row.name == row.name_when_removed(destination)).then(|| (row.clone(), after))
                };
                let found = parse_cursor(text).and_then(find);
                found.ok_or_else(|| bad_cursor(text, "the last batch of this removal"))?
            }
        };
        let released = removal::release(&mut *store, &row, after, self.0.clock.now()).await?;
        let after = released.after.map(|id| id.to_string()).unwrap_or_default();
        store.end(Batch {
            changed: released.skipped as u64,
            next: (!released.is_done).then(|| format!("remove.{}.{after}", row.id)),
        })
    }
}

fn parse_cursor(text: &str) -> Option<(DestinationId, Option<MessageId>)> {
    let (id, after) = text.strip_prefix("remove.")?.split_once('.')?;
    let after = (!after.is_empty())
        .then(|| after.parse())
        .transpose()
        .ok()?;
    Some((id.parse().ok()?, after))
}

pub(super) fn named<'a>(cluster: &'a ClusterState, name: &str) -> Result<&'a DestinationRow> {
    cluster
        .registered()
        .find(|row| row.name == name)
        .ok_or_else(|| {
            let mut names: Vec<_> = cluster.registered().map(|row| row.name.as_str()).collect();
            names.sort_unstable();
            let known = match names.is_empty() {
                true => "none is registered until `sendoff migrate` or a relay has run".to_owned(),
                false => format!("use one of: {}", names.join(", ")),
            };
            Error::new(
                ErrorKind::NotFound,
                format!("no destination is named {}; {known}", quoted(name)),
            )
        })
}

/// A destination that no running relay would register again.
fn unused<'a>(cluster: &'a ClusterState, name: &str, verb: &str) -> Result<&'a DestinationRow> {
    if let Some(relay) = cluster
        .relays
        .iter()
        .find(|relay| relay.spec(name).is_some())
    {
        let text = format!(
            "cannot {verb} {name}: the running relay {:016x} has it, and would register it again; \
             first stop the relays that have it, or restart them without it",
            relay.id
        );
        return Err(Error::new(ErrorKind::InUse, text));
    }
    named(cluster, name)
}

/// Replaces one destination's row under the lock. Gives it, and whether it has changed.
async fn edit(
    store: &mut impl Store,
    change: impl FnOnce(&ClusterState) -> Result<DestinationRow> + Send,
) -> Result<(DestinationRow, bool)> {
    let (_, result) = store::cluster::update(store, None, |cluster, dead| {
        engine::register(cluster, dead, &[]);
        let new = change(cluster)?;
        let is_changed = !cluster.destinations.contains(&new);
        for row in cluster
            .destinations
            .iter_mut()
            .filter(|row| row.id == new.id)
        {
            row.clone_from(&new);
        }
        Ok((new, is_changed))
    })
    .await?;
    result
}

pub(crate) async fn set_standing(
    store: &mut impl Store,
    name: &str,
    status: DestinationStatus,
) -> Result<bool> {
    let change = |cluster: &ClusterState| {
        Ok(DestinationRow {
            status,
            ..named(cluster, name)?.clone()
        })
    };
    Ok(edit(store, change).await?.1)
}

/// Ends the routing to a destination and frees its name, or finds that done already.
pub(crate) async fn start_removal(store: &mut impl Store, name: &str) -> Result<DestinationRow> {
    let change = |cluster: &ClusterState| {
        let was_begun = |row: &&DestinationRow| {
            row.status == DestinationStatus::Removing && row.name == row.name_when_removed(name)
        };
        if let Some(row) = cluster.destinations.iter().find(was_begun) {
            return Ok(row.clone());
        }
        let row = unused(cluster, name, "remove")?;
        Ok(DestinationRow {
            name: row.name_when_removed(name),
            status: DestinationStatus::Removing,
            ..row.clone()
        })
    };
    Ok(edit(store, change).await?.0)
}
