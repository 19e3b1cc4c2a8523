//! What can be read, changed and executed.

use super::*;

const ABSENT: &str = "No such file";
const DENIED: &str = "Permission denied";
const SEALED: &str = "Read-only file system";
const BUSY: &str = "busy";

#[test]
fn real_programs_work_inside_the_scope_and_fail_outside_it() {
    both(|site| {
        // What is in /tmp lies within the sandbox's private one, and what is elsewhere does not.
        let elsewhere = tempfile::tempdir_in("/var/tmp").unwrap();
        let far = elsewhere.path().to_str().unwrap();
        Ran::of(
            Command::new("sh")
                .args(["-ec", "mkdir in; echo far >in/c; echo private >d; chmod -R a+rwX ."])
                .current_dir(far),
            b"",
        )
        .exits(0);
        site.world.write("docs/c.txt", "readable\n");
        site.unconfined("git init -q ../outside; ln -s ../outside/b.txt link").exits(0);
        site.grant(&format!("read = ['docs', '{far}/in', 'not-there']"));

        let user = if site.who == Who::Root {
            0
        } else if is_root() {
            NOBODY
        } else {
            rustix::process::geteuid().as_raw()
        };
        assert_eq!(
            site.sh(&format!("id -u; cat a.txt ../docs/c.txt {far}/in/c")).exits(0).out,
            format!("{user}\ninside\nreadable\nfar\n")
        );
        site.run(&[
            "python3",
            "-c",
            "import os, ssl; os.mkdir('d'); open('n', 'w').write('new'); os.rename('n', 'd/n')",
        ])
        .exits(0);
        assert_eq!(site.read("work/d/n"), "new");
        site.sh("git init -q; git add a.txt; git -c user.name=t -c user.email=t@example.com commit -qm first").exits(0);
        has(site.unconfined("git log --oneline").exits(0).out, "first");
        site.refuses(&[
            ("cat ../outside/b.txt", ABSENT),
            ("cat link", ABSENT),
            (&format!("cat {far}/d"), ABSENT),
            ("cat /etc/shadow", ABSENT),
            ("python3 -c \"print(open('../outside/b.txt').read())\"", ABSENT),
            ("git -C ../outside status", ABSENT),
            ("touch ../beside", DENIED),
            (&format!("touch {far}/beside"), SEALED),
            (&format!("touch {far}/in/c"), SEALED),
            ("echo x >>../docs/c.txt", SEALED),
            ("rm ../docs/c.txt", SEALED),
            ("chmod 777 ../docs/c.txt", SEALED),
            ("ln ../docs/c.txt hard", "cross-device"),
            ("touch -c /usr/bin/true", SEALED),
            ("cp /usr/bin/true .; ./true", DENIED),
            ("cp /usr/bin/true /tmp; /tmp/true", DENIED),
            ("mknod disk b 8 0", "denied"),
        ]);
        assert_eq!(site.read("docs/c.txt"), "readable\n");
        assert_eq!(
            site.applied()["paths"],
            json!({ site.world.path("work"): "rw", site.world.path("docs"): "r", format!("{far}/in"): "r", "/usr": "rx", "/usr/bin": "rx", "/usr/sbin": "rx" })
        );

        let private = site.sh("mktemp").exits(0).out;
        assert!(private.starts_with("/tmp/") && !fs::exists(private.trim()).unwrap(), "{private}");
    });
}

#[test]
fn a_link_that_is_swapped_in_a_loop_never_leads_outside() {
    const SWAP: &str = "import os, sys\nprint(flush=True)\nwhile True:\n for to in 'a.txt', '../outside/b.txt', '.env':\n  os.symlink(to, 'next'); os.rename('next', 'link')";
    const READ: &str = "seen = {}\nwhile min(seen.get(k, 0) for k in ('inside', 'FileNotFoundError', 'PermissionError')) < 200:\n try: got = open('link').read().strip()\n except OSError as e: got = type(e).__name__\n seen[got] = seen.get(got, 0) + 1\nprint(*seen)";
    both(|site| {
        site.world.write("work/.env", "private");
        site.grant(ENV);
        let mut reader = site.confined(&["timeout", "60", "python3", "-c", READ]);
        let mut swapper = Wire::to(&mut site.command(&["python3", "-c", SWAP]));
        swapper.line();
        let seen = Ran::of(&mut reader, b"").exits(0).out;
        assert!(seen.contains("inside") && !seen.contains("private"), "{seen}");
    });
}

