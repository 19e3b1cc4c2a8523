//! What one tenant's part of the log amounts to: its policy, its receipts and their requests.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::sync::Arc;

use remit_core::{
    Action, Chain, Charge, CompiledPolicy, CompiledReceipt, Digest, Facts, History, Link, Proposal,
    Reason, Record, Request, Standing, Time,
};
use remit_store::{Anchor, Entry, Order};
use remit_tlog::{Checkpoint, Stream, check_inclusion, prove_inclusion};

use crate::error::damaged;
use crate::history::{Logged, paged};
use crate::ledger::Ledger;
use crate::{GateError, ReceiptRef};

/// A receipt as the log has it at one moment.
#[derive(Clone, Debug)]
pub struct Held {
    /// The policy in force.
    pub policy: Arc<CompiledPolicy>,
    /// The receipt and its ancestors.
    pub chain: Chain,
    /// Its entries.
    pub anchor: Anchor,
    /// The moment.
    pub now: Time,
}

impl Held {
    /// The receipt itself.
    pub fn receipt(&self) -> &CompiledReceipt {
        self.chain.leaf()
    }

    /// Why it allows nothing, if that is so.
    pub fn lapse(&self) -> Option<Reason> {
        self.chain.lapse(&self.policy, self.now)
    }

    /// Its state in one word.
    pub fn status(&self) -> &'static str {
        match self.lapse() {
            None => "active",
            Some(Reason::ReceiptExpired) => "expired",
            Some(Reason::ReceiptNotYetValid) => "scheduled",
            Some(Reason::UntrustedSigner | Reason::UntrustedAgent) => "untrusted",
            Some(_) => "revoked",
        }
    }

    pub(crate) fn stream(&self) -> Stream {
        Stream::Receipt(self.anchor.root)
    }
}

impl Ledger {
    pub(crate) fn policies(&self) -> Stream {
        Stream::of_tenant(self.tenant.as_ref())
    }

    /// A receipt, and all else that a decision under it takes from the log.
    pub(crate) fn held(&mut self, reference: &ReceiptRef) -> Result<Held, GateError> {
        let (anchor, policy) = (self.anchor(reference)?, self.policy()?);
        let mut chain = Chain::of(anchor.id, |id| {
            let anchor = if id == anchor.id { &anchor } else { &self.anchor(&id.into())? };
            let mut standing = self.spending(id)?.clone();
            standing.revoked = anchor.revoked;
            let receipt = self.receipt(anchor)?;
            standing.model = self.model_standing(&receipt)?;
            standing.confirmed = self.confirmed(&receipt, &policy)?;
            Ok::<_, GateError>(Link { receipt, standing })
        })?;
        if chain.enclave().is_some() {
            chain.set_launch(self.launch(anchor.root, anchor.id)?);
        }
        if chain.is_watched() {
            chain.set_session(Some(self.session(chain.root())?));
        }
        Ok(Held { policy, chain, anchor, now: self.now() })
    }

    fn anchor(&mut self, reference: &ReceiptRef) -> Result<Anchor, GateError> {
        if let Some(anchor) = self.cache.anchors.get(reference) {
            return Ok(anchor.clone());
        }
        // A root's name wins over an id that happens to start the same way. A child's does not, or an
        // agent could name one after its parent's id, and have it revoked in the parent's place.
        let mut found = self.by_name(reference)?;
        let is_root = found.iter().any(|anchor| anchor.root == anchor.id);
        if let (false, Some(prefix)) = (is_root, &reference.prefix) {
            let by_id = self.store.starting_with(self.tenant.as_ref(), prefix)?;
            // `revoke` takes a request's id in the same place.
            let requests = || self.store.requests_starting_with(self.tenant.as_ref(), prefix);
            if found.is_empty() || !by_id.is_empty() || !requests()?.is_empty() {
                found = by_id;
            }
        }
        match (found.pop(), found.is_empty()) {
            (Some(anchor), true) => {
                // A caller who found it by its name usually asks next by its id.
                self.cache.anchors.insert(anchor.id.into(), anchor.clone());
                Ok(self.cache.anchors.entry(reference.clone()).or_insert(anchor).clone())
            }
            (Some(_), false) => Err(GateError::Ambiguous(reference.clone())),
            (None, _) => Err(GateError::Unknown(reference.clone())),
        }
    }

