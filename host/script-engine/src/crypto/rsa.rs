//! RSA: keys, signatures and encryption.

use std::ops::RangeInclusive;

use rquickjs::{Ctx, FromJs, Object, Result, Value};
use rsa::traits::{PrivateKeyParts, PublicKeyParts};
use rsa::{BoxedUint, Oaep, Pkcs1v15Encrypt, Pkcs1v15Sign, PrivateKey, Pss, PublicKey, hazmat};

use super::hash::Hash;
use super::key::{Key, RSA};
use super::random::Random;
use super::values::{Data, Failure, Fallible, Thrown};
use crate::host::add;

/// The sizes of a modulus that OpenSSL takes.
const BITS: RangeInclusive<usize> = 512..=16384;

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "generateRsaKey", |ctx, bits, exponent: Data| {
        Random::new(&ctx).map(|mut random| Thrown(generate(bits, &exponent, &mut random)))
    })?;
    add(host, "rsaSign", |ctx, key, padding, digest: Data| {
        Random::new(&ctx).map(|mut random| Thrown(sign(&key, padding, &digest, &mut random)))
    })?;
    add(host, "rsaVerify", |key, padding, digest: Data, signature: Data| {
        Thrown(verify(&key, padding, &digest, &signature))
    })?;
    add(host, "rsaRecover", |key, signature: Data| Thrown(recover(&key, &signature)))?;
    add(host, "rsaEncrypt", |ctx, key, padding, data: Data| {
        Random::new(&ctx).map(|mut random| Thrown(encrypt(&key, padding, &data, &mut random)))
    })?;
    add(host, "rsaDecrypt", |ctx, key, padding, data: Data| {
        Random::new(&ctx).map(|mut random| Thrown(decrypt(&key, padding, &data, &mut random)))
    })
}

/// PSS if it has a salt length, OAEP if it has a label, and otherwise that of PKCS #1 v1.5.
struct Padding {
    hash: Option<Hash>,
    /// When it is negative, a signature may have any.
    salt_length: Option<f64>,
    label: Option<Data>,
}

impl<'js> FromJs<'js> for Padding {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let given = Object::from_js(ctx, value)?;
        Ok(Self { hash: given.get("hash")?, salt_length: given.get("saltLength")?, label: given.get("label")? })
    }
}

impl Padding {
    fn pkcs1(&self) -> Pkcs1v15Sign {
        self.hash.map_or_else(Pkcs1v15Sign::new_unprefixed, |hash| (hash.rsa_padding)())
    }
}

/// PSS and OAEP take their hash as a type, so each hash that they offer adds to the engine's size.
macro_rules! with_hash {
    ($hash:expr, $D:ident => $work:expr) => {
        with_hash!($hash, $D => $work, "sha1" sha1::Sha1, "sha256" sha2::Sha256, "sha384" sha2::Sha384, "sha512" sha2::Sha512)
    };
    ($hash:expr, $D:ident => $work:expr, $($name:literal $type:ty),*) => {
        match $hash.map_or("", |hash| hash.name) {
            $($name => { type $D = $type; $work })*
            other => return Err(format!("PSS and OAEP with {other} are not supported; use sha1, sha256, sha384 or sha512").into()),
        }
    };
}

impl From<rsa::Error> for Failure {
    fn from(error: rsa::Error) -> Self {
        format!("RSA: {error}").into()
    }
}

fn number(bytes: &[u8]) -> Fallible<BoxedUint> {
    let digits = &bytes[bytes.iter().position(|&byte| byte != 0).ok_or("a part of the RSA key is zero")?..];
    if digits.len() * 8 > *BITS.end() {
        return Err(rsa::Error::ModulusTooLarge.into());
    }
    Ok(BoxedUint::from_be_slice_vartime(digits))
}

fn bytes(number: &BoxedUint) -> Data {
    Data(number.to_be_bytes_trimmed_vartime().into())
}

fn public_key(key: &Key) -> Fallible<PublicKey> {
    Ok(PublicKey::new_with_size_limits(number(&key.public[0])?, number(&key.public[1])?, BITS)?)
}

