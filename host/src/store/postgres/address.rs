//! Reading a `postgres://` URL as libpq does. No message here repeats a part of it that could be a password.

use std::collections::HashMap;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use regex::Regex;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, TargetSessionAttrs};

use super::tls::{self, Tls};

/// Where a database is, and how to connect to it.
pub(super) struct Address {
    /// A configuration for each of the URL's hosts.
    pub(super) hosts: Vec<Config>,
    /// For each address of each host.
    pub(super) connect_timeout: Duration,
    pub(super) tls: rustls::ClientConfig,
    /// The store's schema comes first in it.
    pub(super) search_path: String,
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
        let (mut locating, mut common) = (Vec::new(), Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some((name, value)) if name == "options" || TLS_PARAMETERS.iter().any(|(it, _)| *it == name) => {
                    ours.insert(name, percent_decode_str(value).decode_utf8_lossy().into());
                }
                Some(("host" | "hostaddr" | "port", _)) => locating.push(parameter),
                _ => common.push(parameter),
            }
        }
        let read = |base: &str, parameters: &[&str]| {
            format!("{base}?{}", parameters.join("&")).parse::<Config>().map_err(|error| super::cause(&error))
        };
        let (located, mut config) = (read(base, &locating)?, read(&without_hosts(base), &common)?);
        if let (None, Some(password)) = (config.get_password(), env("PGPASSWORD")) {
            config.password(password);
        }
        let get = |name| ours.get(name).map(String::as_str).filter(|value| !value.is_empty());
        let settings =
            Tls { mode: get("sslmode"), roots: get("sslrootcert"), cert: get("sslcert"), key: get("sslkey") };
        let (mode, tls) = tls::configure(&settings)?;
        config.ssl_mode(mode);
        let (search_path, options) = take_search_path(get("options").unwrap_or_default());
        if !options.trim().is_empty() {
            config.options(options);
        }
        set_defaults(&mut config);
        let connect_timeout = config.get_connect_timeout().copied().unwrap_or(Duration::from_secs(5));
        let hosts = split_hosts(&located, &config)?;
        let name = config.get_dbname().or(config.get_user()).unwrap_or_default();
        let place = format!("{}/{name}", hosts.iter().map(place).collect::<Vec<_>>().join(","));
        Ok(Self { hosts, connect_timeout, tls, search_path, place })
    }
}

fn without_hosts(base: &str) -> String {
    Regex::new("^([a-z]+://(?:[^@]*@)?)[^/]*").expect("the pattern is valid").replace(base, "$1").into()
}

/// Returns the search path and the other options. A pooler would refuse it, or drop it, as an option of the connection.
fn take_search_path(options: &str) -> (String, String) {
    let option = Regex::new(r"(?:^|\s)(?:-c\s*|--)search[_-]path=((?:\\.|\S)+)").expect("the pattern is valid");
    let escape = Regex::new(r"\\(.)").expect("the pattern is valid");
    let path = option.captures_iter(options).last().map(|found| escape.replace_all(&found[1], "$1").into());
    (path.unwrap_or_else(|| "wasmstep".into()), option.replace_all(options, "").into())
}

fn set_defaults(config: &mut Config) {
    if config.get_application_name().is_none() {
        config.application_name("wasmstep");
    }
    // Even a command that only reads takes a lease, so a standby is of no use.
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    // The system's defaults take minutes or hours over a server that has vanished.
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

/// A copy of `common` for each of the hosts that `located` names.
fn split_hosts(located: &Config, common: &Config) -> Result<Vec<Config>, String> {
    let (names, addresses, ports) = (located.get_hosts(), located.get_hostaddrs(), located.get_ports());
    let count = names.len().max(addresses.len());
    if count == 0 {
        return Err("it names no host; write postgres://USER@HOST/DATABASE, or add ?host=/var/run/postgresql".into());
    }
    if [names.len(), addresses.len()].iter().any(|it| ![0, count].contains(it)) || ![0, 1, count].contains(&ports.len())
    {
        return Err("its hosts, addresses and ports differ in number; write HOST:PORT,HOST:PORT".into());
    }
    let host = |index| {
        let mut config = common.clone();
        match names.get(index) {
            Some(Host::Tcp(name)) => config.host(name),
            Some(Host::Unix(folder)) => config.host_path(folder),
            None => &mut config,
        };
        if let Some(address) = addresses.get(index) {
            config.hostaddr(*address);
        }
        config.port(ports.get(index).or(ports.first()).copied().unwrap_or(5432));
        config
    };
    Ok((0..count).map(host).collect())
}

fn place(host: &Config) -> String {
    let name = match host.get_hosts().first() {
        Some(Host::Tcp(name)) => name.clone(),
        Some(Host::Unix(folder)) => folder.display().to_string(),
        None => host.get_hostaddrs()[0].to_string(),
    };
    format!("{name}:{}", host.get_ports()[0])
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
            (bare.hosts[1].get_password(), bare.hosts[1].get_ssl_mode()),
            (Some(&b"from-env"[..]), SslMode::Require)
        );
        assert_eq!(bare.place, "a:5432,b:6432/flows");
        let full = Address::parse("postgres://me:p%40ss@a/flows?sslmode=disable&connect_timeout=9", env).unwrap();
        assert_eq!(
            (full.hosts[0].get_password(), full.hosts[0].get_ssl_mode()),
            (Some(&b"p@ss"[..]), SslMode::Disable)
        );
        assert_eq!(full.connect_timeout, Duration::from_secs(9));
    }

    #[test]
    fn the_search_path_is_no_option_of_the_connection() {
        for (options, path, rest) in [
            ("", "wasmstep", None),
            ("-c%20search_path%3Dstaging", "staging", None),
            ("--search_path=a,%5C%20b", "a, b", None),
            ("-c%20work_mem=1MB%20-csearch_path=a", "a", Some("-c work_mem=1MB")),
        ] {
            let address = parse(&format!("postgres:///flows?host=/run/postgresql&options={options}")).unwrap();
            assert_eq!((&*address.search_path, address.hosts[0].get_options()), (path, rest));
        }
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
