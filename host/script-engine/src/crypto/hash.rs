//! Hashes and HMAC, behind one trait so that what is built on them is compiled once.

use digest::common::BlockSizeUser;
use digest::const_oid::AssociatedOid;
use digest::{Digest, FixedOutput, Update};
use hmac::{KeyInit, SimpleHmac};
use rquickjs::{Ctx, FromJs, Object, Result, Value};
use rsa::Pkcs1v15Sign;

use super::values::{Data, Failure, Fallible, Handle, Native};
use crate::host::{Bytes, add, contents};

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "hashes", || HASHES.iter().map(|hash| hash.name).collect::<Vec<_>>())?;
    add(host, "startHash", |hash: Hash, key: Option<Data>| {
        Native(key.map_or_else(hash.start, |key| (hash.start_hmac)(&key)))
    })?;
    add(host, "updateHash", |state: Handle<Box<dyn State>>, data: Bytes| state.borrow_mut().0.add(contents(&data)))?;
    add(host, "copyHash", |state: Handle<Box<dyn State>>| Native(state.borrow().0.copy()))?;
    add(host, "finishHash", |state: Handle<Box<dyn State>>| Data(state.borrow().0.finish(&[])))
}

/// A hash or an HMAC that is under way.
pub trait State {
    fn add(&mut self, data: &[u8]);
    fn copy(&self) -> Box<dyn State>;
    /// The digest of what was added and then `rest`. The state stays as it is.
    fn finish(&self, rest: &[u8]) -> Vec<u8>;
}

impl<T: FixedOutput + Clone + 'static> State for T {
    fn add(&mut self, data: &[u8]) {
        Update::update(self, data);
    }

    fn copy(&self) -> Box<dyn State> {
        Box::new(self.clone())
    }

    fn finish(&self, rest: &[u8]) -> Vec<u8> {
        let mut state = self.clone();
        state.add(rest);
        state.finalize_fixed().to_vec()
    }
}

#[derive(Clone, Copy)]
pub struct Hash {
    pub name: &'static str,
    pub start: fn() -> Box<dyn State>,
    pub start_hmac: fn(key: &[u8]) -> Box<dyn State>,
    pub rsa_padding: fn() -> Pkcs1v15Sign,
}

static HASHES: [Hash; 13] = [
    Hash::of::<md5::Md5>("md5"),
    Hash::of::<ripemd::Ripemd160>("ripemd160"),
    Hash::of::<sha1::Sha1>("sha1"),
    Hash::of::<sha2::Sha224>("sha224"),
    Hash::of::<sha2::Sha256>("sha256"),
    Hash::of::<sha3::Sha3_224>("sha3-224"),
    Hash::of::<sha3::Sha3_256>("sha3-256"),
    Hash::of::<sha3::Sha3_384>("sha3-384"),
    Hash::of::<sha3::Sha3_512>("sha3-512"),
    Hash::of::<sha2::Sha384>("sha384"),
    Hash::of::<sha2::Sha512>("sha512"),
    Hash::of::<sha2::Sha512_224>("sha512-224"),
    Hash::of::<sha2::Sha512_256>("sha512-256"),
];

impl Hash {
    const fn of<D: Digest + FixedOutput + BlockSizeUser + AssociatedOid + Clone + 'static>(name: &'static str) -> Self {
        Self {
            name,
            start: || Box::new(D::new()),
            start_hmac: |key| Box::new(SimpleHmac::<D>::new_from_slice(key).expect("HMAC takes a key of any size")),
            rsa_padding: Pkcs1v15Sign::new::<D>,
        }
    }

    pub fn named(name: &str) -> Fallible<Self> {
        let found = HASHES.iter().find(|hash| hash.name == name);
        found.copied().ok_or_else(|| Failure::from(format!("the hash {name} is not supported")))
    }
}

impl<'js> FromJs<'js> for Hash {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        Self::named(&String::from_js(ctx, value)?).map_err(|failure| failure.throw(ctx))
    }
}
