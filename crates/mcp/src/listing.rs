//! What lists leave out: other callers' tasks, and the tools that a receipt can never allow. Hiding those
//! saves the model from trying them; the gate refuses them regardless.

use std::collections::HashSet;

use remit_core::Digest;
use remit_upstream::protocol::{Shallow, failure};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::Notice;
use crate::downstream::task_key;
use crate::inbound::tool_name;
use crate::session::{Session, lock};

/// How long a modern client may keep a list, and so how late it may learn of a new grant.
const TTL_MS: u64 = 5000;

/// What the client has been shown.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    /// Whether the server promised a legacy client news of changes.
    pub(crate) announces: bool,
    /// The policy and the receipt that filtered the last page.
    shown: Option<(Digest, Digest)>,
}

impl Listing {
    pub(crate) fn greet(&mut self, result: &Shallow<'_>) {
        self.announces = result.at(&["capabilities", "tools", "listChanged"]) == Some(true);
    }
}

impl Session {
    /// One page of tools without the hidden ones. Its cursor stays, even if no tool does.
    pub(crate) fn filtered(
        &self,
        id: &Value,
        message: &Shallow<'_>,
        result: &Shallow<'_>,
    ) -> Vec<u8> {
        const MALFORMED: &str = "the server's list of tools is malformed";
        let listed = serde_json::from_str(result.raw("tools").unwrap_or_default());
        let page = listed
            .map_err(|_| MALFORMED)
            .and_then(|tools| self.reachable(tools))
            .and_then(|tools| Self::page(&tools, message, result).map_err(|_| MALFORMED));
        page.unwrap_or_else(|problem| failure(id, problem).to_string().into_bytes())
    }

    /// An answer without the tasks that this gateway's calls did not begin, if it lists any. To a server,
    /// all who share a credential are one caller, and a task's id is enough to fetch its result.
    pub(crate) fn own_tasks(&self, message: &Shallow<'_>, result: &Shallow<'_>) -> Option<Vec<u8>> {
        let mut tasks: Vec<&RawValue> = serde_json::from_str(result.raw("tasks")?).ok()?;
        let listed = tasks.len();
        tasks.retain(|task| {
            let id = Shallow::read(task.get()).as_ref().and_then(task_key);
            id.is_none_or(|id| lock(&self.open).has_begun(id))
        });
        let page = || changed(message, result, vec![("tasks", to_raw_value(&tasks)?)]);
        (tasks.len() < listed).then(|| page().unwrap_or_default())
    }

    fn reachable<'a>(&self, tools: Vec<&'a RawValue>) -> Result<Vec<&'a RawValue>, &'static str> {
        let named = |tool: &'a RawValue| {
            let name: String = Shallow::read(tool.get())?.get("name")?;
            Some((tool_name(&self.gateway.server, &name)?, tool))
        };
        let (names, tools): (Vec<String>, Vec<_>) = tools.into_iter().filter_map(named).unzip();
        let outlook = self.gateway.door.outlook(&self.gateway.server, &names).map_err(|error| {
            self.notice(Notice::Undecided(&error));
            "the gate cannot read the receipt"
        })?;
        lock(&self.listing).shown = Some(outlook.rules);
        let reachable: HashSet<String> = outlook.reachable.into_iter().collect();
        let kept = names.iter().zip(tools).filter(|(name, _)| reachable.contains(*name));
        let is_signed =
            |tool| outlook.pinned.as_ref().is_none_or(|pinned| self.is_as_pinned(tool, pinned));
        let kept = kept.filter(|(_, tool)| is_signed(tool));
        Ok(kept.map(|(_, tool)| tool).collect())
    }

    fn page(
        tools: &[&RawValue],
        message: &Shallow<'_>,
        result: &Shallow<'_>,
    ) -> serde_json::Result<Vec<u8>> {
        let mut changes = vec![("tools", to_raw_value(&tools)?)];
        if let Some(ttl) = result.get::<f64>("ttlMs") {
            changes.push(("ttlMs", to_raw_value(&TTL_MS.min(ttl as u64))?));
        }
        changed(message, result, changes)
    }

    /// Tells the client to list again if the name now stands for another receipt.
    pub(crate) fn announce_regrant(&self) {
        let Listing { announces: true, shown: Some(shown) } = *lock(&self.listing) else { return };
        if self
            .gateway
            .door
            .outlook(&self.gateway.server, &[])
            .is_ok_and(|outlook| outlook.rules != shown)
        {
            lock(&self.listing).shown = None;
            self.answer(&json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed" }));
        }
    }
}

/// An answer that no cache may give to another caller, if the server would allow that.
pub(crate) fn private(message: &Shallow<'_>, result: &Shallow<'_>) -> Option<Vec<u8>> {
    result.get::<String>("cacheScope").filter(|scope| scope != "private")?;
    changed(message, result, Vec::new()).ok()
}

/// An answer with some members of its result set, and for this caller's cache alone.
fn changed(
    message: &Shallow<'_>,
    result: &Shallow<'_>,
    mut changes: Vec<(&str, Box<RawValue>)>,
) -> serde_json::Result<Vec<u8>> {
    if ["ttlMs", "cacheScope"].into_iter().any(|name| result.raw(name).is_some()) {
        changes.push(("cacheScope", to_raw_value("private")?));
    }
    Ok(message.with(&[("result", result.with(&changes)?)])?.get().into())
}
