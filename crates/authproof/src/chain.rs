//! A receipt with the hops below it. A receipt alone is a chain of one.

use jiff::Timestamp;
use remit_core::{Digest, Reason};
use serde_json::Value;

use crate::dialect::Dialect;
use crate::inspection::{Fault, Inspection, Part, ensure};
use crate::members::Object;
use crate::receipt::Grant;
use crate::revocation::Revocation;
use crate::schema::{Entry, Schema};

/// Grants that are each signed and trusted, and each within the one before.
pub(crate) struct Chain<'a> {
    pub(crate) above: Vec<Grant<'a>>,
    pub(crate) leaf: Grant<'a>,
    /// When all of them hold.
    pub(crate) start: Timestamp,
    pub(crate) end: Timestamp,
}

impl<'a> Chain<'a> {
    pub(crate) fn check(
        links: &'a [Value],
        inspection: &mut Inspection<'_>,
    ) -> Result<Self, Fault> {
        let mut grants: Vec<Grant<'a>> = Vec::new();
        for (index, link) in links.iter().enumerate() {
            let grant = Object::of(link).and_then(|members| {
                // Even if the first calls itself a hop, nothing here holds it within a parent.
                let part = if index == 0 { Part::Principal } else { Part::Agent };
                let grant = Grant::check(members, part, inspection)?;
                match grants.last() {
                    Some(parent) => follows(&grant, parent, index)?,
                    None => begins(&grant, links.len(), inspection)?,
                }
                Ok(grant)
            });
            grants.push(grant.map_err(|fault| fault.at(index))?);
        }
        let (mut start, mut end) = (Timestamp::MIN, Timestamp::MAX);
        for window in grants.iter().filter_map(|grant| grant.window) {
            (start, end) = (start.max(window.0), end.min(window.1));
        }
        let leaf = grants.pop().ok_or_else(|| Fault::new("is empty"))?;
        if !grants.is_empty() {
            inspection.note(
                "Nothing names the key that may sign a hop, and a hop's agent is only a label.",
            );
        }
        if !leaf.has_schema() {
            inspection.note("The scope is prose, which the SDK matches by counting shared words.");
        }
        Ok(Self { above: grants, leaf, start, end })
    }

    fn grants(&self) -> impl Iterator<Item = &Grant<'a>> {
        self.above.iter().chain([&self.leaf])
    }

    /// Whether a revocation's signer may withdraw the grant with this id, if that is in the chain.
    pub(crate) fn heeds(&self, revocation: &Revocation, id: Digest) -> Option<bool> {
        let place = self.grants().position(|grant| grant.answers_to(id))?;
        Some(self.grants().take(place + 1).any(|grant| grant.key == revocation.key))
    }

    /// Checks it against some revocations. Those that do not count are noted.
    pub(crate) fn unrevoked(
        &self,
        revocations: &[&Value],
        inspection: &mut Inspection<'_>,
    ) -> Result<(), Fault> {
        for members in revocations.iter().filter_map(|record| Object::of(record).ok()) {
            let Ok(id) = members.digest("receiptHash") else { continue };
            if !self.grants().any(|grant| grant.answers_to(id)) {
                continue;
            }
            match Revocation::read(members) {
                Ok(own) if self.heeds(&own, id) == Some(true) => {
                    let predicate = format!("was revoked at {:.3}", own.time);
                    return Err(Fault::coded(Reason::ReceiptRevoked, predicate));
                }
                _ => inspection.note(
                    "A revocation that names it was ignored, because the receipt's signer did not sign it.",
                ),
            }
        }
        inspection.note(match revocations {
            [] => "Nothing in it says whether it was revoked.",
            _ => "Nothing shows that the list of revocations is complete.",
        });
        Ok(())
    }

    pub(crate) fn has_not_ended(&self, now: Timestamp) -> Result<(), Fault> {
        match now > self.end {
            true => Err(Fault::coded(Reason::ReceiptExpired, format!("ended at {:.3}", self.end))),
            false => Ok(()),
        }
    }

    pub(crate) fn in_force(&self, now: Timestamp) -> Result<String, Fault> {
        self.has_not_ended(now)?;
        if now < self.start {
            let predicate = format!("begins at {:.3}", self.start);
            return Err(Fault::coded(Reason::ReceiptNotYetValid, predicate));
        }
        Ok(format!("It ends at {:.3}.", self.end))
    }
}

