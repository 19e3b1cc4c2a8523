//! Recognising a restricted command in its other spellings. This only ever tightens.

use std::borrow::Cow;

use super::word::Word;
use crate::rules::predicate::Fit;
use crate::text::folded;

/// Programs that run a command given in their arguments.
pub(super) const LAUNCHERS: [&str; 19] = [
    "busybox",
    "chroot",
    "doas",
    "env",
    "flock",
    "ionice",
    "nice",
    "nocorrect",
    "noglob",
    "nohup",
    "repeat",
    "setsid",
    "stdbuf",
    "strace",
    "sudo",
    "time",
    "timeout",
    "watch",
    "xargs",
];
pub(super) const SHELLS: [&str; 6] = ["bash", "dash", "fish", "ksh", "sh", "zsh"];
/// A restriction looks for a launched command among this many words.
const LAUNCHED: usize = 64;

/// Whether a command is one of the listed ones, or launches one.
pub(super) fn finds(listed: &[Vec<String>], command: &[Word]) -> Fit {
    let name = program(command.first().map_or("", |word| &word.text));
    let launches = LAUNCHERS.contains(&&*name);
    let mut starts = (0..command.len()).filter(|at| {
        let before = at.checked_sub(1).and_then(|at| command.get(at)?.exact());
        *at == 0
            || launches
            || name == "find" && matches!(before, Some("-exec" | "-execdir" | "-ok" | "-okdir"))
    });
    let mut fit = Fit::No;
    // Past the launched program's name, a computed word is only an argument.
    let mut is_named = false;
    for words in starts.by_ref().take(LAUNCHED).filter_map(|at| command.get(at..)) {
        let Some((first, rest)) = words.split_first() else { continue };
        let Some(text) = first.exact() else {
            fit = fit.max(if is_named { Fit::No } else { Fit::Unknown });
            continue;
        };
        let takes_a_line = |word: &Word| {
            word.may_be("-c") || word.text.starts_with('-') && word.text.ends_with('c')
        };
        let named = program(text);
        if SHELLS.contains(&&*named) && rest.first().is_none_or(|_| rest.iter().any(takes_a_line)) {
            fit = fit.max(Fit::Unknown);
        }
        for (own, wanted) in listed.iter().filter_map(|own| own.split_first()) {
            if program(own) == named {
                fit = fit.max(resembles(&named, rest, wanted));
            }
        }
        is_named |= launches
            && !LAUNCHERS.contains(&&*named)
            && text.starts_with(char::is_alphabetic)
            && !text.contains('=');
    }
    if is_named || starts.next().is_none() { fit } else { fit.max(Fit::Unknown) }
}

/// A program's name. Where the disk ignores case, `GIT` starts `git`, and in zsh so does `=git`.
pub(super) fn program(path: &str) -> Cow<'_, str> {
    folded(path.rsplit('/').next().unwrap_or(path).trim_start_matches('='))
}

/// Whether arguments have the wanted ones as a program would read them: options anywhere, and other
/// words in order, with only options and their values between.
fn resembles(name: &str, arguments: &[Word], wanted: &[String]) -> Fit {
    // Each option of `find` is a word, so `-name` is not `-n` with three more.
    let has_clusters = name != "find";
    let gives = |word: &str, text: &str| {
        gives_option(word, text) || has_clusters && gives_letter(word, text)
    };
    let may_give = |word: &Word, text: &str| {
        let is_open = cluster(word.start()).is_some_and(|run| run.len() + 1 == word.start().len());
        gives(word.start(), text) || has_clusters && is_open && letters(text).is_some()
    };
    let fit = |word: &Word, text: &str| match word.exact() {
        Some(exact) => Fit::from(exact == text || gives(exact, text)),
        None if word.may_be(text) || may_give(word, text) => Fit::Unknown,
        None => Fit::No,
    };
    let (options, operands): (Vec<_>, Vec<_>) = wanted.iter().partition(|own| own.starts_with('-'));
    let has =
        |option: &str| arguments.iter().map(|word| fit(word, option)).max().unwrap_or(Fit::No);
    let options =
        options.into_iter().map(|option| match letters(option).filter(|_| has_clusters) {
            Some(letters) => {
                letters.chars().map(|c| has(&format!("-{c}"))).min().unwrap_or(Fit::No)
            }
            None => has(option),
        });
    // For each count of operands, how sure it is that the words so far have given just those.
    let mut reached = vec![Fit::No; operands.len()];
    reached.insert(0, Fit::Yes);
    let (mut found, mut after_option) = (Fit::from(operands.is_empty()), false);
    for word in arguments {
        let is_option = word.text.starts_with(['-', '+']);
        let may_pass = is_option || after_option || word.may_be("-") || word.may_be_several();
        let mut next: Vec<Fit> =
            reached.iter().map(|so_far| (*so_far).min(may_pass.into())).collect();
        for ((so_far, operand), slot) in reached.iter().zip(&operands).zip(next.iter_mut().skip(1))
        {
            let step = (*so_far).min(fit(word, operand));
            *slot = step.max(*slot);
            if word.may_be_several() {
                found = found.max(step.min(Fit::Unknown));
            }
        }
        found = found.max(next.last().copied().unwrap_or(Fit::No));
        (reached, after_option) = (next, is_option && !word.text.contains('='));
    }
    options.fold(found, Fit::min)
}

/// Whether a word gives an option with its value, or cut short as `getopt_long` allows.
fn gives_option(word: &str, option: &str) -> bool {
    let [(name, value), (full, wanted)] = [word, option]
        .map(|text| text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value))));
    let is_short_for = name.len() > 2 && name.starts_with("--") && full.starts_with(name);
    option.starts_with('-')
        && (name == full || is_short_for)
        && (wanted.is_none() || wanted == value)
}

/// Whether a word has a short option among others, or with its value joined on, as in `-rnofile`.
fn gives_letter(word: &str, option: &str) -> bool {
    cluster(word).zip(letters(option)).is_some_and(|(all, one)| all.contains(one))
}

/// The letters and digits after a single dash. Only the program knows where a value starts in them.
fn cluster(word: &str) -> Option<&str> {
    word.strip_prefix('-')?.split(|c: char| !c.is_ascii_alphanumeric()).next()
}

/// The letters of `-rf`. More than three are more likely a long option with one dash.
fn letters(option: &str) -> Option<&str> {
    let is_short = |letters: &&str| {
        (1..=3).contains(&letters.len()) && letters.chars().all(|c| c.is_ascii_alphabetic())
    };
    option.strip_prefix('-').filter(is_short)
}
