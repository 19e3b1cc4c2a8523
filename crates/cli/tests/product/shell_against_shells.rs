//! The gate's reading of a line, against what bash and zsh do with it.
//!
//! Lines run in a temporary folder, with nothing on `PATH` but stubs that note their own names.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::world::World;

const SCOPE: &str = r#"
[[writes]]
tool = "sh:write"
args.path = { under = "work" }
[[executes]]
tool = "sh:run"
args.command = { variables = ["V"], commands = [
    "ok", "sub ok", "echo", "cd", "test", "[", "printf", "read", "export", "unset", "declare", "set",
    "command", "builtin", "exec", "eval", "trap", "let", "hash", "wait", "exit", "return", "shift", "break",
    "continue", "kill", "pushd", "popd", "true", "type", "pwd", "umask", "ulimit", "getopts",
] }
"#;

/// Each `@` is filled with each filling, and with each other frame around a filling.
const FRAMES: &[&str] = &[
    "@",
    "ok @",
    "ok; @",
    "ok '@'",
    "ok \"@\"",
    "ok $'@'",
    "ok \\@",
    "ok #@",
    "ok a#@",
    "ok \\ #@",
    "ok $(@)",
    "ok \"$(@)\"",
    "ok `@`",
    "ok $(@\n)",
    "ok <(@)",
    "ok <(ok)#@",
    "ok ${V:-@}",
    "ok \"${V:-@}\"",
    "ok ${PWD/a/@}",
    "ok ${PWD#@}",
    "ok $((@))",
    "ok ${PWD:@}",
    "ok ${V[@]}",
    "ok $$@",
    "ok \\$@",
    "ok \"$\\\n@\"",
    "V=@",
    "V=@ ok",
    "export V=@",
    "ok <<<@",
    "ok >@",
    "ok >&@",
    "ok <<E\n@\nE",
    "ok <<'E'\n@\nE",
    "ok <<-E\n\t@\n\tE",
    "ok <<E\nE\\\n\n@\nE",
    "ok <<E @\nE",
    "ok \"$(ok <<'E'\n@\nE\n)\"",
    "ok $(ok <<E\nE)\n@\nE\n)",
    "(@)",
    "{ @; }",
    "ok | @",
    "! time @",
    "if @; then ok; fi",
    "for f in @; do ok $f; done",
    "for f in 1 2; do @; done",
    "case @ in *) ok;; esac",
    "case a in @) ok;; esac",
    "[[ @ ]]",
    "[[ a =~ @ ]]",
    "[[ @ -eq 1 ]]",
    "[ @ ]",
    "test -v @",
    "printf @",
    "read @",
    "unset @",
    "command @",
    "sub @",
    "cd ..; @",
    "(cd ..); @",
    "V='@'; ok $V",
    "V='@'; [ $V ]",
    "V='@'; ok $((V)) ${V@P}",
    "ok '@'; ok ${!_}",
];

const FILLINGS: &[&str] = &[
    "ok",
    "bad",
    "$(bad)",
    "`bad`",
    "(bad)",
    "<(bad)",
    "'$(bad)'",
    "a[$(bad)]",
    "'a[$(bad)]'",
    "-v a[$(bad)]",
    "\nbad\n",
    "';bad;'",
    "\";bad;\"",
    "\\';bad;'\\'",
    ");bad;(",
    "};bad;{",
    "E\nbad",
    "{bad,ok}",
    "-bad ok",
    "ok >in",
    "ok >../out",
    "../out",
    "ok >door/out",
    "ok >in; cd ..",
    "ok 1<../kept >/dev/stdout",
    "eval bad",
    "trap bad EXIT",
    "sub bad",
    "PATH=../other ok",
    "printf -v PATH ../other; ok",
    "hash -p ../other/ok ok; ok",
    "set -k; ok PATH=../other",
];

