//! Finds the line and column of a problem.

use super::{Document, Node};
use crate::rules::Problem;

impl Document<'_> {
    /// Places a problem at its path, or at as much of the path as is written.
    pub fn locate(&self, problem: Problem) -> Problem {
        let Some(mut node) = self.root() else { return problem };
        let mut offset = node.offset();
        let mut path = problem.path.as_str();
        while let Some((start, value, rest)) = step(node, path) {
            (offset, node, path) = (start.offset(), value, rest);
        }
        self.placed(problem, offset)
    }

    pub(super) fn placed(&self, problem: Problem, offset: usize) -> Problem {
        let before = self.source.get(..offset).unwrap_or(self.source);
        let ending = if self.source.contains('\n') { '\n' } else { '\r' };
        let line = before.bytes().filter(|byte| char::from(*byte) == ending).count() + 1;
        let column = before.rsplit(ending).next().unwrap_or_default().chars().count() + 1;
        Problem { line: line.try_into().ok(), column: column.try_into().ok(), ..problem }
    }
}

/// Follows the first step of `path`: where that entry starts, its value, and the rest of the path.
fn step<'a, 'path>(node: Node<'a>, path: &'path str) -> Option<(Node<'a>, Node<'a>, &'path str)> {
    if let Some(indexed) = path.strip_prefix('[') {
        let (index, rest) = indexed.split_once(']')?;
        let item = node.items().nth(index.parse().ok()?)?;
        return Some((item, item, rest));
    }
    let path = path.trim_prefix('.');
    // Claims and query parameters may have dots in their own names.
    let ends = path.match_indices(['.', '[']).map(|(end, _)| end).chain([path.len()]);
    ends.filter(|end| *end > 0).take(8).find_map(|end| {
        let (wanted, rest) = path.split_at_checked(end)?;
        node.fields()
            .find(|(name, _)| name.is_word(wanted))
            .map(|(name, value)| (name, value, rest))
    })
}
