//! Safescript programs under a receipt, against an HTTPS server on loopback.

mod network;
mod pins;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::world::{Ran, World};

const RULE: &str = "[[executes]]\nprogram = 'report.ss'\n";
const DOUBLE: &str = "main = (n: number): number => { return n * 2 }";

fn world(source: &str, rules: &str) -> World {
    let world = World::with("");
    world.write("report.ss", source);
    world.grant("work", rules);
    world
}

fn run(world: &World, arguments: &str) -> Ran {
    world.run(&format!("script run report.ss --receipt work --json --args {arguments}"))
}

#[track_caller]
fn refused(ran: Ran, reason: &str) -> serde_json::Value {
    let answer = ran.exits(1).json();
    assert_eq!(answer["reason"], reason, "{answer}");
    answer
}

/// Its port, and the head of each request that it gets. The world trusts its certificate.
pub(crate) fn server(world: &mut World) -> (u16, Receiver<String>) {
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=localhost -keyout key.pem -out cert.pem \
                -addext subjectAltName=DNS:localhost,DNS:api.example.test -addext basicConstraints=critical,CA:FALSE";
    Ran::of(world.command("openssl").args(make.split_whitespace()), b"").exits(0);
    world.env.push(("SSL_CERT_FILE".into(), world.path("cert.pem")));
    let chain = vec![CertificateDer::from_pem_file(world.path("cert.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(world.path("key.pem")).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key);
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let (port, (tell, heads)) = (listener.local_addr().unwrap().port(), mpsc::channel());
    std::thread::spawn(move || {
        for socket in listener.incoming() {
            let connection = ServerConnection::new(Arc::clone(&config)).unwrap();
            let mut stream = StreamOwned::new(connection, socket.unwrap());
            let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
            let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
            let path = head.split(' ').nth(1).unwrap_or_default().to_owned();
            let _ = tell.send(head);
            let (status, body) = match path.as_str() {
                "/silent" => continue,
                "/moved" => ("302 Found\r\nlocation: /elsewhere", String::new()),
                "/users/7" => ("200 OK", r#"{"name": "seven"}"#.into()),
                "/huge" => ("200 OK", "x".repeat(5 << 20)),
                "/leak" => ("200 OK", network::SECRET.into()),
                _ => ("200 OK", format!("served {path}")),
            };
            let length = body.len();
            let answer = format!(
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
            );
            let _ = stream.write_all(answer.as_bytes()).and_then(|()| stream.flush());
        }
    });
    (port, heads)
}