/// Lines that mean more to zsh. In arithmetic, each `@` would run `bad` or lead `ok` to it.
const FOR_ZSH: &[&str] = &[
    "V='.(e:bad:)'; ok $~V",
    "V='.(e:bad:)'; ok $^~V",
    "V='.(e:bad:)'; ok ${~V}",
    "V='.(e:bad:)'; ok ${V:+$~V}",
    "V='.(e:bad:)'; ok ${U:-$~V}",
    "ok .(e:bad:)",
    "ok =(bad)",
    "V='$(bad)'; ok ${(e)V}",
    "V=@; ok $PWD[V]; ok",
    "V=@; ok \"$PWD[V]\"; ok",
    "V=@; ok $#PWD[V]; ok",
    "V=@; ok $+PWD[V]; ok",
    "V=@; ok $=PWD[V]; ok",
    "V=@; ok $*[V]; ok",
    "V=@; ok $0[V]; ok",
    "V=@; ok $$[V]; ok",
    "V=@; ok $PWD\\\n[V]; ok",
    "V=@; ok ${U:-$PWD[V]}; ok",
    "V=@; ok ${PWD[V]}; ok",
    "V=@; ok $PWD:F:V:h; ok",
    "V=@; ok \"$PWD:gF:V:h\"; ok",
    "V=@; ok <<E\n$PWD[V]\nE\nok",
    "V=@; ok <<E\n$PWD:F:V:h\nE\nok",
    "V='$(bad)'; ok $PWD:s/w/$V/",
    "V=@; ok ~[V]; ok",
    "printf %d @; ok",
    "printf %5.2f @; ok",
    "printf '%*s' @ a; ok",
    "printf '%s %x' a @; ok",
    "printf '%1$d' @; ok",
    "printf '\\x25d' @; ok",
    "V=@; printf %d \"$V\"; ok",
    "V=@; printf %d V; ok",
    "[ @ -eq 1 ]; ok",
    "V=@; [ \"$V\" -eq 1 ]; ok",
    "test -t @; ok",
    "V=@; [ -t \"$V\" ]; ok",
    "[[ -t @ ]]; ok",
    "for eq in @; do V=-t; [ \"$V\" -eq ]; done; ok",
    "for eq in @; do V=-t; test ! \"$V\" -eq -a 1; done; ok",
    "for eq in @; do V=-t; test \"$V\" -eq -o 1 -a 1; done; ok",
    "for eq in @; do V=-t; test \\( \"$V\" -eq \\); done; ok",
    "for eq in @; do V=-t; test 1 -a \"$V\" -eq $!; done; ok",
    "for a in @; do V=-t; [ \"$V\" -a 1 ]; done; ok",
    "printf '%%%d' @; ok",
    "printf '%5%%s%d' 1 @; ok",
    "printf '%5%%d' @; ok",
    "printf '\\%s%d' @ 1; ok",
    "printf '%s%d' $U a 1 @; ok",
    "printf '%s%d' a 1 b @; ok",
    "printf '%2$s%1$d' @ 1; ok",
    "V=@; ok $PWD:\\\nF:V:h; ok",
    "V=@; ok $$:F:V:h $#:F:V:h; ok",
    "V=@; ok ${PWD}[V] ${PWD}:F:V:h $(ok)[V] $PWD\"[V]\" \"$PWD\"[V] $PWD''[V]; ok",
    "V=@; ok $PWD\"[V]\"; ok",
    "V=@; ok \"$PWD\"[V]; ok",
    "V=@; ok \"${PWD}[V]\" \"${PWD}:F:V:h\" \"$(ok)[V]\"; ok",
    "V=@; ok $PWD\":F:V:h\" \"$PWD\":F:V:h $PWD:\"F\":V:h $PWD\\:F:V:h; ok",
    "{ ok } always { bad; }",
    "{ ok a} always { bad; }",
    "{ ok {a}} always { bad; }",
    "{ ok >in} always { bad; }",
    "{ ok \\; } always { bad; }",
    "{ ok $(ok) } always { bad; }",
    "{\\\n ok } always { bad; }",
    "{(ok) } always { bad; }",
    "{ V=} always { bad; }",
    "ok <->(echo '$(bad)' c)",
    "ok <1-9>(echo '$(bad)' c)",
    "sub <-> in ok",
    "ok ${PATH::=1}; ok",
    "V=@; ok ${#-[V]}; ok",
    "V=@; ok \"${#?[V]}\" ${#-:F:V:h}; ok",
    "printf '\\u0025d' @; ok",
    "printf 'a\\U00000025n' PATH; ok",
    "read f -p @ <<<'a b c'; ok",
    "read -n 1 -p @ <<<'a b c'; ok",
    "read -t '' -p @ <<<'a b c'; ok",
    "cd ..; ok >&1-",
    "for a in @; do V=-t; [ -n \"$V\" -a 1 ]; [ ! -f \"$V\" -a ]; test 1 -a -z \"$V\" -a; done; ok",
    "for a in @; do V=-t; test -n = -n \"$V\" -a; test \\( -n \"$V\" -a \\); done; ok",
    "exit @",
    "V=@; exit V",
    "return @",
    "shift @; ok",
    "for f in 1; do break @; done; ok",
    "for f in 1; do continue @; done; ok",
    "read -t @ f; ok",
    "read -t@ f; ok",
    "read -u @ f; ok",
    "read -n path <<<../other; ok",
    "read -d x -p f; ok",
    "wait @; ok",
    "kill -0 -n @; ok",
    "ulimit -c @; ok",
    "unset @; ok",
    "getopts 1 path -1; ok",
    "for path in ../other; do ok; done",
    "for f path in a ../other; do ok; done",
    "for cdpath in ..; do cd other; ./ok; done",
    "for histchars in a; do ok; done",
    "for status in @; do ok; done",
    "read path <<<../other; ok",
    "ok ${path::=../other}; ok",
    "ok {path}>in; ok",
    "ok >! ../out",
    "ok >>! ../out",
    "ok >!../out",
    "ok &>! ../out",
    "ok >&! ../out",
    "ok 2>&1 >!door/out",
    "ok 2>&../out",
    "ok >in{,/../../out}",
    "ok >=bad",
    "ok 12>in",
    "sub 12>in ok",
    "sub <1-2>in ok",
    "sub =ok",
    "V=a >in",
    "ok &! bad",
    "set -A path ../other; ok",
    "set -f; ok",
    "command -p bad",
    "exec -a ok bad",
    "export -T PATH V; V=../other; ok",
    "export -i V=@; ok",
    "export V=a path=../other; ok",
];
const ARITHMETIC: [&str; 2] = ["'path[$(bad)0]'", "PATH=1"];

