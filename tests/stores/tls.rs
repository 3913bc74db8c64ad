//! TLS to Postgres.

use std::fs;

use base64::prelude::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SigningKey};
use wasmstep::PostgresStore;
use x509_cert::der::asn1::BitString;
use x509_cert::der::{Decode, Encode};

use crate::support::postgres::Postgres;

type Authority = CertifiedIssuer<'static, KeyPair>;

fn authority(name: &str) -> Authority {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::new([name.into()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// A certificate with its key, in PEM form.
fn version_3(params: CertificateParams, issuer: &Authority) -> String {
    let key = KeyPair::generate().unwrap();
    params.signed_by(&key, issuer).unwrap().pem() + &key.serialize_pem()
}

fn version_1(params: CertificateParams, issuer: &Authority) -> String {
    // Under TLS 1.2, Postgres takes a client's key on no other curve.
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let mut certificate = x509_cert::Certificate::from_der(params.signed_by(&key, issuer).unwrap().der()).unwrap();
    let content = &mut certificate.tbs_certificate;
    (content.version, content.extensions) = (x509_cert::Version::V1, None);
    certificate.signature = BitString::from_bytes(&issuer.key().sign(&content.to_der().unwrap()).unwrap()).unwrap();
    let text = BASE64_STANDARD.encode(certificate.to_der().unwrap());
    format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n{}", key.serialize_pem())
}

/// Restarts the server to take only TLS, and in the database `template1` only clients with a certificate.
fn secure(server: &Postgres, ours: &Authority, [certificate, client]: [String; 2], protocol: &str) -> String {
    server.start();
    server.crash();
    let write = |name: &str, text: &str| fs::write(server.path(name), text).unwrap();
    write("server.pem", &certificate);
    write("client.pem", &client);
    write("ours.pem", &ours.pem());
    write("theirs.pem", &authority("theirs").pem());
    write("data/pg_hba.conf", "hostssl template1 all all cert\nhostssl all all all scram-sha-256\n");
    let files = "ssl_cert_file='../server.pem'\nssl_key_file='../server.pem'\nssl_ca_file='../ours.pem'";
    write("extra.conf", &format!("ssl=on\n{files}\nssl_max_protocol_version='{protocol}'"));
    server.start()
}

/// Each case is a host, a database with parameters, and a part of the refusal if there is to be one.
async fn check(server: &Postgres, url: &str, cases: &[(&str, &str, &str)]) {
    for (host, query, fault) in cases {
        let base = url.replace("127.0.0.1", host);
        let url =
            format!("{}{}", base.trim_end_matches("postgres"), query.replace("./", server.path("").to_str().unwrap()));
        match PostgresStore::connect_while(&url, |error| panic!("{query} is waited for: {error}")).await {
            Ok(_) => assert_eq!(*fault, "", "{query} was let through"),
            Err(error) => assert!(!fault.is_empty() && error.message.contains(fault), "{query}: {error}"),
        }
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn sslmode_means_what_it_does_to_libpq() {
    let (server, ours) = (Postgres::new(), authority("ours"));
    check(&server, &server.start(), &[("127.0.0.1", "postgres?sslmode=require", "TLS")]).await;
    server.crash();
    let url = secure(&server, &ours, ["localhost", "postgres"].map(|name| version_3(named(name), &ours)), "");
    let cases = [
        ("127.0.0.1", "postgres", ""),
        ("127.0.0.1", "postgres?sslmode=disable", "no encryption"),
        ("127.0.0.1", "postgres?sslmode=require&channel_binding=require", ""),
        ("127.0.0.1", "postgres?sslmode=require&sslrootcert=./theirs.pem", "UnknownIssuer"),
        ("127.0.0.1", "postgres?sslmode=verify-ca&sslrootcert=./ours.pem", ""),
        ("127.0.0.1", "postgres?sslmode=verify-full&sslrootcert=./ours.pem", "not valid for name"),
        ("localhost", "postgres?sslmode=verify-full&sslrootcert=./ours.pem", ""),
        ("localhost", "postgres?sslmode=verify-full&sslrootcert=./server.pem", ""),
        ("localhost", "postgres?sslmode=verify-full&sslrootcert=./theirs.pem", "UnknownIssuer"),
        ("localhost", "postgres?sslrootcert=system", "TLS handshake"),
        ("localhost", "template1", "client certificate"),
        ("localhost", "template1?sslcert=./client.pem&sslkey=./client.pem", ""),
        ("localhost", "template1?sslcert=./client.pem&sslkey=./server.pem", "does not hold the key"),
    ];
    check(&server, &url, &cases).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn certificates_of_version_1_will_do_and_are_checked() {
    let (server, ours) = (Postgres::new(), authority("ours"));
    let issue = |params| [params, named("postgres")].map(|params| version_1(params, &ours));
    let cases = [
        ("localhost", "postgres", ""),
        ("localhost", "postgres?sslmode=require&channel_binding=require", ""),
        ("localhost", "postgres?sslmode=verify-ca&sslrootcert=./ours.pem", ""),
        ("localhost", "postgres?sslmode=verify-ca&sslrootcert=./server.pem", ""),
        ("localhost", "postgres?sslmode=verify-ca&sslrootcert=./theirs.pem", "no authority"),
        ("localhost", "postgres?sslmode=verify-full&sslrootcert=./ours.pem", "alternative name"),
        ("localhost", "template1?sslcert=./client.pem&sslkey=./client.pem", ""),
    ];
    for protocol in ["TLSv1.2", "TLSv1.3"] {
        check(&server, &secure(&server, &ours, issue(named("localhost")), protocol), &cases).await;
        server.crash();
    }
    let mut expired = named("localhost");
    expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let url = secure(&server, &ours, issue(expired), "");
    check(&server, &url, &[("localhost", "postgres?sslmode=verify-ca&sslrootcert=./ours.pem", "expired")]).await;
}
