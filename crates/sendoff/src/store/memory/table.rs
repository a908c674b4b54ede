//! Rows with transactions: reads see what has committed, and a write locks its row.

use std::collections::BTreeMap;

pub(crate) type Tx = u64;

/// No transaction has this number, so reading as it sees only what has committed.
pub(crate) const OUTSIDE: Tx = 0;

/// Another transaction has the row.
#[derive(Debug)]
pub(crate) struct Blocked;

pub(crate) struct Table<K, V> {
    committed: BTreeMap<K, V>,
    /// Who has locked a row, and what it will be once they commit.
    locked: BTreeMap<K, (Tx, Option<V>)>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self {
            committed: BTreeMap::new(),
            locked: BTreeMap::new(),
        }
    }
}

impl<K: Ord + Copy, V: Clone> Table<K, V> {
    pub fn get(&self, tx: Tx, key: K) -> Option<&V> {
        match self.locked.get(&key) {
            Some((owner, row)) if *owner == tx => row.as_ref(),
            _ => self.committed.get(&key),
        }
    }

    /// In the order of their keys, but for the transaction's own inserts, which come last.
    pub fn rows(&self, tx: Tx) -> impl Iterator<Item = &V> {
        let inserted = self
            .locked
            .keys()
            .filter(|key| !self.committed.contains_key(key));
        self.committed
            .keys()
            .chain(inserted)
            .filter_map(move |&key| self.get(tx, key))
    }

    /// Locks a row, and returns it to be changed, inserted or removed.
    pub fn edit(&mut self, tx: Tx, key: K) -> Result<&mut Option<V>, Blocked> {
        let (owner, row) = self
            .locked
            .entry(key)
            .or_insert_with(|| (tx, self.committed.get(&key).cloned()));
        if *owner == tx { Ok(row) } else { Err(Blocked) }
    }

    pub fn set(&mut self, tx: Tx, key: K, row: Option<V>) -> Result<(), Blocked> {
        self.edit(tx, key).map(|place| *place = row)
    }

    /// The rows that a transaction has locked: as they were, and as they will be.
    pub fn changes(&self, tx: Tx) -> impl Iterator<Item = (Option<&V>, Option<&V>)> {
        let own = self
            .locked
            .iter()
            .filter(move |(_, (owner, _))| *owner == tx);
        own.map(|(key, (_, row))| (self.committed.get(key), row.as_ref()))
    }

    /// Undoes what a transaction has done since the table was as `earlier`, locks included.
    pub fn roll_back_to(&mut self, earlier: Self, tx: Tx) {
        self.end(tx, false);
        let own = earlier.locked.into_iter();
        self.locked
            .extend(own.filter(|(_, (owner, _))| *owner == tx));
    }

    /// The locks alone, for [`Self::roll_back_to`].
    pub fn savepoint(&self) -> Self {
        Self {
            committed: BTreeMap::new(),
            locked: self.locked.clone(),
        }
    }

    /// What a replica would have.
    pub fn replica(&self) -> Self {
        Self {
            committed: self.committed.clone(),
            locked: BTreeMap::new(),
        }
    }

    pub fn end(&mut self, tx: Tx, commit: bool) {
        for (key, (_, row)) in self
            .locked
            .extract_if(.., |_, (owner, _)| *owner == tx)
            .filter(|_| commit)
        {
            match row {
                Some(row) => self.committed.insert(key, row),
                None => self.committed.remove(&key),
            };
        }
    }
}
