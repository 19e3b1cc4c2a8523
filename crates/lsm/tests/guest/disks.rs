//! A folder that ignores case, on the kernel's ext4.

use std::fs;
use std::process::Command;

use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};
use serde_json::{Value, json};

use crate::world::{USER, World};

const CASEFOLD: IFlags = IFlags::from_bits_retain(0x4000_0000);
const RULES: &str = "expires = '1h'
    [[reads]]\ntool = 's:read'
    [[reads]]\ntool = 's:read'\nargs.path.glob = '**/notes.txt'\nask = true
    [[executes]]\ntool = 's:sh'\nargs.command.commands = ['cat', 'cd']
    [[boundaries]]\ntool = '*'\nany_arg.glob = ['**/.env', '**/.mcp.json', './to-@/.git/*']
    [[boundaries]]\ntool = '*'\nany_arg.under = 'disk/@/.ssh'";

/// A world with the same files in `disk/any`, which ignores case, and in `disk/one`.
struct Disk(World);

impl Disk {
    fn new() -> Self {
        let disk = Self(World::new());
        disk.as_root("mkdir disk && cp /casefold.img image && mount -o loop image disk");
        disk.as_root(&format!("mkdir disk/any disk/one && chown {USER} disk/any disk/one"));
        let any = fs::File::open(disk.0.path("disk/any")).unwrap();
        ioctl_setflags(&any, ioctl_getflags(&any).unwrap() | CASEFOLD).unwrap();
        disk.0.sh("for folder in any one; do (ln -s disk/$folder to-$folder; cd disk/$folder
            mkdir .ssh .git sub; echo secret | tee .env .ssh/key .git/config sub/.ENV notes.txt); done");
        disk
    }

    fn as_root(&self, line: &str) {
        let status = Command::new("sh").args(["-c", line]).current_dir(self.0.path("")).status();
        assert!(status.unwrap().success(), "{line}");
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.as_root("umount -d disk");
    }
}

#[test]
fn a_restriction_ignores_case_just_where_the_disk_does() {
    let disk = Disk::new();
    let world = &disk.0;
    // Two names that differ only in case say nothing of a folder.
    world.sh("mkdir DISK disk/one/SUB");
    let opened = world.sh("cd disk/any && cat .ENV .ßh/KEY .GIT/conﬁg sub/.env NOTES.TXT");
    assert_eq!(opened, "secret\n".repeat(5));

    let read = |path: &str| ("s:read", json!({ "path": path }));
    let line = |line: &str| ("s:sh", json!({ "command": line }));
    let cases = [
        (read(".ENV"), "deny"),
        (read("SUB/.Env"), "deny"),
        (read(".ßh/KEY"), "deny"),
        (read(".GIT/conﬁg"), "deny"),
        // It does not exist, and an agent would read it as its settings once it did.
        (read(".MCP.json"), "deny"),
        (line("cd .SSH && cat k*"), "deny"),
        (line("cat sub/.EN?"), "deny"),
        (read("NOTES.TXT"), "ask"),
        (read(".ENVY"), "allow"),
    ];
    for folder in ["any", "one"] {
        fs::write(world.path("work.toml"), RULES.replace('@', folder)).unwrap();
        world.sh("remit grant work.toml --yes");
        let cwd = world.path(&format!("disk/{folder}"));
        let calls = cases.iter().map(|((tool, arguments), _)| {
            format!("{}\n", json!({ "tool": tool, "arguments": arguments, "cwd": cwd }))
        });
        fs::write(world.path("calls"), String::from_iter(calls)).unwrap();
        let answers = world.sh("remit check --receipt work <calls; true");
        let decisions =
            answers.lines().map(|line| line.parse::<Value>().unwrap()["decision"].take());
        let wanted = cases.iter().map(|(_, own)| if folder == "any" { *own } else { "allow" });
        assert_eq!(Vec::from_iter(decisions), Vec::from_iter(wanted), "{folder}");
    }
    world.audit();
}

#[test]
fn a_sandbox_says_that_a_disk_ignores_case_and_keeps_no_key_there() {
    let disk = Disk::new();
    let world = &disk.0;
    let started = |folder: &str, rest: &str| {
        world.grant(&format!("write = ['disk/{folder}']\nexec = ['/usr']\n{rest}"));
        world.sh("remit run --receipt work -- true 2>&1")
    };
    let gap = format!("hidden or read-only in \"{}\"", world.path("disk/any"));
    for guard in
        ["[[boundaries]]\ntool = '*'\nany_arg.glob = '**/.absent'", "read_only = ['disk/@/.git']"]
    {
        assert!(started("any", &guard.replace('@', "any")).contains(&gap), "{guard}");
        assert!(!started("one", &guard.replace('@', "one")).contains("ignores case"), "{guard}");
    }
    assert!(!started("any", "").contains("ignores case"));
    world.audit();

    let (status, said) = world.failure(
        "cp -a home disk/any && REMIT_HOME=$PWD/disk/any/HOME remit run --receipt work -- true",
    );
    assert!(status == 2 && said.contains("HOME\": its disk ignores case"), "{said}");
}
