//! Keys and ECDSA signatures in DER.

use der::asn1::{AnyRef, BitStringRef, OctetStringRef, UintRef};
use der::oid::ObjectIdentifier;
use der::{Decode, Encode, Tagged};
use pkcs1::{RsaPrivateKeyRef, RsaPublicKeyRef};
use pkcs8::spki::SubjectPublicKeyInfoRef;
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef};
use rquickjs::{Object, Result};
use sec1::EcPrivateKey;

use super::curves::{CURVES, Curve};
use super::key::{Key, RSA};
use super::values::{Data, Failure, Fallible, Thrown};
use crate::host::add;

const EC_PUBLIC_KEY: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.2.1");
const MALFORMED: &str = "the data is not a key in this format";
/// Keys that are in use and not supported, so that an error can name them.
const OTHERS: [(ObjectIdentifier, &str); 5] = [
    (ObjectIdentifier::new_unwrap("1.2.840.10040.4.1"), "DSA"),
    (ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.10"), "rsa-pss"),
    (ObjectIdentifier::new_unwrap("1.3.101.111"), "X448"),
    (ObjectIdentifier::new_unwrap("1.3.101.113"), "Ed448"),
    (ObjectIdentifier::new_unwrap("1.3.132.0.10"), "secp256k1"),
];

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "readKey", |format: String, der: Data| Thrown(read(&format, &der).and_then(Key::checked)))?;
    add(host, "writeKey", |format: String, key: Key| Thrown(write(&format, &key).map(Data)))?;
    add(host, "signatureFromDer", |key: Key, der: Data| signature_from_der(&key, &der).ok())?;
    add(host, "signatureToDer", |signature: Data| Thrown(signature_to_der(&signature)))
}

macro_rules! malformed {
    ($($error:ty),*) => {$(
        impl From<$error> for Failure {
            fn from(_: $error) -> Self {
                MALFORMED.into()
            }
        }
    )*};
}
malformed!(der::Error, pkcs8::spki::Error, pkcs8::Error, sec1::Error);

fn read(format: &str, der: &[u8]) -> Fallible<Key> {
    match format {
        "pkcs1" => read_pkcs1_private(der).or_else(|_| read_pkcs1_public(der)),
        "pkcs8" => read_pkcs8(der),
        "sec1" => read_sec1(der, None),
        "spki" => read_spki(SubjectPublicKeyInfoRef::from_der(der)?),
        _ => read_certificate(der),
    }
}

fn rsa_key(public: RsaPublicKeyRef, secret: &[UintRef]) -> Key {
    let parts = |numbers: &[UintRef]| numbers.iter().map(|number| number.as_bytes().into()).collect();
    Key { kind: RSA.into(), public: parts(&[public.modulus, public.public_exponent]), secret: parts(secret) }
}

fn curve_key(curve: &Curve, point: Option<&[u8]>, secret: Option<&[u8]>) -> Key {
    let parts = |part: Option<&[u8]>| part.map(Data::from).into_iter().collect();
    Key { kind: curve.name.into(), public: parts(point), secret: parts(secret) }
}

fn read_pkcs1_public(der: &[u8]) -> Fallible<Key> {
    Ok(rsa_key(RsaPublicKeyRef::from_der(der)?, &[]))
}

fn read_pkcs1_private(der: &[u8]) -> Fallible<Key> {
    let key = RsaPrivateKeyRef::from_der(der)?;
    Ok(rsa_key(key.public_key(), &[key.private_exponent, key.prime1, key.prime2]))
}

fn read_sec1(der: &[u8], expected: Option<ObjectIdentifier>) -> Fallible<Key> {
    let key = EcPrivateKey::from_der(der)?;
    let named = key.parameters.and_then(|parameters| parameters.named_curve());
    if named.zip(expected).is_some_and(|(named, expected)| named != expected) {
        return Err("the key names two curves".into());
    }
    let curve = curve_with(named.or(expected).ok_or("the key names no curve")?, true)?;
    Ok(curve_key(&curve, key.public_key, Some(&widened(key.private_key, curve.size)?)))
}

fn read_pkcs8(der: &[u8]) -> Fallible<Key> {
    let info = PrivateKeyInfoRef::from_der(der)?;
    let key = info.private_key.as_bytes();
    match curve_of(&info.algorithm)? {
        None => read_pkcs1_private(key),
        Some(curve) if curve.is_sec1 => read_sec1(key, Some(curve.oid)),
        Some(curve) => Ok(curve_key(&curve, None, Some(<&OctetStringRef>::from_der(key)?.as_bytes()))),
    }
}

fn read_spki(info: SubjectPublicKeyInfoRef) -> Fallible<Key> {
    let key = info.subject_public_key.as_bytes().ok_or(MALFORMED)?;
    match curve_of(&info.algorithm)? {
        None => read_pkcs1_public(key),
        Some(curve) => Ok(curve_key(&curve, Some(key), None)),
    }
}

