//! Tests that read a string as a path: `under` and `glob`.

use std::borrow::Cow;

use super::glob::Glob;
use super::predicate::{Fit, Stance};
use crate::path::before_nul;
use crate::text::{composed, folded};
use crate::{Facts, path};

pub(super) fn under(folder: &str, value: &str, stance: Stance, facts: &Facts) -> Fit {
    let real_folder = path::real_folder(folder, facts);
    if stance == Stance::Grant {
        let (Some(absolute), Some(real_folder)) = (path::absolute(value, facts), real_folder)
        else {
            return Fit::Unknown;
        };
        let fits = path::reals(&absolute, facts).map(|real| {
            real.map_or(Fit::Unknown, |real| path::is_within(&real, real_folder).into())
        });
        return fits.min().unwrap_or(Fit::No);
    }
    // Accents are compared composed: some servers and file systems take either spelling.
    let spelt = if facts.observed.ignores_case { folded } else { composed };
    let inside = |path: &str| {
        let path = spelt(path);
        [Some(folder), real_folder].into_iter().flatten().any(|f| path::is_within(&path, &spelt(f)))
    };
    let value = if stance == Stance::Search { before_nul(value) } else { value };
    match path::absolute(value, facts) {
        Some(absolute) => any_spelling(&absolute, facts, inside),
        None if stance == Stance::Restrict => Fit::Unknown,
        None => might_be_path(value)
            .is_some_and(|relative| path::from_above(folder, relative).any(|guess| inside(&guess)))
            .into(),
    }
}

/// With `is_path`, the value is known to be a path, whatever the pattern looks like.
pub(super) fn glob(glob: &Glob, value: &str, is_path: bool, stance: Stance, facts: &Facts) -> Fit {
    let folder = glob.folder.as_deref();
    let real_folder = folder.and_then(|folder| path::real_folder(folder, facts));
    // A real path is spelt again from the pattern's own folder, which may itself be a link.
    let respelt_from = |real: &str, real_folder: &str| {
        Some(format!("{}{}", folder?.trim_end_matches('/'), path::below(real, real_folder)?))
    };
    let respelt = |real: &str| respelt_from(real, real_folder?);
    if stance == Stance::Grant {
        if folder.is_none() {
            // `**/*.md` must not grant a key file through a link called `a.md`.
            let absolute = path::absolute(value, facts).filter(|_| is_path && glob.is_anywhere);
            let reals = absolute.iter().flat_map(|absolute| path::reals(absolute, facts));
            let passes = |real: Cow<'_, str>| {
                glob.matches(&real) || value.ends_with('/') && glob.matches(&format!("{real}/"))
            };
            return reals
                .map(|real| real.map_or(Fit::Unknown, |real| passes(real).into()))
                .fold(glob.matches(value).into(), Fit::min);
        }
        let Some(absolute) = path::absolute(value, facts) else { return Fit::Unknown };
        // `/srv/**` must not grant `/srv/../etc`.
        let passes = |real: Cow<'_, str>| {
            respelt(&real).is_some_and(|spelt| {
                glob.matches(&spelt) || value.ends_with('/') && glob.matches(&format!("{spelt}/"))
            })
        };
        let fits = path::reals(&absolute, facts)
            .map(|real| real.map_or(Fit::Unknown, |r| passes(r).into()));
        return fits.min().unwrap_or(Fit::No);
    }
    let ignores_case = facts.observed.ignores_case;
    let matches = |text: &str| {
        glob.forbids(&composed(text)) || ignores_case && glob.forbids_in_any_case(text)
    };
    let cut = before_nul(value);
    if matches(value) || matches(&path::normalise(cut)) {
        return Fit::Yes;
    }
    let covers = |path: &str| {
        let in_any_case =
            || respelt_from(&folded(path), &folded(real_folder.filter(|_| ignores_case)?));
        matches(path) || respelt(path).or_else(in_any_case).is_some_and(|spelt| matches(&spelt))
    };
    match (path::absolute(cut, facts), folder) {
        (Some(absolute), _) => any_spelling(&absolute, facts, covers),
        (None, None) => Fit::No,
        (None, Some(_)) if stance == Stance::Restrict => Fit::Unknown,
        (None, Some(folder)) => {
            // From inside the folder, a pattern that ends in a wildcard would match every word.
            let start = if glob.is_open { folder.into() } else { format!("{folder}/") };
            might_be_path(cut)
                .is_some_and(|relative| {
                    path::from_above(&start, relative).any(|guess| matches(&guess))
                })
                .into()
        }
    }
}

/// Whether the path matches as written or as resolved.
fn any_spelling(absolute: &str, facts: &Facts, matches: impl Fn(&str) -> bool) -> Fit {
    let written = path::normalise(absolute);
    let real = |real: Option<Cow<'_, str>>| {
        real.map_or(Fit::Unknown, |real| (real != written && matches(&real)).into())
    };
    path::reals(absolute, facts).map(real).fold(matches(&written).into(), Fit::max)
}

/// With no folder to start from, `any_arg` still catches a relative path that spells its way into
/// the forbidden one, without taking every other word for a path.
fn might_be_path(value: &str) -> Option<&str> {
    let rest = if value.starts_with('~') { value.split_once('/')?.1 } else { value };
    (!rest.is_empty() && rest.len() <= crate::limits::PATH_BYTES).then_some(rest)
}
