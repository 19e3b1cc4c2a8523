//! Starting a gateway and its server, on any pair of streams.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use remit_core::Name;
use remit_gate::{Door, GateError, Given, LocalDoor, Purpose, Upstream};
use remit_upstream::Inbox;

use crate::bridge::Bridge;
use crate::gateway::Hold;
use crate::process::Group;
use crate::session::{Event, Session, ToServer};
use crate::survey::{self, Survey};
use crate::{Gateway, MESSAGE_BYTES, Running, WAIT_SECONDS, remote};

/// Calls that may wait for the gate before the client is made to wait too.
const QUEUE: usize = 64;
/// How long an outcome may wait for a later decision to carry it to the disk.
const OUTCOME_DELAY: Duration = Duration::from_millis(20);
/// How often the gateway looks for a new grant.
const WATCH: Duration = Duration::from_secs(1);

/// A gateway and its server, neither of which has started.
pub struct Launch {
    /// The gateway, whose settings can still be changed.
    pub gateway: Gateway,
    /// The server.
    pub upstream: Upstream,
}

/// A gateway could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Its server's program did not.
    #[error("cannot start {0}: {1}")]
    Program(String, io::Error),
    /// It has no threads, pipes or HTTP client.
    #[error("cannot start the gateway: {0}")]
    Gateway(#[from] io::Error),
}

enum FromServer {
    Program(Child),
    Service(Inbox),
}

impl Launch {
    /// A gateway with the default settings, which tells nobody of its notices.
    pub fn new(door: Arc<dyn Door>, server: Name, upstream: Upstream) -> Self {
        let gateway = Gateway {
            door,
            server,
            instruction_hash: None,
            message_bytes: MESSAGE_BYTES,
            wait: Duration::from_secs(WAIT_SECONDS.into()),
            notices: Box::new(|_| {}),
            stand_in: None,
        };
        Self { gateway, upstream }
    }

    /// The same for a gate in this process, which finds the server behind the name and its credentials.
    /// With [`Given::Nothing`], only a server that the owner declared can come of it.
    pub fn local(
        mut door: LocalDoor,
        server: Name,
        given: &Given,
        purpose: Purpose,
    ) -> Result<Self, GateError> {
        let upstream = door.gate.upstream(&mut door.binding, &server, given, purpose)?;
        Ok(Self::new(Arc::new(door), server, upstream))
    }

    /// Starts the server, and relays between it and the client. A program's stderr is left as it is,
    /// unless there are secrets to keep out of it.
    pub fn start(
        self,
        input: impl Read + AsFd + Send + 'static,
        output: impl Write + Send + 'static,
    ) -> Result<Running, StartError> {
        let (to_server, from_server, hold) = reach(self.upstream, &self.gateway)?;
        let ((tell, events), (flusher, to_flush)) = (mpsc::channel(), mpsc::channel());
        let ((jobs, to_decide), (checks, to_check)) = (mpsc::sync_channel(QUEUE), mpsc::channel());
        let (probes, to_probe) = mpsc::channel();
        let (wake, woken) = mpsc::sync_channel(1);
        let session = Arc::new(Session {
            gateway: self.gateway,
            client: Mutex::new(Box::new(output)),
            server: Mutex::new(Some(to_server)),
            open: Mutex::default(),
            bridge: Bridge::new(probes).into(),
            listing: Mutex::default(),
            survey: Survey::new(wake).into(),
            unflushed: false.into(),
            flusher,
            peers: Mutex::default(),
            checks,
            checks_due: 0.into(),
            events: tell,
        });
        // While a server that no longer reads holds up the threads below, they cannot see the client go.
        let (client, gone) = (input.as_fd().try_clone_to_owned()?, Arc::downgrade(&session));
        thread::Builder::new().spawn(move || {
            while gone.strong_count() > 0 && !remit_files::has_hung_up(&client) {
                thread::sleep(WATCH);
            }
            gone.upgrade().inspect(|session| session.tell(Event::ClientHungUp));
        })?;
        spawn(&session, move |session| session.read_client(input, &jobs))?;
        spawn(&session, move |session| session.work(&to_decide))?;
        let reads_errors = listen(&session, from_server)?;
        serve(&session, to_check, Session::send_check)?;
        serve(&session, to_probe, Session::probe)?;
        let surveyed = Arc::downgrade(&session);
        thread::Builder::new().spawn(move || survey::keep_watch(&surveyed, &woken))?;
        let flushed = Arc::downgrade(&session);
        thread::Builder::new().spawn(move || {
            for () in to_flush {
                thread::sleep(OUTCOME_DELAY);
                flushed.upgrade().inspect(|session| session.flush());
            }
        })?;
        let watched = Arc::downgrade(&session);
        thread::Builder::new().spawn(move || {
            while watched.upgrade().map(|session| session.announce_regrant()).is_some() {
                thread::sleep(WATCH);
            }
        })?;
        Ok(Running { session, events, hold, reads_errors })
    }
}

fn reach(
    upstream: Upstream,
    gateway: &Gateway,
) -> Result<(ToServer, FromServer, Hold), StartError> {
    let service = |url: &str, credentials| {
        let (outbox, inbox, closer) = remote::connect(url, credentials, gateway)?;
        Ok((ToServer::Service(outbox), FromServer::Service(inbox), Hold::Service(closer)))
    };
    match upstream {
        Upstream::Program(mut command) => {
            if !gateway.door.secrets().is_empty() {
                command.stderr(Stdio::piped());
            }
            let program = command.get_program().display().to_string();
            let (group, mut child) =
                Group::start(command).map_err(|error| StartError::Program(program, error))?;
            let input = child.stdin.take().ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?;
            Ok((ToServer::Program(input), FromServer::Program(child), Hold::Program(group)))
        }
        Upstream::Service(url, courier) => {
            service(&url, courier.map(|courier| Arc::new(remote::Brokered(courier)) as _))
        }
        Upstream::Visited(url, headers) => service(&url, Some(Arc::new(remote::Fixed(headers)))),
    }
}

/// Starts the threads that hear from the server, and says whether one of them reads its stderr.
fn listen(session: &Arc<Session>, server: FromServer) -> io::Result<bool> {
    let mut child = match server {
        FromServer::Program(child) => child,
        FromServer::Service(inbox) => {
            return spawn(session, |session| session.read_service(inbox)).map(|()| false);
        }
    };
    let (output, errors) =
        (child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?, child.stderr.take());
    let reading = errors.map(|errors| spawn(session, |session| session.read_errors(errors)));
    spawn(session, |session| session.read_server(output))?;
    spawn(session, move |session| session.tell(Event::ServerExited(child.wait().ok())))?;
    Ok(reading.transpose()?.is_some())
}

fn spawn(session: &Arc<Session>, work: impl FnOnce(&Session) + Send + 'static) -> io::Result<()> {
    let session = Arc::clone(session);
    thread::Builder::new().spawn(move || work(&session)).map(drop)
}

/// Starts a thread for some errands. It does not keep the session, which holds their sender, alive.
fn serve<T: Send + 'static>(
    session: &Arc<Session>,
    errands: Receiver<T>,
    run: fn(&Session, T),
) -> io::Result<()> {
    let session = Arc::downgrade(session);
    let work = move || {
        errands
            .into_iter()
            .try_for_each(|errand| session.upgrade().map(|session| run(&session, errand)))
    };
    thread::Builder::new().spawn(work).map(drop)
}
