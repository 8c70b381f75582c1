//! Sorting and collecting, for code that runs rarely. The standard sort is 5 to 20 kB of the filter
//! for each type that it sorts, and collecting into a `BTreeMap` sorts too.

use std::cmp::Ordering;

/// An unstable sort. All callers share one copy of it, which sorts positions.
pub fn sort_by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    let mut sources = sorted_positions(items.len(), &|left, right| {
        items.get(left).zip(items.get(right)).map_or(Ordering::Equal, |(a, b)| compare(a, b))
    });
    // Follows each cycle of the permutation, and marks a place as done by pointing it at itself.
    for start in 0..items.len() {
        let mut place = start;
        while let Some(source) = sources.get_mut(place).map(|at| std::mem::replace(at, place))
            && source != start
            && source != place
        {
            items.swap(place, source);
            place = source;
        }
    }
}

#[inline(never)]
fn sorted_positions(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..count).collect();
    positions.sort_unstable_by(|left, right| compare(*left, *right));
    positions
}

/// Inserts the items one by one.
pub fn collect<C: Default + Extend<T>, T>(items: impl Iterator<Item = T>) -> C {
    let mut collection = C::default();
    collection.extend(items);
    collection
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn it_sorts_as_the_standard_sort_does(mut items: Vec<u8>) {
            let mut expected = items.clone();
            expected.sort_unstable();
            super::sort_by(&mut items, u8::cmp);
            prop_assert_eq!(items, expected);
        }
    }
}
