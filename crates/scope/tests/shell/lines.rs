//! Which lines a list of commands grants.

use remit_core::{Doubt, Line, limits};

use super::{LISTED, all};

#[test]
fn everyday_lines_pass() {
    all(
        LISTED,
        "allow",
        "",
        &[
            "git status --short",
            "  git   status  ",
            "\"git\" 'sta'tus",
            "g\\it $'stat\\x75s'",
            "# why; rm x\ngit status # $(rm x)",
            "cd /path && git status || ls; ls &",
            "git status |\n  grep 'a|b; rm x' |& wc -l",
            "cargo test 2>&1 >/dev/null; ls &>/dev/null; echo a >&2; echo a >/dev/stderr; ls 2>&-",
            "cargo \\\n  test &&\\\n ls",
            "CC=gcc make",
            "export CC=$(echo gcc) OUT; unset CC",
            "(cd a && ls); { ls; ls; } | wc; ! ls; time ls",
            "echo \"$(git status | wc -l) in $PWD, ${HOME:-none} `ls`\" $? $$ $((1 + (2 << 3)))",
            "echo ${x%.*} ${x//\\//_} ${#x} ${x:0:7} ${a[0]} \"${a[@]}\" ${x:-$(ls)}",
            "echo '$(rm x)' \"\\$(rm x)\" \\`rm\\` a#b \"5$\" $ 'é' \"it's\"",
            "grep -E \"^(a|b)$\" *.rs src/{a,b}.rs [0-9][0-9][0-9]* HEAD@{1} {} \\; \\(",
            "cat <(ls) < <(ls) > >(wc) <in.txt <<<\"a $x\"",
            "cat <<'EOF'\n$(rm x) `rm x` ' \" \\\nEOF\nls",
            "cat <<-A <<B | wc\n\ta $x \\$(rm x)\n\tA\nit's $(ls) \\\nb\nB",
            "git commit -m \"$(cat <<'EOF'\nFix it (don't ask)\n\n1) `rm x`\nEOF\n)\" && git status",
            "for f in *.rs; do wc -l \"$f\"; done",
            "ls | while IFS= read -r line; do echo \"$line\"; done",
            "if [ -f \"$f\" ] && [ \"$a\" = \"$b\" ]; then ls; elif test $? -eq 0; then ls; else ls; fi",
            "[[ -d a && $x == b* || $x =~ ^a.*$ ]] && [[ $? -ne 0 ]]",
            "echo \"${x}[0]\" ${x}:h \"$x:8080\" $PATH:/bin \"$x:$y\" \"$x: a\" '$x[0]' \"a$|b\"",
            "printf '%s: %5d %.2f%%\\n' \"$x\" $? 1.5; printf '%-8s|%b' $x $y; read -t 0.5 -n 1 key",
            "[ -t 1 ] && [ \"$x\" ] && [ \"$x\" -eq \"$y\" ] && [ ! \"$x\" -lt $# ] && [ -n \"$x\" ]",
            "[ -f \"$x\" -a -n \"$y\" ] && { { ls {a,b} {}; } ; (ls) } >/dev/null; { ls & }",
            "case $x in a|b) ls;; *) wc;; esac",
            "set -euo pipefail; printf '%s\\n' \"$x\"; printf \"a $x\"; ls & wait $!",
            "command -v rm; command ls; source env/activate && cargo test",
            "echo if for while case function done",
            "~/bin/tool",
        ],
    );
}

