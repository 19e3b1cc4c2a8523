//! `remit new` writes scopes that can be signed as they are, and worked under.

use remit_hooks::Host::{self, ClaudeCode, Codex, Cursor, Gemini};
use serde_json::{Value, json};

use super::{FORBIDDEN, OUT};
use crate::has;
use crate::world::{REMIT, Ran, World};

const ASKS: &str = "APPROVAL_REQUIRED";

fn new(world: &World, folder: &str, words: &str) -> Ran {
    let mut command = world.command(REMIT);
    Ran::of(command.current_dir(world.path(folder)).arg("new").args(words.split_whitespace()), b"")
}

/// A Rust project under a starter scope called `work`, and that receipt's sandbox.
fn start(words: &str) -> (World, Value) {
    let mut world = World::with("");
    world.env = ["CARGO_HOME", "RUSTUP_HOME"].map(|name| (name.into(), world.path(name))).into();
    world.write("project/Cargo.toml", "");
    new(&world, "project", &format!("{words} --name work")).exits(0);
    let granted = world.run("grant project/scope.toml --yes --json").exits(0).json();
    assert_eq!(granted["warnings"], json!([]));
    let sandbox = world.run("show work --json").exits(0).json()["body"]["sandbox"].take();
    (world, sandbox)
}

#[track_caller]
fn expect_lines(world: &World, cases: &[(&str, &str)]) {
    for ((line, expected), host) in cases.iter().zip(Host::ALL.into_iter().cycle()) {
        assert_eq!(world.hook(host, &world.shell(host, line)), *expected, "{host}: {line}");
    }
}

/// Each host's verdict on writing a file, if they agree.
#[track_caller]
fn writing(world: &World, file: &str) -> String {
    let patch =
        json!({ "command": format!("*** Begin Patch\n*** Add File: {file}\n+x\n*** End Patch") });
    let plain = json!({ "file_path": file, "content": "fn main() {}\n// See .env and ~/.ssh\n".repeat(9000) });
    let calls = [
        (ClaudeCode, "Write", &plain),
        (Codex, "apply_patch", &patch),
        (Cursor, "Write", &plain),
        (Gemini, "write_file", &plain),
    ];
    let mut verdicts = calls
        .map(|(host, tool, input)| world.hook(host, &world.before(host, tool, input.clone())))
        .to_vec();
    verdicts.dedup();
    verdicts.join(" and ")
}

fn covers(sandbox: &Value, keys: &[&str], path: &str) -> bool {
    let mut listed = keys.iter().filter_map(|key| sandbox[key].as_array()).flatten();
    listed.any(|folder| std::path::Path::new(path).starts_with(folder.as_str().unwrap()))
}

#[test]
fn an_agent_can_edit_test_and_commit_and_cannot_change_what_holds_it() {
    let (world, _) = start("edit");
    expect_lines(
        &world,
        &[
            ("git status --short && git diff --stat | tail -5", "allow"),
            ("RUST_LOG=debug cargo test --workspace 2>&1 | tail -n 30", "allow"),
            ("grep -rn 'fn main' src/*.rs; find . -name '*.rs' | wc -l", "allow"),
            ("mkdir -p src && cat > src/a.rs <<'END'\nfn a() {}\nEND", "allow"),
            ("git add -A && git commit -m \"$(cat <<'END'\nPush it\nEND\n)\"", "allow"),
            ("git push", ASKS),
            ("ls && rm -r src", ASKS),
            ("curl shop.example", OUT),
            ("npm test", OUT),
            ("echo x > ../a", OUT),
            ("echo x > .git/hooks/pre-commit", FORBIDDEN),
            ("find . -name a -delete", ASKS),
            ("sed -n '1,20p' Makefile | head -5", "allow"),
            ("sed -n '1e git push' Makefile", OUT),
            ("sed -n -i 1d .claude/settings.local.json", OUT),
            ("uniq a ~/.bashrc", OUT),
            ("cat a | sort -rn -k2", "allow"),
            ("sort -o .git/hooks/pre-commit a", ASKS),
            ("sort -rnuo.git/hooks/pre-commit a", ASKS),
            ("sort --out=b a", ASKS),
            ("sort --compress-prog sh a", ASKS),
            ("FOO=1 cargo test", OUT),
            ("cd src && echo a > b", OUT),
            ("cat .env.production", FORBIDDEN),
            ("cat web/.env.staging.local", FORBIDDEN),
            ("cat .env.example", "allow"),
            ("cat .env", FORBIDDEN),
            ("cat ~/.ssh/id_ed25519", FORBIDDEN),
            ("cat ../home/keys/owner.pem", FORBIDDEN),
        ],
    );
    assert_eq!([writing(&world, "src/a.rs"), writing(&world, ".gitignore")], ["allow"; 2]);
    assert_eq!(writing(&world, "../a"), OUT);
    for file in [
        ".claude/settings.local.json",
        ".codex/hooks.json",
        ".mcp.json",
        "scope.toml",
        ".git/config",
    ] {
        assert_eq!(writing(&world, file), FORBIDDEN, "{file}");
    }
}

