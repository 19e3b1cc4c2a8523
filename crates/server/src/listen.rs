//! Sockets, TLS and connections.

use std::fmt;
use std::fs::{self, Permissions};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use remit_gate::Whereabouts;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::origins::{Origin, Origins};
use crate::stall::Impatient;
use crate::{ServeError, Settings};

/// Under the usual limit of 1,024 open files, this leaves room for the store and for servers.
const CONNECTIONS: usize = 768;
/// For a handshake, for a request's headers, and for a connection to be idle or to go unread.
const HEADERS: Duration = Duration::from_secs(20);
const HEADER_BYTES: usize = 64 << 10;
/// For requests that are under way when the server is told to stop.
const GRACE: Duration = Duration::from_secs(10);

/// Somewhere to listen.
#[derive(Clone, Debug)]
pub enum Address {
    /// An IP address and a port.
    Tcp(SocketAddr),
    /// A Unix socket.
    Unix(PathBuf),
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(path) = text.strip_prefix("unix:").filter(|path| !path.is_empty()) {
            return Ok(Self::Unix(path.into()));
        }
        let port = text.strip_prefix("localhost:").unwrap_or(text).parse();
        let local = port.map(|port| SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port));
        local.or(text.parse()).map(Self::Tcp).or(Err("expected PORT, IP:PORT or unix:PATH"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

/// The other end of a connection.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Peer {
    /// None on a Unix socket.
    pub(crate) ip: Option<IpAddr>,
    pub(crate) whereabouts: Whereabouts,
}

pub(crate) struct Listeners {
    sockets: Vec<(Address, Socket)>,
    tls: Option<TlsAcceptor>,
    /// Whether a peer on loopback may be a proxy, and speak for callers elsewhere.
    is_public: bool,
}

enum Socket {
    Tcp(TcpListener),
    Unix(UnixListener),
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

impl Listeners {
    pub(crate) fn bind(settings: &Settings) -> Result<Self, ServeError> {
        let is_public = settings.url.as_ref().is_some_and(Origin::is_https);
        let is_exposed =
            |address: &&Address| matches!(address, Address::Tcp(tcp) if !tcp.ip().is_loopback());
        if let Some(exposed) = settings.listen.iter().find(is_exposed).filter(|_| !is_public) {
            return Err(ServeError::Exposed(exposed.clone()));
        }
        if settings.tls.is_some() && settings.url.is_some() && !is_public {
            return Err(ServeError::Scheme);
        }
        Self::open(&settings.listen, settings.tls.as_ref(), is_public)
    }

    pub(crate) fn open(
        listen: &[Address],
        tls: Option<&(PathBuf, PathBuf)>,
        is_public: bool,
    ) -> Result<Self, ServeError> {
        let tls = tls.map(|(chain, key)| acceptor(chain, key)).transpose()?;
        let open = |address: &Address| {
            open(address).map_err(|error| ServeError::Listen(address.clone(), error))
        };
        Ok(Self { sockets: listen.iter().map(open).collect::<Result<_, _>>()?, tls, is_public })
    }

    pub(crate) fn addresses(&self) -> Vec<Address> {
        self.sockets.iter().map(|(address, _)| address.clone()).collect()
    }

    pub(crate) fn origins(&self, settings: &Settings) -> Origins {
        let (scheme, bare) = (
            if self.tls.is_some() { "https" } else { "http" },
            Origin::new("http", "localhost", 80),
        );
        let (mut local, mut has_unix) = (Vec::new(), false);
        for (address, _) in &self.sockets {
            match address {
                Address::Tcp(tcp) => {
                    let own = if tcp.is_ipv6() {
                        format!("[{}]", tcp.ip())
                    } else {
                        tcp.ip().to_string()
                    };
                    let hosts = ["localhost", "127.0.0.1", "[::1]", &own];
                    local.extend(hosts.map(|host| Origin::new(scheme, host, tcp.port())));
                }
                Address::Unix(_) => has_unix = true,
            }
        }
        local.extend(has_unix.then(|| bare.clone()));
        Origins { public: settings.url.clone().or(local.first().cloned()).unwrap_or(bare), local }
    }

    /// Takes connections until it is told to stop, and then waits a while for those that are open.
    pub(crate) async fn serve(self, stopping: impl Future<Output = ()>, router: Router) {
        let (graceful, room) = (GracefulShutdown::new(), Arc::new(Semaphore::new(CONNECTIONS)));
        let accepting = self.sockets.iter().map(async |(_, socket)| {
            while let Ok(seat) = Arc::clone(&room).acquire_owned().await {
                match self.accept(socket).await {
                    Ok((stream, peer)) => {
                        let tls = self.tls.clone().filter(|_| peer.ip.is_some());
                        let conversation =
                            converse(stream, tls, peer, router.clone(), graceful.watcher());
                        tokio::spawn(async move { (conversation.await, seat) });
                    }
                    Err(error) => {
                        tracing::warn!(%error, "a connection was not accepted");
                        sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        });
        tokio::select! { _ = futures_util::future::join_all(accepting) => (), () = stopping => () }
        drop(self);
        let _ = timeout(GRACE, graceful.shutdown()).await;
    }

    async fn accept(&self, socket: &Socket) -> io::Result<(Box<dyn Stream>, Peer)> {
        let (stream, ip): (Box<dyn Stream>, _) = match socket {
            Socket::Tcp(listener) => {
                let (stream, from) = listener.accept().await?;
                // On macOS this fails if the peer has left, which is no fault of the listener.
                let _ = stream.set_nodelay(true);
                (Box::new(stream), Some(from.ip().to_canonical()))
            }
            Socket::Unix(listener) => (Box::new(listener.accept().await?.0), None),
        };
        let is_near = ip.is_none_or(|ip| ip.is_loopback() && !self.is_public);
        let whereabouts = if is_near { Whereabouts::SameMachine } else { Whereabouts::Remote };
        Ok((stream, Peer { ip, whereabouts }))
    }
}

impl Drop for Listeners {
    fn drop(&mut self) {
        for (address, _) in &self.sockets {
            if let Address::Unix(path) = address {
                let _ = fs::remove_file(path);
            }
        }
    }
}

async fn converse(
    stream: Box<dyn Stream>,
    tls: Option<TlsAcceptor>,
    peer: Peer,
    router: Router,
    watcher: Watcher,
) {
    let mut stream: Box<dyn Stream> = Box::new(Impatient::new(stream, HEADERS));
    if let Some(tls) = tls {
        let Ok(Ok(secured)) = timeout(HEADERS, tls.accept(stream)).await else { return };
        stream = Box::new(secured);
    }
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(peer);
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADERS).max_buf_size(HEADER_BYTES);
    // A client that hangs up or falls silent is no fault of the server's.
    let _ = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await;
}

fn open(address: &Address) -> io::Result<(Address, Socket)> {
    match address {
        Address::Tcp(address) => {
            let listener = std::net::TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            Ok((
                Address::Tcp(listener.local_addr()?),
                Socket::Tcp(TcpListener::from_std(listener)?),
            ))
        }
        Address::Unix(path) => {
            let is_socket =
                path.symlink_metadata().is_ok_and(|found| found.file_type().is_socket());
            let answer = std::os::unix::net::UnixStream::connect(path);
            if is_socket
                && answer.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
            {
                fs::remove_file(path)?;
            }
            let listener = UnixListener::bind(path)?;
            // The point is to serve other users, and every request needs a credential anyway.
            fs::set_permissions(path, Permissions::from_mode(0o666))?;
            Ok((address.clone(), Socket::Unix(listener)))
        }
    }
}

fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor, ServeError> {
    let fault =
        |path: &Path, error: &dyn fmt::Display| ServeError::Tls(path.into(), error.to_string());
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    let certificates: Vec<_> = certificates.map_err(|error| fault(chain, &error))?;
    let key = PrivateKeyDer::from_pem_file(key)
        .map_err(|error| fault(key, &format!("it holds no private key in PEM ({error})")))?;
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    );
    let config = config
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(certificates, key));
    Ok(Arc::new(config.map_err(|error| fault(chain, &error))?).into())
}