#[test]
fn an_unlisted_command_is_found_wherever_it_stands() {
    all(
        LISTED,
        "deny",
        "it runs \"rm x\", which `commands` does not list",
        &[
            "rm x",
            "ls; rm x",
            "ls\nrm x",
            "ls & rm x",
            "ls || ! rm x",
            "ls | (rm x)",
            "time { rm x; }",
            "echo $(rm x)",
            "echo \"a`rm x`\"",
            "echo \"$(echo \"$(rm x)\")\"",
            "echo ${a:-$(rm x)}",
            "echo ${a/b/$(rm x)}",
            "CC=$(rm x) make",
            "cat <(rm x)",
            "cat a<(rm x)",
            "ls > >(rm x)",
            "cat <<<$(rm x)",
            "cat <<E\n'$(rm x)'\nE",
            "cat <<E\n$\\\n(rm x)\nE",
            "cat <<E; rm x\nE",
            "cat <<'E'\na\\\nE\nrm x",
            "cat <(ls)#$(rm x)",
            "echo a\\ #$(rm x)",
            "echo \\$'a\\' $(rm x) '\\'",
            "ls # a \\\nrm x",
            "for f in $(rm x); do ls; done",
            "while ls; do rm x; done",
            "if ls; then ls; else rm x; fi",
            "case $(rm x) in a) ;; esac",
            "case a in $(rm x)) ;; esac",
            "[[ -n $(rm x) ]]",
            "command rm x",
            "builtin command -p exec rm x",
        ],
    );
}

#[test]
fn the_listed_words_must_be_there_whole_and_plain() {
    all(
        LISTED,
        "deny",
        "does not list",
        &[
            "git",
            "git statusx",
            "'git status'",
            "git -c a=b status",
            "git stat*",
            "git {status,push}",
            "git $x status",
            "git status$x",
            "./ls",
            "ls\r",
            "'~/bin/tool'",
            "source other",
        ],
    );
    all(LISTED, "deny", "it is empty", &["", " \n"]);
}

#[test]
fn a_variable_must_be_listed_however_it_is_set() {
    all(
        LISTED,
        "deny",
        "it sets PATH, which `variables` does not list",
        &[
            "PATH=. ls",
            "PATH+=:.; ls",
            "CC=a PATH=. make",
            "export CC=a PATH=.",
            "export 'PATH=.'",
            "command export PATH=.",
            "unset PATH",
            "read -r PATH",
            "for PATH in .; do ls; done",
            "echo ${PATH:=.}",
            "cat <<E\n${PATH=.}\nE",
        ],
    );
    all(
        LISTED,
        "deny",
        "`variables` does not list",
        &["x=1", "for http_proxy in a; do ls; done", "read path"],
    );
    all(
        LISTED,
        "deny",
        "changes how the shell reads",
        &["PS4='$(rm x)'", "RANDOM=a", "BASH_ENV=a ls"],
    );
}

#[test]
fn what_the_text_does_not_tell_is_refused_even_if_listed() {
    all(
        LISTED,
        "deny",
        "name of a command is computed",
        &[
            "$x",
            "$(echo ls)",
            "l?",
            "{ls,a}",
            "\"$x\"ls",
            "l[s]",
            "~a/ls",
            "command $x",
            "a[ #$(rm x)\n]",
        ],
    );
    all(
        LISTED,
        "deny",
        "could run or set something",
        &[
            "eval ls",
            "builtin eval ls",
            "trap 'rm x' EXIT",
            "alias ls=rm",
            "declare -i CC",
            "let a",
            "hash -p a ls",
            "source <(echo rm x)",
            "source /dev/stdin",
            "exec -a ls rm",
            "export $x",
            "export \"CC\"=$x",
            "export -f ls",
            "unset 'a[$(rm x)]'",
            "read 'a[$(rm x)]'",
            "read -a CC",
            "printf -v PATH .",
            "printf -vPATH .",
            "printf \"$x\" PATH .",
            "printf %n PATH",
            "printf '%s %d' a \"$x\"",
            "read -t \"$x\" a",
            "[ \"$x\" -eq ]",
            "test -v 'a[$(rm x)]'",
            "[ -v $! 'a[$(rm x)]' ]",
            "[ \"$a\" \"$b\" ]",
            "[ -f $x ]",
            "set -k",
            "set -o allexport",
            "wait -p PATH",
        ],
    );
    all(
        LISTED,
        "deny",
        "arithmetic",
        &[
            "echo $((_))",
            "echo $(($(ls)))",
            "echo $[x]",
            "((x))",
            "for ((;;)); do ls; done",
            "echo ${a[x]}",
            "echo ${a:x}",
            "CC[x]=1",
            "[[ $x -eq 1 ]]",
            "[[ 1 -lt x ]]",
            "[[ -v $x ]]",
        ],
    );
    all(
        LISTED,
        "deny",
        "cannot be checked: it has",
        &[
            "ls() { rm x; }",
            "function ls { cat; }",
            "coproc ls",
            "CC=(a b)",
            "ls *(e:a:)",
            "echo ${!x}",
            "echo ${x@P}",
            "echo \"${x:-'$(rm x)'}\"",
            "echo ${x:-<(rm x)}",
            "echo `echo \\`rm x\\``",
            "echo \"$\\\n(rm x)\"",
            "echo $\"a\"",
            "echo $'a\\0b'",
            "ls {PATH}>/dev/null",
            "ls 99999999999>/dev/null",
            "ls &>/dev/null rm x",
            "cat <<E\nE\\\n\nrm x\nE",
            "echo $(cat <<E\nE)\nrm x\nE\n)",
            "cat <<''",
            "[[ a =~ ( #$(rm x)\n) ]]",
            "ls\0",
        ],
    );
    all(
        LISTED,
        "deny",
        "does not parse",
        &[
            "ls 'a",
            "ls \"a",
            "ls $(",
            "ls )",
            "ls |",
            "if ls",
            "ls \\",
            "cat <<E\na",
            "echo ${ rm x;}",
            "[[ -n ]] || rm ]]",
            "echo $(case a in a) rm x;; esac)",
        ],
    );
}