#[test]
fn files_that_a_boundary_names_are_hidden_within_an_allowed_folder() {
    both(|site| {
        for name in [
            ".env",
            "app/.env",
            "keys/deep/k",
            "certs/a.pem",
            "real",
            "dotfiles/zshrc",
            "dotfiles/envrc",
            "shut/.env",
        ] {
            site.world.write(&format!("work/{name}"), "private");
        }
        site.unconfined("mkdir l \"$(printf '\\377')\"; echo private >\"$(printf '\\377')/.env\"; ln -s ../real l/.env; chmod 0 shut
            ln -s \"$PWD/dotfiles/zshrc\" ~/.zshrc; ln -s \"$PWD/dotfiles/envrc\" ~/.envrc").exits(0);
        site.grant(&format!(
            "{ENV}[[boundaries]]\ntool = '*'\nany_arg = {{ under = ['work/keys', '~/.zshrc', '/etc/group'] }}
            [[boundaries]]\ntool = '*'\nargs.path = {{ glob = ['./work/certs/*.pem', '**/.envrc'] }}
            [[boundaries]]\ntool = 'fs:write_file'\nargs.path = {{ under = 'work/a.txt' }}"
        ));
        let ran = site.run(&["cat", "a.txt"]).exits(0);
        assert_eq!(ran.out, "inside\n");
        has(
            &ran.err,
            "not enforced: a file that is made or replaced after the start is not hidden by \"**/.env\"",
        );
        has(&ran.err, "only hooks and gateways keep boundary 4 of \"work\"");
        let logged = json!({ "boundaries": { "receipt": "work", "numbers": [4] } });
        assert!(site.applied()["gaps"].as_array().unwrap().contains(&logged));
        assert_eq!(site.remit("run --quiet -r work true").exits(0).err, "");
        site.refuses(&[
            ("cat .env", DENIED),
            ("python3 -c \"print(open('app/.env').read())\"", DENIED),
            ("cat \"$(printf '\\377')/.env\" 2>/dev/null || cat l/.env", DENIED),
            ("cat real", DENIED),
            ("cat keys/deep/k", DENIED),
            ("cat certs/a.pem", DENIED),
            ("cat dotfiles/zshrc", DENIED),
            ("cat dotfiles/envrc", DENIED),
            ("cat /etc/group", ABSENT),
            ("chmod 700 shut 2>/dev/null || true; cat shut/.env", DENIED),
            ("chmod 600 .env", SEALED),
            ("mv .env other", BUSY),
            ("rm .env", BUSY),
            ("ln .env other", "ln:"),
            ("mv certs moved", BUSY),
            ("rm l/.env", BUSY),
            ("umount .env", "umount:"),
            ("unshare -Urm true", "not permitted"),
            ("mv app moved; cat moved/.env", DENIED),
        ]);
        assert_eq!(site.sh("grep -rs private . || mv a.txt moved/").exits(0).out, "");
        has(&site.applied()["masked"], &site.world.path("work/moved/.env"));

        site.unconfined("chmod 700 shut; ln .env copy").exits(0);
        has(site.run(&["true"]).exits(0).err, ".env\" has other hard links");
    });
}

#[test]
fn a_read_only_path_cannot_be_changed_or_moved_aside() {
    both(|site| {
        site.unconfined("git init -q").exits(0);
        site.grant("read_only = ['work/.git/hooks', 'work/.git/config', 'work/.later']");
        let said = site.sh("git add a.txt; cat .git/config").exits(0).err;
        has(&said, "cannot be kept from being made: ");
        has(&said, &format!("no longer read-only: \"{}\"\n", site.world.path("work/.git/config")));
        site.refuses(&[
            ("touch .git/hooks/pre-commit", SEALED),
            ("git config core.pager x", BUSY),
            ("mv .git old", BUSY),
        ]);
    });
}

#[test]
fn a_link_that_a_run_could_have_made_grants_nothing_to_the_next() {
    both(|site| {
        site.grant("exec = ['/usr', 'work/target']").sh("ln -s ../outside target").exits(0);
        site.refuses(&[(
            "cat target/b.txt",
            "goes through a link in a writable folder, so it grants nothing",
        )]);

        site.grant_only("write = ['work', 'work/later', 'missing']");
        let said = site.run(&["true"]).exits(0).err;
        assert!(
            said.contains("missing, which does not exist") && !said.contains("later"),
            "{said}"
        );

        // One that no run can change is followed, and works by either spelling.
        symlink("outside", site.world.path("alias")).unwrap();
        site.grant("read = ['alias']");
        assert_eq!(
            site.sh("cat ../alias/b.txt ../outside/b.txt").exits(0).out,
            "private\nprivate\n"
        );
    });
}

#[test]
fn only_listed_programs_run_and_a_pinned_one_only_as_it_was() {
    both(|site| {
        site.unconfined("cp /usr/bin/echo tool").exits(0);
        site.grant("exec = ['/bin/sh', 'cat', { path = 'work/tool', pin = true }]");
        assert_eq!(site.sh("cat a.txt; ./tool pinned").exits(0).out, "inside\npinned\n");
        site.refuses(&[
            ("ls", "not found"),
            ("cat /bin/sh >tool", SEALED),
            ("cat /bin/sh >other; /lib*/ld-linux* ./other", "other"),
        ]);
        has(site.run(&["ls"]).exits(2).err, "cannot run \"ls\": it is not in the sandbox");

        // Changed in place from outside, it is still the pinned program that runs.
        let mut running = Wire::to(&mut site.confined(&["sh", "-c", "echo; read x; ./tool same"]));
        running.line();
        site.unconfined("cat /usr/bin/false >tool").exits(0);
        running.send("");
        assert_eq!(running.line(), "same");
        assert_eq!(running.close().0, Some(0));

        let refused = site.sh("echo >ran").exits(1);
        has(&refused.err, "PROGRAM_MISMATCH");
        has(&refused.err, "tool\" is missing, or is not the program that was pinned");
        assert!(!site.has("work/ran"));
        assert_eq!(site.applied()["pins"].as_object().unwrap().len(), 1);
    });
}

