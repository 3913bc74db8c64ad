//! The hashes behind `crypto.subtle`.

use hmac::digest::block_api::BlockSizeUser;
use hmac::{KeyInit, Mac, SimpleHmac};
use rquickjs::function::Opt;
use rquickjs::{Ctx, Object, Result};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha384, Sha512};

use crate::host::{Bytes, add, contents};

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "digest", digest)
}

/// The SHA hash of `data` that has this many bits or, with a key, its HMAC.
pub fn digest<'js>(ctx: Ctx<'js>, bits: u32, data: Bytes<'js>, key: Opt<Bytes<'js>>) -> Result<Bytes<'js>> {
    let hash = match bits {
        160 => hash::<Sha1>,
        256 => hash::<Sha256>,
        384 => hash::<Sha384>,
        _ => hash::<Sha512>,
    };
    Bytes::new_copy(ctx, hash(contents(&data), key.0.as_ref().map(contents)))
}

fn hash<D: Digest + BlockSizeUser>(data: &[u8], key: Option<&[u8]>) -> Vec<u8> {
    let Some(key) = key else { return D::digest(data).to_vec() };
    let mac = SimpleHmac::<D>::new_from_slice(key).expect("HMAC takes a key of any size");
    mac.chain_update(data).finalize().into_bytes().to_vec()
}
