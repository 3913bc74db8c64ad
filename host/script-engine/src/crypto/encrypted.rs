//! PKCS #8 keys under a passphrase, as OpenSSL writes them: with PBKDF2 and AES-CBC. The crate's own encryption would
//! bring second copies of both.

use der::asn1::OctetStringRef;
use der::{Decode, Encode};
use pkcs8::EncryptedPrivateKeyInfoRef;
use pkcs8::pkcs5::pbes2::{EncryptionScheme, Parameters, Pbkdf2Params, Pbkdf2Prf};
use rquickjs::{Object, Result};

use super::aes::Cipher;
use super::hash::Hash;
use super::kdf::pbkdf2;
use super::random::Random;
use super::values::{Data, Fallible, Thrown};
use crate::host::add;

/// As many as Node uses.
const ITERATIONS: u32 = 2048;
const UNSUPPORTED: &str = "only a key that is encrypted with PBKDF2 and AES-CBC is supported; \
    convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc`";

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "decryptKey", |der: Data, passphrase: Data| Thrown(decrypt(&der, &passphrase)))?;
    add(host, "encryptKey", |ctx, der, passphrase: Data, key_size| {
        Random::new(&ctx).map(|mut random| Thrown(encrypt(der, &passphrase, key_size, &mut random)))
    })
}

fn decrypt(der: &[u8], passphrase: &[u8]) -> Fallible<Data> {
    let info = EncryptedPrivateKeyInfoRef::from_der(der).map_err(|_| UNSUPPORTED)?;
    let parameters = info.encryption_algorithm.pbes2().ok_or(UNSUPPORTED)?;
    run(parameters, passphrase, info.encrypted_data.as_bytes().into(), true).map(Data)
}

fn encrypt(der: Data, passphrase: &[u8], key_size: usize, random: &mut Random) -> Fallible<Data> {
    let iv = random.bytes(16).try_into().expect("16 bytes");
    let parameters = Parameters {
        kdf: Pbkdf2Params::hmac_sha256(ITERATIONS, &random.bytes(16)).map_err(|_| UNSUPPORTED)?.into(),
        encryption: match key_size {
            16 => EncryptionScheme::Aes128Cbc { iv },
            24 => EncryptionScheme::Aes192Cbc { iv },
            _ => EncryptionScheme::Aes256Cbc { iv },
        },
    };
    let encrypted = run(&parameters, passphrase, der.0, false)?;
    let (encryption_algorithm, encrypted_data) = (parameters.into(), OctetStringRef::new(&encrypted)?);
    Ok(Data(EncryptedPrivateKeyInfoRef { encryption_algorithm, encrypted_data }.to_der()?))
}

fn run(parameters: &Parameters, passphrase: &[u8], data: Vec<u8>, decrypts: bool) -> Fallible<Vec<u8>> {
    use EncryptionScheme::{Aes128Cbc, Aes192Cbc, Aes256Cbc};
    let (Aes128Cbc { iv } | Aes192Cbc { iv } | Aes256Cbc { iv }) = &parameters.encryption else {
        return Err(UNSUPPORTED.into());
    };
    let kdf = parameters.kdf.pbkdf2().ok_or(UNSUPPORTED)?;
    let hash = Hash::named(match kdf.prf {
        Pbkdf2Prf::HmacWithSha1 => "sha1",
        Pbkdf2Prf::HmacWithSha224 => "sha224",
        Pbkdf2Prf::HmacWithSha256 => "sha256",
        Pbkdf2Prf::HmacWithSha384 => "sha384",
        Pbkdf2Prf::HmacWithSha512 => "sha512",
        _ => return Err(UNSUPPORTED.into()),
    })?;
    let key = pbkdf2(hash, passphrase, kdf.salt.as_ref(), kdf.iteration_count, parameters.encryption.key_size());
    let mut cipher = Cipher::new("cbc", &key, iv, decrypts, 0)?;
    Ok([cipher.update(data, true), cipher.finish(true).map_err(|_| "the passphrase is wrong")?].concat())
}
