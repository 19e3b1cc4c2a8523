//! The pages that need a server, a custodian or a simulator, each of which is started on loopback.

use std::net::TcpListener;

use serde_json::json;

use super::{ANY, GREETED, Plan, Preparation, SERVE, SERVED, check};
use crate::component;
use crate::docs::terminal::PASSPHRASE;
use crate::model::provider::Provider;
use crate::remote::Peer;
use crate::stores::Cluster;
use crate::transparency::outsiders::{Authority, Host, P256};
use crate::wire::Wire;

pub(super) const PAGES: [Preparation; 8] = [
    ("docs/approvals.md", approvals),
    ("docs/enclaves.md", enclaves),
    ("docs/keys.md", keys),
    ("docs/model.md", model),
    ("docs/operations.md", operations),
    ("docs/safescript.md", safescript),
    ("docs/transparency.md", transparency),
    ("docs/upstreams.md", upstreams),
];

const AGENT: &str = r#"
import json, os, urllib.request
system = "You answer questions about orders.\nToday is 2026-03-01."
body = {"model": "claude-sonnet-4-5", "system": system, "max_tokens": 1024, "messages": []}
url, key = (os.environ[f"ANTHROPIC_{name}"] for name in ("BASE_URL", "API_KEY"))
urllib.request.urlopen(urllib.request.Request(f"{url}/v1/messages", json.dumps(body).encode(), {"x-api-key": key}))
"#;

