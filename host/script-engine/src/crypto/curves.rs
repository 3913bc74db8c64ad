//! Elliptic curves. A secret is a scalar or a seed, a point is encoded, and a signature is its two halves side by side.

use std::marker::PhantomData;

use der::oid::ObjectIdentifier;
use ecdsa::elliptic_curve::array::ArraySize;
use ecdsa::elliptic_curve::group::Curve as _;
use ecdsa::elliptic_curve::point::AffineCoordinates;
use ecdsa::elliptic_curve::sec1::{FromSec1Point, ModulusSize, ToSec1Point};
use ecdsa::elliptic_curve::{CurveArithmetic, FieldBytesSize, Generate, NonZeroScalar, PublicKey};
use ecdsa::{EcdsaCurve, Signature, SignatureSize, hazmat};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use x25519_dalek::{X25519_BASEPOINT_BYTES, x25519};

use super::random::Random;
use super::values::{Data, Fallible};

pub struct Curve {
    pub name: &'static str,
    pub oid: ObjectIdentifier,
    /// The bytes in a secret.
    pub size: usize,
    /// Whether its keys are written as SEC 1 says, rather than RFC 8410.
    pub is_sec1: bool,
    pub operations: &'static dyn Operations,
}

pub const CURVES: [Curve; 5] = [
    Curve::new("P-256", "1.2.840.10045.3.1.7", 32, true, &Nist::<p256::NistP256>(PhantomData)),
    Curve::new("P-384", "1.3.132.0.34", 48, true, &Nist::<p384::NistP384>(PhantomData)),
    Curve::new("P-521", "1.3.132.0.35", 66, true, &Nist::<p521::NistP521>(PhantomData)),
    Curve::new("Ed25519", "1.3.101.112", 32, false, &Ed25519),
    Curve::new("X25519", "1.3.101.110", 32, false, &X25519),
];

impl Curve {
    const fn new(
        name: &'static str,
        oid: &str,
        size: usize,
        is_sec1: bool,
        operations: &'static dyn Operations,
    ) -> Self {
        Self { name, oid: ObjectIdentifier::new_unwrap(oid), size, is_sec1, operations }
    }

    pub fn named(name: &str) -> Fallible<Self> {
        Ok(CURVES.into_iter().find(|curve| curve.name == name).ok_or_else(|| format!("{name} is not a known curve"))?)
    }
}

const CANNOT_SIGN: &str = "this kind of key cannot sign";

/// The defaults suit the two curves of RFC 8410.
pub trait Operations {
    fn generate(&self, random: &mut Random) -> Data {
        Data(random.bytes(32))
    }
    fn public_of(&self, secret: &[u8]) -> Fallible<Data>;
    /// Checks a point, and gives it uncompressed.
    fn check(&self, point: &[u8]) -> Fallible<Data> {
        Ok(sized(point)?[..].into())
    }
    /// For ECDSA, the message is a digest.
    fn sign(&self, _secret: &[u8], _message: &[u8], _: &mut Random) -> Fallible<Data> {
        Err(CANNOT_SIGN.into())
    }
    fn verify(&self, _point: &[u8], _message: &[u8], _signature: &[u8]) -> Fallible<bool> {
        Err(CANNOT_SIGN.into())
    }
    fn agree(&self, _secret: &[u8], _point: &[u8]) -> Fallible<Data> {
        Err("this kind of key cannot agree on a secret".into())
    }
}

struct Nist<C>(PhantomData<C>);

impl<C> Nist<C>
where
    C: CurveArithmetic<AffinePoint: FromSec1Point<C> + ToSec1Point<C>>,
    FieldBytesSize<C>: ModulusSize,
{
    fn scalar(secret: &[u8]) -> Fallible<NonZeroScalar<C>> {
        Ok(NonZeroScalar::try_from(secret).map_err(|_| "the private key is not valid for its curve")?)
    }

    fn point(point: &[u8]) -> Fallible<PublicKey<C>> {
        let key = PublicKey::from_sec1_bytes(point).ok().filter(|_| matches!(point[0], 2..=4));
        Ok(key.ok_or("the public key is not a point on its curve")?)
    }
}

impl<C> Operations for Nist<C>
where
    C: EcdsaCurve + CurveArithmetic<AffinePoint: FromSec1Point<C> + ToSec1Point<C>>,
    FieldBytesSize<C>: ModulusSize,
    SignatureSize<C>: ArraySize,
{
    fn generate(&self, random: &mut Random) -> Data {
        ecdsa::elliptic_curve::FieldBytes::<C>::from(NonZeroScalar::<C>::generate_from_rng(random))[..].into()
    }

    fn public_of(&self, secret: &[u8]) -> Fallible<Data> {
        Ok(PublicKey::from_secret_scalar(&Self::scalar(secret)?).to_sec1_point(false).as_bytes().into())
    }

    fn check(&self, point: &[u8]) -> Fallible<Data> {
        Ok(Self::point(point)?.to_sec1_point(false).as_bytes().into())
    }

    fn sign(&self, secret: &[u8], digest: &[u8], random: &mut Random) -> Fallible<Data> {
        let signed = hazmat::sign_prehashed(&Self::scalar(secret)?, &NonZeroScalar::generate_from_rng(random), digest);
        Ok(signed.map_err(|_| "signing failed")?.0.to_bytes()[..].into())
    }

    fn verify(&self, point: &[u8], digest: &[u8], signature: &[u8]) -> Fallible<bool> {
        let point = Self::point(point)?.to_projective();
        let signature = Signature::<C>::from_slice(signature);
        Ok(signature.and_then(|signature| hazmat::verify_prehashed(&point, digest, &signature)).is_ok())
    }

    fn agree(&self, secret: &[u8], point: &[u8]) -> Fallible<Data> {
        Ok((Self::point(point)?.to_projective() * *Self::scalar(secret)?).to_affine().x()[..].into())
    }
}

fn sized(key: &[u8]) -> Fallible<[u8; 32]> {
    Ok(key.try_into().map_err(|_| "the key must have 32 bytes")?)
}

struct Ed25519;

impl Operations for Ed25519 {
    fn public_of(&self, secret: &[u8]) -> Fallible<Data> {
        Ok(SigningKey::from_bytes(&sized(secret)?).verifying_key().as_ref().into())
    }

    fn sign(&self, secret: &[u8], message: &[u8], _: &mut Random) -> Fallible<Data> {
        Ok(SigningKey::from_bytes(&sized(secret)?).sign(message).to_bytes()[..].into())
    }

    fn verify(&self, point: &[u8], message: &[u8], signature: &[u8]) -> Fallible<bool> {
        let key = VerifyingKey::from_bytes(&sized(point)?);
        Ok(key.and_then(|key| key.verify_strict(message, &signature.try_into()?)).is_ok())
    }
}

struct X25519;

impl Operations for X25519 {
    fn public_of(&self, secret: &[u8]) -> Fallible<Data> {
        self.agree(secret, &X25519_BASEPOINT_BYTES)
    }

    fn agree(&self, secret: &[u8], point: &[u8]) -> Fallible<Data> {
        let shared = x25519(sized(secret)?, sized(point)?);
        let is_zero = shared.iter().fold(0, |any, byte| any | byte) == 0;
        if is_zero { Err("the public key is a point of small order".into()) } else { Ok(shared[..].into()) }
    }
}
