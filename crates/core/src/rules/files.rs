//! The files that a boundary names, for a sandbox to hide.

use super::glob::Glob;
use super::{Boundary, Condition};
use crate::text::composed;

/// Some files that no tool may touch.
#[derive(Debug)]
pub struct Files {
    folder: String,
    glob: Option<Glob>,
}

impl Boundary {
    /// Its condition, if it keeps some paths from every tool and is about nothing else. Hiding a file
    /// that only some tools must not change would keep the others from reading it.
    pub(super) fn on_files(&self) -> Option<&Condition> {
        let mut conditions = self.any_arg.iter().chain(self.args.values()).map(Box::as_ref);
        let (Some(condition), None) = (conditions.next(), conditions.next()) else { return None };
        let (under, glob) = (condition.under.clone(), condition.glob.clone());
        let is_for_all = self.tools.iter().any(|tool| matches!(tool.as_str(), "*" | "*:*"));
        (is_for_all && *condition == Condition { under, glob, ..Condition::default() })
            .then_some(condition)
    }

    /// The files that it keeps from every tool, if that is all that it does.
    pub fn files(&self) -> Vec<Files> {
        let Some(condition) = self.on_files() else { return Vec::new() };
        // `cat .env` crosses `any_arg = { glob = ".env" }` in whichever folder it is run.
        let as_path = |pattern: &String| match pattern.starts_with('/') || pattern.starts_with("**")
        {
            true => Glob::new(pattern).ok(),
            false if self.any_arg.is_none() || pattern.contains("://") => None,
            false => Glob::new(&format!("**/{pattern}")).ok(),
        };
        let globs = || condition.glob.iter().flatten().filter_map(as_path);
        let within = |folder: &String, glob| Files { folder: folder.clone(), glob };
        match (&condition.under, &condition.glob) {
            (Some(folders), None) => folders.iter().map(|folder| within(folder, None)).collect(),
            (Some(folders), Some(_)) => {
                folders.iter().flat_map(|at| globs().map(|glob| within(at, Some(glob)))).collect()
            }
            (None, _) => globs()
                .map(|glob| within(&glob.folder.clone().unwrap_or("/".into()), Some(glob)))
                .collect(),
        }
    }
}

impl Files {
    /// The folder that holds them all, as the rule spells it.
    pub fn folder(&self) -> &str {
        &self.folder
    }

    /// How far below the folder they can lie, if there is a limit. At 0 they are the folder itself.
    pub fn depth(&self) -> Option<usize> {
        let Some(Glob { pattern, .. }) = &self.glob else { return Some(0) };
        let own = self.folder.trim_end_matches('/').matches('/').count();
        let fixed = pattern.strip_suffix("/**").unwrap_or(pattern);
        (!fixed.contains("**")).then(|| fixed.matches('/').count().saturating_sub(own))
    }

    /// Whether a path within the folder is one of them.
    pub fn include(&self, path: &str) -> bool {
        self.glob.as_ref().is_none_or(|glob| glob.forbids(&composed(path)))
    }

    /// Their pattern, or their folder if they have none.
    pub fn spelling(&self) -> &str {
        self.glob.as_ref().map_or(&self.folder, |glob| &glob.pattern)
    }
}