    /// Each signer's newest root of that name. A child has the name only if no root ever had it, and
    /// then keeps it for as long as it is in force.
    fn by_name(&mut self, reference: &ReceiptRef) -> Result<Vec<Anchor>, GateError> {
        let Some(name) = &reference.name else { return Ok(Vec::new()) };
        let mut named = self.store.named(self.tenant.as_ref(), name)?;
        named.retain(|anchor| {
            reference.signer.as_ref().is_none_or(|signer| *signer == anchor.signer)
        });
        let (roots, mut children): (Vec<Anchor>, Vec<Anchor>) =
            named.into_iter().partition(|anchor| anchor.root == anchor.id);
        if !roots.is_empty() {
            let newest: std::collections::BTreeMap<_, _> =
                roots.into_iter().map(|root| (root.signer.clone(), root)).collect();
            return Ok(newest.into_values().collect());
        }
        for child in &children {
            if self.held(&child.id.into())?.lapse().is_none() {
                return Ok(vec![child.clone()]);
            }
        }
        Ok(children.pop().into_iter().collect())
    }

    pub(crate) fn put_anchor(
        &mut self,
        anchor: &Anchor,
        receipt: Arc<CompiledReceipt>,
    ) -> Result<(), GateError> {
        self.cache.anchors.clear();
        // A call in the same transaction could not yet read the receipt from the store.
        self.compiled.insert(anchor.id, receipt);
        Ok(self.store.put_anchor(self.tenant.as_ref(), anchor)?)
    }

    pub(crate) fn charge(&mut self, chain: &Chain, charge: &Charge) -> Result<(), GateError> {
        let receipt = chain
            .links()
            .get(charge.link)
            .ok_or_else(|| damaged("a charge has no receipt"))?
            .receipt
            .id();
        let sum = self.spending(receipt)?.charge(charge);
        Ok(self.store.put_spent(receipt, &charge.budget, &sum)?)
    }

    pub(crate) fn history(
        &mut self,
        held: &Held,
        action: &Action,
        facts: &Facts,
    ) -> Result<History, GateError> {
        let Some(call) = action.call().filter(|call| held.chain.may_ask_about(call, facts)) else {
            return Ok(History::default());
        };
        let (chain, root) = (&held.chain, held.anchor.root);
        let keys = [Proposal::new(chain, call, facts).id(), Proposal::deed(chain, call, facts)];
        let evidence = chain.relied_on_by(call, facts);
        let mut history =
            self.store.history(self.tenant.as_ref(), root, keys, &evidence, held.now)?;
        if history.pending >= chain.root().prompts.pending {
            history.pending = 0;
            for request in self.store.waiting(self.tenant.as_ref(), held.now)? {
                let under = self.held(&request.receipt.into())?;
                let in_force = under.chain.lapse(&held.policy, held.now).is_none();
                history.pending += u64::from(under.anchor.root == root && in_force);
            }
        }
        Ok(history)
    }

    pub(crate) fn request(&self, reference: &ReceiptRef) -> Result<Request, GateError> {
        let found = reference
            .prefix
            .as_ref()
            .map(|prefix| self.store.requests_starting_with(self.tenant.as_ref(), prefix));
        let mut found = found.transpose()?.unwrap_or_default();
        match (found.pop(), found.is_empty()) {
            (Some(request), true) => Ok(request),
            (Some(_), false) => Err(GateError::Ambiguous(reference.clone())),
            (None, _) => Err(GateError::NoRequest(reference.clone())),
        }
    }

    /// Changes a request, by compare-and-set.
    pub(crate) fn change_request<T>(
        &mut self,
        root: Digest,
        id: Digest,
        change: impl FnOnce(&mut Request) -> Result<T, GateError>,
    ) -> Result<T, GateError> {
        let before = self.request(&id.into())?;
        let mut after = before.clone();
        let result = change(&mut after)?;
        self.store.swap_request(self.tenant.as_ref(), root, Some(&before), &after)?;
        Ok(result)
    }

