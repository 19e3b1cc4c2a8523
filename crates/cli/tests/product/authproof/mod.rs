//! The AuthProof SDK's artifacts, made here. The `outside` suite has those that the SDKs made.

mod chains;
mod importing;
mod issuer;
mod receipts;
mod statements;

use serde_json::{Value, json};

use crate::has;
use crate::world::World;
use issuer::{Issuer, hash};

const ANYONE: &str = "--any-signer";

/// Entries from "OPERATION RESOURCE", with any constraints after them as JSON.
fn entries(lines: &[&str]) -> Vec<Value> {
    let entry = |line: &&str| {
        let words: Vec<&str> = line.splitn(3, ' ').collect();
        let mut entry = json!({ "operation": words[0], "resource": words[1] });
        if let Some(constraints) = words.get(2) {
            entry["constraints"] = constraints.parse().unwrap();
        }
        entry
    };
    lines.iter().map(entry).collect()
}

fn schema(allowed: &[&str], denied: &[&str]) -> Value {
    json!({ "version": "1.0", "allowedActions": entries(allowed), "deniedActions": entries(denied) })
}

fn python_scope(allowed: &[&str], denied: &[&str]) -> Value {
    json!({ "version": "1.0", "allowed_actions": entries(allowed), "denied_actions": entries(denied) })
}

/// Saves a receipt that can be imported, and its signer's key.
pub(crate) fn leave_receipt(world: &World) {
    let issuer = Issuer::new();
    let receipt = issuer.receipt(json!({ "scopeSchema": schema(&["read mail"], &[]) }));
    world.write("receipt.json", receipt.to_string());
    world.write("user.jwk", issuer.jwk().to_string());
}

impl Issuer {
    fn hop(&self, parent: &Value, schema: Value) -> Value {
        self.signed(json!({
            "delegationId": "deleg-1-a",
            "issuedAt": "2020-01-01T00:00:00.000Z",
            "parentHash": hash(parent),
            "depth": parent["depth"].as_u64().unwrap_or(0) + 1,
            "scopeSchema": schema,
            "childAgent": "helper",
            "signerPublicKey": self.jwk(),
        }))
    }

    fn revocation(&self, id: String) -> Value {
        self.signed(
            json!({ "receiptHash": id, "reason": "done", "revokedAt": 1, "revokedBy": self.jwk() }),
        )
    }
}

impl World {
    #[track_caller]
    fn accepts(&self, artifact: impl ToString, flags: &str) -> Value {
        let finding = self.finding(artifact, flags);
        assert_eq!(finding["valid"], true, "{finding}");
        finding
    }

    #[track_caller]
    fn refuses(&self, artifact: impl ToString, flags: &str, cause: &str) -> Value {
        let finding = self.finding(artifact, flags);
        assert_eq!(finding["valid"], false, "{finding}");
        has(&finding, cause);
        finding
    }
}