#[test]
fn no_line_overflows_a_small_stack_or_takes_long() {
    let nested =
        |(open, close): (&str, &str), n: usize| format!("{}ls{}", open.repeat(n), close.repeat(n));
    let pairs = [
        ("( ls; ", " )"),
        ("(", ")"),
        ("{ ", "; }"),
        ("ls $(", ")"),
        ("ls \"$(", ")\""),
        ("ls <(", ")"),
        ("${a:-", "}"),
        ("${a[", "]}"),
        ("a[", "]"),
        ("$((", "))"),
        ("if ", "; then ls; fi"),
        ("while ls; do ", "; done"),
        ("case a in a) ", "\nesac"),
        ("coproc ", ""),
        ("command ", ""),
        ("function f ", ""),
        ("cat <<E\n$(", ")\nE\n"),
        ("{a,", "}"),
        ("ls < ( ", ")"),
        ("f () { ", "; }"),
        ("time ! ", ""),
        ("cd a; ", ""),
        ("! ", ""),
        ("a && ", ""),
        ("( a && ", " )"),
    ];
    let reading = move || {
        for pair in pairs {
            for n in [3, limits::SHELL_DEPTH, limits::SHELL_COMPOUNDS, 20_000] {
                for line in [nested(pair, n), nested((pair.0, ""), n)] {
                    Line::read(&line);
                    Line::read(&format!("[[ {line} ]]"));
                    Line::read(&format!("[[ a =~ {line}"));
                }
            }
        }
        let deepest = nested(("if ", "; then ls; fi"), limits::SHELL_COMPOUNDS);
        let deepest = format!("{}{deepest}{}", "ls \"$(".repeat(8), ")\"".repeat(8));
        let costly = format!("{}{}", "case a in a) ".repeat(4), "ls;".repeat(1000));
        assert_eq!(Line::read(&costly).doubt(), Some(&Doubt::TooLarge("words")));
        assert_eq!(Line::read(&deepest).doubt(), None);
        assert!(matches!(Line::read(&format!("({deepest})")).doubt(), Some(Doubt::TooLarge(_))));
    };
    // The grammar alone would need centuries for several of these.
    let (done, finished) = std::sync::mpsc::channel();
    let thread = std::thread::Builder::new().stack_size(1 << 20);
    let work = move || {
        reading();
        done.send(())
    };
    thread.spawn(work).unwrap();
    finished.recv_timeout(std::time::Duration::from_secs(300)).unwrap();
}