fn private_key(key: &Key) -> Fallible<PrivateKey> {
    let [n, e] = [number(&key.public[0])?, number(&key.public[1])?];
    let [d, p, q] = [number(&key.secret[0])?, number(&key.secret[1])?, number(&key.secret[2])?];
    // The form for primes of unlike sizes is several times slower.
    let is_wide = p.bit_width().max(q.bit_width()) > n.bit_width().div_ceil(2);
    let new = if is_wide { PrivateKey::from_components_with_wide_primes } else { PrivateKey::from_components };
    Ok(new(n, e, d, vec![p, q])?)
}

fn public_parts(key: &PublicKey) -> Key {
    Key { kind: RSA.into(), public: vec![bytes(key.n()), bytes(key.e())], secret: Vec::new() }
}

fn private_parts(key: &PrivateKey) -> Fallible<Key> {
    let ([p, q], Some(dp), Some(dq), Some(qi)) = (key.primes(), key.dp(), key.dq(), key.qinv()) else {
        return Err(rsa::Error::InvalidPrime.into());
    };
    Ok(Key { secret: [key.d(), p, q, dp, dq, &qi.retrieve()].map(bytes).into(), ..public_parts(key.as_ref()) })
}

pub fn checked(key: &Key) -> Fallible<Key> {
    let public = public_key(key)?;
    if key.secret.is_empty() { Ok(public_parts(&public)) } else { private_parts(&private_key(key)?) }
}

fn generate(bits: usize, exponent: &[u8], random: &mut Random) -> Fallible<Key> {
    if !BITS.contains(&bits) {
        return Err("an RSA modulus has 512 to 16384 bits".into());
    }
    // With any other, the search for primes would not end.
    let exponent = number(exponent).ok().filter(|e| e.bit_vartime(0) && (2..=33).contains(&e.bit_width()));
    let exponent = exponent.ok_or("an RSA public exponent is odd, at least 3 and under 2^33")?;
    private_parts(&PrivateKey::new_with_exp_unchecked(random, bits, exponent)?)
}

fn sign(key: &Key, padding: Padding, digest: &[u8], random: &mut Random) -> Fallible<Data> {
    let key = private_key(key)?;
    Ok(Data(match padding.salt_length {
        None => key.sign_with_rng(random, padding.pkcs1(), digest)?,
        Some(salt) if salt > key.size() as f64 => return Err("the salt is too long for the key".into()),
        Some(salt) => {
            with_hash!(padding.hash, D => key.sign_with_rng(random, Pss::<D>::new_with_salt(salt as usize), digest)?)
        }
    }))
}

fn verify(key: &Key, padding: Padding, digest: &[u8], signature: &[u8]) -> Fallible<bool> {
    let key = public_key(key)?;
    let verdict = match padding.salt_length {
        None => key.verify(padding.pkcs1(), digest, signature),
        Some(salt) => {
            let salt_len = (salt >= 0.0).then(|| key.size().min(salt as usize));
            with_hash!(padding.hash, D => key.verify(Pss::<D> { salt_len, ..Pss::new() }, digest, signature))
        }
    };
    Ok(verdict.is_ok())
}

/// The data that was signed with the padding of PKCS #1 v1.5 and no hash.
fn recover(key: &Key, signature: &[u8]) -> Fallible<Data> {
    let key = public_key(key)?;
    let number = BoxedUint::from_be_slice(signature, key.n_bits_precision()).map_err(|_| rsa::Error::Verification)?;
    let padded = bytes(&hazmat::rsa_encrypt(&key, &number)?);
    let data = padded.splitn(2, |&byte| byte == 0).nth(1).unwrap_or_default();
    key.verify(Pkcs1v15Sign::new_unprefixed(), data, signature)?;
    Ok(data.into())
}

fn encrypt(key: &Key, padding: Padding, data: &[u8], random: &mut Random) -> Fallible<Data> {
    let key = public_key(key)?;
    Ok(Data(match padding.label {
        None => key.encrypt(random, Pkcs1v15Encrypt, data)?,
        Some(label) => with_hash!(padding.hash, D => key.encrypt(random, Oaep::<D>::new_with_label(label.0), data)?),
    }))
}

/// Only with OAEP: Node refuses the padding of PKCS #1 v1.5 too, as its errors give the plaintext away.
fn decrypt(key: &Key, padding: Padding, data: &[u8], random: &mut Random) -> Fallible<Data> {
    let (key, label) = (private_key(key)?, padding.label.ok_or("only OAEP is decrypted")?);
    Ok(Data(with_hash!(padding.hash, D => key.decrypt_blinded(random, Oaep::<D>::new_with_label(label.0), data)?)))
}
