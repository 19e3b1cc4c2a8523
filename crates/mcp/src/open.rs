//! What the gateway is waiting for: answers, tasks, and repeats of calls that stopped for input.

use std::collections::{HashMap, VecDeque};

use remit_core::{Digest, canonical};
use remit_gate::{Awaited, Check, Suspended, Ticket};
use serde_json::Value;

use crate::OPEN_REQUESTS;
use crate::elicit::Choice;

#[derive(Debug, Default)]
pub(crate) struct Open {
    /// By canonical id, in which 1 and 1.0 meet and "1" stays apart.
    requests: HashMap<String, (Value, Awaiting)>,
    /// The latest ids that were cancelled after they were sent. Their answers may still come.
    abandoned: VecDeque<String>,
    tasks: VecDeque<(Digest, Ticket)>,
    /// The latest tasks that calls through this gateway began, ended or not.
    begun: VecDeque<(Digest, Option<Awaited>)>,
    suspended: VecDeque<(Digest, Suspended)>,
    /// The tokens under which the gateway has sent progress of its own.
    progressed: VecDeque<Value>,
    /// Whether a legacy client declared URL elicitation.
    pub(crate) takes_links: bool,
    /// The links offered for calls that are held, with each one's answer once it has come.
    offers: HashMap<String, Option<Choice>>,
    /// Whether calls should wait for the answer to `initialize`.
    handshaking: bool,
    closed: bool,
}

/// What a client's request is waiting for.
#[derive(Debug)]
pub(crate) enum Awaiting {
    /// The gate's decision.
    Decision,
    /// The same, but its caller has cancelled. The id stays taken until the gate is done with it.
    Cancelled,
    /// The tool's answer.
    Call(Box<Ticket>),
    /// The server's capabilities and version, in the legacy era.
    Handshake,
    /// The same, in the modern one.
    Discovery,
    /// What the gateway's own read shows.
    Check(Box<Check>),
    /// The result of the task whose id has this digest.
    TaskResult(Digest),
    /// News of a task.
    TaskStatus,
    /// A page of tools.
    Tools,
    /// A page of tools that the gateway asked for itself.
    Survey(std::sync::mpsc::Sender<Vec<u8>>),
    /// The end of a subscription, which a server may also cancel.
    Subscription,
    /// Anything else.
    Other,
}

impl Open {
    pub(crate) fn start(&mut self, id: &Value, awaiting: Awaiting) -> Result<(), String> {
        let key = canonical::to_string(id);
        if self.closed {
            Err("the server has ended".into())
        } else if self.requests.contains_key(&key) {
            // Its answer would be taken for the other request's, and logged as that one's outcome.
            Err("another request with this id is still open".into())
        } else if self.abandoned.contains(&key) {
            Err("a request with this id was cancelled, and may still be answered".into())
        } else if self.requests.len() >= OPEN_REQUESTS {
            Err(format!("{OPEN_REQUESTS} requests are already open"))
        } else {
            self.handshaking |= matches!(awaiting, Awaiting::Handshake);
            self.requests.insert(key, (id.clone(), awaiting));
            Ok(())
        }
    }

    pub(crate) fn get(&mut self, id: &Value) -> Option<&mut Awaiting> {
        self.requests.get_mut(&canonical::to_string(id)).map(|(_, awaiting)| awaiting)
    }

    pub(crate) fn finish(&mut self, id: &Value) -> Option<Awaiting> {
        self.requests.remove(&canonical::to_string(id)).map(|(_, awaiting)| awaiting)
    }

    /// Closes a request that the server has been sent, and keeps its id from being used again.
    pub(crate) fn abandon(&mut self, id: &Value) -> Option<Awaiting> {
        let (key, (_, awaiting)) = self.requests.remove_entry(&canonical::to_string(id))?;
        self.abandoned.push_front(key);
        self.abandoned.truncate(OPEN_REQUESTS);
        Some(awaiting)
    }

    pub(crate) fn awaits_handshake(&self) -> bool {
        self.handshaking && !self.closed
    }

    pub(crate) fn stop_awaiting_handshake(&mut self) {
        self.handshaking = false;
    }

    pub(crate) fn note_progress(&mut self, token: &Value) {
        if !self.progressed.contains(token) {
            self.progressed.push_front(token.clone());
            self.progressed.truncate(OPEN_REQUESTS);
        }
    }

    pub(crate) fn has_progressed(&self, token: &Value) -> bool {
        self.progressed.contains(token)
    }

    /// Says whether the client takes links at all.
    pub(crate) fn start_offer(&mut self, id: &str) -> bool {
        self.offers.extend(self.takes_links.then(|| (id.into(), None)));
        self.takes_links
    }

    pub(crate) fn choice(&mut self, id: &str) -> Option<&mut Option<Choice>> {
        self.offers.get_mut(id)
    }

    pub(crate) fn finish_offer(&mut self, id: &str) -> Option<Choice> {
        self.offers.remove(id).flatten()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.requests.is_empty()
    }

    /// Remembers a task, and gives back the oldest if there is no room for it.
    pub(crate) fn start_task(&mut self, task: Digest, ticket: Ticket) -> Option<Ticket> {
        self.begun.push_front((task, ticket.result()));
        self.begun.truncate(OPEN_REQUESTS);
        self.tasks.push_back((task, ticket));
        (self.tasks.len() > OPEN_REQUESTS)
            .then(|| self.tasks.pop_front())
            .flatten()
            .map(|(_, ticket)| ticket)
    }

    pub(crate) fn has_begun(&self, task: Digest) -> bool {
        self.begun.iter().any(|(id, _)| *id == task)
    }

    /// The call that began a task. Its result can be fetched after its outcome is known, and again.
    pub(crate) fn result_of(&self, task: Digest) -> Option<Awaited> {
        self.begun.iter().find(|(id, _)| *id == task)?.1.clone()
    }

    pub(crate) fn finish_task(&mut self, task: Digest) -> Option<Ticket> {
        let position = self.tasks.iter().position(|(id, _)| *id == task)?;
        self.tasks.remove(position).map(|(_, ticket)| ticket)
    }

    /// Remembers a call by the state that its repeat will bring. One that is forgotten pays again.
    pub(crate) fn suspend(&mut self, state: Digest, call: Suspended) {
        self.suspended.push_front((state, call));
        self.suspended.truncate(OPEN_REQUESTS);
    }

    pub(crate) fn resume(&mut self, state: Digest, action: Digest) -> Option<Suspended> {
        let position = self
            .suspended
            .iter()
            .position(|(kept, call)| (*kept, call.action()) == (state, action))?;
        self.suspended.remove(position).map(|(_, call)| call)
    }

    /// Takes no more requests. Gives the ids that still want an answer, and every unreported call.
    pub(crate) fn close(&mut self) -> (Vec<Value>, Vec<Ticket>) {
        self.closed = true;
        let (mut ids, mut tickets) =
            (Vec::new(), Vec::from_iter(self.tasks.drain(..).map(|(_, ticket)| ticket)));
        for (id, awaiting) in std::mem::take(&mut self.requests).into_values() {
            ids.extend(
                (!matches!(
                    awaiting,
                    Awaiting::Cancelled | Awaiting::Check(_) | Awaiting::Survey(_)
                ))
                .then_some(id),
            );
            if let Awaiting::Call(ticket) = awaiting {
                tickets.push(*ticket);
            }
        }
        (ids, tickets)
    }
}
