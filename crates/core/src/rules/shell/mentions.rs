//! The texts in a line that a boundary should look at, as the programs will get them.

use std::collections::BTreeSet;

use super::place::Place;
use super::redirect::STANDARD;
use super::word::Word;
use crate::rules::predicate::{Fit, Stance, Test};
use crate::text::folded;
use crate::{Facts, limits, path};

/// How many words the braces in one word are followed to.
const ALTERNATIVES: usize = 256;

/// Each text once, and whether it is a pattern that the shell will expand.
#[derive(Debug, Default)]
pub(super) struct Mentions {
    texts: BTreeSet<(String, bool)>,
    /// How many more bytes of them may be kept.
    pub(super) room: usize,
}

impl Mentions {
    pub(super) fn within(room: usize) -> Self {
        Self { texts: BTreeSet::new(), room }
    }

    /// For a line that was not read to its end: adds whatever lies between spaces and operators, as
    /// seen from wherever any `cd` in it may lead.
    pub(super) fn roughly(mut self, line: &str, room: usize) -> Self {
        if self.is_full() {
            return self;
        }
        self.room = room;
        let words = || {
            let pieces = line.split(|c: char| c.is_whitespace() || ";&|()<>`".contains(c));
            pieces.filter(|text| !text.is_empty()).map(|text| text.replace(['\'', '"', '\\'], ""))
        };
        let (mut place, mut is_folder) = (Place::default(), false);
        for text in words().filter(|text| !text.starts_with('-')) {
            // With the operators gone, the next word may as well be a command after a bare `cd`.
            if is_folder && !(place.enter(&text) && place.enter("~")) {
                self.give_up();
                break;
            }
            is_folder = matches!(text.as_str(), "cd" | "pushd");
        }
        for text in words() {
            if self.is_full() {
                break;
            }
            let has_wildcards = text.contains(['*', '?', '[']);
            self.expand(text, has_wildcards, true, &place.folders);
        }
        self
    }

    /// Adds a word, as seen from the call's folder and from each of these.
    pub(super) fn add(&mut self, word: &Word, folders: &[String]) {
        self.expand(word.text.clone(), word.has_wildcards, word.has_braces, folders);
    }

    /// Adds the words so far as seen from these folders, since a loop runs them again.
    pub(super) fn again(&mut self, folders: &[String]) {
        for (text, is_pattern) in self.texts.clone() {
            if !self.is_full() {
                self.add_text(&text, is_pattern, folders);
            }
        }
    }

    /// From now on, a boundary takes the line to name anything.
    pub(super) fn give_up(&mut self) {
        self.room = 0;
    }

    fn expand(&mut self, text: String, has_wildcards: bool, has_braces: bool, folders: &[String]) {
        let (mut pending, mut steps) = (vec![text], 0);
        while let Some(text) = pending.pop().filter(|_| !self.is_full()) {
            self.add_text(&text, has_wildcards, folders);
            let Some((before, inside, after)) = braces(&text).filter(|_| has_braces) else {
                continue;
            };
            for one in alternatives(inside) {
                steps += 1;
                if steps > ALTERNATIVES || text.len() > limits::PATH_BYTES {
                    return self.give_up();
                }
                pending.push(format!("{before}{one}{after}"));
            }
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.room == 0
    }

    fn add_text(&mut self, text: &str, is_pattern: bool, folders: &[String]) {
        // The gate cannot follow these links, and whatever they lead to is named elsewhere.
        if text == "/dev/stdin" || STANDARD.contains(&text) {
            return;
        }
        // A path may be an option's value: `--file=a`, `HEAD:a`, `@a`, `-fa`.
        let values = [
            text.split_once('=').map(|(_, value)| value),
            text.rsplit_once([':', '@', '='])
                .map(|(_, value)| value)
                .filter(|v| !v.starts_with("//")),
            text.strip_prefix('-')
                .and_then(|rest| rest.get(1..))
                .filter(|v| v.starts_with(['.', '/', '~'])),
        ];
        for text in values.into_iter().flatten().chain([text]).filter(|text| !text.is_empty()) {
            let is_relative = !text.starts_with(['/', '~']) && text.len() < limits::PATH_BYTES;
            let moved = folders.iter().filter(|_| is_relative).map(|from| format!("{from}/{text}"));
            for text in moved.chain([text.to_owned()]) {
                self.room = self.room.saturating_sub(text.len());
                self.texts.insert((text, is_pattern));
            }
        }
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(|(text, _)| text.as_str())
    }

    /// Each text with a way to test it. A pattern passes a test that something it could name passes.
    pub(super) fn fits<'a>(
        &'a self,
        facts: &'a Facts,
    ) -> impl Iterator<Item = (&'a str, impl Fn(&Test) -> Fit)> {
        self.texts.iter().map(move |(text, is_pattern)| {
            let fit = move |test: &Test| {
                let spelt = is_pattern.then(|| test.spellings()).into_iter().flatten();
                let named = spelt.map(|spelling| nearest(text, spelling, facts));
                named
                    .map(|named| test.fit_text(&named, Stance::Search, facts))
                    .fold(test.fit_text(text, Stance::Search, facts), Fit::max)
            };
            (text.as_str(), fit)
        })
    }
}

