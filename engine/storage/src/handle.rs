//! The only access to sled. It is lent for one call at a time, and distrusted after any error.
//!
//! No caller keeps the store, so closing it really does release sled's lock.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError, RwLock};
use std::{fs, io};

use super::lock;
use super::salvage::keep_damaged;
use super::store::{Store, guarded, is_damage};

/// The first error since sled was opened.
#[derive(Clone)]
pub struct Fault {
    /// Whether sled's files are damaged. Any other cause, such as a full disk, may be temporary.
    pub is_damage: bool,
    pub cause: String,
}

pub struct Handle {
    path: PathBuf,
    store: RwLock<Option<Store>>,
    fault: Mutex<Option<Fault>>,
}

impl Handle {
    pub fn closed(path: PathBuf) -> Self {
        Self { path, store: RwLock::default(), fault: Mutex::default() }
    }

    /// Runs `work` on sled. Returns `None` if sled is closed or distrusted, or fails now.
    pub fn with<T>(&self, work: impl FnOnce(&Store) -> io::Result<T>) -> Option<T> {
        self.even_if_distrusted(|store| {
            let store = store.filter(|_| self.fault().is_none())?;
            guarded(|| work(store)).map_err(|error| self.distrust(&error)).ok()
        })
    }

    /// Runs `work` even after a fault. This is for salvage, which checks every record that it
    /// takes.
    pub fn even_if_distrusted<T>(&self, work: impl FnOnce(Option<&Store>) -> T) -> T {
        work(self.store.read().unwrap_or_else(PoisonError::into_inner).as_ref())
    }

    pub fn distrust(&self, error: &io::Error) {
        let fault = Fault { is_damage: is_damage(error), cause: error.to_string() };
        lock(&self.fault).get_or_insert(fault);
    }

    pub fn fault(&self) -> Option<Fault> {
        lock(&self.fault).clone()
    }

    /// Opens sled unless it is open or distrusted. A failure shows in [`Self::fault`].
    pub fn open(&self) {
        if self.fault().is_none() && self.even_if_distrusted(|store| store.is_none()) {
            match guarded(|| Store::open(&self.path)) {
                Ok(store) => self.replace(Some(store)),
                Err(error) => self.distrust(&error),
            }
        }
    }

    /// Drops the store and clears its fault. sled recovers from one only by being opened again.
    pub fn close(&self) {
        self.replace(None);
        *lock(&self.fault) = None;
    }

    /// Moves sled's files aside, so that the next open starts empty. Returns their new name.
    pub fn set_aside(&self) -> io::Result<Option<String>> {
        self.replace(None);
        let kept = keep_damaged(&self.path, |kept| fs::rename(&self.path, kept))?;
        self.close();
        Ok(kept)
    }

    fn replace(&self, store: Option<Store>) {
        let mut slot = self.store.write().unwrap_or_else(PoisonError::into_inner);
        let old = std::mem::replace(&mut *slot, store);
        // sled flushes as it is dropped. Readers need not wait for that, and it may panic.
        drop(slot);
        let _ = guarded(|| {
            drop(old);
            Ok(())
        });
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.close();
    }
}
