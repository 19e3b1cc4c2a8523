//! A connection URL, as libpq spells it, and the TLS that it asks for.

use std::error::Error as _;
use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::StoreError;

const SCHEMA: &str = "remit";
const POOL_SIZE: usize = 8;
const PORT: u16 = 5432;
/// What `target_session_attrs` may be, given that a standby is never used.
const WRITABLE: [&str; 3] = ["any", "primary", "read-write"];

pub(super) struct Address {
    pub(super) url: String,
    /// How to reach each host but the last, in the order in which they are tried.
    pub(super) earlier: Vec<Config>,
    pub(super) last: Config,
    pub(super) schema: String,
    pub(super) pool_size: usize,
    /// Without a file, the system's authorities are trusted.
    roots: Option<PathBuf>,
    /// A client's certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
}

/// The text is not a URL that can be used. No variant repeats a password.
#[derive(Debug, thiserror::Error)]
pub enum UrlError {
    /// It is no URL, or has no host.
    #[error("expected a URL such as postgres://USER:PASSWORD@HOST/DATABASE")]
    Shape,
    /// The driver does not read it.
    #[error("the URL cannot be read ({0}); in a password, write @ as %40, / as %2F and % as %25")]
    Unreadable(String),
    /// A parameter has a value that it cannot have.
    #[error("in the URL, `{0}` must be {1}")]
    Parameter(&'static str, &'static str),
}

impl FromStr for Address {
    type Err = UrlError;

    fn from_str(url: &str) -> Result<Self, UrlError> {
        let url = url.trim_start_matches('\u{feff}').trim();
        let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://"));
        let rest = rest.ok_or(UrlError::Shape)?;
        // The driver would take the rest of the password for a host, and look it up.
        if url.matches('@').count() > 1 {
            return Err(UrlError::Unreadable("it has more than one @".into()));
        }
        // A password may hold a question mark.
        let (user, rest) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
        if user.contains('/') {
            return Err(UrlError::Unreadable("it has an @ after a /".into()));
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, name) = place.split_once('/').unwrap_or((place, ""));
        let mut pairs: Vec<&str> = query.split('&').filter(|pair| !pair.is_empty()).collect();
        let mut take = |name: &str| {
            let own = pairs.extract_if(.., |pair| pair.split('=').next() == Some(name)).last()?;
            let value = own.split_once('=').unwrap_or_default().1;
            Some(percent_decode_str(value).decode_utf8_lossy().into_owned())
        };
        let (mode, schema, pool_size) = (take("sslmode"), take("schema"), take("pool_size"));
        let roots = take("sslrootcert");
        let identity = match (file("sslcert", take("sslcert"))?, file("sslkey", take("sslkey"))?) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => return Err(UrlError::Parameter("sslcert", "given together with `sslkey`")),
        };
        if take("target_session_attrs").is_some_and(|own| !WRITABLE.contains(&own.as_str())) {
            return Err(UrlError::Parameter("target_session_attrs", "primary or read-write"));
        }
        let places = places(authority, ["host", "port", "hostaddr"].map(&mut take))?;
        let mut config = read(&format!("postgres://{user}/{name}?{}", pairs.join("&")))?;
        let is_here = places.iter().all(Place::is_here);
        config.ssl_mode(match mode.as_deref() {
            None if is_here && roots.is_none() && identity.is_none() => SslMode::Disable,
            Some("disable") => SslMode::Disable,
            None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some(_) => {
                return Err(UrlError::Parameter("sslmode", "verify-full, require or disable"));
            }
        });
        // A standby may lag, and would not yet know of a revocation.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_application_name().is_none() {
            config.application_name("remit");
        }
        if config.get_connect_timeout().is_none() {
            // It counts for each host, so that a second one is still tried in time.
            config.connect_timeout(std::time::Duration::from_secs(3));
        }

        let schema = schema.unwrap_or(SCHEMA.into());
        let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        if !(1..=63).contains(&schema.len()) || !schema.bytes().all(is_plain) {
            return Err(UrlError::Parameter("schema", "1 to 63 of a-z, 0-9 and _"));
        }
        let pool_size = pool_size.map_or(Some(POOL_SIZE), |size| size.parse().ok());
        let pool_size = pool_size.filter(|size| (1..=1000).contains(size));
        let pool_size = pool_size.ok_or(UrlError::Parameter("pool_size", "from 1 to 1000"))?;
        let roots = file("sslrootcert", roots.filter(|roots| roots != "system"))?;
        let mut earlier = Vec::from_iter(places.into_iter().map(|place| place.added_to(&config)));
        let last = earlier.pop().ok_or(UrlError::Shape)?;
        Ok(Self { url: url.into(), earlier, last, schema, pool_size, roots, identity })
    }
}

