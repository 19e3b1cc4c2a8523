//! A shell on a real terminal, and a person at it who says yes.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use crate::wire::eventually;

const PROMPT: &str = "<ready>";
pub(super) const PASSPHRASE: &str = "a few words";
/// How each question ends, what is typed, and what of that shows.
const ANSWERS: [(&str, &str, &str); 7] = [
    ("[y/N] ", "y", "y\n"),
    ("signing key: ", PASSPHRASE, "\n"),
    ("User PIN: ", PASSPHRASE, "\n"),
    (" token: ", PASSPHRASE, "\n"),
    ("Again: ", PASSPHRASE, "\n"),
    ("the review.\n> ", "", "\n"),
    ("Passphrase: ", PASSPHRASE, "\n"),
];

pub(super) struct Terminal {
    child: Child,
    bytes: Receiver<u8>,
}

impl Terminal {
    /// `script` is the program of that name, with its folder and its environment.
    pub(super) fn open(mut script: Command) -> Self {
        // Tests that were started in the background would hand on an ignored SIGINT.
        let shell = format!(
            "stty -echo; PS1='{PROMPT}' PS2= exec env --default-signal bash --norc --noediting"
        );
        script.args(["-qfec", &shell, "/dev/null"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = script.env("TERM", "dumb").env("NO_COLOR", "1").spawn().unwrap();
        let output = std::io::BufReader::new(child.stdout.take().unwrap());
        let (send, bytes) = channel();
        std::thread::spawn(move || output.bytes().try_for_each(|byte| send.send(byte.unwrap())));
        let mut terminal = Self { child, bytes };
        terminal.read(|_| false);
        terminal
    }

    /// Gives all that a command line prints.
    pub(super) fn run(&mut self, line: &str) -> String {
        self.start(line, |_| false)
    }

    /// The same, but leaves the command running once it has printed enough.
    pub(super) fn start(&mut self, line: &str, is_enough: impl Fn(&str) -> bool) -> String {
        self.enter(line);
        self.read(is_enough)
    }

    /// Presses Ctrl-C.
    pub(super) fn interrupt(&mut self) {
        self.child.stdin.as_ref().unwrap().write_all(b"\x03").unwrap();
        self.read(|_| false);
    }

    fn enter(&mut self, line: &str) {
        println!("{line}");
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    fn read(&mut self, is_enough: impl Fn(&str) -> bool) -> String {
        let mut screen = Vec::new();
        eventually("the command ends", || {
            let new = Vec::from_iter(self.bytes.try_iter().filter(|byte| *byte != b'\r'));
            // Shown only if the test fails, when it tells where a command hung.
            print!("{}", String::from_utf8_lossy(&new));
            screen.extend(new);
            let text = String::from_utf8_lossy(&screen).into_owned();
            if let Some((_, typed, shown)) = ANSWERS.iter().find(|(end, ..)| text.ends_with(end)) {
                self.enter(typed);
                screen.extend(shown.bytes());
            }
            text.ends_with(PROMPT) || is_enough(&text)
        });
        // jq before 1.7 colours its output whatever NO_COLOR says.
        let colour = regex::Regex::new(r"\x1b\[[\d;]*m").unwrap();
        colour.replace_all(&String::from_utf8(screen).unwrap(), "").replace(PROMPT, "")
    }
}

impl Drop for Terminal {
    /// The terminal hangs up, which ends the shell and whatever it is running.
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
