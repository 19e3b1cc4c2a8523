//! What boundaries and `ask` rules see in a line.

use super::{LISTED, all};

const FREE: &str = "[[executes]]\ntool = 's:t'\n";

fn forbidding(condition: &str) -> String {
    format!("{FREE}[[boundaries]]\ntool = '*'\n{condition}")
}

#[test]
fn a_boundary_on_paths_sees_the_words() {
    for subject in ["any_arg", "args.command"] {
        let rules = forbidding(&format!("{subject} = {{ glob = '**/.env' }}"));
        all(
            &rules,
            "deny",
            "crosses boundary 1",
            &[
                "cat ./.e'n'v",
                "cat .e\\nv | wc",
                "cat $'\\x2eenv' a",
                "wc < .env",
                "echo $(cat \"$HOME/.env\")",
                "cat .e${nothing}nv",
                "cat ${x:-.env}",
                "cat .{a,e{n,m}v}",
                "cat .e{m..o}v",
                "cat .en?",
                "cat a/.[a-e]*",
                "grep --file=.env a",
                "git show HEAD:.env",
                "for f in .env; do cat $f; done",
                "F=.env make",
                "f() { cat '.env'; }",
                "((1)); cat .e{n,m}v",
                "cat $'\\x2eenv'; coproc a",
            ],
        );
        all(
            &rules,
            "allow",
            "",
            &[
                "cat .env.example *.env * $x",
                "git commit -m 'ignore the .env file'",
                "ls # .env",
                "cat <<E\n.env\nE",
                "echo a > /dev/stderr",
            ],
        );
    }
    let rules = forbidding("any_arg = { under = ['/srv/private', '~/.ssh'] }");
    all(
        &rules,
        "deny",
        "has the word",
        &[
            "cat ../srv/private/key",
            "cd /srv && cat private/key",
            "cd /; cd srv; ls private",
            "cd -Pe /srv; cat private/key",
            "cd -L -- /srv; cat private/key",
            "cd ../srv; cd a; cd b; cd c; cd d; cat private/key",
            "cd /srv; cat private/key; ((1))",
            "((1)); cd /srv; cat private/key",
            "for i in 1 2; do cat private/key; cd /srv; done",
            "cat /srv/*/key",
            "cat ~/.ssh/id",
            "cat \"$HOME\"/.ssh/id",
            "cd; ls .ssh",
        ],
    );
    all(&rules, "allow", "", &["cat private/key", "(cd /srv); ls private", "ls ~/* /srv/pub*"]);
    let moves = |count| String::from_iter((0..count).map(|at| format!("cd d{at}; ")));
    let builds =
        ["a", "b", "c", "d"].map(|name| format!("cd {name} && make && cd ..")).join(" && ");
    let each = "for d in a b; do cd $d; make; cd ..; done";
    all(
        &rules,
        "allow",
        "",
        &[
            &format!("{}ls", moves(6)),
            &builds,
            each,
            "cd -P a; cd ../b; cd ../c; cd ../d; cd ../e; cd ../f",
            "cd a; ((1))",
        ],
    );
    let (braces, moves) = (format!("ls {}", "{a,b}".repeat(30)), format!("{}ls", moves(9)));
    let deep = format!("cd {0}; cd {0}; ls", "a/".repeat(1500));
    all(&rules, "deny", "limits on its size", &[&braces, &moves, &deep]);
}

#[test]
fn a_boundary_on_commands_fires_on_any_that_is_or_may_be_listed() {
    let rules = forbidding("args.command = { commands = ['git push', 'rm -rf'] }");
    all(
        &rules,
        "deny",
        "which runs a listed command",
        &[
            "git push",
            "ls && echo $(g'it' push origin)",
            "/usr/bin/git -C a --no-pager push",
            "sudo -u a env A=b git push",
            "SUDO /usr/bin/Git push",
            "noglob =git push",
            "find . -exec git push \\;",
            "rm -r a -f",
            "rm -vfr a",
        ],
    );
    all(
        &rules,
        "deny",
        "may cross boundary 1",
        &[
            "git $x",
            "git pu{s,}h",
            "xargs $x",
            "bash -lc 'ls'",
            "echo ls | sh",
            "eval ls",
            &format!("env {}git push", "A=b ".repeat(100)),
            "time -- git push",
            "A=b ls",
            "ls 'a",
        ],
    );
    all(
        &rules,
        "allow",
        "",
        &[
            "git status",
            "git stash push",
            "git commit -m push",
            "git add *.rs \"$f\"",
            "echo git push",
            "timeout 5 ls $x",
            "bash build.sh",
            "rm -r a",
        ],
    );
    let words = serde_json::json!({ "command": ["git", "push"] });
    assert_eq!(crate::decided(&rules, &words).0, "deny");
}

#[test]
fn a_variable_that_the_scope_lists_does_not_trip_its_restrictions() {
    let restriction = "tool = 's:t'\nargs.command = { commands = ['git commit'] }\n";
    let asks = format!("{LISTED}[[executes]]\n{restriction}ask = true");
    all(&asks, "allow", "", &["CC=gcc make"]);
    all(&asks, "ask", "rule 2", &["ls && CC=gcc git commit"]);
    all(&format!("{LISTED}[[boundaries]]\n{restriction}"), "allow", "", &["CC=gcc make"]);
}

#[test]
fn an_option_is_known_cut_short_in_a_cluster_and_with_its_value_joined_on() {
    let listed = "['sort -o', 'sort --output', 'rm -rf', 'find -ok', 'make --mode=fast']";
    let rules = forbidding(&format!("args.command = {{ commands = {listed} }}"));
    let lines = [
        "sort -o/b a",
        "sort -rnuo b a",
        "sort --o b a",
        "sort --out=b a",
        "sort --output=\"$f\" a",
        "sort -o\"$f\" a",
        "sort -r\"$x\" a",
        "rm -vrfd a",
        "find . -ok ls ';'",
        "make --mo=fast",
    ];
    all(&rules, "deny", "boundary 1", &lines);
    let lines = [
        "sort -rnu -t, -k2,2 -- a",
        "sort --key=\"$k\" a",
        "rm -r --verbose a",
        "find . -links 2 -o -name a",
        "make --mode=slow",
    ];
    all(&rules, "allow", "", &lines);
}
