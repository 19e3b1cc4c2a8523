"""Writes each target's first inputs, made from the examples, the vectors, the docs and the tests.

usage: seeds.py REMIT FOLDER
"""

import base64
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("REMIT_TEST_DATA", ROOT.parent / "shared/data"))
LITERAL = re.compile(r"""r#"(.*?)"#|'"'|"((?:[^"\\]|\\.)*)"|//[^\n]*""", re.DOTALL)
ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0"}


def joined(*parts):
    return b"\n====\n".join(part.encode() if isinstance(part, str) else part for part in parts)


def compact(value, **options):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, **options)


def literals(*patterns):
    """The strings in some Rust files."""
    for file in (file for pattern in patterns for file in sorted(ROOT.glob(pattern))):
        for raw, plain in LITERAL.findall(file.read_text()):
            yield raw or re.sub(r"\\(.)", lambda found: ESCAPES.get(found[1], found[1]), plain)


def blocks(language):
    """The examples in the docs."""
    for file in sorted(ROOT.glob("docs/*.md")):
        yield from re.findall(rf"```{language}\n(.*?)```", file.read_text(), re.DOTALL)


def vectors(member):
    for file in sorted(ROOT.glob("spec/vectors/*.jsonl")):
        inputs = (json.loads(line)["input"] for line in file.read_bytes().splitlines())
        yield from (given[member] for given in inputs if member in given)


def run(*words, feed="", **variables):
    ran = subprocess.run(
        words, input=feed.encode(), env=os.environ | variables, stdout=subprocess.PIPE, check=False
    )
    # 1 is a denial.
    if ran.returncode not in (0, 1):
        sys.exit(f"{words} failed")
    return ran.stdout


def logs(program):
    """A trust file, and exports of a log as it grows."""

    def remit(line, feed=""):
        return run(program, *line.split(), feed=feed, REMIT_HOME=os.path.abspath("home"))

    def check(tool, **arguments):
        call = {"tool": f"inventory:{tool}", "arguments": arguments, "result": "a@example.com"}
        return json.loads(remit("check --receipt restock", compact(call)))

    scope = (ROOT / "examples/inventory/scope.toml").read_text()
    Path("scope.toml").write_text(f"outside_scope = 'ask'\n{scope}")
    Path("child.toml").write_text("expires = '1h'\n[[reads]]\ntool = 'inventory:list_stock'")
    remit("init --no-passphrase")
    remit("grant scope.toml --yes")
    check("restock", item="hinges", quantity=40)
    exports = [remit("export --out -")]
    remit(f"approve {check('delete_item', path='~/a', command='ls >b')['request']} --yes")
    check("delete_item", path="~/a", command="ls >b")
    remit("delegate --parent restock child.toml --yes")
    remit("revoke restock --yes")
    return remit("trust"), [*exports, remit("export --out -"), remit("export --out - -r restock")]


def records(exports):
    lines = [json.loads(line) for export in exports for line in export.splitlines()]
    for record in [*vectors("record"), *(line.get("record", line) for line in lines)]:
        yield compact(record, sort_keys=True)
    yield from vectors("text")


def scope():
    files = [*ROOT.glob("examples/**/*.toml"), *ROOT.glob("crates/scope/tests/**/*.toml")]
    texts = [file.read_text() for file in files if file.name != "Cargo.toml"]
    tested = literals("crates/scope/tests/**/*.rs", "crates/cli/tests/product/**/*.rs")
    arguments = compact({"v": "/a/b", "path": ["~/a"], "amount": 5, "command": "ls", "to": "a@b.c"})
    for text in [*texts, *blocks("toml"), *tested]:
        if re.match(r"args\.|any_arg", text):
            text = f"[[writes]]\ntool = 's:t'\n{text}"
        if re.search(r"^\[.*\]$|^expires =", text, re.MULTILINE):
            yield joined(text if "expires" in text else f"expires = '1h'\n{text}", arguments)


def safescript():
    for text in [*literals("crates/script/tests/**/*.rs"), *blocks("(?:ts|js|typescript|text)")]:
        yield text if "=>" in text else f"main = (x, y) => {{ return {text} }}"


