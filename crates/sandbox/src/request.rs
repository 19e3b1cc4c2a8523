//! What a client asks of the proxy.

use std::io::Read;

use remit_core::{Endpoint, text};
use url::{Position, Url};

pub(crate) const HEAD_BYTES: usize = 64 << 10;
const HEADERS: usize = 256;

pub(crate) struct Asked {
    pub(crate) to: Endpoint,
    pub(crate) is_tunnel: bool,
    /// What the server is sent before the two are joined.
    pub(crate) first: Vec<u8>,
}

pub(crate) fn read(mut client: impl Read) -> Result<Asked, String> {
    let (mut seen, mut piece) = (Vec::new(), [0; 8 << 10]);
    loop {
        let length = client.read(&mut piece).map_err(|error| error.to_string())?;
        seen.extend(piece.iter().take(length));
        let mut headers = [httparse::EMPTY_HEADER; HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        match head.parse(&seen).map_err(|error| error.to_string())? {
            httparse::Status::Complete(end) => {
                let mut asked = onward(&head)?;
                asked.first.extend(seen.iter().skip(end));
                return Ok(asked);
            }
            _ if length == 0 => return Err("it ends too soon".into()),
            _ if seen.len() > HEAD_BYTES => return Err("its head is larger than 64 KiB".into()),
            httparse::Status::Partial => {}
        }
    }
}

/// A plain request is sent on as a server expects it, and ends its connection: the next one may be for
/// another host, which needs its own decision.
fn onward(head: &httparse::Request<'_, '_>) -> Result<Asked, String> {
    let (method, target) = (head.method.unwrap_or_default(), head.path.unwrap_or_default());
    let endpoint = |text: &str| match text.contains('*') {
        true => Err("a host has no `*`".to_owned()),
        false => {
            text.parse::<Endpoint>().map_err(|problem| format!("{}: {problem}", text::quoted(text)))
        }
    };
    if method == "CONNECT" {
        return Ok(Asked { to: endpoint(target)?, is_tunnel: true, first: Vec::new() });
    }
    let url = Url::parse(target)
        .ok()
        .filter(|url| url.scheme() == "http")
        .ok_or("it is neither CONNECT nor for an http:// address")?;
    let to =
        endpoint(&format!("{}:{}", url.host_str().unwrap_or_default(), url.port().unwrap_or(80)))?;
    let part = |from, until| std::ops::Index::index(&url, from..until);
    let (path, host) = (
        part(Position::BeforePath, Position::AfterQuery),
        part(Position::BeforeHost, Position::AfterPort),
    );
    let is = |header: &httparse::Header<'_>, name| header.name.eq_ignore_ascii_case(name);
    let then =
        if head.headers.iter().any(|header| is(header, "upgrade")) { "upgrade" } else { "close" };
    let version = head.version.unwrap_or(1);
    let mut first =
        format!("{method} {path} HTTP/1.{version}\r\nHost: {host}\r\nConnection: {then}\r\n")
            .into_bytes();
    let ours = ["host", "connection", "keep-alive", "proxy-connection", "proxy-authorization"];
    for header in head.headers.iter().filter(|header| !ours.iter().any(|name| is(header, name))) {
        first.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
    }
    first.extend(b"\r\n");
    Ok(Asked { to, is_tunnel: false, first })
}
