//! From the client to the server.
//!
//! One thread reads and another waits on the gate, so that a cancellation, or an answer that the
//! server needs, never queues behind the disk.

use std::io::{BufReader, Read};
use std::sync::mpsc::SyncSender;

use remit_core::{Digest, Reason, Status, Unreadable};
use remit_upstream::protocol::{failure, meta};
use serde_json::Value;

use crate::calls::Job;
use crate::inbound::{self, Inbound};
use crate::open::Awaiting;
use crate::reply::{Caller, Form};
use crate::session::{Session, lock};
use crate::{Notice, elicit, frame};

impl Session {
    pub(crate) fn read_client(&self, client: impl Read, jobs: &SyncSender<Job>) {
        let (mut client, limit) =
            (BufReader::with_capacity(64 << 10, client), self.gateway.message_bytes);
        let frames = std::iter::from_fn(|| frame::next(&mut client, limit));
        let last = std::iter::once_with(|| self.unbridged());
        for frame in frames.map(|frame| self.bridged(frame)).chain(last).flatten() {
            let job = self.route(inbound::sort(frame, &self.gateway.server, limit));
            if job.is_some_and(|job| jobs.send(job).is_err()) {
                break;
            }
        }
    }

    /// Sends the bridge's `server/discover`.
    pub(crate) fn probe(&self, message: Value) {
        let id = message.get("id").cloned().unwrap_or_default();
        self.request(&Caller { id, form: Form::Error }, message, false);
    }

    fn route(&self, inbound: Inbound) -> Option<Job> {
        match inbound {
            Inbound::Passing(message) => {
                let is_greeted =
                    message.get("method").is_some_and(|own| own == "notifications/initialized");
                (self.to_server(message) && is_greeted).then(|| lock(&self.survey).begin());
            }
            Inbound::Chosen(id, choice) => {
                if let Some(awaited) = lock(&self.open).choice(&id) {
                    awaited.get_or_insert(choice);
                }
            }
            Inbound::Cancel(id, message) => self.cancel(&id, message),
            Inbound::Request { caller, message, needs_receipt } => {
                self.request(&caller, message, needs_receipt)
            }
            Inbound::Call(caller, action, envelope) => {
                self.note_era(envelope.message());
                return Some(match lock(&self.open).start(&caller.id, Awaiting::Decision) {
                    Ok(()) => Job::Call(caller, action, envelope),
                    Err(problem) => Job::Refuse(Unreadable::new(&problem), vec![caller]),
                });
            }
            Inbound::Unreadable(problem, callers) => return Some(Job::Refuse(problem, callers)),
            Inbound::BadAnswer(problem, id) => {
                self.to_server(failure(
                    &id,
                    &format!("the client's answer was dropped: {}", problem.problem()),
                ));
                return Some(Job::Refuse(problem, Vec::new()));
            }
        }
        None
    }

    pub(crate) fn cancel(&self, id: &Value, message: Value) {
        let mut open = lock(&self.open);
        if let Some(held @ (Awaiting::Decision | Awaiting::Cancelled)) = open.get(id) {
            *held = Awaiting::Cancelled;
            return;
        }
        // No answer need come now, and the server may have acted already.
        if let Some(Awaiting::Call(ticket)) = open.abandon(id) {
            self.outcome(*ticket, Status::Unknown);
        }
        drop(open);
        self.to_server(message);
    }

    fn request(&self, caller: &Caller, message: Value, needs_receipt: bool) {
        if let Some(reason) = needs_receipt.then(|| self.lapse()).flatten() {
            return self.answer(&caller.refusal(reason, reason.advice()));
        }
        self.note_era(&message);
        lock(&self.bridge).note(&message);
        let task = message
            .pointer("/params/taskId")
            .and_then(Value::as_str)
            .map(|task| Digest::of(task.as_bytes()));
        let awaiting = match (message.get("method").and_then(Value::as_str), task) {
            (Some("initialize"), _) => {
                let capabilities = message.pointer("/params/capabilities");
                lock(&self.open).takes_links = elicit::takes_links(capabilities);
                // A client that probed for the modern era has fallen back.
                lock(&self.peers).modern_version = None;
                Awaiting::Handshake
            }
            (Some("server/discover"), _) => Awaiting::Discovery,
            (Some("tools/list"), _) => Awaiting::Tools,
            (Some("tasks/result"), Some(task)) => Awaiting::TaskResult(task),
            (Some("tasks/get" | "tasks/cancel"), _) => Awaiting::TaskStatus,
            (Some("subscriptions/listen"), _) => Awaiting::Subscription,
            _ => Awaiting::Other,
        };
        let started = lock(&self.open).start(&caller.id, awaiting);
        match started {
            Ok(()) => drop(self.to_server(message)),
            Err(problem) => self.answer(
                &caller.refusal(Reason::MalformedCall, &format!("The problem: {problem}.")),
            ),
        }
    }

    fn note_era(&self, request: &Value) {
        if let Some(version) = meta::of(request, meta::VERSION) {
            lock(&self.peers).modern_version = Some(version.clone());
        }
    }

    fn lapse(&self) -> Option<Reason> {
        match self.gateway.door.outlook(&self.gateway.server, &[]) {
            Ok(outlook) => outlook.lapse,
            Err(error) => {
                self.notice(Notice::Undecided(&error));
                Some(Reason::GateUnavailable)
            }
        }
    }
}
