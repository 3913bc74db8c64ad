//! `sslmode` and its companions, with the meanings that libpq gives them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;

use crate::tls;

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
    let verifier: Arc<dyn ServerCertVerifier> = match file {
        None if name == "verify-full" => tls::system_roots(),
        None if name == "verify-ca" || trusts_system => {
            return Err("anyone can get a certificate from the system's authorities; \
                        use sslmode=verify-full, or name your authority's file with sslrootcert"
                .into());
        }
        file => Arc::new(Verifier {
            roots: file.as_deref().map(certificates).transpose()?,
            checks_name: name == "verify-full",
            algorithms: tls::provider().signature_verification_algorithms,
        }),
    };
    let builder = tls::verifying_with(verifier);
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
struct Verifier {
    /// With none, the connection is encrypted and any server is believed.
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        // A self-signed certificate is its own authority, which the check of a chain does not allow for.
        if !roots.contains(certificate) {
            let mut anchors = RootCertStore::empty();
            anchors.add_parsable_certificates(roots.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(&parsed, &anchors, intermediates, now, self.algorithms.all)?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
