//! Randomness for keys, nonces, padding and blinding.

use std::convert::Infallible;

use rquickjs::{Ctx, Result};
use rsa::rand_core::{TryCryptoRng, TryRng};
use wasip2::random::random;

use crate::host::reach_outside;

/// Asks the host for every byte. It has no state, which an image would repeat in each execution.
pub struct Random(());

impl Random {
    pub fn new(ctx: &Ctx) -> Result<Self> {
        reach_outside(ctx).map(Self)
    }

    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        random::get_random_bytes(count as u64)
    }
}

impl TryRng for Random {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> std::result::Result<u32, Infallible> {
        Ok(random::get_random_u64() as u32)
    }

    fn try_next_u64(&mut self) -> std::result::Result<u64, Infallible> {
        Ok(random::get_random_u64())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> std::result::Result<(), Infallible> {
        bytes.copy_from_slice(&self.bytes(bytes.len()));
        Ok(())
    }
}

impl TryCryptoRng for Random {}