/// The most hops that an SDK issues below a root, unless it is told otherwise.
pub(crate) fn most_hops(dialect: Dialect) -> usize {
    dialect.pick(2, 3)
}

/// Python's hop is a whole receipt, which can be checked alone.
fn begins(first: &Grant<'_>, length: usize, inspection: &mut Inspection<'_>) -> Result<(), Fault> {
    let Some((parent, _)) = first.parent else { return Ok(()) };
    let parent = parent.short();
    ensure(
        first.window.is_some() && length == 1,
        &format!("is a hop below {parent}; give the whole chain as a list, root first"),
    )?;
    inspection.note(format!(
        "It is a hop below {parent}, and was not compared with that. Give the whole chain as a list, root first."
    ));
    Ok(())
}

fn follows(child: &Grant<'_>, parent: &Grant<'_>, index: usize) -> Result<(), Fault> {
    let is_linked = child.parent.is_some_and(|(id, depth)| parent.answers_to(id) && depth == index);
    ensure(is_linked && child.dialect == parent.dialect, "does not follow from the one before it")?;
    let most = most_hops(child.dialect);
    let wider = |predicate| Fault::coded(Reason::DelegationWideningDenied, predicate);
    if index > most {
        return Err(wider(format!("is more than {most} hops below the root")));
    }
    if child.window.zip(parent.window).is_some_and(|(own, above)| own.1 > above.1) {
        return Err(wider("ends after its parent".into()));
    }
    let schemas = child.schema()?.zip(parent.schema()?);
    let (own, above) =
        schemas.ok_or_else(|| Fault::new("cannot be compared with a prose scope"))?;
    widening(&own, &above, child.dialect).map_or(Ok(()), |predicate| Err(wider(predicate)))
}

/// Each SDK's own rules, and those that it leaves out but without which a child can be wider.
fn widening<'a>(child: &Schema<'a>, parent: &Schema<'a>, dialect: Dialect) -> Option<String> {
    let covers = |a: &Entry<'_>, b: &Entry<'_>| dialect.pick(a.is_spelt_as(b), a.covers(b));
    // The first rule that matches decides, so a child's rule never meets what an earlier one covers.
    let taker = |above| Some(child.allowed.near(above).find(|(_, own)| own.covers(above))?.0);
    let taken_from: Vec<Option<usize>> = parent.allowed.all.iter().map(taker).collect();
    for (place, own) in child.allowed.all.iter().enumerate() {
        let Some((last, _)) = parent.allowed.near(own).find(|(_, above)| covers(above, own)) else {
            return Some(format!("allows {}, which its parent does not", own.words()));
        };
        let is_taken =
            |at| taken_from.get(at).is_some_and(|by: &Option<_>| by.is_some_and(|by| by < place));
        let deciding = parent.allowed.near(own).take_while(|(at, _)| *at <= last);
        let mut deciding = deciding.filter(|(at, above)| !is_taken(*at) && above.overlaps(own));
        if deciding.any(|(_, above)| !own.is_as_tight_as(above)) {
            return Some(format!("loosens its parent's constraints on {}", own.words()));
        }
    }
    let matters = |denial: &&Entry<'a>| {
        dialect == Dialect::JavaScript
            || child.allowed.near(denial).any(|(_, own)| own.overlaps(denial))
    };
    let is_kept = |above| child.denied.near(above).any(|(_, own)| covers(own, above));
    if let Some(lost) = parent.denied.all.iter().filter(matters).find(|above| !is_kept(above)) {
        return Some(format!("drops its parent's denial of {}", lost.words()));
    }
    (dialect == Dialect::JavaScript && child.allowed.all.len() >= parent.allowed.all.len())
        .then(|| "is no narrower than its parent".into())
}