def hooks():
    calls = {
        "Bash": {"command": "apply_patch <<'E'\n*** Begin Patch\n*** Add File: a\n+b\n*** End Patch\nE"},
        "apply_patch": {"command": "*** Begin Patch\n*** Update File: a\n*** Move to: b\n*** End Patch"},
        "Shell": {"command": "ls", "working_directory": "a"},
        "run_shell_command": {"command": "ls", "dir_path": "a"},
        "Glob": {"path": "~/a", "pattern": "../{a,b{c,d}}/**/[a-z]*.rs"},
        "Grep": {"path": "a", "glob": "*.{rs,md}"},
        "Read": {"file_path": "a/../b"},
        "replace": {"file_path": "@a%20b", "old_string": "a"},
        "read_many_files": {"include": ["src/**", "file:///a"]},
        "mcp__s__t": {"a": 1.5},
        "mcp_s_t": {},
        "MCP:t": '{"a":1}',
    }  # fmt: skip
    usual = {"session_id": "s", "cwd": "/w", "workspace_roots": ["/w"], "mcp_server_name": "s"}
    usual |= {"mcp_server": {"name": "s"}, "tool_response": {"isError": True}, "command": "ls"}
    names = literals("crates/hooks/src/event.rs", "crates/hooks/src/host.rs")
    for event in {name for name in names if re.fullmatch(r"\w+(Tool\w*|Execution)", name)}:
        for tool, given in calls.items():
            yield compact(
                {"hook_event_name": event, "tool_name": tool, "tool_input": given} | usual
            )


def settings():
    server = {"command": "npx", "args": ["-y", "s"], "env": {"API_TOKEN": "made-up-token", "A": 1}}
    hook = {"matcher": "*", "hooks": [{"type": "command", "command": "true"}], "command": "true"}
    whole = {
        "mcpServers": {"a": server, "b": {"command": "b c"}, "c": {"url": "https://c.example"}},
        "hooks": {name: [hook] for name in ["PreToolUse", "preToolUse", "BeforeTool"]},
    }
    toml = "[mcp_servers.a] # b\ncommand = 'a'\nargs = [\n 'b', # c\n]\nenv.KEY = 'made-up-token'\n"
    texts = ["", "{}", "{ // a\r\n}", compact(whole), json.dumps(whole, indent=2), toml]
    for host in ["claude-code", "codex", "cursor", "gemini"]:
        yield from (joined(host, text) for text in texts)


def mcp():
    def line(**members):
        return compact({"jsonrpc": "2.0"} | members) + "\n"

    call = {"name": "echo", "arguments": {"message": "hi"}}
    modern = {
        "_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "progressToken": 1}
    }
    repeat = {"requestState": 'remit-approval:{"requestState":"a"}', "inputResponses": {}}
    results = [{"tools": [{"name": "echo"}]}, {"content": []}, {"task": {"taskId": "t"}}]
    methods = literals("crates/mcp/src/**/*.rs")
    for method in {name for name in methods if re.fullmatch(r"[a-z]+(/\w+)+|initialize", name)}:
        for params, result in zip([call, call | modern, call | repeat], results, strict=True):
            yield line(id=1, method=method, params=params) + line(id=1, result=result)
        yield line(method=method, params={"requestId": 1, "taskId": "t"})
    yield line(method="tools/call", params=call | {"long": "x" * 1024}, id=1) + line(id=1, error={})
    yield from (text for text in literals("crates/cli/tests/product/gateway*.rs") if '"id"' in text)


def http():
    accept = "accept: */*\ncontent-type: application/json"

    def post(headers, method, params, **members):
        body = compact({"jsonrpc": "2.0", "method": method, "params": params} | members)
        return f"POST\n{accept}\n{headers}", body

    call = {"name": "echo", "arguments": {"message": "hi"}}
    begin = post("", "initialize", {"protocolVersion": "2025-11-25"}, id=0)
    session = "mcp-session-id: SESSION\nmcp-protocol-version: 2025-11-25"
    yield joined(*begin, *post(session, "tools/call", call, id=1))
    yield joined(*begin, *post(session, "notifications/cancelled", {"requestId": 1}))
    for method in ["GET", "DELETE"]:
        yield joined(*begin, f"{method}\n{accept}\n{session}\nlast-event-id: r1-1", "")
    meta = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    meta = {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()}
    for method in ["tools/call", "tools/list", "server/discover", "subscriptions/listen"]:
        for message in ["hi", "=?base64?aGk=?="]:
            headers = f"mcp-protocol-version: 2026-07-28\nmcp-method: {method}\nmcp-name: echo"
            headers += f"\nmcp-param-message: {message}"
            yield joined(*post(headers, method, call | {"_meta": meta}, id=1))


def events():
    yield "\x20\x03\ufeffdata: a\r\ndata:b\r\n\r\n: alive\n\nid: 1\nretry: 250\ndata:\n\n"
    yield f"\x10\x01event: other\ndata: c\n\ndata: {'x' * 60}\n\nevent: message\rdata:  e\r\r"


