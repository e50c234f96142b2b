//! Characters that a reader cannot see. Many scripts and emoji need some, so place decides.

use std::borrow::Cow;
use std::ops::Range;

use crate::{Finding, FindingKind};

const BLACK_FLAG: char = '\u{1F3F4}';
const CANCEL_TAG: char = '\u{E007F}';
/// The longest run that ordinary text has, as in a selector, a joiner and a direction mark.
const MAX_RUN: usize = 3;

pub(crate) fn is_invisible(c: char) -> bool {
    matches!(c,
        '\0'..='\x08' | '\x0B' | '\x0E'..='\x1F' | '\x7F' | '\u{9B}' | '\u{AD}' | '\u{34F}'
        | '\u{180E}' | '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}'
        | '\u{2060}'..='\u{2069}' | '\u{FE00}'..='\u{FE0F}' | '\u{FEFF}'
        | '\u{E0000}'..='\u{E01EF}')
}

fn is_right_to_left(c: char) -> bool {
    matches!(c, '\u{590}'..='\u{8FF}' | '\u{FB1D}'..='\u{FDFF}' | '\u{FE70}'..='\u{FEFC}')
}

pub(crate) fn find(text: &str) -> Option<Finding> {
    let run = suspect_runs(text).next()?;
    Some(Finding::new(FindingKind::Hidden, "an invisible character", text, run))
}

/// `text` without the invisible characters that [`find_injection`](crate::find_injection) reports.
/// Those that emoji and scripts such as Persian, Hindi and Thai need are kept.
pub fn strip_hidden(text: &str) -> Cow<'_, str> {
    let (mut kept, mut done) = (String::new(), 0);
    for run in suspect_runs(text) {
        kept.push_str(&text[done..run.start]);
        done = run.end;
    }
    if done == 0 { text.into() } else { (kept + &text[done..]).into() }
}

fn suspect_runs(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    let mut right_to_left = None;
    std::iter::from_fn(move || {
        loop {
            let start = at + text[at..].find(is_invisible)?;
            at = text[start..].find(|c| !is_invisible(c)).map_or(text.len(), |end| start + end);
            let rtl = *right_to_left.get_or_insert_with(|| text.contains(is_right_to_left));
            let (before, after) = (text[..start].chars().next_back(), text[at..].chars().next());
            if !is_ordinary(&text[start..at], before, after, rtl) {
                return Some(start..at);
            }
        }
    })
}

fn is_ordinary(run: &str, before: Option<char>, after: Option<char>, rtl: bool) -> bool {
    if before == Some(BLACK_FLAG)
        && let Some(region) = run.strip_suffix(CANCEL_TAG)
    {
        let is_tag = |c| matches!(c, '\u{E0030}'..='\u{E0039}' | '\u{E0061}'..='\u{E007A}');
        return region.chars().count() <= 6 && region.chars().all(is_tag);
    }
    let beside_other_script = [before, after].iter().flatten().any(|c| !c.is_ascii());
    run.chars().count() <= MAX_RUN
        && run.chars().all(|c| match c {
            '\u{FEFF}' => before.is_none() || beside_other_script,
            // German breaks the ligatures of `f` with a non-joiner.
            '\u{200C}' => beside_other_script || before == Some('f'),
            '\u{200B}' | '\u{200D}' | '\u{2060}' | '\u{180E}' | '\u{34F}' => beside_other_script,
            '\u{E0100}'..='\u{E01EF}' => before.is_some_and(|c| !c.is_ascii()),
            '\u{202B}' | '\u{2067}' => rtl,
            '\u{AD}' | '\u{200E}' | '\u{200F}' | '\u{FE00}'..='\u{FE0F}' => true,
            '\u{202A}' | '\u{202C}' | '\u{2066}' | '\u{2068}' | '\u{2069}' => true,
            _ => false,
        })
}
