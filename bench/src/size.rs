//! Each kind of input at a usual size and at ten times that, to show that its cost is linear.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use remit_authproof::{Artifact, Signers};
use remit_core::json::{self, Bounds};
use remit_core::{Action, Algorithm, Call, CompiledReceipt, Digest, SigningKey};
use remit_gate::now;
use remit_hooks::{Event, Host};
use remit_script::Program;
use serde_json::{Value, json};

use crate::race::{Target, race, row};
use crate::workload::{Installation, scope, signed};

const RULES: &str = "[[reads]]\ntool = 's:rows'
    [[executes]]\ntool = 's:shell'\nargs.command = { commands = ['grep', 'wc'] }
    [[boundaries]]\ntool = '*'\nany_arg = { glob = '**/.env' }";

pub fn run(scratch: &Path) -> Result<()> {
    let Installation { gate, owner, binding, folder: _kept } = Installation::new(scratch, RULES)?;
    let policy = gate.policy()?;
    compare(
        "A scope file, each rule",
        100,
        |rules| scope(0..rules),
        |text| {
            let receipt =
                policy.admit_receipt(signed(text, &policy, None, &owner)?, None, now())?;
            Ok(CompiledReceipt::new(receipt).map(drop)?)
        },
    )?;

    let decide = |tool: &str, text: &str| {
        let arguments = json::parse(text.as_bytes(), Bounds::MESSAGE)?;
        let action: Action = Call::new(tool.into(), Some(arguments)).into();
        let verdict = gate.check(&binding, action.into())?.decision.verdict;
        ensure!(verdict.reason().is_none(), "the gate gave {verdict}");
        Ok(())
    };
    let rows = |count| {
        let one = |id| json!({ "id": id, "name": format!("part {id}"), "tags": ["new", "blue"] });
        json!({ "rows": Value::from_iter((0..count).map(one)) }).to_string()
    };
    compare("A call, each row", 300, rows, |text| decide("s:rows", text))?;
    let line = |count| {
        let steps = (0..count).map(|at| format!("grep -c 'word {at}' src/file{at}.rs"));
        json!({ "command": Vec::from_iter(steps).join(" && ") }).to_string()
    };
    compare("A shell line, each command", 20, line, |text| decide("s:shell", text))?;

    let patch = |count| {
        let files = (0..count).map(|at| format!("*** Update File: src/{at}.rs\n@@\n-old\n+new\n"));
        let command = format!("*** Begin Patch\n{}*** End Patch", String::from_iter(files));
        let event = json!({
            "hook_event_name": "PreToolUse", "session_id": "bench", "tool_use_id": "1", "cwd": "/w",
            "tool_name": "apply_patch", "tool_input": { "command": command },
        });
        event.to_string()
    };
    compare("A hook's patch, each file", 50, patch, |text| {
        let Event::Before(seen, _) = Event::read(Host::Codex, text.as_bytes())? else {
            bail!("the event is not a call");
        };
        ensure!(seen.action.call().is_some(), "the patch was not read");
        Ok(())
    })?;
    let program = |count| {
        let request = |at| {
            format!(
                "a{at} = httpRequest({{ host: \"a.test\", method: \"GET\", path: \"/{at}/\" + id }})\n"
            )
        };
        format!(
            "main = (id) => {{\n{}return a0.body }}",
            String::from_iter((0..count).map(request))
        )
    };
    compare("A Safescript program, each statement", 50, program, |text| {
        Ok(Program::new(text.as_bytes(), None).map(drop)?)
    })?;
    let (key, server) = (SigningKey::generate(Algorithm::Es256)?, "s".parse()?);
    let import = |text: &str| {
        let artifact = Artifact::recognise(text.as_bytes()).context("it is no artifact")?;
        Ok(artifact.import(&server, &Signers::Anyone, &[], now()).map(drop)?)
    };
    compare("An AuthProof receipt, each action", 100, |count| authproof(&key, count, ""), import)?;
    compare(
        "The same with wildcards, each action",
        100,
        |count| authproof(&key, count, "/*"),
        import,
    )
}

/// A receipt as the JavaScript SDK signs one.
fn authproof(key: &SigningKey, actions: usize, ending: &str) -> String {
    let action = |at| json!({ "operation": "read", "resource": format!("box{at}{ending}"), "constraints": { "limit": 10 } });
    let allowed = Value::from_iter((0..actions).map(action));
    let body = json!({
        "delegationId": "auth-1-a", "issuedAt": "2020-01-01T00:00:00.000Z", "scope": "Read.", "boundaries": "None.",
        "timeWindow": { "start": "2020-01-01T00:00:00.000Z", "end": "2120-01-01T00:00:00.000Z" },
        "operatorInstructions": "read", "instructionsHash": Digest::of(b"read").hex(), "signerPublicKey": key.public(),
        "scopeSchema": { "version": "1.0", "allowedActions": allowed, "deniedActions": [] },
    });
    let body = body.to_string();
    let signature = hex::encode(key.sign(body.as_bytes()).unwrap_or_default());
    format!("{},\"signature\":\"{signature}\"}}", body.strip_suffix('}').unwrap_or_default())
}

fn compare(
    measure: &str,
    usual: usize,
    input: impl Fn(usize) -> String,
    read: impl Fn(&str) -> Result<()>,
) -> Result<()> {
    let (large, texts) = (usual * 10, [input(usual * 10), input(usual)]);
    let [each_of_many, each_of_few] =
        race([&mut || read(&texts[0]).map(|()| large), &mut || read(&texts[1]).map(|()| usual)])?;
    let (measure, few) = (format!("{measure} of {large}"), format!("of {usual}"));
    row(&measure, each_of_many, (&few, each_of_few), Target::AtMost(1.2));
    Ok(())
}
