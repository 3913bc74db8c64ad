//! What the host asks of the machine that it runs on.

pub(crate) mod draft;
pub(crate) mod os;
pub(crate) mod repoll;
pub(crate) mod tls;
