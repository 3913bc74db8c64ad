//! `sslmode` and its companions, with the meanings that libpq gives them.

use std::path::{Path, PathBuf};

use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, Error, RootCertStore};
use tokio_postgres::config::SslMode;

use crate::tls::{self, Credentials, SystemRoots, Trust};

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
    let builder = match file {
        None if name == "verify-full" => tls::trusting(SystemRoots::default()),
        None if name == "verify-ca" || trusts_system => {
            return Err("anyone can get a certificate from the system's authorities; \
                        use sslmode=verify-full, or name your authority's file with sslrootcert"
                .into());
        }
        file => tls::trusting(Authorities {
            roots: file.as_deref().map(certificates).transpose()?,
            checks_name: name == "verify-full",
        }),
    };
    let mut config = match (settings.cert, settings.key) {
        (None, None) => builder.with_no_client_auth(),
        (Some(cert), Some(key)) => {
            let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| format!("cannot read {key}: {error}"))?;
            let config = builder.with_client_auth_cert(certificates(cert.as_ref())?, secret);
            config.map_err(|error| format!("cannot use {cert} with {key}: {error}"))?
        }
        _ => return Err("sslcert and sslkey go together; give both".into()),
    };
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok((mode, config))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(format!("{} holds no certificate in PEM form", file.display())),
        found => found.map_err(|error| format!("cannot read {}: {error}", file.display())),
    }
}

#[derive(Debug)]
struct Authorities {
    /// With none, the connection is encrypted and any server is believed.
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
}

impl Trust for Authorities {
    fn check(&self, Credentials { certificate, intermediates, name, now, .. }: Credentials<'_>) -> Result<(), Error> {
        let Some(roots) = &self.roots else { return Ok(()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        // A self-signed certificate is its own authority, which the check of a chain does not allow for.
        if !roots.contains(certificate) {
            let (mut anchors, algorithms) = (RootCertStore::empty(), tls::provider().signature_verification_algorithms);
            anchors.add_parsable_certificates(roots.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(&parsed, &anchors, intermediates, now, algorithms.all)?;
        }
        if self.checks_name { verify_server_name(&parsed, name) } else { Ok(()) }
    }
}
