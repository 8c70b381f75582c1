//! Which live entry a full page gives up.

use smallvec::SmallVec;

use super::page::Slot;

/// The least used slot of the rule that holds most of the page, so that a flood on one rule costs
/// the others nothing. Among equals the newest goes, so that a flood frees no client that was
/// blocked before it. Shadow rules' slots go before any other.
pub(super) fn victim(slots: impl Iterator<Item = Slot> + Clone) -> Option<Slot> {
    let least_used = weakest(slots.clone())?;
    if least_used.rank.is_shadow() {
        return Some(least_used);
    }
    let mut shares = SmallVec::<[(u16, usize); 8]>::new();
    for slot in slots.clone() {
        match shares.iter_mut().find(|(tag, _)| *tag == slot.tag) {
            Some((_, bytes)) => *bytes += slot.span.len(),
            None => shares.push((slot.tag, slot.span.len())),
        }
    }
    let total: usize = shares.iter().map(|(_, bytes)| bytes).sum();
    let (largest, share) = shares.into_iter().max_by_key(|(_, bytes)| *bytes)?;
    if largest == least_used.tag {
        return Some(least_used);
    }
    // A rule with a small share is not the one being flooded, so its blocked clients stay blocked.
    let own = weakest(slots.filter(|slot| slot.tag == largest))?;
    Some(if own.rank.is_exhausted() && share <= total / 2 { least_used } else { own })
}

fn weakest(slots: impl Iterator<Item = Slot>) -> Option<Slot> {
    slots.reduce(|weakest, newer| if newer.rank <= weakest.rank { newer } else { weakest })
}
