//! Finding the entries that could match the same action as another, without comparing every pair.
//!
//! Two that meet agree on their operations, and on their resources as far as the first star from either end.

use std::collections::BTreeSet;

/// What is fixed in an entry: its operation, its resource's beginning, and that one's end, backwards.
/// One that is fixed to its end is closed with [`WHOLE`].
pub(crate) struct Stems([Vec<u8>; 3]);

/// No text holds this byte.
const WHOLE: u8 = 0xff;

pub(crate) struct Neighbours([Sorted; 3]);

#[derive(Default)]
struct Sorted {
    stems: Vec<(Vec<u8>, usize)>,
    /// The lengths of those that a star follows.
    open: BTreeSet<usize>,
}

impl Stems {
    pub(crate) fn new(operation: &str, resource: &str) -> Self {
        let stem = |bytes: &mut dyn Iterator<Item = u8>| {
            bytes.chain([WHOLE]).take_while(|byte| *byte != b'*').collect()
        };
        Self([
            stem(&mut operation.bytes()),
            stem(&mut resource.bytes()),
            stem(&mut resource.bytes().rev()),
        ])
    }
}

impl Neighbours {
    pub(crate) fn new<'a>(entries: impl Iterator<Item = &'a Stems>) -> Self {
        let mut kinds = <[Sorted; 3]>::default();
        for (place, Stems(stems)) in entries.enumerate() {
            for (kind, stem) in kinds.iter_mut().zip(stems) {
                kind.open.extend((stem.last() != Some(&WHOLE)).then_some(stem.len()));
                kind.stems.push((stem.clone(), place));
            }
        }
        kinds.iter_mut().for_each(|kind| kind.stems.sort_unstable());
        Self(kinds)
    }

    /// In order, the places of all that could meet an entry, and perhaps of more.
    pub(crate) fn of(&self, Stems(stems): &Stems) -> Vec<usize> {
        let each = self.0.iter().zip(stems).map(|(kind, stem)| kind.agreeing(stem));
        let fewest = each.min_by_key(|runs| runs.iter().map(|run| run.len()).sum::<usize>());
        let mut places =
            Vec::from_iter(fewest.into_iter().flatten().flatten().map(|(_, place)| *place));
        places.sort_unstable();
        places
    }
}

impl Sorted {
    /// Those that begin with a stem, and those that it begins with.
    fn agreeing(&self, stem: &[u8]) -> Vec<&[(Vec<u8>, usize)]> {
        let run = |from: &[u8], belongs: &dyn Fn(&[u8]) -> bool| {
            let (_, rest) =
                self.stems.split_at(self.stems.partition_point(|(own, _)| **own < *from));
            rest.split_at(rest.partition_point(|(own, _)| belongs(own))).0
        };
        let shorter = self.open.range(..stem.len()).filter_map(|length| stem.get(..*length));
        let shorter = shorter.map(|start| run(start, &|own| own == start));
        shorter.chain([run(stem, &|own| own.starts_with(stem))]).collect()
    }
}

#[cfg(test)]
mod tests {
    use remit_core::ToolPattern;

    use super::*;

    #[test]
    fn none_that_could_meet_an_entry_is_missed() {
        let mut resources = vec![String::new()];
        for at in 0..40 {
            resources.extend(['a', 'b', '*'].map(|letter| format!("{}{letter}", resources[at])));
        }
        let with = |operation| resources.iter().map(move |own| (operation, ToolPattern::new(own)));
        let entries = Vec::from_iter(["read", "re*d", "*"].into_iter().flat_map(with));
        let stems = Vec::from_iter(entries.iter().map(|(act, on)| Stems::new(act, on.as_str())));
        let neighbours = Neighbours::new(stems.iter());
        for ((act, on), stems) in entries.iter().zip(&stems) {
            let found = neighbours.of(stems);
            assert!(found.is_sorted_by(|a, b| a < b));
            for (place, (other, theirs)) in entries.iter().enumerate() {
                let meets = (act == other || [act, other].contains(&&"*")) && on.overlaps(theirs);
                assert!(!meets || found.contains(&place), "{act} {on:?}, {other} {theirs:?}");
            }
        }
    }

    #[test]
    fn an_entry_that_differs_at_either_end_has_no_neighbour_but_itself() {
        for (operation, resource) in [("read", "#/*"), ("*", "*.#"), ("#", "*"), ("read", "#")] {
            let numbered = |text: &str, at: usize| text.replace('#', &at.to_string());
            let stems = |at| Stems::new(&numbered(operation, at), &numbered(resource, at));
            let all = Vec::from_iter((0..1000).map(stems));
            assert_eq!(Neighbours::new(all.iter()).of(&all[7]), [7], "{operation} {resource}");
        }
    }
}