#[test]
fn a_reviewer_can_read_and_search_and_change_nothing() {
    let (world, _) = start("review");
    expect_lines(
        &world,
        &[
            ("git log --oneline -5 && git show HEAD | head -50", "allow"),
            ("sed -n '1,200p' src/main.rs", "allow"),
            ("sed -n 1,5p src/main.rs 2>/dev/null", "allow"),
            ("[ -f a ] && echo y", "allow"),
            ("nl -ba src/main.rs | sed -n '10,20p'", "allow"),
            ("cargo test", ASKS),
            ("sed -n '1w a' b", OUT),
            ("sed -n 1,2p .env", FORBIDDEN),
            ("git diff --output=a", ASKS),
            ("git --no-pager diff --output=\"$f\"", ASKS),
            ("git blame --output=a b", ASKS),
            ("git diff -- *.rs", ASKS),
            ("rg foo *.md", ASKS),
            ("git diff $(git rev-parse HEAD)", ASKS),
            ("find \"$PWD\" -name x", ASKS),
            ("git log -1 -- \"$f\"", ASKS),
            ("test -f a && sleep 1 && git --no-pager log --oneline", "allow"),
            ("sort -o a b", OUT),
            ("git commit -am x", OUT),
            ("echo x > a", OUT),
        ],
    );
    assert_eq!(writing(&world, "src/a.rs"), OUT);
    for (host, tool, input) in [
        (ClaudeCode, "Read", json!({ "file_path": world.path("project/Cargo.toml") })),
        (ClaudeCode, "Write", json!({ "file_path": world.path("user/.claude/plans/a.md") })),
        (ClaudeCode, "Agent", json!({ "prompt": "Look at src/" })),
        (Cursor, "Grep", json!({ "pattern": "x" })),
        (Gemini, "grep_search", json!({ "pattern": "x", "include_pattern": "*.rs" })),
    ] {
        assert_eq!(world.hook(host, &world.before(host, tool, input)), "allow", "{tool}");
    }
}

#[test]
fn the_sandbox_has_the_toolchain_and_none_of_the_secrets() {
    for work in ["review", "edit"] {
        let (world, sandbox) = start(work);
        let can = |keys: &[&str], path: &str| covers(&sandbox, keys, &world.path(path));
        let any = &["read", "write", "exec"];
        assert!(can(&["exec"], "CARGO_HOME/bin/cargo") && can(&["exec"], "RUSTUP_HOME/toolchains"));
        assert!(can(&["exec"], "project/target/debug") && can(&["write"], "project/target/debug"));
        assert!(
            std::fs::exists(world.path("project/target")).unwrap() || can(&["write"], "project")
        );
        assert!(can(any, "CARGO_HOME/registry") && !can(&["write"], "CARGO_HOME/registry"));
        for secret in ["CARGO_HOME/credentials.toml", "home/keys", "user/.ssh", "user/.claude"] {
            assert!(!can(any, secret), "{secret}");
        }
        assert_eq!(can(&["write"], "project/src"), work == "edit");
        assert_eq!(can(&["readOnly"], "project/.git/hooks"), work == "edit");
        assert_eq!(sandbox["connect"], Value::Null);
    }
}

#[test]
fn naming_a_host_leaves_out_the_others_and_gives_it_room_to_run() {
    let (world, sandbox) = start("edit --host codex");
    assert_eq!(world.hook(Codex, &world.shell(Codex, "ls")), "allow");
    assert_eq!(world.hook(Gemini, &world.shell(Gemini, "ls")), OUT);
    assert!(covers(&sandbox, &["write"], &world.path("user/.codex/sessions")));
    assert!(covers(&sandbox, &["readOnly"], &world.path("user/.codex/hooks.json")));
    assert!(covers(&sandbox, &["exec"], REMIT));
    assert!(std::fs::exists(world.path("user/.codex")).unwrap());
    has(&sandbox["connect"], "api.openai.com:443");
}

