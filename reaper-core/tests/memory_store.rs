//! The store contract, on the memory store.

reaper_core::store_contract!((reaper_core::store::MemoryStore::default(), ()));
