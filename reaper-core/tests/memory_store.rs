//! The store contract, on the memory store.

reaper_core::store_contract!((reaper_core::store::MemoryStore::default(), ()));
reaper_core::store_contract!((reaper_core::store::MemoryStore::default(), ()); only_old_deletions_are_forgotten);
