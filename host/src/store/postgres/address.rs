//! Reading a `postgres://` URL as libpq does. No message here repeats a part of it that could be a password.

use std::collections::HashMap;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::Host;

use super::tls::{self, Tls};

/// Where a database is, and how to connect to it.
pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: rustls::ClientConfig,
    /// For messages: the hosts and the database's name.
    pub(super) place: String,
}

/// The parameters that the driver leaves to us, each with the variable that stands in for it.
const TLS_PARAMETERS: [(&str, &str); 4] =
    [("sslmode", "PGSSLMODE"), ("sslrootcert", "PGSSLROOTCERT"), ("sslcert", "PGSSLCERT"), ("sslkey", "PGSSLKEY")];

impl Address {
    pub(super) fn parse(url: &str, env: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let url = url.trim();
        if !super::PostgresStore::is_url(url) {
            return Err("it has to begin with postgres://".into());
        }
        // Left as they are, these would make a part of the password pass for the host's name.
        if url.split_once('@').is_some_and(|(login, rest)| login.contains('?') || rest.contains('@')) {
            return Err("in a user name, password or parameter, write @ as %40 and ? as %3F".into());
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let mut ours: HashMap<_, _> =
            TLS_PARAMETERS.iter().filter_map(|(name, var)| Some((*name, env(var)?))).collect();
        let mut theirs = Vec::new();
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=').filter(|(name, _)| TLS_PARAMETERS.iter().any(|(it, _)| it == name)) {
                Some((name, value)) => drop(ours.insert(name, percent_decode_str(value).decode_utf8_lossy().into())),
                None => theirs.push(parameter),
            }
        }
        let mut config: Config =
            format!("{base}?{}", theirs.join("&")).parse().map_err(|error| super::cause(&error))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(
                "it names no host; write postgres://USER@HOST/DATABASE, or add ?host=/var/run/postgresql".into()
            );
        }
        if let (None, Some(password)) = (config.get_password(), env("PGPASSWORD")) {
            config.password(password);
        }
        let get = |name| ours.get(name).map(String::as_str).filter(|value| !value.is_empty());
        let settings =
            Tls { mode: get("sslmode"), roots: get("sslrootcert"), cert: get("sslcert"), key: get("sslkey") };
        let (mode, tls) = tls::configure(&settings)?;
        config.ssl_mode(mode);
        notice_outages_soon(&mut config);
        if config.get_application_name().is_none() {
            config.application_name("wasmstep");
        }
        Ok(Self { place: place(&config), config, tls })
    }
}

/// The system's defaults take minutes or hours over a server that has vanished.
fn notice_outages_soon(config: &mut Config) {
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(5));
    }
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(Duration::from_secs(10));
    }
    if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
        config.keepalives_idle(Duration::from_secs(5));
    }
    if config.get_keepalives_interval().is_none() {
        config.keepalives_interval(Duration::from_secs(2));
    }
}

fn place(config: &Config) -> String {
    let names = config.get_hosts().iter().map(|host| match host {
        Host::Tcp(name) => name.clone(),
        Host::Unix(folder) => folder.display().to_string(),
    });
    let mut names: Vec<_> = names.collect();
    if names.is_empty() {
        names.extend(config.get_hostaddrs().iter().map(ToString::to_string));
    }
    let ports = config.get_ports().iter().chain(std::iter::repeat(config.get_ports().first().unwrap_or(&5432)));
    let hosts: Vec<_> = names.iter().zip(ports).map(|(name, port)| format!("{name}:{port}")).collect();
    format!("{}/{}", hosts.join(","), config.get_dbname().or(config.get_user()).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::SslMode;

    use super::*;

    fn parse(url: &str) -> Result<Address, String> {
        Address::parse(url, |_| None)
    }

    #[test]
    fn the_url_wins_over_the_environment() {
        let env = |name: &str| match name {
            "PGPASSWORD" => Some("from-env".into()),
            "PGSSLMODE" => Some("require".into()),
            _ => None,
        };
        let bare = Address::parse(" postgresql://me@a,b:6432/flows\n", env).unwrap();
        assert_eq!(
            (bare.config.get_password(), bare.config.get_ssl_mode()),
            (Some(&b"from-env"[..]), SslMode::Require)
        );
        assert_eq!(bare.place, "a:5432,b:6432/flows");
        let full = Address::parse("postgres://me:p%40ss@a/flows?sslmode=disable&connect_timeout=9", env).unwrap();
        assert_eq!((full.config.get_password(), full.config.get_ssl_mode()), (Some(&b"p@ss"[..]), SslMode::Disable));
        assert_eq!(full.config.get_connect_timeout(), Some(&Duration::from_secs(9)));
    }

    #[test]
    fn a_bad_url_is_explained_without_its_password() {
        for (url, cause) in [
            ("postgres://me:hunter@hunter@db/flows", "%40"),
            ("postgres://me:hunter?hunter@db/flows", "%3F"),
            ("postgres://db:5432/flows?password=hunter@hunter", "%40"),
            ("postgres://me:hunter@db:port/flows", "port"),
            ("postgres://me:hunter@db/flows?sslmod=require", "sslmod"),
            ("postgres://me:hunter@db/flows?sslmode=yes", "verify-full"),
            ("postgres://me:hunter@db/flows?sslmode=verify-ca&sslrootcert=system", "verify-full"),
            ("postgres://me:hunter@db/flows?sslrootcert=/no/such.pem", "/no/such.pem"),
            ("postgres://me:hunter@/flows", "no host"),
            ("mysql://me:hunter@db/flows", "postgres://"),
        ] {
            let message = parse(url).err().unwrap();
            assert!(message.contains(cause) && !message.contains("hunter"), "{url}: {message}");
        }
    }
}