def bearer():
    claims = {"iss": "https://issuer.example", "sub": "worker", "exp": 2000000000, "nbf": 0}
    for more in [{"aud": "gate", "scope": "read mcp"}, {"aud": ["gate"], "scp": ["mcp"]}]:
        header = {"alg": "EdDSA", "kid": "one", "typ": "application/at+jwt"}
        yield joined(compact(header), compact(claims | more | {"azp": "client"}))
    yield joined(compact({"alg": "none", "crit": []}), compact(claims | {"cnf": {}}))


def model():
    said = {"model": "pinned-1", "content": [{"text": "provider-key-0123456789", "to": {}}]}
    turns = [{"role": "system", "content": [{"type": "text", "text": "Be brief."}]}]
    turns.append({"role": "user", "content": "hi"})
    for route, request, event in [
        ("messages", {"system": "Be brief.", "messages": turns[1:]}, {"message": said}),
        ("chat/completions", {"messages": turns, "stream": True}, said),
        ("responses", {"input": turns, "max_tokens": 5}, {"response": said}),
    ]:
        request = compact({"model": "pinned"} | request)
        stream = f": alive\n\nevent: start\ndata: {compact(event)}\n\ndata: [DONE]\n\n"
        yield joined(route, request, "200 application/json", compact(said))
        yield joined(route, request, "200 text/event-stream", stream + stream.replace("-1", "-2"))
        yield joined(route, request, "429 application/json", compact({"error": said}))


def notes():
    yield from vectors("proof")
    for note in vectors("note"):
        yield from [note, f"old 0\n\n{note}", f"old 2\n{'A' * 43}=\n\n{note}"]
    yield from literals("crates/tlog/src/*.rs", "crates/core/src/note_key.rs")


def webauthn():
    def binary(text):
        return base64.urlsafe_b64decode(text + "==")

    site = hashlib.sha256(b"gate.example").digest()
    asked = {"origin": "https://gate.example", "challenge": "Y2hhbGxlbmdl"}
    # COSE keys: ES256 and Ed25519.
    keys = [
        b"\xa5\x01\x02\x03\x26\x20\x01\x21\x58\x20" + site + b"\x22\x58\x20" + site,
        b"\xa4\x01\x01\x03\x27\x20\x06\x21\x58\x20" + site,
    ]
    signatures = (record.get("signature", {}) for record in vectors("record"))
    for ceremony in (own["webauthn"] for own in signatures if "webauthn" in own):
        data = site + binary(ceremony["authenticatorData"])[32:]
        yield joined(data, binary(ceremony["clientDataJSON"]))
        for key, kind in zip(keys, ["webauthn.get", "webauthn.create"], strict=True):
            made = site + b"\x45" + bytes(20) + b"\x00\x01i" + key
            attestation = b"\xa2\x63fmt\x64none\x68authData\x58" + bytes([len(made)]) + made
            yield joined(data, compact({"type": kind} | asked), attestation)


def authproof():
    def artifacts(value):
        items = value if isinstance(value, list) else [value]
        if items and isinstance(items[0], dict) and "signature" in items[0]:
            yield compact(value)
        if isinstance(value, dict | list):
            for inner in value.values() if isinstance(value, dict) else value:
                yield from artifacts(inner)

    entry = {"operation": "read", "resource": "mail/*", "constraints": {"n": 5, "to": ["a"]}}
    yield compact(
        {
            "delegationId": "auth-1-a",
            "issuedAt": "2020-01-01T00:00:00.000Z",
            "scope": "Read the mail.",
            "boundaries": "Send nothing.",
            "timeWindow": {"start": "2020-01-01T00:00:00.000Z", "end": "2120-01-01T00:00:00.000Z"},
            "operatorInstructions": "Be brief.",
            "instructionsHash": hashlib.sha256(b"be brief").hexdigest(),
            "scopeSchema": {"version": "1.0", "allowedActions": [entry], "deniedActions": [entry]},
            "signerPublicKey": {"kty": "EC"},
            "signature": "",
        }
    )
    for file in sorted(DATA.glob("authproof-sdk/*.json")):
        yield from artifacts(json.loads(file.read_bytes()))


