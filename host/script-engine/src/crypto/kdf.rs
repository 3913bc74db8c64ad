//! Key derivation. The crates for PBKDF2 and HKDF would be compiled again for every hash.

use rquickjs::{Object, Result};

use super::hash::Hash;
use super::values::{Data, Fallible, Thrown};
use crate::host::add;

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "pbkdf2", |hash, password: Data, salt: Data, iterations, size| {
        Data(pbkdf2(hash, &password, &salt, iterations, size))
    })?;
    add(host, "hkdf", |hash, secret: Data, salt: Data, info: Data, size| {
        Thrown(hkdf(hash, &secret, &salt, &info, size))
    })?;
    add(host, "scrypt", |password: Data, salt: Data, log_n, r, p, size| {
        Thrown(scrypt(&password, &salt, log_n, r, p, size))
    })
}

pub fn xor(target: &mut [u8], other: &[u8]) {
    target.iter_mut().zip(other).for_each(|(byte, other)| *byte ^= other);
}

/// RFC 8018, section 5.2.
pub fn pbkdf2(hash: Hash, password: &[u8], salt: &[u8], iterations: u32, size: usize) -> Vec<u8> {
    let hmac = (hash.start_hmac)(password);
    let block = |index: u32| {
        let mut round = hmac.finish(&[salt, &index.to_be_bytes()].concat());
        let mut block = round.clone();
        for _ in 1..iterations {
            round = hmac.finish(&round);
            xor(&mut block, &round);
        }
        block
    };
    (1..).flat_map(block).take(size).collect()
}

/// RFC 5869, section 2.
fn hkdf(hash: Hash, secret: &[u8], salt: &[u8], info: &[u8], size: usize) -> Fallible<Data> {
    let hmac = (hash.start_hmac)(&(hash.start_hmac)(salt).finish(secret));
    let mut last = Vec::new();
    let block = |index: u8| {
        last = hmac.finish(&[&last, info, &[index]].concat());
        last.clone()
    };
    let key: Vec<u8> = (1..=u8::MAX).flat_map(block).take(size).collect();
    if key.len() == size { Ok(Data(key)) } else { Err("HKDF gives at most 255 times the size of its hash".into()) }
}

fn scrypt(password: &[u8], salt: &[u8], log_n: u8, r: u32, p: u32, size: usize) -> Fallible<Data> {
    let params = scrypt::Params::new(log_n, r, p).map_err(|_| "Invalid scrypt params")?;
    let mut key = vec![0; size];
    // This fails only for an empty key, which needs no work.
    let _ = scrypt::scrypt(password, salt, &params, &mut key);
    Ok(Data(key))
}