/// The subject's key. Nothing else of the certificate is checked.
fn read_certificate(der: &[u8]) -> Fallible<Key> {
    let [signed, _, _] = Vec::<AnyRef>::from_der(der)?[..] else { return Err(MALFORMED.into()) };
    let fields: Vec<AnyRef> = signed.decode_as()?;
    // After an optional version come the serial number, algorithm, issuer, validity and subject.
    let key = fields.into_iter().filter(|field| !field.tag().is_context_specific()).nth(5).ok_or(MALFORMED)?;
    read_spki(key.decode_as()?)
}

/// Nothing for RSA.
fn curve_of(algorithm: &AlgorithmIdentifierRef) -> Fallible<Option<Curve>> {
    match algorithm.oid {
        pkcs1::ALGORITHM_OID => Ok(None),
        EC_PUBLIC_KEY => curve_with(algorithm.parameters_oid().map_err(|_| "the key names no curve")?, true).map(Some),
        oid => curve_with(oid, false).map(Some),
    }
}

fn curve_with(oid: ObjectIdentifier, is_sec1: bool) -> Fallible<Curve> {
    CURVES.into_iter().find(|curve| curve.oid == oid && curve.is_sec1 == is_sec1).ok_or_else(|| {
        let name = OTHERS.iter().find(|other| other.0 == oid).map_or_else(|| oid.to_string(), |other| other.1.into());
        format!("{name} keys are not supported; use RSA, P-256, P-384, P-521, Ed25519 or X25519").into()
    })
}

/// A big-endian number in exactly `size` bytes.
fn widened(number: &[u8], size: usize) -> Fallible<Vec<u8>> {
    let digits = UintRef::new(number)?.as_bytes();
    Ok([&vec![0; size.checked_sub(digits.len()).ok_or(MALFORMED)?], digits].concat())
}

/// The caller sees to it that the format suits the key.
fn write(format: &str, key: &Key) -> Fallible<Vec<u8>> {
    let curve = key.curve().ok();
    let algorithm = match &curve {
        None => pkcs1::ALGORITHM_ID,
        Some(curve) if curve.is_sec1 => {
            AlgorithmIdentifierRef { oid: EC_PUBLIC_KEY, parameters: Some((&curve.oid).into()) }
        }
        Some(curve) => AlgorithmIdentifierRef { oid: curve.oid, parameters: None },
    };
    match format {
        "pkcs1" => write_pkcs1(&key.public, &key.secret),
        "sec1" => write_sec1(key, curve.map(|curve| curve.oid)),
        "spki" => {
            let inner = if curve.is_some() { key.public[0].to_vec() } else { write_pkcs1(&key.public, &[])? };
            Ok(SubjectPublicKeyInfoRef { algorithm, subject_public_key: BitStringRef::from_bytes(&inner)? }.to_der()?)
        }
        _ => {
            let inner = match &curve {
                None => write_pkcs1(&key.public, &key.secret)?,
                Some(curve) if curve.is_sec1 => write_sec1(key, None)?,
                Some(_) => OctetStringRef::new(&key.secret[0])?.to_der()?,
            };
            Ok(PrivateKeyInfoRef::new(algorithm, OctetStringRef::new(&inner)?).to_der()?)
        }
    }
}

fn write_numbers<'a>(numbers: impl Iterator<Item = &'a [u8]>) -> Fallible<Vec<u8>> {
    Ok(numbers.map(UintRef::new).collect::<der::Result<Vec<_>>>()?.to_der()?)
}

/// Both forms are the key's parts in order. The private one has a version before them.
fn write_pkcs1(public: &[Data], secret: &[Data]) -> Fallible<Vec<u8>> {
    let version = (!secret.is_empty()).then_some(&[0][..]);
    write_numbers(version.into_iter().chain(public.iter().chain(secret).map(|part| &part[..])))
}

fn write_sec1(key: &Key, curve: Option<ObjectIdentifier>) -> Fallible<Vec<u8>> {
    let (private_key, public_key) = (&key.secret[0], Some(&key.public[0][..]));
    Ok(EcPrivateKey { private_key, parameters: curve.map(Into::into), public_key }.to_der()?)
}

fn signature_from_der(key: &Key, der: &[u8]) -> Fallible<Data> {
    let [r, s] = Vec::<UintRef>::from_der(der)?[..] else { return Err(MALFORMED.into()) };
    let size = key.curve()?.size;
    Ok(Data([widened(r.as_bytes(), size)?, widened(s.as_bytes(), size)?].concat()))
}

fn signature_to_der(signature: &[u8]) -> Fallible<Data> {
    write_numbers(signature.chunks(signature.len() / 2)).map(Data)
}
