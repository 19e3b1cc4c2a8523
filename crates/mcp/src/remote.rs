//! A server at a URL. Unlike one on a pipe, it can fail a single request and go on.

use std::error::Error;
use std::io;
use std::sync::Arc;

use remit_core::{Reason, Status};
use remit_gate::{BrokerError, Courier, GateError};
use remit_upstream::{
    Closer, Credentials, Failure, Headers, Heard, Inbox, Outbox, Remote, protocol,
};
use serde_json::Value;

use crate::open::Awaiting;
use crate::reply::{Caller, Form};
use crate::session::{Event, Session, lock};
use crate::{Gateway, Notice};

pub(crate) struct Brokered(pub(crate) Box<Courier>);

impl Credentials for Brokered {
    fn headers(&self) -> Result<Headers, Box<dyn Error + Send + Sync>> {
        Ok(self.0.headers()?)
    }

    fn refused(&self, headers: &Headers) -> bool {
        self.0.refused(headers)
    }
}

pub(crate) struct Fixed(pub(crate) Headers);

impl Credentials for Fixed {
    fn headers(&self) -> Result<Headers, Box<dyn Error + Send + Sync>> {
        Ok(self.0.clone())
    }

    fn refused(&self, _: &Headers) -> bool {
        false
    }
}

pub(crate) fn connect(
    url: &str,
    credentials: Option<Arc<dyn Credentials>>,
    gateway: &Gateway,
) -> io::Result<(Outbox, Inbox, Closer)> {
    let (door, server) = (Arc::clone(&gateway.door), gateway.server.clone());
    let may_subscribe =
        Arc::new(move || door.outlook(&server, &[]).is_ok_and(|own| own.lapse.is_none()));
    let (url, message_bytes) = (url.parse().map_err(io::Error::other)?, gateway.message_bytes);
    Remote { url, credentials, message_bytes, may_subscribe }.connect()
}

impl Session {
    pub(crate) fn read_service(&self, inbox: Inbox) {
        for heard in inbox {
            match heard {
                Heard::Message(line) => self.hear(line),
                Heard::Unanswered(id, failure) => self.unanswered(&id, &failure),
                Heard::Trouble(problem) => {
                    self.notice(Notice::Dropped(&self.without_secrets(&problem)));
                }
            }
        }
        self.tell(Event::ServerSilent);
        self.tell(Event::ServerExited(None));
    }

    /// Closes a request that the server will not answer.
    pub(crate) fn unanswered(&self, id: &Value, failure: &Failure) {
        let Some(awaiting) = self.answered(id) else { return };
        let (mut problem, reason) = (self.without_secrets(&failure.to_string()), barred(failure));
        match awaiting {
            Awaiting::Call(ticket) => {
                // A refusal is only the server's word, so it does not give an approval back.
                let (status, upshot) = match failure {
                    Failure::Credentials(_) | Failure::NotSent(_) | Failure::Changed => {
                        (Status::NotSent, "The call was not sent.")
                    }
                    Failure::Refused(_) => (Status::Failed, "The call was refused."),
                    Failure::Silent(_) | Failure::Unknown(_) => (
                        Status::Unknown,
                        "The call may or may not have had its effect, so ask the user before repeating it.",
                    ),
                };
                self.outcome(*ticket, status);
                self.flush();
                problem = format!("{problem}. {upshot}");
            }
            Awaiting::Check(check) => {
                self.notice(Notice::Dropped(&format!("the verifying read failed: {problem}")));
                return self.checked(*check, &[]);
            }
            Awaiting::Survey(deliver) => {
                let _ = deliver.send(protocol::failure(id, &problem).to_string().into_bytes());
                matches!(failure, Failure::Changed).then(|| self.tell(Event::ServerExited(None)));
                return;
            }
            Awaiting::Handshake => lock(&self.open).stop_awaiting_handshake(),
            _ => {}
        }
        self.notice(Notice::Unanswered(&problem, reason));
        self.answer(&match reason {
            Some(reason) => {
                Caller { id: id.clone(), form: Form::Error }.refusal(reason, reason.advice())
            }
            None => protocol::failure(id, &problem),
        });
        // Only now, or the session could end before the request had its true outcome and its answer.
        if matches!(failure, Failure::Changed) {
            self.tell(Event::ServerExited(None));
        }
    }

    fn without_secrets(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.gateway.door.secrets().redacted(text.as_bytes())).into()
    }
}

/// Why the gate withheld the credentials, if that is what went wrong.
fn barred(failure: &Failure) -> Option<Reason> {
    let Failure::Credentials(error) = failure else { return None };
    match error.downcast_ref()? {
        GateError::Broker(BrokerError::Barred(reason)) => Some(*reason),
        _ => None,
    }
}