/// The text around and inside the first pair of braces that holds no other.
fn braces(text: &str) -> Option<(&str, &str, &str)> {
    let close = text.find('{').and_then(|open| Some(open + text.get(open..)?.find('}')?))?;
    let (before, inside) = text.get(..close)?.rsplit_once('{')?;
    Some((before, inside, text.get(close + 1..)?))
}

/// A range of letters is spelt out. Of a range of numbers, only the ends are.
fn alternatives(inside: &str) -> Vec<String> {
    match inside.as_bytes() {
        [from, b'.', b'.', to] => {
            (*from.min(to)..=*from.max(to)).map(|byte| char::from(byte).into()).collect()
        }
        _ if inside.contains(',') => inside.split(',').map(Into::into).collect(),
        _ => inside.split("..").map(Into::into).collect(),
    }
}

/// The path, among those that a shell pattern could name, that is most like a rule's own.
fn nearest(pattern: &str, spelling: &str, facts: &Facts) -> String {
    let absolute = path::absolute(pattern, facts).unwrap_or(pattern.into());
    let absolute = path::normalise(&absolute);
    let names: Vec<String> = spelling.split('/').map(|name| name.replace('*', "")).collect();
    let chosen = absolute.split('/').enumerate().map(|(at, part)| {
        let fits = |name: &&String| {
            let in_any_case = || could_name(&folded(part), &folded(name));
            !name.is_empty()
                && (could_name(part, name) || facts.observed.ignores_case && in_any_case())
        };
        let in_place = names.get(at).filter(|_| spelling.starts_with('/')).filter(fits);
        // A lone `*` says no more of a file's name than `grep -r` does.
        let anywhere = || names.iter().rev().filter(|_| part != "*").find(fits);
        in_place.or_else(anywhere).map_or(part, String::as_str)
    });
    chosen.collect::<Vec<_>>().join("/")
}

/// Whether one part of a shell pattern could match a name. Brackets are taken to match anything.
fn could_name(pattern: &str, name: &str) -> bool {
    if name.starts_with('.') && !pattern.starts_with('.') || pattern.len() > limits::PATH_BYTES {
        return false;
    }
    let pattern = match (pattern.split_once('['), pattern.rsplit_once(']')) {
        (Some((before, _)), Some((_, after))) => format!("{before}?*{after}"),
        _ => pattern.into(),
    };
    let name: Vec<char> = name.chars().collect();
    // The lengths of the name's beginnings that the pattern so far can match.
    let lengths = pattern.chars().fold(vec![0], |lengths: Vec<usize>, c| match c {
        '*' => lengths.first().map(|least| (*least..=name.len()).collect()).unwrap_or_default(),
        _ => {
            let steps = |at: &usize| name.get(*at).is_some_and(|own| c == '?' || c == *own);
            lengths.into_iter().filter(steps).map(|at| at + 1).collect()
        }
    });
    lengths.contains(&name.len())
}
