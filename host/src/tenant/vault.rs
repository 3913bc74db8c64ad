//! Tenants' secrets, which the store holds only sealed, with a key that it never sees.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use serde::{Deserialize, Serialize};

use super::{Account, Tenant, Tenants, check_name};
use crate::store::Store;
use crate::system::draft::{Draft, make_room_for};
use crate::workflow::units::quoted;
use crate::{ErrorCode, Result};

const MAX_SECRET_BYTES: usize = 16 << 10;
const MIN_KEY_BYTES: usize = 32;
pub(crate) const KEY_FILE: &str = "tenant.key";

/// Where the key comes from.
pub(crate) enum KeySource {
    Text(String),
    /// Made when the first secret is sealed.
    File(PathBuf),
}

pub(crate) struct Vault {
    source: KeySource,
    cipher: OnceLock<XChaCha20Poly1305>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Sealed {
    size: u64,
    /// The nonce and the ciphertext, in Base64.
    text: String,
}

impl Sealed {
    pub(super) fn size(&self) -> u64 {
        self.size
    }
}

impl KeySource {
    /// Beside the store's file, which puts it on a disk that lasts as long. Failing that, among the user's data.
    pub(crate) fn default_for(store: &dyn Store) -> Self {
        let of_user = || dirs::data_local_dir().map_or_else(|| ".wasmstep".into(), |data| data.join("wasmstep"));
        Self::File(store.folder().map_or_else(of_user, Path::to_owned).join(KEY_FILE))
    }
}

impl std::fmt::Display for KeySource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(_) => f.write_str("the key that the host was given"),
            Self::File(path) => write!(f, "the key in {}", path.display()),
        }
    }
}

/// Of two processes that make the file at once, one wins, and both then read its key.
fn make_key_file(path: &Path) -> io::Result<()> {
    make_room_for(path)?;
    let mut draft = Draft::of(path)?;
    writeln!(draft.file, "{}", hex::encode(rand::random::<[u8; 32]>()))?;
    draft.create().or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
}

impl Vault {
    pub(crate) fn new(source: KeySource) -> Self {
        Self { source, cipher: OnceLock::new() }
    }

    fn cipher(&self, may_make_key: bool) -> Result<&XChaCha20Poly1305, String> {
        if let Some(cipher) = self.cipher.get() {
            return Ok(cipher);
        }
        let text = match &self.source {
            KeySource::Text(text) => Ok(text.clone()),
            KeySource::File(path) if may_make_key && !path.exists() => {
                make_key_file(path).and_then(|()| fs::read_to_string(path))
            }
            KeySource::File(path) => fs::read_to_string(path),
        };
        let text = text.map_err(|error| format!("{} cannot be had ({error})", self.source))?;
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.len() < MIN_KEY_BYTES {
            return Err(format!("{} is too short: a key is {MIN_KEY_BYTES} or more random characters", self.source));
        }
        let key = blake3::derive_key("wasmstep tenant secrets 1", text.as_bytes());
        Ok(self.cipher.get_or_init(|| XChaCha20Poly1305::new(&key.into())))
    }

    /// It opens only at the same `place`, so that no copy of it serves another tenant or another name.
    pub(super) fn seal(&self, place: &str, secret: &str) -> Result<Sealed, String> {
        let (nonce, payload) = (rand::random::<[u8; 24]>(), Payload { msg: secret.as_bytes(), aad: place.as_bytes() });
        let sealed = self.cipher(true)?.encrypt(&nonce.into(), payload).map_err(|error| error.to_string())?;
        Ok(Sealed { size: secret.len() as u64, text: BASE64_STANDARD.encode([&nonce[..], &sealed].concat()) })
    }

    pub(super) fn open(&self, place: &str, sealed: &Sealed) -> Result<String, String> {
        let cipher = self.cipher(false)?;
        let open = || {
            let bytes = BASE64_STANDARD.decode(&sealed.text).ok()?;
            let (nonce, msg) = bytes.split_first_chunk::<24>()?;
            String::from_utf8(cipher.decrypt(nonce.into(), Payload { msg, aad: place.as_bytes() }).ok()?).ok()
        };
        open().ok_or_else(|| format!("it was not encrypted with {}", self.source))
    }
}

fn place(account: &Account, name: &str) -> String {
    account.key(format_args!("secret/{name}"))
}

impl Tenants {
    pub(crate) async fn set_secret(self: &Arc<Self>, account: &Account, name: &str, value: &str) -> Result<()> {
        check_name("secret", name)?;
        let value = value.trim_start_matches('\u{feff}').trim();
        if value.is_empty() {
            return Err(
                ErrorCode::InvalidInput.because(format!("the secret {name} is empty; send its text, or remove it"))
            );
        }
        if value.len() > MAX_SECRET_BYTES {
            return Err(ErrorCode::TooLarge.because(format!("the secret {name} is larger than 16 KiB")));
        }
        let sealed = self.vault.seal(&place(account, name), value).map_err(|why| {
            ErrorCode::Unavailable.because(format!("the host cannot encrypt secrets: {why}; set WASMSTEP_TENANT_KEY"))
        })?;
        self.edit(account, |record| {
            record.secrets.insert(name.into(), sealed.clone());
            Ok(Vec::new())
        })
        .await
    }

    pub(crate) async fn remove_secret(self: &Arc<Self>, account: &Account, name: &str) -> Result<()> {
        let missing = || ErrorCode::NotFound.because(format!("tenant {} has no secret {}", account.name, quoted(name)));
        self.edit(account, |record| record.secrets.remove(name).map(|_| Vec::new()).ok_or_else(missing)).await
    }

    /// The value of a secret that a run needs.
    pub(crate) fn secret(&self, Tenant { record, account, .. }: &Tenant, name: &str) -> Result<String> {
        let missing = |why: String| {
            ErrorCode::MissingSecret.because(format!("the secret {name} of tenant {} {why}", account.name))
        };
        let sealed =
            record.secrets.get(name).ok_or_else(|| missing("is needed, but is not set; set it first".into()))?;
        self.vault.open(&place(account, name), sealed).map_err(|why| {
            missing(format!(
                "cannot be read: {why}. Give every host the key that it was set with, in that file or as \
                 WASMSTEP_TENANT_KEY; if the key is lost, set the secret again"
            ))
        })
    }
}
