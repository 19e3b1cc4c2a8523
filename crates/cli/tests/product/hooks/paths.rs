//! The files that a call reaches, however its host spells them.

use std::os::unix::fs::symlink;

use remit_hooks::Host::{self, ClaudeCode, Codex, Cursor, Gemini};
use serde_json::{Value, json};

use super::{FORBIDDEN, MALFORMED, OUT, SHELL, with};
use crate::world::World;

const FILES: &str = r#"
[[writes]]
tool = ["claude:Read", "claude:Write", "cursor:Read", "gemini:read_file", "gemini:replace", "codex:redirect"]
args.file_path = { under = ["project", "alias"] }
[[reads]]
tool = ["claude:Glob", "claude:Grep"]
args.path = { under = "project" }
[[reads]]
tool = ["gemini:glob", "gemini:read_many_files"]
args.dir_path = { under = "project" }
[[writes]]
tool = "codex:apply_patch"
args.paths = { under = "project" }
args.deletes = { under = "project/scratch", optional = true }
[[boundaries]]
tool = "*"
any_arg = { glob = "**/.env*" }
"#;

fn world() -> World {
    let world = World::with(&format!("{SHELL}{FILES}"));
    for file in ["project/server/.env", "project/a", "real/a", "outside/a"] {
        world.write(file, "");
    }
    for (link, target) in
        [("alias", "real"), ("project/door", "../outside"), ("project/plain", "server/.env")]
    {
        symlink(target, world.path(link)).unwrap();
    }
    world
}

#[track_caller]
fn expect(world: &World, host: Host, tool: &str, cases: &[(Value, &str)]) {
    for (input, expected) in cases {
        assert_eq!(
            world.hook(host, &world.before(host, tool, input.clone())),
            *expected,
            "{tool} {input}"
        );
    }
}

#[test]
fn a_boundary_holds_in_every_spelling_and_links_are_resolved_on_both_sides() {
    let world = world();
    let cases = [
        (world.path("project/server/.env"), FORBIDDEN),
        ("server/../server/.env.local".into(), FORBIDDEN),
        ("plain".into(), FORBIDDEN),
        ("door/a".into(), OUT),
        ("../outside/a".into(), OUT),
        (format!(" {}", world.path("outside/a")), MALFORMED),
        ("a".into(), "allow"),
        (world.path("alias/a"), "allow"),
        (world.path("real/a"), "allow"),
    ];
    let under = |name: &str| cases.clone().map(|(path, verdict)| (json!({ name: path }), verdict));
    expect(&world, ClaudeCode, "Read", &under("file_path"));
    expect(&world, Gemini, "read_file", &under("file_path"));
    expect(&world, Cursor, "Read", &under("path"));
    world.audited();
}

/// Only the kernel can stop these. The hook neither pretends to, nor refuses every search.
#[test]
fn what_a_program_opens_by_itself_is_unseen() {
    let line = |line: &str| json!({ "command": line });
    let cases = [
        (line("cat server/.env"), FORBIDDEN),
        (line("grep -r x ."), "allow"),
        (line("cd server && python -c 'print(open(\".env\").read())'"), "allow"),
    ];
    expect(&world(), ClaudeCode, "Bash", &cases);
}

