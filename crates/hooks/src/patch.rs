//! The files that a Codex patch touches.

use std::collections::BTreeSet;

use remit_core::text;
use serde_json::Value;

use crate::event::Members;

const BEGIN: &str = "*** Begin Patch";
const MARKS: [&str; 3] = [BEGIN, "*** End Patch", "*** End of File"];

#[derive(Default)]
struct Touched {
    paths: BTreeSet<String>,
    deletes: BTreeSet<String>,
    /// The first header that means nothing here.
    strange: Option<String>,
}

/// Sets `paths` to every file in the patch, and `deletes` to those that go. The text moves to `patch`,
/// since a boundary reads any `command` as a shell line.
pub(crate) fn spell_out(arguments: &mut Members) -> Result<(), String> {
    let patch = arguments.shift_remove("command").unwrap_or_default();
    let touched = Touched::by(patch.as_str().ok_or("the patch is not a text in `command`")?)?;
    arguments.insert("patch".into(), patch);
    if let Some(header) = &touched.strange {
        return Err(format!("the patch has an unknown header, {}", text::quoted(header)));
    }
    if touched.paths.is_empty() {
        return Err("the patch names no file".into());
    }
    touched.add_to(arguments);
    Ok(())
}

/// The same for a shell line, since Codex also applies a patch that it finds in one.
pub(crate) fn spell_out_within_line(arguments: &mut Members) -> Result<(), String> {
    let line = arguments.get("command").and_then(Value::as_str);
    if let Some(line) = line.filter(|line| line.contains(BEGIN)) {
        Touched::by(line)?.add_to(arguments);
    }
    Ok(())
}

impl Touched {
    /// Codex trims a line before it looks for a header, so an indented one counts here too, even where
    /// it would turn out to be context.
    fn by(patch: &str) -> Result<Self, String> {
        let (mut touched, mut updated) = (Self::default(), None);
        for line in patch.lines() {
            let header = line.trim().strip_prefix("*** ").and_then(|rest| rest.split_once(':'));
            match header.map(|(verb, path)| (verb, path.strip_prefix(' ').unwrap_or(path))) {
                Some((verb @ ("Add File" | "Update File" | "Delete File" | "Move to"), path)) => {
                    touched.paths.extend([path.into(), path.trim().into()]);
                    match verb {
                        "Update File" => updated = Some(path),
                        "Delete File" => touched.deletes.extend([path.into()]),
                        "Move to" => touched.deletes.extend(updated.map(String::from)),
                        _ => {}
                    }
                }
                Some(("Environment ID", _)) => {
                    return Err("the patch is for another machine".into());
                }
                _ if line.starts_with("***") && !MARKS.contains(&line.trim()) => {
                    touched.strange.get_or_insert_with(|| line.into());
                }
                _ => {}
            }
        }
        Ok(touched)
    }

    fn add_to(self, arguments: &mut Members) {
        for (name, paths) in [("paths", self.paths), ("deletes", self.deletes)] {
            arguments.shift_remove(name);
            if !paths.is_empty() {
                arguments.insert(name.into(), Value::from_iter(paths));
            }
        }
    }
}