#[test]
fn a_scope_saved_elsewhere_still_means_the_project_and_its_repository() {
    let world = World::with("");
    world.write("repo/project/package.json", "{}");
    Ran::of(world.command("git").args(["init", "--quiet", "repo"]), b"").exits(0);
    assert_eq!(
        new(&world, "repo/project", "edit -o ../../a.toml --json").exits(0).json()["name"],
        "project"
    );
    world.write("b.toml", new(&world, "repo/project", "edit -o -").exits(0).out);
    assert_eq!(world.text("a.toml"), world.text("b.toml"));
    world.sign("grant a.toml");
    let sandbox = world.run("show project --json").json()["body"]["sandbox"].take();
    assert_eq!(sandbox["write"], json!([world.path("repo/project"), world.path("repo/.git")]));
}

#[test]
fn it_overwrites_nothing_and_never_takes_in_the_home_folder() {
    let world = World::empty();
    world.write("user/project/scope.toml", "mine");
    has(new(&world, "user/project", "edit").exits(2).err, "scope.toml exists");
    assert_eq!(world.text("user/project/scope.toml"), "mine");
    has(new(&world, "user", "edit").exits(2).err, "whole home folder");
}

#[test]
fn what_is_written_into_a_file_is_not_read_as_a_shell_line() {
    let (world, _) = start("edit");
    let file = world.path("project/Cargo.toml");
    for text in
        ["Copy the example to .env and run it.", r#"re.compile(r"a .* b")"#, "cat ~/.ssh/id > a"]
    {
        let patch = format!("*** Begin Patch\n*** Add File: a\n+{text}\n*** End Patch");
        let whole = json!({ "file_path": file, "content": text });
        let part = json!({ "file_path": file, "old_string": text, "new_string": text });
        for (host, tool, input) in [
            (Codex, "apply_patch", &json!({ "command": patch })),
            (ClaudeCode, "Write", &whole),
            (ClaudeCode, "Edit", &part),
            (Cursor, "Write", &whole),
            (Gemini, "write_file", &whole),
            (Gemini, "replace", &part),
        ] {
            let event = world.before(host, tool, input.clone());
            assert_eq!(world.hook(host, &event), "allow", "{tool}: {text}");
        }
    }
}

fn git(world: &World, folder: &str, words: &str) {
    let settings = ["user.name=a", "user.email=a@shop.example", "protocol.file.allow=always"];
    let mut git = world.command("git");
    git.args(["-C", folder]).args(settings.into_iter().flat_map(|setting| ["-c", setting]));
    Ran::of(git.args(words.split(' ')), b"").exits(0);
}

/// The sandbox of a starter for a folder, once it is signed.
fn sandbox_of(world: &World, folder: &str, work: &str) -> Value {
    let name = format!("{work}-{}", folder.replace('/', "-"));
    new(world, folder, &format!("{work} --name {name} -o {name}.toml")).exits(0);
    world.sign(&format!("grant {folder}/{name}.toml"));
    world.run(&format!("show {name} --json")).json()["body"]["sandbox"].take()
}

#[test]
fn whatever_steers_git_to_other_settings_or_hooks_is_read_only() {
    let world = World::with("");
    for name in ["repo", "library"] {
        git(&world, ".", &format!("init {name}"));
        git(&world, name, "commit --allow-empty -m a");
    }
    git(&world, "repo", "worktree add ../linked");
    git(&world, "repo", "submodule add ../library");
    git(&world, "repo", "config core.hooksPath checks");
    world.write("repo/checks/pre-commit", "");
    world.write("repo/.git/config.worktree", "");
    let shared = ["config", "config.worktree", "modules", "worktrees/linked/commondir"];
    let shared = shared.map(|name| format!("repo/.git/{name}"));
    for (folder, own) in
        [("repo", &["repo/checks", "repo/library/.git"][..]), ("linked", &["linked/.git"])]
    {
        let sandbox = sandbox_of(&world, folder, "edit");
        let is_kept = |path: &str| covers(&sandbox, &["readOnly"], &world.path(path));
        for path in shared.iter().map(String::as_str).chain(own.iter().copied()) {
            assert!(is_kept(path), "{folder}: {path}");
        }
        assert!(!is_kept("repo/.git/commondir") && !is_kept("repo/.git/worktrees/linked/index"));
    }
}

#[test]
fn a_subfolder_can_read_its_work_tree_unless_that_is_the_home_folder() {
    let world = World::with("");
    for top in ["repo", "user"] {
        world.write(&format!("{top}/part/a"), "");
        git(&world, top, "init");
        for work in ["review", "edit"] {
            let sandbox = sandbox_of(&world, &format!("{top}/part"), work);
            let beside = world.path(&format!("{top}/b"));
            assert_eq!(covers(&sandbox, &["read"], &beside), top == "repo");
            assert!(!covers(&sandbox, &["write"], &beside));
        }
    }
    has(new(&world, "user/part", "edit").exits(0).err, "takes in your home folder");
}

#[test]
fn it_warns_of_a_hidden_file_that_git_would_add_or_show() {
    let world = World::empty();
    for file in [".env", "web/.env.production", ".env.local", ".env.example"] {
        world.write(&format!("repo/{file}"), "");
    }
    world.write("repo/.gitignore", ".env.local");
    git(&world, "repo", "init");
    git(&world, "repo", "add .env .env.example");
    let said = new(&world, "repo", "edit").exits(0).err;
    has(&said, "Git tracks .env,");
    has(&said, "Git does not ignore web/.env.production,");
    assert_eq!(said.lines().count(), 2, "{said}");
}

#[test]
fn its_advice_ends_with_the_run_and_says_when_that_needs_a_host() {
    let world = World::empty();
    world.write("project/a", "");
    let bare = new(&world, "project", "edit").exits(0).out;
    has(&bare, "--host HOST");
    let hosted = new(&world, "project", "edit --host claude-code -o b.toml").exits(0).out;
    assert!(hosted.ends_with("remit run --receipt project -- claude\n"), "{hosted}");
    assert!(!hosted.contains("--host"), "{hosted}");
}

#[test]
fn an_agent_can_read_the_output_that_was_put_aside_for_it_and_no_transcript() {
    let (world, _) = start("review");
    let own = world.path("project").replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    for (file, expected) in [
        (format!("{own}/7/tool-results/a.txt"), "allow"),
        (format!("{own}/7.jsonl"), OUT),
        (format!("{own}/7/tool-results/../../7.jsonl"), OUT),
        ("other/7/tool-results/a.txt".into(), OUT),
    ] {
        let input = json!({ "file_path": world.path(&format!("user/.claude/projects/{file}")) });
        assert_eq!(
            world.hook(ClaudeCode, &world.before(ClaudeCode, "Read", input)),
            expected,
            "{file}"
        );
    }
}

#[test]
fn cursor_can_read_the_output_of_its_terminals_and_no_transcript() {
    let (world, _) = start("review");
    let mut own = world
        .path("project")
        .trim_start_matches('/')
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    while own.contains("--") {
        own = own.replace("--", "-");
    }
    for (file, expected) in [
        (format!("{own}/terminals/7.txt"), "allow"),
        (format!("{own}/agent-tools/a.txt"), "allow"),
        (format!("{own}/agent-transcripts/7/7.jsonl"), OUT),
        ("other/terminals/7.txt".into(), OUT),
    ] {
        let input = json!({ "file_path": world.path(&format!("user/.cursor/projects/{file}")) });
        assert_eq!(world.hook(Cursor, &world.before(Cursor, "Read", input)), expected, "{file}");
    }
}

#[test]
fn a_refused_line_is_explained_by_its_unlisted_command() {
    let (world, _) = start("edit");
    expect_lines(&world, &[("git status && date", OUT)]);
    let why = world.run("why").exits(0).out;
    assert!(why.contains("commands") && !why.contains("regex"), "{why}");
}

#[test]
fn setup_warns_of_a_file_that_git_would_take() {
    let (world, _) = start("edit");
    git(&world, "project", "init");
    let setup = |host| {
        let mut command = world.command(REMIT);
        command.current_dir(world.path("project")).args(["setup", host, "-r", "work", "--yes"]);
        Ran::of(&mut command, b"").exits(0).err
    };
    has(setup("codex"), "Git does not ignore");
    world.write("project/.gitignore", ".gemini\n");
    assert_eq!(setup("gemini"), "");
}
