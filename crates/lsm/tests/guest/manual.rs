//! The manual's commands that need root, typed by a person who has `sudo`.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output};

use tempfile::TempDir;

use crate::world::{eventually, require_guest};

const INSTALL: &str = include_str!("../../../../docs/install.md");
const LSM: &str = include_str!("../../../../docs/lsm.md");
const UNIT: &str = include_str!("../../../../packaging/remit.service");
const ADMIN: u32 = 1001;
const ALL_RIGHTS: &str = "/etc/sudoers.d/admin";

/// In a home folder that is also the checkout, after `cargo install` and `cargo build`.
struct Person(TempDir);

impl Person {
    fn new() -> Self {
        require_guest();
        let person = Self(tempfile::tempdir_in("/srv").unwrap());
        chown(person.0.path(), Some(ADMIN), Some(ADMIN)).unwrap();
        fs::write(ALL_RIGHTS, "admin ALL=(ALL) NOPASSWD: ALL\n").unwrap();
        person.types(
            "chmod 755 . && mkdir -p .cargo/bin target/release packaging
            sudo ln /usr/bin/remit .cargo/bin && sudo ln /usr/bin/remit-lsm target/release",
        );
        person.writes("packaging/remit.service", UNIT);
        person
    }

    fn writes(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn tries(&self, line: &str) -> Output {
        let home = self.0.path().to_str().unwrap();
        let path = format!("{home}/.cargo/bin:/usr/local/bin:/usr/bin");
        let mut command = Command::new("sh");
        command.args(["-ec", line]).current_dir(home).uid(ADMIN).gid(ADMIN).env_clear();
        command.envs([("HOME", home), ("USER", "admin"), ("PATH", &path)]).output().unwrap()
    }

    #[track_caller]
    fn types(&self, line: &str) -> String {
        let Output { status, stdout, stderr } = self.tries(line);
        assert!(status.success(), "{line}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }
}

/// The `sh` blocks under a heading.
fn blocks<'a>(page: &'a str, heading: &str) -> Vec<&'a str> {
    let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    section.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

#[test]
fn the_server_installs_as_a_service_and_works_within_its_unit() {
    let (person, [install, options]) =
        (Person::new(), blocks(INSTALL, "As a service").try_into().unwrap());
    // There is no terminal to ask for a passphrase.
    person.types(&install.replace("remit init", "remit init --no-passphrase"));
    let serves = |host: &str| {
        let line = format!("wget -qO- --header 'Host: {host}' http://127.0.0.1:7420/healthz");
        person.tries(&line).status.success()
    };
    eventually(|| serves("localhost:7420"));
    let shown = |name: &str| person.types(&format!("sudo systemctl show --value -p {name} remit"));
    let status = fs::read_to_string(format!("/proc/{}/status", shown("MainPID").trim())).unwrap();
    assert!(status.contains("Seccomp:\t2") && !status.contains("Uid:\t0"), "{status}");
    assert_eq!(shown("UnitFileState"), "enabled\n");
    assert!(!person.tries("ls /var/lib/remit").status.success());

    let remit = "sudo -u remit env REMIT_HOME=/var/lib/remit";
    person.writes("work.toml", "expires = '1h'\n[[reads]]\ntool = 's:echo'");
    person.types(&format!("{remit} remit grant work.toml --yes"));
    let check = format!(
        "echo '{{\"tool\": \"s:echo\"}}' | {remit} REMIT_GATE=unix:/run/remit/gate.sock remit check -r work"
    );
    assert!(person.types(&check).contains("\"decision\":\"allow\""));

    person.writes("options", options);
    person.types("sudo cp options /etc/default/remit && sudo systemctl restart remit");
    eventually(|| serves("gate.example.com"));
    let started = fs::read_to_string(format!("/proc/{}/cmdline", shown("MainPID").trim())).unwrap();
    assert!(started.ends_with("--url\0https://gate.example.com\0"), "{started}");

    person.types("sudo systemctl stop remit");
    assert_eq!([shown("Result"), shown("ExecMainStatus")], ["success\n", "0\n"]);
    assert_eq!(person.tries(&check).status.code(), Some(2));
}

#[test]
fn the_lsm_installs_and_then_needs_only_its_own_line_of_sudo() {
    let (person, [block]) = (Person::new(), blocks(LSM, "Installing").try_into().unwrap());
    let (install, run) = block.split_once("\n\n").unwrap();
    let (_build, install) = install.split_once('\n').unwrap();
    person.writes(
        "work.toml",
        "expires = '1h'\n[sandbox]\nwrite = ['work']\nexec = ['/usr']\nread_only = ['work/.mcp.json']",
    );
    person.writes("claude", "#!/bin/sh\ntouch allowed && ! touch .mcp.json");
    person.types(
        "sudo install claude /usr/local/bin && mkdir work
        remit init --no-passphrase && remit grant work.toml --yes",
    );

    person.types(install);
    fs::remove_file(ALL_RIGHTS).unwrap();
    let printed = person.types(&format!("cd work\n{run}"));
    assert!(printed.contains("work/.mcp.json"), "{printed}");
    assert_eq!(person.types("ls -A work"), "allowed\n");
    for installed in ["/etc/remit/lsm/admin.json", "/usr/local/bin/remit-lsm"] {
        fs::remove_file(installed).unwrap();
    }
}
