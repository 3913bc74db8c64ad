//! The values that every layer shares. Nothing here does any work of its own.

pub(crate) mod back_off;
pub(crate) mod clock;
pub(crate) mod digest;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod hash;
pub(crate) mod json;
pub(crate) mod key;
pub(crate) mod links;
pub(crate) mod lru;
pub(crate) mod record;
pub(crate) mod replay;
pub(crate) mod step;
pub(crate) mod term;
pub(crate) mod value;
pub(crate) mod weak_map;
