//! A conversation's three handles, for threads that may wait: the order of messages, and its end.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use remit_web::reqwest::retry;
use serde_json::Value;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::AbortHandle;
use tokio::time::timeout;

use crate::link::{Link, PATIENCE, ended, lock};
use crate::{Failure, Heard, OPEN_REQUESTS, Remote, protocol, tools};

/// Servers often close an idle connection after five seconds. A call that crossed that close would
/// have an unknown outcome.
const IDLE: Duration = Duration::from_secs(4);
/// How long a notification may hold up the next message, and a request its own cancellation.
const ORDER: Duration = Duration::from_secs(2);
/// Messages on their way at once. There is room beside the requests for what they may be waiting on.
const MESSAGES: u32 = OPEN_REQUESTS + 64;

/// The way to the server. Dropping it ends the conversation once the open requests are answered.
pub struct Outbox {
    link: Arc<Link>,
    runtime: Handle,
    /// One permit for each message that may be on its way. It is closed at the end.
    room: Arc<Semaphore>,
    flights: HashMap<String, Flight>,
    /// What the next message must not overtake.
    ahead: Option<Wait>,
    _open: oneshot::Sender<()>,
}

/// All that comes from the server, until the conversation has ended.
pub struct Inbox(tokio::sync::mpsc::Receiver<Heard>);

/// Owns the conversation. Dropping it closes every connection, without a word to the server.
pub struct Closer {
    link: Arc<Link>,
    runtime: Option<Runtime>,
}

/// A request that was sent.
struct Flight {
    task: AbortHandle,
    is_modern: bool,
    is_lasting: bool,
    arrival: Wait,
}

/// Lasts until its sender is dropped, or at most until a deadline.
struct Wait(mpsc::Receiver<()>, Instant);

impl Remote {
    /// Makes ready to talk. Nothing is sent until the first message.
    pub fn connect(self) -> io::Result<(Outbox, Inbox, Closer)> {
        let client = remit_web::client(&self.url).retry(retry::never()).pool_idle_timeout(IDLE);
        let client = client.build().map_err(io::Error::other)?;
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (heard, inbox) = tokio::sync::mpsc::channel(2);
        let link = Arc::new(Link {
            remote: self,
            client,
            heard,
            session: Mutex::default(),
            tools: Mutex::default(),
            buffered: 0.into(),
            stop: Default::default(),
        });
        let (room, (open, closed)) =
            (Arc::new(Semaphore::new(MESSAGES as usize)), oneshot::channel());
        let outbox = Outbox {
            link: Arc::clone(&link),
            runtime: runtime.handle().clone(),
            room: Arc::clone(&room),
            flights: HashMap::new(),
            ahead: None,
            _open: open,
        };
        let (ending, (deliver, delivered)) = (Arc::clone(&link), tokio::sync::mpsc::channel(1));
        runtime.spawn(forward(inbox, deliver, async move {
            let answered = async {
                let _ = closed.await;
                room.acquire_many(MESSAGES).await.map(drop)
            };
            tokio::select! { _ = answered => {}, () = ending.stop.notified() => {} }
            room.close();
            ending.leave().await;
        }));
        Ok((outbox, Inbox(delivered), Closer { link, runtime: Some(runtime) }))
    }
}

/// Hands on what is heard until the conversation is over. Tasks that still run then go unheard.
async fn forward(
    mut heard: tokio::sync::mpsc::Receiver<Heard>,
    inbox: tokio::sync::mpsc::Sender<Heard>,
    over: impl Future<Output = ()> + Send + 'static,
) {
    let mut over = tokio::spawn(over);
    loop {
        let next = tokio::select! { biased; next = heard.recv() => next, _ = &mut over => None };
        let Some(next) = next else { return };
        let _ = inbox.send(next).await;
    }
}

impl Outbox {
    /// Does all that may take time before a message can leave: it waits its turn, renews a lost session,
    /// learns a tool's marks and gets a token. A call's arguments need not be there yet.
    pub fn prepare(&mut self, message: &Value) -> Result<(), Failure> {
        self.await_turn(message)?;
        self.link.credentials_now().map(drop)
    }

    /// Starts a message on its way. After an error it has not left. Otherwise a request ends in its
    /// answer or in [`Heard::Unanswered`], unless it is cancelled or the conversation ends first.
    pub fn send(&mut self, message: &Value) -> Result<(), Failure> {
        match message.get("method") {
            Some(method) if method == "notifications/cancelled" => self.cancel(message),
            Some(_) => self.await_turn(message).and_then(|()| self.start(message)),
            // An answer waits for nothing, since the server may need it before it gives its own.
            None => {
                let answer = lock(&self.link.session).renewals.for_server(message);
                answer.map_or(Ok(()), |answer| self.start(&answer))
            }
        }
    }