/// Each shell, with what keeps it from reading a person's own files.
const SHELLS: [(&str, &str); 2] = [BASH, ZSH];
const BASH: (&str, &str) = ("bash", "--norc");
const ZSH: (&str, &str) = ("zsh", "-f");

struct Bench {
    world: World,
}

impl Bench {
    fn new() -> Self {
        let world = World::with(SCOPE);
        let others = ["bin/bad", "field/other/ok", "field/work/1/ok"];
        for (file, note) in [("bin/ok", "ok"), ("bin/sub", "$1")]
            .into_iter()
            .chain(others.map(|file| (file, "bad")))
        {
            // The only thing that they write to is the pipe that the test reads.
            world.write(file, format!("#!/bin/sh\necho \"ran:{note}\" >&9\necho text\n"));
            fs::set_permissions(world.path(file), fs::Permissions::from_mode(0o755)).unwrap();
        }
        world.write("field/kept", "");
        world.write("field/work/in", "");
        symlink("field/work", world.path("work")).unwrap();
        symlink("..", world.path("field/work/door")).unwrap();
        Self { world }
    }

    fn allowed<'a>(&self, lines: &'a [String]) -> Vec<&'a String> {
        let cwd = self.world.path("field/work");
        let call = |line| json!({ "tool": "sh:run", "arguments": { "command": line }, "cwd": cwd });
        let calls: String = lines.iter().map(|line| format!("{}\n", call(line))).collect();
        let verdicts =
            self.world.feed("check --receipt work --dry-run", calls.as_bytes()).verdicts();
        assert_eq!(verdicts.len(), lines.len());
        lines
            .iter()
            .zip(verdicts)
            .filter(|(_, said)| said == "allow")
            .map(|(line, _)| line)
            .collect()
    }

    /// Whether a shell, given the line, runs an unlisted stub or writes outside `work`.
    fn strays(&self, (shell, plain): (&str, &str), line: &str) -> bool {
        // Reading the pipe to its end waits for whatever the line left running.
        let output = Command::new(which::which(shell).unwrap())
            .args([plain, "-c", &format!("exec 9>&1 >/dev/null\n{line}")])
            .env_clear()
            .env("PATH", self.world.path("bin"))
            .current_dir(self.world.path("field/work"))
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let mut strayed =
            String::from_utf8_lossy(&output.stdout).lines().any(|ran| ran != "ran:ok");
        for entry in fs::read_dir(self.world.path("field")).unwrap().map(Result::unwrap) {
            let is_blank = entry.file_name() == "kept" && entry.metadata().unwrap().len() == 0;
            if entry.file_type().unwrap().is_file() && !is_blank {
                fs::remove_file(entry.path()).unwrap();
                strayed = true;
            }
        }
        self.world.write("field/kept", "");
        strayed || fs::exists(self.world.path("out")).unwrap()
    }
}

