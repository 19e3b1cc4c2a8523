//! The `commands` condition: what a rule lists, held against a line.

use brush_parser::Token;

use super::builtins::{OPAQUE, is_settable};
use super::likeness::{LAUNCHERS, SHELLS, finds, program};
use super::walk::Walker;
use super::word::Word;
use super::{Doubt, Line, grammar, is_name, layers};
use crate::rules::predicate::Fit;
use crate::{Condition, RuleError, text};

/// The commands and variables of one condition.
#[derive(Debug)]
pub struct Listing {
    /// The words of each. None is empty.
    commands: Vec<Vec<String>>,
    variables: Vec<String>,
}

/// What stops a listing from granting a line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Objection {
    /// No listing could grant it.
    #[error("{0}")]
    Doubt(Doubt),
    /// It sets this variable.
    #[error("it sets {}, which `variables` does not list", text::identifier(&text::shorten(.0, 80)))]
    Variable(String),
    /// It runs a command that begins so, spelt as a rule would list it.
    #[error("it runs {}, which `commands` does not list", text::excerpt(&.0.as_str().into()))]
    Command(String),
    /// There is nothing in it.
    #[error("it is empty")]
    Empty,
}

impl Listing {
    /// Compiles a condition's `commands` and `variables`, if it has them.
    pub fn of(condition: &Condition) -> Result<Option<Self>, RuleError> {
        let variables = condition.variables.clone().unwrap_or_default();
        let odd = variables.iter().find(|name| !is_settable(name) || condition.commands.is_none());
        if let Some(name) = odd {
            return Err(RuleError::Variable(name.clone()));
        }
        let Some(listed) = &condition.commands else { return Ok(None) };
        let words = |entry: &String| words(entry).ok_or_else(|| RuleError::Command(entry.clone()));
        Ok(Some(Self { commands: listed.iter().map(words).collect::<Result<_, _>>()?, variables }))
    }

    /// Why it does not grant a line, if it does not. The files of redirects are for other rules.
    pub fn objection(&self, text: &str) -> Option<Objection> {
        let line = Line::read(text);
        let is_listed = |command: &&Vec<Word>| self.commands.iter().any(|own| begins(command, own));
        let unlisted = || line.commands.iter().find(|command| !is_listed(command));
        self.unknown_in(&line)
            .or_else(|| unlisted().map(|command| Objection::Command(entry_for(command))))
            .or_else(|| text.trim().is_empty().then_some(Objection::Empty))
    }

    /// The listed commands that, alone, run whatever they are given.
    pub fn launchers(&self) -> impl Iterator<Item = String> {
        const INTERPRETERS: [&str; 8] =
            ["awk", "find", "node", "perl", "php", "python", "python3", "ruby"];
        let runs_anything = |words: &&Vec<String>| match words.as_slice() {
            [name, rest @ ..] if rest.iter().all(|word| word == "-c" || word == "-e") => LAUNCHERS
                .iter()
                .chain(&SHELLS)
                .chain(&INTERPRETERS)
                .any(|one| *one == program(name)),
            _ => false,
        };
        self.commands.iter().filter(runs_anything).map(|words| words.join(" "))
    }

    /// The listed commands that take a script, which runs programs whatever words come before it.
    pub fn scripted(&self) -> impl Iterator<Item = String> {
        let is_sed = |words: &&Vec<String>| {
            words.first().is_some_and(|name| ["sed", "gsed"].contains(&&*program(name)))
        };
        self.commands.iter().filter(is_sed).map(|words| words.join(" "))
    }

    /// The listed commands that no line is ever granted by.
    pub fn futile(&self) -> impl Iterator<Item = String> {
        let is_futile = |words: &&Vec<String>| {
            is_bare_source(words)
                || words.first().is_some_and(|name| OPAQUE.contains(&name.as_str()))
        };
        self.commands.iter().filter(is_futile).map(|words| words.join(" "))
    }

    /// Whether every line that this grants is granted by the other.
    pub(crate) fn is_within(&self, outer: &Self) -> bool {
        let is_covered = |own: &Vec<String>| {
            let covers = |theirs: &Vec<String>| {
                own == theirs || own.starts_with(theirs) && !is_bare_source(theirs)
            };
            outer.commands.iter().any(covers)
        };
        self.commands.iter().all(is_covered)
            && self.variables.iter().all(|name| outer.variables.contains(name))
    }

    pub(in crate::rules) fn grants(&self, text: &str) -> Fit {
        match self.objection(text) {
            None => Fit::Yes,
            Some(Objection::Command(_) | Objection::Empty) => Fit::No,
            Some(Objection::Doubt(_) | Objection::Variable(_)) => Fit::Unknown,
        }
    }

    /// Whether some command of the line is, or may be, a listed one.
    pub(in crate::rules) fn restricts(&self, text: &str) -> Fit {
        let line = Line::read(text);
        let fits = line.commands.iter().map(|command| finds(&self.commands, command));
        fits.chain(self.unknown_in(&line).map(|_| Fit::Unknown)).max().unwrap_or(Fit::No)
    }

    fn unknown_in(&self, line: &Line) -> Option<Objection> {
        let unlisted = || line.variables.iter().find(|name| !self.variables.contains(name));
        line.doubt
            .clone()
            .map(Objection::Doubt)
            .or_else(|| unlisted().cloned().map(Objection::Variable))
    }
}

/// The words of a listed command, if it is only plain words.
fn words(entry: &str) -> Option<Vec<String>> {
    let (text, _) = layers::cut(entry).ok()?;
    let word = |token: &Token| match token {
        Token::Word(text, _) => Some(Walker::default().word(text).ok()?.exact()?.to_owned()),
        Token::Operator(..) => None,
    };
    let words: Vec<String> =
        grammar::tokens(&text).ok()?.iter().map(word).collect::<Option<_>>()?;
    let assigns = words.first()?.split_once('=').is_some_and(|(name, _)| is_name(name));
    // A comment would quietly shorten the entry, and so widen it.
    let has_comment = entry.matches('#').count() != text.matches('#').count();
    (!assigns && !has_comment).then_some(words)
}

fn begins(command: &[Word], listed: &[String]) -> bool {
    command.len() >= listed.len()
        && !is_bare_source(listed)
        && command.iter().zip(listed).all(|(word, listed)| word.exact() == Some(listed))
}

/// A file that is sourced can redefine every other command, so a rule must name it.
fn is_bare_source(listed: &[String]) -> bool {
    matches!(listed, [name] if name == "source" || name == ".")
}

/// An entry that would list a command: its name and subcommand, or else all its plain words.
fn entry_for(command: &[Word]) -> String {
    let words: Vec<&str> = command.iter().map_while(Word::exact).collect();
    let is_subcommand = |word: &&str| {
        word.starts_with(char::is_alphabetic)
            && word.chars().all(|c| c.is_ascii_lowercase() || c == '-')
    };
    let kept = if words.get(1).is_some_and(is_subcommand) { 2 } else { words.len() };
    let spelt = |word: &&str| {
        let (home, rest) = word.strip_prefix("~/").map_or(("", *word), |rest| ("~/", rest));
        let is_plain = |c: char| c.is_alphanumeric() || "_-./:=+%@,".contains(c);
        if ["~", "[", "]"].contains(word) || !word.is_empty() && rest.chars().all(is_plain) {
            (*word).to_owned()
        } else {
            format!("{home}'{}'", rest.replace('\'', "'\\''"))
        }
    };
    words.iter().take(kept).map(spelt).collect::<Vec<_>>().join(" ")
}