    fn await_turn(&mut self, message: &Value) -> Result<(), Failure> {
        let method = message.get("method").unwrap_or(&Value::Null);
        self.ahead.take().into_iter().for_each(Wait::end);
        let link = Arc::clone(&self.link);
        if tools::modern_version(message).is_none() {
            let is_lost = method != "initialize" && lock(&link.session).is_lost();
            return if is_lost { self.first(async move { link.renew().await }) } else { Ok(()) };
        }
        let unknown = tools::called(message).filter(|tool| !lock(&link.tools).knows(tool));
        let Some(tool) = unknown.map(String::from) else { return Ok(()) };
        let meta = message.pointer("/params/_meta").cloned().unwrap_or_default();
        self.first(async move { link.look_up(&tool, meta).await })
    }

    /// Runs what must precede a message. However that fails, the message itself has not left.
    fn first(
        &self,
        work: impl Future<Output = Result<(), Failure>> + Send + 'static,
    ) -> Result<(), Failure> {
        let (done, result) = mpsc::channel();
        self.runtime.spawn(async move {
            done.send(timeout(PATIENCE, work).await.unwrap_or(Err(Failure::Silent(PATIENCE))))
                .is_ok()
        });
        result.recv().unwrap_or(Err(ended())).map_err(|failure| match failure {
            Failure::Refused(problem) | Failure::Unknown(problem) => Failure::NotSent(problem),
            Failure::Silent(_) => Failure::NotSent(failure.to_string()),
            unsent @ (Failure::Credentials(_) | Failure::NotSent(_) | Failure::Changed) => unsent,
        })
    }

    fn start(&mut self, message: &Value) -> Result<(), Failure> {
        let link = Arc::clone(&self.link);
        let mut post = link.post(message, link.credentials_now()?)?;
        self.flights.retain(|_, flight| !flight.task.is_finished());
        let is_full = post.id.is_some() && self.flights.len() >= OPEN_REQUESTS as usize;
        let permit = Arc::clone(&self.room).try_acquire_owned().ok().filter(|_| !is_full);
        let permit = permit.ok_or_else(|| match self.room.is_closed() {
            true => ended(),
            false => {
                Failure::NotSent(format!("{OPEN_REQUESTS} requests to the server are already open"))
            }
        })?;
        let ((arriving, arrival), (running, finish)) = (mpsc::channel(), mpsc::channel());
        post.arriving = Some(arriving);
        let Some(id) = post.id.clone() else {
            self.ahead.get_or_insert(Wait(finish, Instant::now() + ORDER));
            self.runtime.spawn(async move {
                let delivered = link.deliver(post).await;
                drop(running);
                if let Err(failure) = delivered {
                    link.tell(Heard::Trouble(format!(
                        "a message may not have reached the server: {failure}"
                    )))
                    .await;
                }
                drop(permit);
            });
            return Ok(());
        };
        let is_greeting = post.method == "initialize";
        if is_greeting {
            lock(&link.session).renewals.forget();
            self.ahead = Some(Wait(finish, Instant::now() + PATIENCE));
        }
        let (key, is_modern, is_lasting) = (key(&id), post.is_modern, post.is_lasting());
        let task = self.runtime.spawn(async move {
            let answer = link.request(post).await;
            drop(running);
            if matches!(answer, Err(Failure::Silent(_))) && !is_modern && !is_greeting {
                // The client is about to hear of the silence, so a failure here adds nothing.
                let _ = link.notify(&protocol::cancellation(&id)).await;
            }
            link.tell(answer.map_or_else(|failure| Heard::Unanswered(id, failure), Heard::Message))
                .await;
            drop(permit);
        });
        let arrival = Wait(arrival, Instant::now() + ORDER);
        self.flights
            .insert(key, Flight { task: task.abort_handle(), is_modern, is_lasting, arrival });
        Ok(())
    }

    /// The modern era cancels by closing the stream, which in the legacy era means nothing.
    fn cancel(&mut self, message: &Value) -> Result<(), Failure> {
        let flight =
            message.pointer("/params/requestId").and_then(|id| self.flights.remove(&key(id)));
        let Some(Flight { task, is_modern, arrival, .. }) = flight else { return Ok(()) };
        if is_modern {
            task.abort();
            return Ok(());
        }
        arrival.end();
        task.abort();
        self.start(message)
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.flights
            .values()
            .filter(|flight| flight.is_lasting)
            .for_each(|flight| flight.task.abort());
    }
}

impl Wait {
    fn end(self) {
        let _ = self.0.recv_timeout(self.1.saturating_duration_since(Instant::now()));
    }
}

fn key(id: &Value) -> String {
    id.as_f64().filter(|_| id.is_f64()).map_or_else(|| id.to_string(), |id| id.to_string())
}

impl Iterator for Inbox {
    type Item = Heard;

    fn next(&mut self) -> Option<Heard> {
        self.0.blocking_recv()
    }
}

impl Closer {
    /// Ends the session without waiting for open requests.
    pub fn close(&self) {
        self.link.stop.notify_one();
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