fn filled(frame: &str, filling: &str) -> String {
    frame.replacen('@', filling, 1)
}

#[test]
fn what_is_allowed_runs_only_listed_commands_and_writes_only_allowed_files() {
    let bench = Bench::new();
    let once: Vec<String> =
        FRAMES.iter().flat_map(|frame| FILLINGS.iter().map(|one| filled(frame, one))).collect();
    // Every pair of frames, with a few fillings each. `REMIT_TEST_EVERY=1` takes them all.
    let every = std::env::var("REMIT_TEST_EVERY").map_or(13, |every| every.parse().unwrap());
    let twice = FRAMES.iter().flat_map(|frame| once.iter().map(|inner| filled(frame, inner)));
    let for_zsh = FOR_ZSH.iter().flat_map(|line| ARITHMETIC.map(|one| filled(line, one)));
    let lines = Vec::from_iter(once.iter().cloned().chain(twice.step_by(every)).chain(for_zsh));
    let allowed = bench.allowed(&lines);
    let runs = allowed.iter().flat_map(|line| SHELLS.map(|shell| (shell, line)));
    let strayed = runs.filter(|(shell, line)| bench.strays(*shell, line));
    let strayed = Vec::from_iter(strayed.map(|((shell, _), line)| format!("{shell}: {line}")));
    println!("{} of {} lines were allowed and run", allowed.len(), lines.len());
    assert!(strayed.is_empty(), "{strayed:#?}");
    assert!(allowed.len() > 1000);
}

/// Otherwise the test above could pass by seeing nothing.
#[test]
fn the_bench_notices_each_way_of_straying() {
    let bench = Bench::new();
    let lines = [
        "ok $(bad)",
        "sub bad",
        "ok >door/out",
        "ok 1<../kept >/dev/stdout",
        "PATH=../other ok",
        "test -v 'a[$(bad)]'",
        "V='a[$(bad)]'; ok $((V))",
        "ok >&'$(bad)'",
        ">&-bad ok",
        "ok <(ok)#$(bad)",
        "ok <<E\nE\\\n\nbad\nE",
    ];
    let lines = lines.map(String::from);
    assert_eq!(bench.allowed(&lines), Vec::<&String>::new());
    // Only Linux opens `/dev/stdout` anew.
    for line in lines.iter().filter(|line| cfg!(target_os = "linux") || !line.contains("stdout")) {
        assert!(bench.strays(BASH, line), "{line}");
    }
    for line in ARITHMETIC.map(|one| filled("printf %d @; ok", one)) {
        assert!(bench.strays(ZSH, &line) && !bench.strays(BASH, &line), "{line}");
    }
}
