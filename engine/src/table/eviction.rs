//! Which live entry a full page gives up.

use smallvec::SmallVec;

use super::page::Slot;

/// The weakest slot of the rule that holds most of the page, so that a flood on one rule costs the
/// others nothing. Shadow rules' slots go before any other. `end` is the page's length.
pub(super) fn victim(slots: impl Iterator<Item = Slot> + Clone, end: usize) -> Option<Slot> {
    let weakest = slots.clone().min_by_key(|slot| strength(slot, end))?;
    if weakest.rank.is_shadow() {
        return Some(weakest);
    }
    let mut shares = SmallVec::<(u16, usize), 8>::new();
    for slot in slots.clone() {
        match shares.iter_mut().find(|(tag, _)| *tag == slot.tag) {
            Some((_, bytes)) => *bytes += slot.span.len(),
            None => shares.push((slot.tag, slot.span.len())),
        }
    }
    let (largest, share) = shares.into_iter().max_by_key(|(_, bytes)| *bytes)?;
    if largest == weakest.tag {
        return Some(weakest);
    }
    // A rule with a small share is not the one being flooded, so its blocked clients stay blocked.
    let own = slots.filter(|slot| slot.tag == largest).min_by_key(|slot| strength(slot, end))?;
    Some(if own.rank.is_exhausted() && share <= end / 2 { weakest } else { own })
}

/// Of blocked clients the newest goes, so that a flood frees none that was blocked before it. Of
/// the others the least used goes, but not the page's newest: it has had no chance to be used, and
/// if it went every time, a full table would let each new client through without limit.
fn strength(slot: &Slot, end: usize) -> impl Ord + use<> {
    let is_blocked = slot.rank.is_exhausted();
    let is_newest = slot.span.end == end;
    let age = if is_blocked { (end - slot.span.end) as u64 } else { slot.expires };
    (!slot.rank.is_shadow(), is_blocked, is_newest && !is_blocked, slot.rank, age)
}
