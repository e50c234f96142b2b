//! The terms of the words that this thread met last. Most words repeat, and stemming is slow.

use std::cell::RefCell;

/// A power of two.
const SLOTS: usize = 4096;
const LONGEST: usize = 16;

/// A short string, padded with zero bytes, which no word holds.
type Padded = [u8; LONGEST];

#[derive(Clone, Copy, Default)]
struct Slot {
    word: Padded,
    term: Padded,
    term_length: u8,
    stop: bool,
}

thread_local! {
    static RECENT: RefCell<Vec<Slot>> = RefCell::new(vec![Slot::default(); SLOTS]);
}

fn padded(text: &str) -> Option<Padded> {
    let mut bytes = Padded::default();
    bytes.get_mut(..text.len())?.copy_from_slice(text.as_bytes());
    Some(bytes)
}

/// What `work` gives for `word`: its term, and whether it is a stop word.
pub(super) fn term(mut word: String, work: fn(String) -> (String, bool)) -> (String, bool) {
    let Some(key) = padded(&word).filter(|_| !word.is_empty()) else { return work(word) };
    let number = u128::from_le_bytes(key);
    let hash = (number as u64 ^ (number >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    RECENT.with_borrow_mut(|slots| {
        let slot = &mut slots[(hash >> (64 - SLOTS.ilog2())) as usize];
        if slot.word == key
            && let Ok(term) = str::from_utf8(&slot.term[..slot.term_length.into()])
        {
            word.clear();
            word.push_str(term);
            return (word, slot.stop);
        }
        let (text, stop) = work(word);
        if let Some(term) = padded(&text) {
            *slot = Slot { word: key, term, term_length: text.len() as u8, stop };
        }
        (text, stop)
    })
}

#[cfg(test)]
mod tests {
    use super::super::term_of;
    use super::*;

    #[test]
    fn a_remembered_term_is_the_one_that_would_be_worked_out() {
        let endings = ["", "s", "ing", "ational", "izationalities", "ами"];
        let letters = |n: usize| n.to_string().bytes().map(|b| char::from(b + 49)).collect();
        for n in (0..SLOTS).chain(0..SLOTS) {
            let word = String::from_iter([letters(n), endings[n % endings.len()].to_owned()]);
            assert_eq!(term(word.clone(), term_of), term_of(word));
        }
    }
}