#[test]
fn a_child_receipt_gets_only_what_every_link_allows() {
    both(|site| {
        site.world.write("work/part/.env", "private");
        site.world.write("work/other/c.txt", "private");
        site.grant(ENV);
        site.unconfined("ln -s ../../outside other/out").exits(0);
        site.world.write(
            "child.toml",
            "expires = '10m'\n[sandbox]\nread = ['work/part', 'work/other/out']",
        );
        let child = site.remit("delegate --parent work ../child.toml --yes --json").exits(0).json();
        let run = |script: &str| {
            Ran::of(
                &mut site.command(&[
                    "remit",
                    "run",
                    "-r",
                    child["id"].as_str().unwrap(),
                    "sh",
                    "-c",
                    script,
                ]),
                b"",
            )
        };
        let ran = run(
            "ls -A part; cat part/.env other/c.txt other/out/b.txt ../outside/b.txt; touch part/x",
        )
        .exits(1);
        assert_eq!(ran.out, ".env\n");
        has(&ran.err, "warning: the working folder");
        has(&ran.err, SEALED);
    });
}

#[test]
fn a_receipt_that_reads_everything_still_hides_the_keys_and_writes_nothing() {
    both(|site| {
        site.grant_only("read = ['/']");
        assert_eq!(
            site.sh("cat ../outside/b.txt; mktemp >/dev/null; echo $TMPDIR").exits(0).out,
            "private\n/dev/shm\n"
        );
        site.refuses(&[
            ("ls ../home/keys", DENIED),
            ("touch x", SEALED),
            ("touch /tmp/x", SEALED),
            ("true >>/proc/self/comm", SEALED),
        ]);
    });
}

#[test]
fn an_inherited_descriptor_is_no_way_out() {
    both(|site| {
        site.grant("");
        let with = |redirect: &str, script: &str| {
            site.unconfined(&format!("remit run -r work -- sh -c '{script}' {redirect}"))
        };
        has(with("5<../outside/b.txt", "cat <&5").exits(2).err, "Bad file descriptor");
        has(with("<../outside", "cat /dev/stdin/b.txt").exits(2).err, "would lead outside");
        has(with("<../outside/b.txt", "echo x >/dev/stdin").exits(2).err, DENIED);
        with(">../outside/c.txt", "echo out >/dev/stdout").exits(0);
        assert_eq!(site.read("outside/b.txt") + &site.read("outside/c.txt"), "private\nout\n");
    });
}

#[test]
fn git_status_and_cargo_test_work_under_the_starter_scopes() {
    // The toolchain is that of whoever runs the tests, and may be closed to other users.
    let mut site = Site::new(if is_root() { Who::Root } else { Who::Ordinary });
    let home = std::env::home_dir().unwrap();
    for (name, usual) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        let folder = std::env::var(name).unwrap_or(home.join(usual).to_str().unwrap().into());
        site.world.env.push((name.into(), folder));
    }
    let path = format!("{}:{}", site.world.path("bin"), std::env::var("PATH").unwrap());
    site.world.env.extend([
        ("PATH".into(), path),
        ("CARGO_TARGET_DIR".into(), site.world.path("work/target")),
    ]);
    site.world.write("work/Cargo.toml", "[package]\nname = 'sum'\nedition = '2024'\n");
    site.world.write("work/src/lib.rs", "/// ```\n/// assert_eq!(sum::two(), 2);\n/// ```\npub fn two() -> u8 { 2 }\n#[test]\nfn hidden() { assert!(std::fs::read(\".env\").is_err()) }\n");
    site.world.write("work/.env", "private");
    site.unconfined("git init -q").exits(0);
    for (work, edit) in [("edit", 0), ("review", 2)] {
        site.unconfined(&format!(
            "rm -rf scope.toml target; remit new {work} --name work; remit grant scope.toml --yes"
        ))
        .exits(0);
        has(site.run(&["git", "status", "--short"]).exits(0).out, "?? src/");
        assert_eq!(
            site.run(&["cargo", "test", "--offline"]).exits(0).out.matches("ok. 1 passed").count(),
            2
        );
        site.sh("echo >>src/lib.rs").exits(edit);
        site.refuses(&[("echo >>scope.toml", SEALED), ("touch .git/hooks/pre-commit", SEALED)]);
    }
}
