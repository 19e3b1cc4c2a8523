//! A real `remit witness`, an authority made of `openssl ts`, and a host that can misbehave in their place.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use crate::served::Reply;
use crate::wire::Wire;
use crate::world::{REMIT, Ran, World, clock};

pub(super) struct Witness {
    _process: Wire,
    pub(super) key: String,
    pub(super) url: String,
}

impl World {
    /// A witness of this log. One of the same name has the same key and state. Dropping it kills it.
    pub(super) fn witness(&self, name: &str) -> Witness {
        let mut command = self.command(REMIT);
        command.args(["witness", "--json", "--listen", "0", "--name", name, "--state", name]);
        let mut process = Wire::to(command.args(["--log", &self.log_key()]));
        let started = process.next();
        let [key, url] = ["key", "url"].map(|name| started[name].as_str().unwrap().into());
        Witness { _process: process, key, url }
    }

    /// A witness that the policy names, behind a host that passes everything on until told otherwise.
    pub(super) fn witnessed_by(&self, name: &str) -> (Witness, Host) {
        let witness = self.witness(name);
        let host = Host::new(witness.relay());
        self.sign(&format!("transparency add-witness {} {}", witness.key, host.url));
        (witness, host)
    }

    /// An authority that the policy names.
    pub(super) fn stamped_by(&self, authority: &Authority, options: &str) -> Host {
        let host = Host::new(authority.service());
        fs::copy(authority.folder.join("root.pem"), self.path("root.pem")).unwrap();
        self.sign(&format!(
            "transparency timestamps {} --certificates root.pem {options}",
            host.url
        ));
        host
    }
}

impl Witness {
    pub(super) fn relay(&self) -> impl Fn(&str, &[u8]) -> Answer + Send + Sync + use<> {
        let url = self.url.clone();
        move |path, body| {
            let reply = ask(&format!("{url}{path}"), body);
            Answer::Says(reply.status, reply.header("content-type").into(), reply.text.into())
        }
    }
}

/// Posts a body, or gets the address if there is none.
pub(super) fn ask(url: &str, body: &[u8]) -> Reply {
    let client =
        remit_web::blocking(&url.parse().unwrap(), Duration::from_secs(60)).build().unwrap();
    Reply::to(if body.is_empty() { client.get(url) } else { client.post(url).body(body.to_vec()) })
}

pub(crate) enum Answer {
    Says(u16, String, Vec<u8>),
    HangsUp,
    /// Sends a byte now and then, for as long as anyone listens.
    Drips,
}

impl Answer {
    pub(super) fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::Says(200, "application/octet-stream".into(), body.into())
    }
}

pub(super) type Manner = Arc<dyn Fn(&str, &[u8]) -> Answer + Send + Sync>;

/// The path and the body of a request.
type Asked = (String, Vec<u8>);

/// A web server on this machine.
pub(crate) struct Host {
    pub(crate) url: String,
    manner: Arc<Mutex<Manner>>,
    pub(super) asked: Arc<Mutex<Vec<Asked>>>,
}

impl Host {
    pub(crate) fn new(manner: impl Fn(&str, &[u8]) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let host =
            Self { url, manner: Arc::new(Mutex::new(Arc::new(manner))), asked: Arc::default() };
        let (manner, asked) = (Arc::clone(&host.manner), Arc::clone(&host.asked));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (manner, asked) = (Arc::clone(&manner.lock().unwrap()), Arc::clone(&asked));
                thread::spawn(move || {
                    converse(stream, |path, body| {
                        asked.lock().unwrap().push((path.into(), body.into()));
                        manner(path, body)
                    })
                });
            }
        });
        host
    }

    pub(super) fn turns(&self, manner: impl Fn(&str, &[u8]) -> Answer + Send + Sync + 'static) {
        *self.manner.lock().unwrap() = Arc::new(manner);
    }
}

fn converse(mut stream: TcpStream, answer: impl Fn(&str, &[u8]) -> Answer) -> Option<()> {
    let mut reader = BufReader::new(&stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    match answer(head.first()?.split(' ').nth(1)?, &body) {
        Answer::Says(status, kind, body) => {
            let head = format!("content-type: {kind}\r\ncontent-length: {}", body.len());
            write!(stream, "HTTP/1.1 {status} -\r\n{head}\r\nconnection: close\r\n\r\n").ok()?;
            stream.write_all(&body).ok()
        }
        Answer::HangsUp => None,
        Answer::Drips => {
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 1000\r\n\r\n").ok()?;
            (0..1000).try_for_each(|_| {
                thread::sleep(Duration::from_millis(200));
                stream.write_all(b"0").ok()
            })
        }
    }
}

pub(crate) const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";
pub(super) const TIMESTAMPING: &str = "extendedKeyUsage=critical,timeStamping";

#[derive(Clone)]
pub(crate) struct Authority {
    pub(super) folder: PathBuf,
}

impl Authority {
    /// A root, and under it a signer whose key is of some kind.
    pub(crate) fn new(world: &World, name: &str, key: &str) -> Self {
        let this = Self { folder: world.root.join(name) };
        fs::create_dir(&this.folder).unwrap();
        this.openssl(&format!(
            "req -x509 -nodes -newkey {P256} -subj /CN=root -keyout root.key -out root.pem"
        ));
        this.openssl(&format!(
            "req -nodes -newkey {key} -subj /CN=signer -keyout signer.key -out signer.csr"
        ));
        this.certify("root", TIMESTAMPING);
        this.configure("sha256", "sha256");
        this
    }

    pub(super) fn certify(&self, issuer: &str, extensions: &str) {
        fs::write(self.folder.join("extensions"), extensions).unwrap();
        self.openssl(&format!(
            "x509 -req -in signer.csr -CA {issuer}.pem -CAkey {issuer}.key -days 2 -extfile extensions -out signer.pem"
        ));
    }

    pub(super) fn configure(&self, digest: &str, certificate_digest: &str) {
        let settings = format!(
            "[tsa]\ndefault_tsa=own\n[own]\nserial=$ENV::SERIAL\nsigner_cert=signer.pem\nsigner_key=signer.key\n\
             signer_digest={digest}\ndefault_policy=1.2.3.4\ndigests=sha256\ness_cert_id_alg={certificate_digest}\n\
             clock_precision_digits=3\n"
        );
        fs::write(self.folder.join("tsa.cnf"), settings).unwrap();
    }

    #[track_caller]
    pub(super) fn openssl(&self, words: &str) -> Ran {
        Ran::of(Command::new("openssl").current_dir(&self.folder).args(words.split(' ')), b"")
            .exits(0)
    }

    /// The response to a request, by a clock that is off by an amount such as `+1h`.
    pub(super) fn reply(&self, request: &[u8], offset: &str) -> Vec<u8> {
        let scratch = tempfile::tempdir().unwrap();
        let [query, reply, serial] = ["query", "reply", "serial"].map(|it| scratch.path().join(it));
        fs::write(&query, request).unwrap();
        let mut command = Command::new("openssl");
        command.envs(clock(offset)).args(["ts", "-reply", "-config", "tsa.cnf"]);
        command.args([Path::new("-queryfile"), &query, Path::new("-out"), &reply]);
        Ran::of(command.current_dir(&self.folder).env("SERIAL", serial), b"").exits(0);
        fs::read(reply).unwrap()
    }

    pub(crate) fn service(&self) -> impl Fn(&str, &[u8]) -> Answer + Send + Sync + use<> {
        let this = self.clone();
        move |_, request| Answer::ok(this.reply(request, "+0"))
    }
}