/// One below those that the kernel hands out, so that no other test gets it in the meantime.
fn free_port() -> u16 {
    let first = 20_000 + std::process::id() as u16 % 10_000;
    (first..).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

fn approvals(plan: &mut Plan) {
    let mut server = Peer::server(&plan.world, "stateless");
    let verify =
        "verify = { tool = 's:inspect', args = { slot = 'slot' }, shows = { slot = 'slot' } }";
    let rules = format!("[[reads]]\ntool = 's:inspect'\n[[writes]]\ntool = 's:write'\n{verify}");
    plan.world.grant("shop", &format!("[servers.s]\nurl = '{}'\n{rules}", server.url));
    for slot in ["a", "b"] {
        server.step("plant", json!({ "method": "tools/call" }));
        plan.world.run(&format!("call -r shop s:write slot={slot}")).exits(1);
    }
    plan.keep(server)
        .before("remit pending", check("work", json!({ "tool": "s:pay" })))
        .until("remit pending", "s:pay")
        .real(" ID", " $(jq -r .request answer)")
        .real(" 23", " $(remit reconcile --json | jq -s '.[0].entry')")
        .real("notify-send", "echo")
        .real("…", "kept-and-not-called");
}

fn enclaves(plan: &mut Plan) {
    let swtpm = "swtpm socket --tpm2 --tpmstate dir=. --server type=unixio,path=tpm \
        --ctrl type=unixio,path=tpm.ctrl --flags not-need-init,startup-clear 2>swtpm.log & \
        export TPM2TOOLS_TCTI=swtpm:path=tpm; until tpm2_pcrread sha256:0; do sleep .1; done";
    let registers = regex::Regex::new("[0-9a-f]{64}").unwrap();
    let table = plan.block("toml", 0).replace("[enclave]", "[enclave]\nsimulated = true");
    let table = registers.replace_all(&table, "0".repeat(64));
    plan.world.write("work.toml", format!("expires = '1h'\n{ANY}{table}"));
    let quote = "tpm2_quote -c 0x81010002 -l sha256:4,11 -q 5f1c -m quote.bin -s quote.sig -o pcrs.bin -F values";
    plan.before("tpm2_createek", swtpm)
        // A real TPM is reached through the kernel's resource manager, which does this.
        .before("tpm2_", "tpm2_flushcontext -t")
        .before("remit enclave check quote.bin --receipt", quote)
        .real("…", "")
        // These need a confidential virtual machine, AMD's service, or Intel's collateral.
        .skipping(&[
            "export",
            "remit enclave attest --receipt work --collateral",
            "entry=",
            "mkdir",
        ])
        .skipping(&["chip=", "set --", "curl", "remit enclave check quote.bin --platform tdx"]);
}

fn keys(plan: &mut Plan) {
    plan.world.write("softhsm.conf", "directories.tokendir = tokens\n");
    let token = format!(
        "mkdir tokens; export SOFTHSM2_CONF=softhsm.conf; \
         softhsm2-util --init-token --free --label card --pin '{PASSPHRASE}' --so-pin 5678"
    );
    let agent = "export SSH_AUTH_SOCK=$PWD/agent.sock; \
        SSH_ASKPASS=true SSH_ASKPASS_REQUIRE=force ssh-agent -D -a \"$SSH_AUTH_SOCK\" & \
        mkdir -p ~/.ssh; ssh-keygen -qN '' -t ed25519 -f ~/.ssh/id_ed25519; \
        until [ -S agent.sock ]; do sleep .1; done";
    let address = format!("127.0.0.1:{}", free_port());
    let mut server = plan.world.command(&component(".vault/bin/vault"));
    server.args(["server", "-dev", "-dev-root-token-id=made-up-token", "-dev-no-store-token"]);
    let mut server = Wire::to(server.arg(format!("-dev-listen-address={address}")));
    while !server.line().contains("Root Token") {}
    let vault = format!(
        "export VAULT_ADDR=http://{address} VAULT_TOKEN=made-up-token; echo $VAULT_TOKEN >token; chmod 600 token"
    );
    plan.keep(server)
        .program("vault", &format!("exec {} \"$@\"", component(".vault/bin/vault")))
        .before("remit init", "export REMIT_HOME=$(mktemp -dp \"$PWD\")")
        .before("module=", token)
        .before("ssh-add", agent)
        .before("vault secrets", vault)
        .real("https://vault.example:8200", format!("http://{address}"))
        .real("/run/remit/token", "token");
}

fn model(plan: &mut Plan) {
    let (provider, port) = (Provider::start(), free_port());
    provider.serves("claude-sonnet-4-5-20250929");
    plan.real("https://api.anthropic.com", &provider.url)
        .real("--listen 7421", format!("--listen {port}"));
    let sandbox =
        format!("[sandbox]\nread = ['.']\nexec = ['/usr']\nconnect = ['127.0.0.1:{port}']");
    plan.world.write("project/support.toml", plan.block("toml", 0) + &sandbox);
    plan.world.write("project/agent.py", AGENT);
    let own = "[model]\nid = 'small'\nversion = 'small-1'\nsystem = '…'\nparameters.top_p = 0.9";
    plan.world.write("project/own.toml", format!("name = 'support'\nexpires = '1h'\n{ANY}{own}"));
    plan.keep(provider)
        .program("pass", "echo made-up-token")
        .real("python ", "/usr/bin/python3 ")
        .before("remit grant", "cd project; cp ../trust.json .")
        .before("echo", "remit grant own.toml && remit model commit -r support")
        .before(
            "remit model prove",
            check("support --run night", json!({ "tool": "shop:get_order" })),
        )
        .real(" 17", " $(jq .entry answer)");
}

fn operations(plan: &mut Plan) {
    let cluster = Cluster::start();
    let database = cluster.url();
    let lose_store = format!("psql -qc 'DROP SCHEMA remit CASCADE' '{database}'");
    plan.keep(cluster)
        .real("remit init", "REMIT_HOME=other remit init")
        .before("remit store move", &lose_store)
        .before("remit store restore", &lose_store)
        .real("postgres://remit@db.example/remit", &database)
        .real("postgres://remit@db2.example/remit", format!("'{database}?schema=acme'"));
}

fn safescript(plan: &mut Plan) {
    let (port, heads) = crate::safescript::server(&mut plan.world);
    let host = format!("localhost:{port}");
    plan.keep(heads).real("api.example.com", &host).real("hooks.example.org", &host);
    plan.world.write("report.ss", plan.block("js", 0));
    plan.world.write("work.toml", plan.block("toml", 0));
    plan.real("mcp --receipt work", format!("mcp --receipt work {GREETED}"));
}

fn transparency(plan: &mut Plan) {
    let authority = Authority::new(&plan.world, "tsa", P256);
    let host = Host::new(authority.service());
    let started = "--json >witness & until [ -s witness ]; do sleep .1; done";
    plan.real("LOG_KEY", "\"$(remit transparency --json | jq -r .key)\"")
        .real("0.0.0.0:7421", format!("0 {started}"))
        .real("WITNESS_KEY", "\"$(jq -r .key witness)\"")
        .real("http://witness.example:7421", "$(jq -r .url witness)")
        .real("https://tsa.example/", &host.url)
        .real("tsa-root.pem [--required]", "tsa/root.pem --required")
        .keep(host)
        .before("remit audit", "remit trust >trust.json; remit checkpoint")
        .before("remit audit", "remit proof --receipt work --out anchor.tlog-proof")
        .before("remit audit", "remit export --out export.jsonl")
        .before("remit monitor", SERVE)
        .real("https://gate.example", SERVED)
        .until("remit monitor", "Consistent.")
        .real("--principal sam", "--principal owner");
}

fn upstreams(plan: &mut Plan) {
    let world = &mut plan.world;
    world.env.push(("SECRET".into(), "made-up-secret".into()));
    let issuer = Peer::start(world, "node", "upstream-issuer.js", &["made-up-secret"]);
    let guarded = Peer::start(world, "node", "upstream-server.js", &["legacy", &issuer.url]);
    let open = Peer::server(world, "legacy");
    // A client that needs no browser.
    let client = "client_id = 'robot'\noauth.grant = 'client_credentials'\noauth.client_secret = { env = 'SECRET' }";
    plan.real("https://docs.example/mcp", &open.url)
        .real("https://manuals.example/mcp", &guarded.url)
        .real("https://login.example", &issuer.url)
        .keep((open, guarded, issuer))
        .real("client_id = \"remit\"", client)
        .real("manuals:read", "read")
        .real(":search", ":read")
        .real("remit mcp", "<hello.json remit mcp");
    plan.world.write("work.toml", plan.block("toml", 1));
}