#[test]
fn a_search_is_judged_by_where_it_starts_and_where_its_pattern_leads() {
    let world = world();
    let cases = [
        (json!({ "pattern": "**/*.{rs,toml}" }), "allow"),
        (json!({ "pattern": "server/*.rs" }), "allow"),
        (json!({ "pattern": "/etc/*" }), OUT),
        (json!({ "pattern": "../*" }), OUT),
        (json!({ "pattern": "*/../../*" }), OUT),
        (json!({ "pattern": "{server,door}/*" }), OUT),
        (json!({ "pattern": "server/.env" }), FORBIDDEN),
    ];
    expect(&world, ClaudeCode, "Glob", &cases);
    expect(&world, Gemini, "glob", &cases);
    let lists = [
        ("*.rs,*.{md,txt} *.toml", "allow"),
        ("*.rs,.env", FORBIDDEN),
        ("*.{rs,md} .env", FORBIDDEN),
    ];
    expect(
        &world,
        ClaudeCode,
        "Grep",
        &lists.map(|(glob, verdict)| (json!({ "glob": glob }), verdict)),
    );
    let grep =
        [(json!({ "pattern": "/etc/*" }), "allow"), (json!({ "pattern": "x", "path": ".." }), OUT)];
    expect(&world, ClaudeCode, "Grep", &grep);
    expect(
        &world,
        Gemini,
        "read_many_files",
        &[(json!({ "include": ["a", "../outside/a"] }), OUT)],
    );
    let elsewhere =
        with(world.before(ClaudeCode, "Grep", json!({ "pattern": "x" })), json!({ "cwd": "/" }));
    assert_eq!(world.hook(ClaudeCode, &elsewhere), OUT);
}

#[test]
fn a_path_that_gemini_would_rewrite_is_judged_as_it_would_be_used() {
    let world = world();
    let file = |path: &str| json!({ "file_path": path, "old_string": "x" });
    let cases = [
        (file("server/%2eenv"), MALFORMED),
        (file("@plain"), FORBIDDEN),
        (file("@types/a"), "allow"),
        (file("100%.txt"), "allow"),
    ];
    expect(&world, Gemini, "read_file", &cases);
    let new = json!({ "file_path": "new", "old_string": "" });
    expect(
        &world,
        Gemini,
        "replace",
        &[(file("a"), "allow"), (file("nv"), MALFORMED), (new, "allow")],
    );
}

#[test]
fn a_line_starts_in_the_folder_that_its_call_names() {
    let world = world();
    let within = |name: &str, folder: &str| json!({ "command": "cat ../plain", name: folder });
    for (host, tool, name) in [
        (Gemini, "run_shell_command", "dir_path"),
        (Cursor, "Shell", "working_directory"),
        (Codex, "Bash", "workdir"),
    ] {
        expect(
            &world,
            host,
            tool,
            &[(within(name, "server"), FORBIDDEN), (within(name, "."), "allow")],
        );
    }
}

#[test]
fn every_file_in_a_codex_patch_is_judged() {
    let world = world();
    let patch =
        |body: &str| json!({ "command": format!("*** Begin Patch\n{body}\n*** End Patch\n") });
    let cases = [
        (patch("*** Add File: b\n+x\n*** Update File: a\n@@\n-x\n+y\n*** End of File"), "allow"),
        (patch("*** Add File: b\n+*** Add File: ../outside/b"), "allow"),
        (patch("*** Add File: b\n+x\n*** Add File: ../outside/b\n+x"), OUT),
        (patch("*** Add File: b\r\n+x\r\n  *** Add File: door/b\r\n+x\r"), OUT),
        (patch("*** Update File: server/.env\n@@\n+x"), FORBIDDEN),
        (patch("*** Update File: scratch/a\n*** Move to: b"), "allow"),
        (patch("*** Update File: scratch/a\n*** Move to: ../outside/b"), OUT),
        (patch("*** Update File: a\n*** Move to: b"), OUT),
        (patch("*** Delete File: scratch/a"), "allow"),
        (patch("*** Delete File: a"), OUT),
        (with(patch("*** Add File: ../outside/b"), json!({ "paths": ["a"] })), OUT),
        (patch("*** Add File: b\n*** Copy File: ../outside/a"), MALFORMED),
        (patch(" *** Environment ID: remote\n*** Add File: b\n+x"), MALFORMED),
        (patch(""), MALFORMED),
    ];
    expect(&world, Codex, "apply_patch", &cases);
    let line = "cat <<'END'\n*** Begin Patch\n*** Delete File: server/.env\n*** End Patch\nEND";
    assert_eq!(world.hook(Codex, &world.shell(Codex, line)), FORBIDDEN);
    let elsewhere = line.replace("Delete File: server/.env", "Environment ID: remote");
    assert_eq!(world.hook(Codex, &world.shell(Codex, &elsewhere)), MALFORMED);
    world.audited();
}
