//! From the server to the client. Only the outer members of a message are parsed, and its bytes go on
//! as they came.

use std::io::{BufReader, Read};

use remit_core::json::{self, Bounds};
use remit_core::{Digest, Status};
use remit_gate::{Awaited, Ticket};
use remit_upstream::protocol::{Shallow, failure, meta};
use serde_json::Value;

use crate::calls::PROGRESS_CEILING;
use crate::frame::{self, Frame, Skimmed};
use crate::inbound::state_digest;
use crate::open::Awaiting;
use crate::session::{Event, Session, lock};
use crate::{Notice, listing};

const ERROR_LINE_BYTES: usize = 1 << 20;

/// The digest of a task's id, by which the gateway knows it.
pub(crate) fn task_key(task: &Shallow<'_>) -> Option<Digest> {
    task.get::<String>("taskId").map(|id| Digest::of(id.as_bytes()))
}

impl Session {
    pub(crate) fn read_server(&self, server: impl Read) {
        let (mut server, limit) =
            (BufReader::with_capacity(64 << 10, server), self.gateway.message_bytes);
        while let Some(frame) = frame::next(&mut server, limit) {
            match frame {
                Frame::Line(line) => self.hear(line),
                Frame::TooLong(skimmed) => {
                    let problem = format!(
                        "the server's message is over {} MiB; `--max-message-mib` raises the limit",
                        limit >> 20
                    );
                    self.notice(Notice::Dropped(&problem));
                    self.lost(skimmed, &problem);
                }
            }
        }
        self.tell(Event::ServerSilent);
    }

    pub(crate) fn hear(&self, line: Vec<u8>) {
        self.redacted(line).into_iter().for_each(|line| self.relay(line));
    }

    /// Passes on the server's stderr, which is read only if there are secrets to keep out of it.
    pub(crate) fn read_errors(&self, errors: impl Read) {
        let mut errors = BufReader::new(errors);
        while let Some(frame) = frame::next(&mut errors, ERROR_LINE_BYTES) {
            match frame {
                Frame::Line(line) => {
                    self.notice(Notice::Stderr(&self.gateway.door.secrets().redacted_line(&line)))
                }
                Frame::TooLong(_) => self.notice(Notice::Dropped(
                    "a line of the server's stderr was too long to redact",
                )),
            }
        }
        self.tell(Event::ErrorsRead);
    }

    /// A line without any secret. JSON is redacted value by value, so that it stays JSON.
    fn redacted(&self, line: Vec<u8>) -> Option<Vec<u8>> {
        let secrets = self.gateway.door.secrets();
        if !secrets.appear_in(&line) {
            return Some(line);
        }
        let Ok(mut message) = json::parse(&line, Bounds::RECORD) else {
            return Some(secrets.redacted(&line));
        };
        secrets.redact(&mut message);
        serde_json::to_vec(&message).ok()
    }

