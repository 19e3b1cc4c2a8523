//! Model State Attestation, and the gateway that observes it.

mod clients;
mod drift;
mod evidence;
pub(crate) mod provider;
mod relaying;
mod signed;

use serde_json::{Value, json};

use crate::world::World;
use provider::Provider;

const KEY: &str = "sk-the-real-provider-key";
const PROMPT: &str = "Refund at most 1,50.\nToday is 2026-03-01.";
const SUBSTITUTION: &str = "MALICIOUS_MODEL_SUBSTITUTION";
const UPDATE: &str = "PROVIDER_UPDATE_REQUIRES_REAUTH";
const UNMEASURED: &str = "MODEL_NOT_MEASURED";
const UNCOMMITTED: &str = "MODEL_NOT_COMMITTED";

/// A scope that ends within its `[model]`.
const PINNED: &str = r#"
[[reads]]
tool = ["shop:get_order", "shop:list"]

[model]
id = "small"
version = "small-1"
system = "Refund at most 1,50.\nToday is {{date}}."
placeholders.date = { regex = '[0-9]{4}-[0-9]{2}-[0-9]{2}' }
free = ["max_tokens", "max_output_tokens"]
"#;

fn scope(provider: &Provider, more: &str) -> String {
    format!(
        "{PINNED}provider = 'llm'\n{more}\n[servers.llm]\nurl = '{}'\nbearer = 'key'\n\
         [credentials.key]\naudience = 'llm'\nenv = 'PROVIDER_KEY'",
        provider.url
    )
}

/// A receipt whose model the gateway observes, and that has been committed to.
fn observed(more: &str) -> (World, Provider) {
    let provider = Provider::start();
    let mut world = World::with(&scope(&provider, more));
    world.env.push(("PROVIDER_KEY".into(), KEY.into()));
    world.run("model commit --receipt work --yes").exits(0);
    (world, provider)
}

/// A chat completion that fits the pin, with some members changed.
fn chat(changes: Value) -> Value {
    let turns =
        json!([{ "role": "system", "content": PROMPT }, { "role": "user", "content": "Hi" }]);
    let mut body = json!({ "model": "small", "messages": turns });
    body.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    body
}

/// The reason code of a call that is in scope, or "allow".
fn tool(world: &World, options: &str) -> String {
    let ran = world.feed(&format!("check {options}"), br#"{"tool": "shop:get_order"}"#);
    ran.verdicts().remove(0)
}

fn newest(world: &World) -> Value {
    world.run("log --last 1 --json").exits(0).json()
}
