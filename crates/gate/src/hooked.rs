//! Calls that a hook allowed. Each hook is a process of its own, so what one leaves for the next, or
//! for the gateway, is kept here.

use remit_core::{Action, Call, Digest, Facts, Kind, Proposal, Status, Surface, Time};
use serde::{Deserialize, Serialize};

use crate::ledger::Ledger;
use crate::{Decided, Gate, GateError, Held, Identity, Returned};

/// Beyond this many, the oldest is forgotten: its outcome stays unknown, or it pays again.
const QUEUED: usize = 64;

/// Allowed calls that have no outcome yet, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Queue {
    calls: Vec<Queued>,
}

impl Kind for Queue {
    const KIND: &'static str = "hooked-calls";
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Queued {
    entry: u64,
    receipt: Digest,
    ends: Time,
    likeness: Option<Digest>,
}

impl Gate {
    /// See [`remit_store::Store::expect_one_call`]. A custodian's session must be closed in any case.
    pub fn expect_one_call(&self) -> Result<bool, GateError> {
        let ledger = self.shared.lock()?;
        Ok(ledger.store.expect_one_call()? && ledger.key.is_in_memory())
    }

    /// Logs the outcome of the caller's newest call under a hook's key, and returns its entry. An older
    /// one is most likely a call that the host never made.
    pub fn conclude_hooked(
        &self,
        key: Digest,
        status: Status,
        returned: Option<&Returned>,
        identify: impl Fn(Digest) -> Result<Identity, GateError>,
    ) -> Result<u64, GateError> {
        let queue: Queue = self.memo(awaiting(key))?.unwrap_or_default();
        for Queued { entry, receipt, .. } in queue.calls.into_iter().rev() {
            match self.conclude(&identify(receipt)?, entry, status, returned.cloned()) {
                Err(GateError::NotOpen(_)) => {}
                concluded => return concluded,
            }
        }
        Err(GateError::NotAwaited)
    }
}

impl Ledger {
    /// Notes a call that a hook allowed, and gives the queues that its outcome must take it out of.
    pub(crate) fn enqueue_hooked(
        &mut self,
        key: Digest,
        (entry, call): (u64, &Call),
        Decided { held, decision, .. }: &Decided,
        ends: Time,
    ) -> Result<Vec<Digest>, GateError> {
        let receipt = held.anchor.id;
        let mut places = vec![(awaiting(key), Queued { entry, receipt, ends, likeness: None })];
        if decision.is_paid() {
            let likeness = Some(Proposal::likeness(&held.chain, call, &decision.facts));
            let ends = held.now.after(Surface::RELAY_SECONDS);
            places.push((relaying(held, call), Queued { entry, receipt, ends, likeness }));
        }
        let enqueue = |(id, queued)| {
            let mut queue: Queue = self.memo(id)?.unwrap_or_default();
            queue.calls.drain(..queue.calls.len().saturating_sub(QUEUED - 1));
            queue.calls.push(queued);
            self.put_queue(id, &queue).map(|()| id)
        };
        places.into_iter().map(enqueue).collect()
    }

    /// The entry at which a hook had this very call paid for. It is given out once.
    pub(crate) fn take_relayed(
        &mut self,
        held: &Held,
        action: &Action,
        facts: &Facts,
    ) -> Result<Option<u64>, GateError> {
        let Some(call) = action.call() else { return Ok(None) };
        let id = relaying(held, call);
        let Some(Queue { calls }) = self.memo(id)? else { return Ok(None) };
        let likeness = Some(Proposal::likeness(&held.chain, call, facts));
        let same = calls.iter().rfind(|one| one.likeness == likeness && held.now < one.ends);
        same.map(|same| self.dequeue(id, same.entry).map(|()| same.entry)).transpose()
    }

    pub(crate) fn dequeue(&mut self, id: Digest, entry: u64) -> Result<(), GateError> {
        let mut queue: Queue = self.memo(id)?.unwrap_or_default();
        queue.calls.retain(|queued| queued.entry != entry);
        self.put_queue(id, &queue)
    }

    fn put_queue(&mut self, id: Digest, queue: &Queue) -> Result<(), GateError> {
        match queue.calls.last() {
            Some(newest) => self.remember(id, queue, newest.ends),
            None => self.forget::<Queue>(id),
        }
    }
}

fn awaiting(key: Digest) -> Digest {
    Digest::labelled("remit/awaiting/v1", &[&key.0])
}

/// By tool alone, so that a gateway with no hook before it never hashes the arguments.
fn relaying(held: &Held, call: &Call) -> Digest {
    Digest::labelled("remit/relaying/v1", &[&held.anchor.id.0, call.tool().as_bytes()])
}
