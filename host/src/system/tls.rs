//! TLS for every connection that the host opens, trusting the system's roots.

use std::fmt::Debug;
use std::sync::{Arc, OnceLock};

use http::header::{ACCEPT_ENCODING, HeaderName, HeaderValue, USER_AGENT};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WantsClientCert, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, SignatureScheme};

/// A request without `Accept-Encoding` accepts every coding, and some servers refuse one without `User-Agent`.
pub(crate) const DEFAULT_HEADERS: [(HeaderName, HeaderValue); 2] =
    [(ACCEPT_ENCODING, HeaderValue::from_static("identity")), (USER_AGENT, HeaderValue::from_static("wasmstep"))];

/// The start of an HTTP client that can speak TLS.
#[cfg(feature = "cli")]
pub(crate) fn http_client() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .tls_backend_preconfigured(config())
        .default_headers(DEFAULT_HEADERS.into_iter().collect())
}

pub(crate) fn config() -> ClientConfig {
    trusting(SystemRoots::default()).with_no_client_auth()
}

/// Needs no process-wide provider, which is the embedding program's to choose.
pub(crate) fn trusting(trust: impl Trust) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    ClientConfig::builder_with_provider(Arc::new(provider()))
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier(trust, provider().signature_verification_algorithms)))
}

pub(crate) fn provider() -> CryptoProvider {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds far faster than the provider that has"
    )]
    crypto::ring::default_provider()
}

/// What a server showed, and what it has to be good for.
pub(crate) struct Credentials<'a> {
    pub(crate) certificate: &'a CertificateDer<'a>,
    pub(crate) intermediates: &'a [CertificateDer<'a>],
    pub(crate) name: &'a ServerName<'a>,
    ocsp: &'a [u8],
    pub(crate) now: UnixTime,
}

/// Decides which servers to believe.
pub(crate) trait Trust: Debug + Send + Sync + 'static {
    fn check(&self, credentials: Credentials<'_>) -> Result<(), Error>;
}

/// The platform's verifier, made at the first handshake: reading the roots takes longer than a whole run.
#[derive(Debug, Default)]
pub(crate) struct SystemRoots {
    verifier: OnceLock<Result<rustls_platform_verifier::Verifier, Error>>,
    roots: OnceLock<Vec<CertificateDer<'static>>>,
}

impl Trust for SystemRoots {
    fn check(&self, Credentials { certificate, intermediates, name, ocsp, now }: Credentials<'_>) -> Result<(), Error> {
        let verifier = self.verifier.get_or_init(|| rustls_platform_verifier::Verifier::new(Arc::new(provider())));
        match verifier.as_ref().map_err(Error::clone)?.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // `openssl req -x509` marks a server's own certificate as an authority. webpki checks the dates first.
            Err(Error::InvalidCertificate(CertificateError::Other(why)))
                if matches!(why.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)) =>
            {
                match self.roots.get_or_init(|| rustls_native_certs::load_native_certs().certs).contains(certificate) {
                    true => verify_server_name(&ParsedCertificate::try_from(certificate)?, name),
                    false => Err(CertificateError::UnknownIssuer.into()),
                }
            }
            verdict => verdict.map(drop),
        }
    }
}

#[derive(Debug)]
struct Verifier<T>(T, WebPkiSupportedAlgorithms);

impl<T: Trust> ServerCertVerifier for Verifier<T> {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.0.check(Credentials { certificate, intermediates, name, ocsp, now })?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.1)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.1)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.1.supported_schemes()
    }
}