    fn relay(&self, line: Vec<u8>) {
        let Some(message) = Shallow::read(&line) else {
            self.printed(&line);
            return self
                .lost(frame::skim(line.as_slice()), "the server's answer is not valid JSON");
        };
        let has = |key| message.raw(key).is_some();
        if message.get::<String>("jsonrpc").as_deref() != Some("2.0")
            || !["method", "result", "error"].into_iter().any(has)
        {
            return self.printed(&line);
        }
        if let Some(method) = message.get::<String>("method") {
            if method.starts_with("notifications/tasks") {
                let task = message.object("params").unwrap_or_default();
                self.task_news(&task);
                if !self.may_show(self.task_of(&task), &task) {
                    return;
                }
            }
            if method == "notifications/tools/list_changed" {
                lock(&self.survey).note_change();
            }
            if method == "notifications/cancelled"
                && let (Some(id), mut open) =
                    (message.at(&["params", "requestId"]), lock(&self.open))
                && matches!(open.get(&id), Some(Awaiting::Subscription))
            {
                open.finish(&id);
            }
            let behind = |note: Shallow<'_>| {
                note.get("progress").is_some_and(|progress: f64| progress < PROGRESS_CEILING)
                    && note
                        .get("progressToken")
                        .is_some_and(|token| lock(&self.open).has_progressed(&token))
            };
            if method == "notifications/progress" && message.object("params").is_some_and(behind) {
                return;
            }
            return self.to_client(line);
        }
        let (id, result) =
            (message.get::<Value>("id").unwrap_or_default(), message.object("result"));
        let mut may_show = true;
        match (self.answered(&id), result.as_ref()) {
            (Some(Awaiting::Call(ticket)), result) => {
                let (is_awaited, of) = (ticket.is_awaited(), ticket.result());
                self.call_ended(*ticket, result);
                may_show = self.may_show(of, &message);
                is_awaited.then(|| self.flush());
            }
            (Some(Awaiting::Check(check)), _) => return self.checked(*check, &line),
            (Some(Awaiting::Survey(deliver)), _) => return drop(deliver.send(line)),
            (Some(Awaiting::Handshake), result) => {
                lock(&self.listing).greet(result.unwrap_or(&Shallow::default()));
                self.greeted(result.and_then(|result| result.object("serverInfo")));
                lock(&self.open).stop_awaiting_handshake();
            }
            (Some(Awaiting::Discovery), Some(result)) => {
                let is_bridged = lock(&self.bridge).is_probing();
                is_bridged.then(|| lock(&self.listing).greet(result));
                is_bridged.then(|| lock(&self.survey).begin());
                self.greeted(result.object("_meta").and_then(|own| own.object(meta::SERVER)));
            }
            (Some(Awaiting::TaskStatus), Some(result)) => {
                self.task_news(result);
                may_show = self.may_show(self.task_of(result), result);
            }
            (Some(Awaiting::TaskResult(task)), result) => {
                self.task_ended(task, status(result));
                let of = lock(&self.open).result_of(task);
                may_show = self.may_show(of, &message);
            }
            (Some(Awaiting::Tools), Some(result)) if result.raw("tools").is_some() => {
                return self.to_client(self.filtered(&id, &message, result));
            }
            // Its request was cancelled, so nothing would filter or scan it.
            (None, result) if result.is_some() || !id.is_null() => return,
            _ => {}
        }
        if !may_show {
            let problem = "the call was made, but the gate could not log what its result holds, so the result is withheld. Do not repeat the call; tell the user";
            return self.answer(&failure(&id, problem));
        }
        let changed = result.and_then(|result| {
            self.own_tasks(&message, &result).or_else(|| listing::private(&message, &result))
        });
        self.to_client(changed.unwrap_or(line));
    }

    fn task_of(&self, task: &Shallow<'_>) -> Option<Awaited> {
        lock(&self.open).result_of(task_key(task)?)
    }

    /// Has the gate read a result or an error first, so that the agent's next call is decided in its light.
    fn may_show(&self, of: Option<Awaited>, holder: &Shallow<'_>) -> bool {
        let Some(of) = of else { return true };
        let mut parts = ["result", "error"].into_iter().filter_map(|key| holder.raw(key));
        let read = parts.try_for_each(|part| self.gateway.door.read_result(&of, part.as_bytes()));
        read.inspect_err(|error| self.notice(Notice::Unrecorded(error))).is_ok()
    }

    fn printed(&self, line: &[u8]) {
        self.notice(Notice::Printed(&self.gateway.door.secrets().redacted_line(line)));
    }

    fn greeted(&self, info: Option<Shallow<'_>>) {
        if let Some(version) = info.and_then(|info| info.get("version")) {
            lock(&self.peers).server_version = Some(version);
        }
    }

    /// Closes a request that the server has been sent. It cannot answer one that the gate still holds.
    pub(crate) fn answered(&self, id: &Value) -> Option<Awaiting> {
        let mut open = lock(&self.open);
        let held = matches!(open.get(id)?, Awaiting::Decision | Awaiting::Cancelled);
        if held { None } else { open.finish(id) }
    }

    fn lost(&self, skimmed: Skimmed, problem: &str) {
        let Some(id) = skimmed.id.filter(|_| skimmed.is_response) else { return };
        let Some(awaiting) = self.answered(&id) else { return };
        match awaiting {
            Awaiting::Call(ticket) => self.outcome(*ticket, Status::Unknown),
            Awaiting::Check(check) => return self.checked(*check, &[]),
            Awaiting::Survey(_) => return,
            _ => {}
        }
        self.answer(&failure(&id, problem));
    }

    fn call_ended(&self, mut ticket: Ticket, result: Option<&Shallow<'_>>) {
        let Some(result) = result else { return self.outcome(ticket, Status::Failed) };
        let kind = result.get::<String>("resultType");
        if kind.as_deref() == Some("input_required") {
            // Its repeat brings a check of its own.
            ticket.take_check().inspect(|_| self.check_done());
            // This one is logged before the client hears of it, since the repeat may come at once.
            return match self.gateway.door.suspend(ticket) {
                Ok(Some(call)) => {
                    lock(&self.open).suspend(
                        state_digest(result.get::<String>("requestState").as_deref()),
                        call,
                    );
                }
                Ok(None) => {}
                Err(error) => self.notice(Notice::Unrecorded(&error)),
            };
        }
        let legacy = result.object("task");
        let task = legacy.as_ref().or((kind.as_deref() == Some("task")).then_some(result));
        let Some((task, id)) = task.and_then(|task| Some((task, task_key(task)?))) else {
            return self.outcome(ticket, status(Some(result)));
        };
        let forgotten = lock(&self.open).start_task(id, ticket);
        forgotten.into_iter().for_each(|ticket| self.outcome(ticket, Status::Unknown));
        self.task_news(task);
    }

    fn task_news(&self, task: &Shallow<'_>) {
        let status = match task.get::<String>("status").as_deref() {
            // In the modern era, a tool's own error still completes its task.
            Some("completed") => status(Some(&task.object("result").unwrap_or_default())),
            Some("failed") => Status::Failed,
            Some("cancelled") => Status::Unknown,
            _ => return,
        };
        task_key(task).into_iter().for_each(|id| self.task_ended(id, status));
    }

    fn task_ended(&self, task: Digest, status: Status) {
        let ticket = lock(&self.open).finish_task(task);
        ticket.into_iter().for_each(|ticket| self.outcome(ticket, status));
    }
}

fn status(result: Option<&Shallow<'_>>) -> Status {
    if result.is_some_and(|result| result.get("isError") != Some(true)) {
        Status::Succeeded
    } else {
        Status::Failed
    }
}
