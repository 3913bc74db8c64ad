//! An asymmetric key, which JavaScript holds as plain data, and what a curve does with one.

use rquickjs::{Ctx, FromJs, IntoJs, Object, Result, Value};

use super::curves::Curve;
use super::random::Random;
use super::rsa;
use super::values::{Data, Fallible, Thrown};
use crate::host::add;

pub const RSA: &str = "RSA";

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "checkKey", |key: Key| Thrown(key.checked()))?;
    add(host, "generateCurveKey", generate)?;
    add(host, "curveSign", sign)?;
    add(host, "curveVerify", |key: Key, message: Data, signature: Data| {
        Thrown(key.curve().and_then(|curve| curve.operations.verify(&key.public[0], &message, &signature)))
    })?;
    add(host, "curveAgree", |key: Key, other: Key| {
        Thrown(key.curve().and_then(|curve| curve.operations.agree(&key.secret[0], &other.public[0])))
    })
}

pub struct Key {
    /// `RSA`, or the name of a curve.
    pub kind: String,
    /// For RSA `n` and `e`; for a curve the point.
    pub public: Vec<Data>,
    /// For RSA `d`, `p`, `q`, `dp`, `dq` and `qi`; for a curve the secret; for a public key nothing.
    pub secret: Vec<Data>,
}

impl Key {
    pub fn curve(&self) -> Fallible<Curve> {
        Curve::named(&self.kind)
    }

    /// Checks that the parts fit, and works out those that follow from the others.
    pub fn checked(mut self) -> Fallible<Self> {
        if self.kind == RSA {
            return rsa::checked(&self);
        }
        let curve = self.curve()?.operations;
        let given = self.public.first().map(|point| curve.check(point)).transpose()?;
        let derived = self.secret.first().map(|secret| curve.public_of(secret)).transpose()?;
        if given.is_some() && derived.is_some() && given != derived {
            return Err("the public key does not belong to the private key".into());
        }
        self.public = vec![given.or(derived).ok_or("the key is empty")?];
        Ok(self)
    }
}

fn generate(ctx: Ctx, kind: String) -> Result<Thrown<Key>> {
    let mut random = Random::new(&ctx)?;
    let secret = Curve::named(&kind).map(|curve| curve.operations.generate(&mut random));
    Ok(Thrown(secret.and_then(|secret| Key { kind, public: Vec::new(), secret: vec![secret] }.checked())))
}

fn sign(ctx: Ctx, key: Key, message: Data) -> Result<Thrown<Data>> {
    let mut random = Random::new(&ctx)?;
    Ok(Thrown(key.curve().and_then(|curve| curve.operations.sign(&key.secret[0], &message, &mut random))))
}

impl<'js> FromJs<'js> for Key {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let key = Object::from_js(ctx, value)?;
        Ok(Self { kind: key.get("kind")?, public: key.get("public")?, secret: key.get("secret")? })
    }
}

impl<'js> IntoJs<'js> for Key {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        let key = Object::new(ctx.clone())?;
        key.set("kind", self.kind)?;
        key.set("public", self.public)?;
        key.set("secret", self.secret)?;
        Ok(key.into())
    }
}
