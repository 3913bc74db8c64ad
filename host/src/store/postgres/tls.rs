//! `sslmode` and its companions, with the meanings that libpq gives them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_postgres::config::SslMode;

use super::verifier::{Verifier, public_key};
use crate::system::tls;

pub(super) struct Tls<'a> {
    pub(super) mode: Option<&'a str>,
    pub(super) roots: Option<&'a str>,
    pub(super) cert: Option<&'a str>,
    pub(super) key: Option<&'a str>,
}

pub(super) fn configure(settings: &Tls<'_>) -> Result<(SslMode, ClientConfig), String> {
    let trusts_system = settings.roots == Some("system");
    let name = settings.mode.unwrap_or(if trusts_system { "verify-full" } else { "prefer" });
    let mode = match name {
        "disable" => return Ok((SslMode::Disable, tls::config())),
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => return Err("sslmode is one of disable, allow, prefer, require, verify-ca and verify-full".into()),
    };
    let usual = || dirs::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|file| file.exists());
    let file = settings.roots.map(PathBuf::from).or_else(usual).filter(|_| !trusts_system);
    let mut config = tls::config();
    match file {
        None if name == "verify-full" => {}
        None if name == "verify-ca" || trusts_system => {
            return Err("anyone can get a certificate from the system's authorities; \
                        use sslmode=verify-full, or name your authority's file with sslrootcert"
                .into());
        }
        file => config.dangerous().set_certificate_verifier(Arc::new(Verifier {
            roots: file.as_deref().map(certificates).transpose()?,
            checks_name: name == "verify-full",
            algorithms: tls::provider().signature_verification_algorithms,
        })),
    }
    match (settings.cert, settings.key) {
        (None, None) => {}
        (Some(cert), Some(key)) => config.client_auth_cert_resolver = Arc::new(identity(cert, key)?),
        _ => return Err("sslcert and sslkey go together; give both".into()),
    }
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok((mode, config))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(format!("{} holds no certificate in PEM form", file.display())),
        found => found.map_err(|error| format!("cannot read {}: {error}", file.display())),
    }
}

/// The client's certificate, of any version, with its key.
fn identity(cert: &str, key: &str) -> Result<SingleCertAndKey, String> {
    let chain = certificates(cert.as_ref())?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| format!("cannot read {key}: {error}"))?;
    let secret = tls::provider().key_provider.load_private_key(secret);
    let secret = secret.map_err(|error| format!("cannot use {key}: {error}"))?;
    if secret.public_key() != public_key(&chain[0]).ok() {
        return Err(format!("{key} does not hold the key of {cert}"));
    }
    Ok(CertifiedKey::new(chain, secret).into())
}