def timestamp():
    curve = "-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    Path("data").write_text("data")
    Path("usage").write_text("extendedKeyUsage=critical,timeStamping")
    Path("tsa.cnf").write_text(
        "[tsa]\ndefault_tsa=own\n[own]\nserial=serial\nsigner_cert=signer.pem\n"
        "signer_key=signer.key\nsigner_digest=sha256\ndefault_policy=1.2.3.4\ndigests=sha256\n"
    )
    for line in [
        f"req -x509 {curve} -subj /CN=root -keyout root.key -out root.pem",
        f"req {curve} -subj /CN=signer -keyout signer.key -out csr",
        "x509 -req -in csr -CA root.pem -CAkey root.key -extfile usage -out signer.pem",
        "ts -query -data data -sha256 -cert -out query",
        "ts -reply -config tsa.cnf -queryfile query -out reply",
    ]:
        subprocess.run(["openssl", *line.split()], check=True, capture_output=True)
    return joined("timestamp", Path("reply").read_bytes(), Path("root.pem").read_bytes())


def evidence():
    python, script = (ROOT / "tests/components" / it for it in [".venv/bin/python", "psa_token.py"])
    run(python, script, "key", "device", "ES256")
    token = run(python, script, "token", "device", "ES256", REMIT_REPORT_DATA="ab" * 32)
    key, time = Path("device.pem").read_bytes(), "2025-07-01T00:00:00.000Z"
    yield joined("psa", token, "", "", key, time)
    # Signed by nobody, which still takes the reader through all of both structures.
    quote = "ff5443478018 0000 0001ab" + "00" * 25 + "00000001 000b 01 01 0020" + "00" * 32
    signature = bytes.fromhex("0018 000b 000101 000101")
    yield joined("tpm", bytes.fromhex(quote), bytes(32), signature, key, time)
    if (folder := DATA / "attestation").is_dir():
        files = {file.name: file.read_bytes() for file in folder.glob("*/*")}
        for name in ["tdx", "sgx"]:
            parts = files[f"{name}_quote"], files[f"{name}_quote_collateral.json"]
            yield joined(name, *parts, "", "", time)
        report = bytes.fromhex(files["report_milan.hex"].decode())
        yield joined("snp", report, files["vcek_milan.der"], "", "", time)
        yield joined("nitro", files["attestation.cose"], "", "", "", "2025-01-06T16:07:05.000Z")


def others():
    yield joined("proxy", "CONNECT a.example:443 HTTP/1.1\r\n\r\nearly")
    yield joined("proxy", "POST http://u@[::1]:8/a?b HTTP/1.1\r\nHost: c\r\nUpgrade: d\r\n\r\ne")
    for says in ['"revoke"', '{"renew":{}}', '{"hold":{"token":{},"protections":{"gaps":[]}}}']:
        yield joined("order", f'{{"kind":"lsm-message","version":1,"says":{says}}}\n')
    yield joined("mounts", "1 1 8:1 / / rw\n2 1 0:5 /a\\040b//deleted /c rw\n3 2 0:5 / /c rw\n")
    blob = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + bytes(range(32))
    pair = b"\0\0\0\x13ecdsa-sha2-nistp256\0\0\0\x0a" + b"\0\0\0\x01a" * 2
    jwk = '{"kty":"OKP","crv":"Ed25519","x":"hH4SDyC6CzZGInNjOnyeLfmNZepIZWMEeas_1S_V6pQ"}'
    for key in [blob, pair, b"ssh-ed25519 " + base64.b64encode(blob), jwk]:
        yield joined("key", key)
    yield timestamp()
    yield from evidence()
    texts = list(literals("crates/cli/tests/product/pins/locks.rs"))
    names = [text for text in texts if re.fullmatch(r"[\w.-]+\.(lock|json|yaml|sum|txt)", text)]
    long = [text for text in texts if len(text) > 40]
    yield from (joined(name, text) for name in names for text in long)
    yield from (joined("text", text) for text in literals("crates/scan/src/tests.rs"))


def main(program, folder):
    trust, exports = logs(program)
    for target, seeds in {
        "authproof": authproof(),
        "bearer": bearer(),
        "events": events(),
        "exports": [joined(trust, export) for export in exports],
        "hooks": hooks(),
        "http": http(),
        "mcp": mcp(),
        "model": model(),
        "notes": notes(),
        "others": others(),
        "records": records(exports),
        "safescript": safescript(),
        "scope": scope(),
        "settings": settings(),
        "shell": literals("crates/scope/tests/shell/*.rs"),
        "webauthn": webauthn(),
    }.items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        for seed in map(joined, seeds):
            (folder / target / hashlib.sha256(seed).hexdigest()[:16]).write_bytes(seed)


if __name__ == "__main__":
    paths = [Path(word).resolve() for word in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(*paths)
