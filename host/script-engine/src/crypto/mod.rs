//! The native layer under Web Crypto and `node:crypto`. `js/crypto/host.d.ts` has the types of its functions.
//!
//! Each API checks its own arguments and words its own errors, in JavaScript.

mod aes;
mod curves;
mod encrypted;
mod formats;
mod hash;
mod kdf;
mod key;
mod random;
mod rsa;
mod values;

use rquickjs::{Object, Result};
use subtle::ConstantTimeEq;

use crate::host::{Bytes, add, contents};

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "sameBytes", |a: Bytes, b: Bytes| bool::from(contents(&a).ct_eq(contents(&b))))?;
    [aes::add_to, encrypted::add_to, formats::add_to, hash::add_to, kdf::add_to, key::add_to, rsa::add_to]
        .iter()
        .try_for_each(|add_to| add_to(host))
}
