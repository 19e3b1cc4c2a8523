//! What a redirect opens.

use brush_parser::ast::{IoFileRedirectKind as Kind, IoFileRedirectTarget as Target, IoRedirect};

use super::walk::Walker;
use super::word::Word;
use super::{Doubt, is_digits};
use crate::{limits, path};

/// Bash itself opens a connection for a name that starts so.
const NETWORK: [&str; 2] = ["/dev/tcp/", "/dev/udp/"];
pub(super) const STANDARD: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2"];

/// What the redirects so far rely on.
#[derive(Default)]
pub(super) struct Streams {
    /// On Linux, `>/dev/stdout` opens anew what is behind it, even a file that was only being read.
    reopened: Option<String>,
    may_be_inputs: bool,
    /// Whether some file is named from `~`, which an assignment can move.
    uses_home: bool,
}

impl Walker {
    pub(super) fn redirect(&mut self, redirect: &IoRedirect) -> Result<(), Doubt> {
        match redirect {
            IoRedirect::HereString(_, word) => drop(self.argument(&word.value)?),
            IoRedirect::OutputAndError(word, _) => {
                let file = self.argument(&word.value)?;
                self.write(&file);
            }
            IoRedirect::File(descriptor, Kind::Read, Target::Filename(word)) => {
                self.streams.may_be_inputs |= matches!(descriptor, Some(1 | 2));
                let file = self.argument(&word.value)?;
                self.read(&file);
            }
            IoRedirect::File(_, _, Target::Filename(word)) => {
                let file = self.argument(&word.value)?;
                self.write(&file);
            }
            IoRedirect::File(descriptor, kind, Target::Duplicate(word)) => {
                let (source, is_output) =
                    (word.value.as_str(), matches!(kind, Kind::DuplicateOutput));
                let is_plain = |c: char| c.is_ascii_alphanumeric() || "_./-".contains(c);
                // To zsh, `>&1-` writes a file of that name.
                let moved = source.strip_suffix('-').filter(|_| !is_output);
                if source == "-" || is_digits(moved.unwrap_or(source)) {
                    self.streams.may_be_inputs |= !matches!(source, "1" | "2" | "-")
                        && matches!(descriptor.unwrap_or(is_output.into()), 1 | 2);
                // Bash expands a file's name twice here, and ends `>&-x` at the dash.
                } else if is_output
                    && source.chars().all(is_plain)
                    && !source.starts_with('-')
                    && !source.ends_with('-')
                {
                    let file = self.argument(source)?;
                    self.write(&file);
                } else {
                    return Err(Doubt::ComputedFile);
                }
            }
            // This is how the grammar spells `|&`.
            IoRedirect::File(_, _, Target::Fd(_)) => {}
            IoRedirect::File(_, _, Target::ProcessSubstitution(..))
            | IoRedirect::HereDocument(..) => return Err(Doubt::Syntax),
        }
        Ok(())
    }

    fn read(&mut self, file: &Word) {
        let start = file.start();
        if NETWORK.iter().any(|network| start.starts_with(network)) {
            self.doubt(Doubt::Device(file.text.clone()));
        } else if file.exact().is_none()
            && !is_only_a_pipe(file)
            && (file.splits || NETWORK.iter().any(|network| network.starts_with(start)))
        {
            self.doubt(Doubt::ComputedFile);
        } else if start.starts_with('~') {
            self.streams.uses_home = true;
        }
    }

    fn write(&mut self, file: &Word) {
        if is_only_a_pipe(file) {
            return;
        }
        // To zsh, `>!` is an operator and `=name` is a program's path.
        let named = file.exact().filter(|name| !name.is_empty() && !name.starts_with(['!', '=']));
        let Some(name) = named else { return self.doubt(Doubt::ComputedFile) };
        let normal = path::normalise(name);
        let is_special = |folder: &&str| path::is_within(&normal, folder);
        if name == "/dev/null" {
        } else if STANDARD.contains(&name) {
            self.streams.reopened = Some(name.into());
        } else if NETWORK.iter().any(|network| name.starts_with(network))
            || ["/dev/fd", "/dev/stdin", "/proc"].iter().chain(&STANDARD).any(is_special)
        {
            self.doubt(Doubt::Device(name.into()));
        } else if name.len() >= limits::PATH_BYTES || self.line.writes.len() >= limits::SHELL_WRITES
        {
            self.doubt(Doubt::TooLarge("redirects, or too long a path in one"));
        } else if name.starts_with(['/', '~']) {
            self.streams.uses_home |= name.starts_with('~');
            self.line.writes.push(name.into());
        } else if self.place.moved {
            self.doubt(Doubt::Moved(name.into()));
        } else {
            self.line.writes.push(format!("./{}", name.strip_prefix("./").unwrap_or(name)));
        }
    }

    /// Checks what depends on the whole line, since a loop can run its parts in any order.
    pub(super) fn check_redirects(&mut self) {
        if let Some(name) = self.streams.reopened.take().filter(|_| self.streams.may_be_inputs) {
            self.doubt(Doubt::Device(name));
        }
        let mut words = self.line.commands.iter().flatten().filter_map(Word::exact);
        let uses_home = self.streams.uses_home || words.any(|word| word.starts_with('~'));
        if uses_home && self.line.variables.iter().any(|name| name == "HOME") {
            self.doubt(Doubt::Setting("HOME".into()));
        }
    }
}

fn is_only_a_pipe(file: &Word) -> bool {
    file.is_pipe && file.expansions == 1 && file.text.is_empty()
}
