//! The only way out of a sandbox's network: an HTTP proxy, and a relay on each listed loopback port.
//! Their sockets are inside, and the threads that serve them are not.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use remit_core::Endpoint;
use rustix::net::{bind, connect, listen};

use crate::channel::Wanted;
use crate::error::During;
use crate::request::{self, Asked, HEAD_BYTES};
use crate::{Inside, SandboxError};

const CONNECTIONS: usize = 256;
const PATIENCE: Duration = Duration::from_secs(30);
const VARIABLES: [&str; 3] = ["http_proxy", "https_proxy", "all_proxy"];

/// Who decides on connections.
pub trait Warden: Send + Sync + 'static {
    /// The addresses to which one may go, or the refusal that the client is to read. It is logged first.
    fn admit(&self, to: &Endpoint) -> Result<Vec<IpAddr>, String>;
}

/// A proxy at work.
pub struct Proxy(SocketAddr);

struct Door {
    inside: Arc<Inside>,
    warden: Arc<dyn Warden>,
    /// What is listed on loopback, and so leads outside.
    relayed: Vec<Endpoint>,
}

/// An HTTP status line, and the words that go with it.
type Failure = (&'static str, String);

impl Proxy {
    /// Starts it. What is `listed` on loopback can also be reached directly, as a database's client would.
    pub fn start<'a>(
        inside: Arc<Inside>,
        warden: Arc<dyn Warden>,
        listed: impl Iterator<Item = &'a Endpoint>,
    ) -> Result<Self, SandboxError> {
        let local: Vec<_> = listed.filter(|to| to.is_loopback()).collect();
        let door =
            Arc::new(Door { inside, warden, relayed: local.iter().copied().cloned().collect() });
        let mut taken = Vec::new();
        for (to, address) in
            local.iter().flat_map(|to| loopback(to).map(move |address| (*to, address)))
        {
            if !taken.contains(&address) {
                taken.push(address);
                let to = to.clone();
                let served = door.serve(address, move |door, client| {
                    splice(client, &door.reach(&to).map_err(|(_, words)| io::Error::other(words))?)
                });
                // `localhost` does without IPv6 where the kernel has none.
                if address.is_ipv4() {
                    served.during(format_args!("relay {address}"))?;
                }
            }
        }
        door.serve((Ipv4Addr::LOCALHOST, 0).into(), Door::answer)
            .map(Self)
            .during("start the proxy")
    }

    /// The variables that send clients to it. None is told to go round it, so every attempt is logged.
    pub fn variables(&self) -> impl Iterator<Item = (OsString, Option<OsString>)> + use<> {
        let url = format!("http://{}", self.0);
        let both =
            VARIABLES.map(|name| (name, Some(url.clone()))).into_iter().chain([("no_proxy", None)]);
        let both = both
            .flat_map(|(name, value)| [(name.to_uppercase(), value.clone()), (name.into(), value)]);
        both.chain([("NODE_USE_ENV_PROXY".into(), Some("1".into()))])
            .map(|(name, value)| (name.into(), value.map(Into::into)))
    }
}

impl Door {
    fn serve(
        self: &Arc<Self>,
        address: SocketAddr,
        work: impl Fn(&Self, &TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<SocketAddr> {
        let socket = self.socket(address)?;
        bind(&socket, &address)?;
        listen(&socket, CONNECTIONS as i32)?;
        let (listener, door) = (TcpListener::from(socket), Arc::clone(self));
        let address = listener.local_addr()?;
        let accept = move || listener.accept().map(|(client, _)| client);
        crate::crowd::serve(CONNECTIONS, accept, move |client| drop(work(&door, &client)))?;
        Ok(address)
    }

    fn socket(&self, address: SocketAddr) -> io::Result<std::os::fd::OwnedFd> {
        self.inside.fetch(if address.is_ipv4() { Wanted::Tcp4 } else { Wanted::Tcp6 })
    }

    fn answer(&self, mut client: &TcpStream) -> io::Result<()> {
        client.set_read_timeout(Some(PATIENCE))?;
        let bad = |problem| {
            ("400 Bad Request", format!("remit: this is not a request to an HTTP proxy: {problem}"))
        };
        let opened = request::read(client)
            .map_err(bad)
            .and_then(|asked| Ok((self.reach(&asked.to)?, asked)));
        match opened {
            Ok((mut server, Asked { is_tunnel, first, .. })) => {
                if is_tunnel {
                    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
                }
                server.write_all(&first)?;
                client.set_read_timeout(None)?;
                splice(client, &server)
            }
            Err((status, words)) => {
                let head = "Content-Type: text/plain; charset=utf-8\r\nConnection: close";
                let length = words.len() + 1;
                client.write_all(
                    format!(
                        "HTTP/1.1 {status}\r\n{head}\r\nContent-Length: {length}\r\n\r\n{words}\n"
                    )
                    .as_bytes(),
                )?;
                // Closing with a body unread would reset the connection, and lose the answer.
                client.shutdown(Shutdown::Write)?;
                io::copy(&mut client.take(HEAD_BYTES as u64 * 16), &mut io::sink()).map(drop)
            }
        }
    }

    fn reach(&self, to: &Endpoint) -> Result<TcpStream, Failure> {
        // `localhost` and its address are one place, as they are for the relays.
        let is_same = |listed: &&Endpoint| {
            to.is_loopback()
                && loopback(listed).any(|address| loopback(to).any(|other| other == address))
        };
        let listed = self.relayed.iter().find(is_same);
        let to = listed.filter(|_| !self.relayed.contains(to)).unwrap_or(to);
        // A test suite's own server is inside, and a client that heeds the variables asks for it here.
        let within = |address| {
            let socket = self.socket(address).ok()?;
            connect(&socket, &address).ok().map(|()| TcpStream::from(socket))
        };
        if to.is_loopback()
            && listed.is_none()
            && let Some(own) = loopback(to).find_map(within)
        {
            return Ok(own);
        }
        let mut problem = "the name has no address".to_owned();
        for address in self.warden.admit(to).map_err(|refusal| ("403 Forbidden", refusal))? {
            match TcpStream::connect_timeout(&(address, to.port()).into(), PATIENCE) {
                Ok(server) => return Ok(server),
                Err(error) => problem = error.to_string(),
            }
        }
        Err((
            "502 Bad Gateway",
            format!("remit: {to} is allowed, but cannot be reached: {problem}"),
        ))
    }
}

fn loopback(to: &Endpoint) -> impl Iterator<Item = SocketAddr> + use<> {
    let (both, port) = (vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()], to.port());
    to.address()
        .map_or(both, |address| vec![address])
        .into_iter()
        .map(move |address| (address, port).into())
}

/// Copies both ways. Either side may finish sending and still listen.
fn splice(client: &TcpStream, server: &TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let copy = |mut from: &TcpStream, mut to: &TcpStream| match io::copy(&mut from, &mut to) {
        Ok(_) => to.shutdown(Shutdown::Write),
        Err(_) => from.shutdown(Shutdown::Both).and(to.shutdown(Shutdown::Both)),
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || copy(client, server))?;
        copy(server, client)
    })
}