impl Address {
    /// The files are read for each connection, so that renewing one needs no restart. Whatever the mode
    /// is called, the server's certificate and its name are checked.
    pub(super) fn tls(&self) -> Result<Option<MakeRustlsConnect>, StoreError> {
        if self.last.get_ssl_mode() == SslMode::Disable {
            return Ok(None);
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.roots {
            Some(file) => certificates(file)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| StoreError::Unreachable(error.to_string()))?
            .with_root_certificates(roots);
        let mut config = match &self.identity {
            None => config.with_no_client_auth(),
            Some((certificate, file)) => {
                let key =
                    PrivateKeyDer::from_pem_file(file).map_err(|error| unusable(file, error))?;
                let config = config.with_client_auth_cert(certificates(certificate)?, key);
                config.map_err(|error| unusable(file, error))?
            }
        };
        // Under `sslnegotiation=direct`, the server hangs up on a client that does not say this.
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(Some(MakeRustlsConnect::new(config)))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { earlier, last: config, schema, .. } = self;
        let all = earlier.iter().chain([config]);
        let hosts = all.flat_map(|own| own.get_hosts().iter().zip(own.get_ports()));
        let hosts = hosts.map(|(host, port)| match host {
            Host::Tcp(name) if name.contains(':') => format!("[{name}]:{port}"),
            Host::Tcp(name) => format!("{name}:{port}"),
            Host::Unix(path) => format!("{}:{port}", path.to_string_lossy().replace('/', "%2F")),
        });
        let user = config.get_user().map(|user| format!("{user}@")).unwrap_or_default();
        let (hosts, name) = (hosts.collect::<Vec<_>>().join(","), config.get_dbname());
        write!(to, "postgres://{user}{hosts}/{}", name.unwrap_or_default())?;
        if schema == SCHEMA { Ok(()) } else { write!(to, "?schema={schema}") }
    }
}

struct Place {
    host: Host,
    port: u16,
    address: Option<IpAddr>,
}

impl Place {
    fn is_here(&self) -> bool {
        let is_named_so = match &self.host {
            Host::Tcp(name) => {
                name == "localhost" || name.parse().is_ok_and(|own: IpAddr| own.is_loopback())
            }
            Host::Unix(_) => true,
        };
        is_named_so && self.address.is_none_or(|address| address.is_loopback())
    }

    fn added_to(self, config: &Config) -> Config {
        let mut config = config.clone();
        match self.host {
            Host::Tcp(name) => config.host(name),
            Host::Unix(folder) => config.host_path(folder),
        };
        self.address.map(|address| config.hostaddr(address));
        config.port(self.port);
        config
    }
}

/// As in libpq, each parameter is a list, and takes the place of what the authority says.
fn places(
    authority: &str,
    [hosts, ports, addresses]: [Option<String>; 3],
) -> Result<Vec<Place>, UrlError> {
    let authority = read(&format!("postgres://{authority}"))?;
    let mut named = Config::new();
    hosts.iter().flat_map(|hosts| hosts.split(',')).for_each(|host| _ = named.host(host));
    let hosts = if hosts.is_some() { named.get_hosts() } else { authority.get_hosts() };
    let ports = ports.map_or(Some(authority.get_ports().into()), |ports| list(&ports));
    let ports = ports.filter(|ports| ports.len() <= 1 || ports.len() == hosts.len());
    let ports = ports.ok_or(UrlError::Parameter("port", "one number, or one for each host"))?;
    let addresses = addresses.map(|all| list(&all).filter(|all| all.len() == hosts.len()));
    let addresses = addresses.unwrap_or(Some(Vec::new()));
    let addresses = addresses.ok_or(UrlError::Parameter("hostaddr", "an address for each host"))?;
    let place = |(at, host): (usize, &Host)| Place {
        host: host.clone(),
        port: ports.get(at).or(ports.first()).copied().unwrap_or(PORT),
        address: addresses.get(at).copied(),
    };
    Ok(hosts.iter().enumerate().map(place).collect())
}

fn list<T: FromStr>(text: &str) -> Option<Vec<T>> {
    text.split(',').map(|item| item.parse().ok()).collect()
}

fn read(url: &str) -> Result<Config, UrlError> {
    url.parse().map_err(|error: tokio_postgres::Error| {
        UrlError::Unreadable(error.source().map_or(error.to_string(), ToString::to_string))
    })
}

/// The URL is kept, and used from any folder.
fn file(name: &'static str, path: Option<String>) -> Result<Option<PathBuf>, UrlError> {
    match path.map(PathBuf::from) {
        Some(path) if path.is_relative() => Err(UrlError::Parameter(name, "a whole path")),
        path => Ok(path),
    }
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, StoreError> {
    let all = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let all = Some(all.map_err(|error| unusable(file, error))?).filter(|all| !all.is_empty());
    all.ok_or_else(|| unusable(file, "it holds no certificate in PEM"))
}

fn unusable(file: &Path, why: impl fmt::Display) -> StoreError {
    StoreError::Unreachable(format!("cannot use {}: {why}", file.display()))
}