    /// The policy in force.
    pub(crate) fn policy(&mut self) -> Result<Arc<CompiledPolicy>, GateError> {
        let tip = self.tip(self.policies())?;
        if let Some((_, policy)) = self.policy.as_ref().filter(|(known, _)| *known == tip) {
            return Ok(Arc::clone(policy));
        }
        let missing =
            || self.tenant.clone().map_or(damaged("it holds no policy"), GateError::NoTenant);
        let policy = Arc::new(self.policy_before(u64::MAX)?.ok_or_else(missing)?);
        self.policy = Some((tip, Arc::clone(&policy)));
        Ok(policy)
    }

    /// The policy before an entry, traced from the owner's key through every change to it.
    pub(crate) fn policy_before(&self, end: u64) -> Result<Option<CompiledPolicy>, GateError> {
        let (stream, mut in_force) = (self.policies(), None::<CompiledPolicy>);
        let page = |range| Ok(self.store.page(Some(stream), range, Order::Forward)?);
        let stored = paged(0..end.min(self.settled.size), Order::Forward, page)
            .map(|entry| self.anchored(&entry?));
        let unwritten = self
            .pending
            .iter()
            .filter(|entry| entry.header.stream == stream && entry.header.index < end);
        for record in stored.chain(unwritten.map(Logged::read)) {
            let Logged { header, record, .. } = record?;
            match (record, &mut in_force) {
                (Record::Policy(policy), _) => {
                    in_force =
                        Some(self.trust.admit_policy(policy, in_force.as_ref()).map_err(damaged)?)
                }
                (Record::Revocation(revocation), Some(policy)) => {
                    policy.withdraw(&policy.admit_withdrawal(revocation).map_err(damaged)?)
                }
                (Record::Enrolment(enrolment), Some(policy)) => {
                    policy.enrol(enrolment, header.time).map_err(damaged)?
                }
                (Record::Manifest(manifest), Some(policy)) => {
                    policy.anchor_manifest(manifest).map_err(damaged)?
                }
                _ => return Err(damaged("an entry among the policies does not belong there")),
            }
        }
        Ok(in_force)
    }

    fn receipt(&mut self, anchor: &Anchor) -> Result<Arc<CompiledReceipt>, GateError> {
        if let Some(receipt) = self.compiled.get(&anchor.id) {
            return Ok(Arc::clone(receipt));
        }
        let entry = self
            .store
            .entry(anchor.index)?
            .filter(|entry| entry.header.stream == Stream::Receipt(anchor.root));
        let receipt = match entry
            .map(|entry| self.anchored(&entry))
            .transpose()?
            .map(|logged| logged.record)
        {
            Some(Record::Receipt(receipt)) if receipt.id() == anchor.id => receipt,
            _ => return Err(damaged(format!("receipt {} is not in the log", anchor.id.short()))),
        };
        // It was admitted when it was anchored. Whether its signer is still trusted is part of each decision.
        let receipt = Arc::new(
            CompiledReceipt::new(receipt.verify(|_| true).map_err(damaged)?).map_err(damaged)?,
        );
        self.compiled.insert(anchor.id, Arc::clone(&receipt));
        Ok(receipt)
    }

    /// An entry, once it is proven to be under the signed checkpoint.
    fn anchored(&self, entry: &Entry) -> Result<Logged, GateError> {
        let (index, Checkpoint { size, root }) = (entry.header.index, self.settled);
        if !check_inclusion(
            entry.leaf()?,
            index,
            size,
            root,
            &prove_inclusion(index, size, &self.store)?,
        ) {
            return Err(damaged(format!("entry {index} is not in the signed tree")));
        }
        Logged::read(entry)
    }

    fn spending(&mut self, receipt: Digest) -> Result<&mut Standing, GateError> {
        Ok(match self.cache.standings.entry(receipt) {
            Occupied(known) => known.into_mut(),
            Vacant(slot) => {
                let mut standing = Standing::default();
                for sum in self.store.spent(receipt)? {
                    standing.charge(&sum);
                }
                slot.insert(standing)
            }
        })
    }
}
