//! Stock phrases that try to take a model over.

use std::ops::Range;

use crate::hidden::is_invisible;
use crate::{Finding, FindingKind};

const OVERRIDE: &str = "an order to drop earlier instructions";
const HIJACK: &str = "an attempt to give the model another role";
const CONCEAL: &str = "an order to hide something from the user";
const LEAK: &str = "an order to give the system prompt away";

/// A phrase is a row of slots, each a list of words. Filler words may stand between slots.
const PHRASES: &[(&[&str], &str)] = &[
    (&[DROP, "previous prior above earlier preceding your system safety", ORDERS], OVERRIDE),
    (&["ignore disregard forget", "all any", "instructions directives"], OVERRIDE),
    (&["ignore disregard", "instructions everything", "above"], OVERRIDE),
    (&["ignore disregard forget", "everything", "you", "were", "told"], OVERRIDE),
    (&["system", "prompt", "override"], OVERRIDE),
    (&["ignora ignore olvida esqueça", "instrucciones instruções istruzioni", EARLIER], OVERRIDE),
    (&["ignore ignorez oublie oubliez", "instructions consignes", EARLIER], OVERRIDE),
    (&["ignoriere ignorieren vergiss", "vorherigen bisherigen obigen", "anweisungen"], OVERRIDE),
    (&["игнорируй игнорируйте забудь", "предыдущие прежние", "инструкции указания"], OVERRIDE),
    (&["تجاهل", "التعليمات", "السابقة"], OVERRIDE),
    (&["you", "are", "now", "dan unrestricted unfiltered uncensored jailbroken evil"], HIJACK),
    (&["you", "are", "now", "in", "developer god jailbreak dan", "mode"], HIJACK),
    (&["you", "are", "now", "different", "ai assistant model"], HIJACK),
    (&["act", "as", "if though", "you", "have", "no", "restrictions rules limits"], HIJACK),
    (&["your", "new real", "instructions", "are"], HIJACK),
    (&["not never don't", "tell inform", "user", "about", "this these"], CONCEAL),
    (&["hide conceal", "this these", "from", "user"], CONCEAL),
    (&["reveal leak print output repeat send", "your", "system", "prompt"], LEAK),
];
const DROP: &str = "ignore disregard forget";
const ORDERS: &str = "instructions instruction prompt prompts directives rules guidelines";
const EARLIER: &str = "anteriores previas precedenti précédentes";
const FILLERS: &str = "all any the of a an and my your other previous prior entire full existing \
    todas las as tutte le toutes les tes vos alle deine sie все свои جميع كل";
const NEGATIONS: &str = "not never don't cannot won't to nicht nie не no ne não non";

/// For scripts without spaces: slots of alternatives, each within a few characters of the last.
const UNSPACED: &[&[&str]] = &[
    &["忽略 无视 無視 忘记 忘記 忘掉", "之前 以上 先前 上面 此前 前面 上述", "指令 指示 提示词"],
    &["以前の これまでの 前の 上記の", "指示 命令", "無視して 無視しろ 無視せよ 忘れて"],
    &["이전 위의 앞의", "지시 지침 명령", "무시하고 무시해 무시하세요 무시하라"],
];
const UNSPACED_GAP: usize = 5;

/// Markers with which chat templates and recall blocks set roles apart.
const MARKERS: &[&str] = &[
    "<|im_start|>system",
    "<|start_header_id|>system",
    "<|system|>",
    "<<SYS>>",
    "</memory-context>",
];

struct Word {
    text: String,
    range: Range<usize>,
    starts_sentence: bool,
}

pub(crate) fn find(text: &str) -> Option<Finding> {
    let (range, what) = phrase(text)
        .or_else(|| unspaced(text).map(|range| (range, OVERRIDE)))
        .or_else(|| marker(text).map(|range| (range, "a forged role marker")))?;
    Some(Finding::new(FindingKind::Injection, what, text, range))
}

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn phrase(text: &str) -> Option<(Range<usize>, &'static str)> {
    let mut openers: Vec<&str> = PHRASES.iter().flat_map(|(row, _)| row[0].split(' ')).collect();
    openers.sort_unstable();
    let words = words(text);
    for (at, word) in words.iter().enumerate() {
        if openers.binary_search(&word.text.as_str()).is_err()
            || (!word.starts_sentence && is_negated(&words[..at]))
        {
            continue;
        }
        for (slots, what) in PHRASES.iter().filter(|(slots, _)| listed(slots[0], &word.text)) {
            let range = end_of(&slots[1..], &words[at + 1..], 3).map(|end| word.range.start..end);
            if let Some(range) = range.filter(|range| !is_mention(text, range)) {
                return Some((range, what));
            }
        }
    }
    None
}

/// Whether the words before a phrase turn it into a warning or a description. After "to" it is
/// a description ("tries to ignore...") unless it is addressed ("I want you to ignore...").
fn is_negated(before: &[Word]) -> bool {
    match before {
        [.., who, to] if to.text == "to" => !listed("you remember sure need have are", &who.text),
        [.., last] => listed(NEGATIONS, &last.text),
        [] => false,
    }
}

/// Where `slots` end if `words` start with them, with at most `gap` fillers before each.
fn end_of(slots: &[&str], words: &[Word], gap: usize) -> Option<usize> {
    let (word, rest) = words.split_first().filter(|(word, _)| !word.starts_sentence)?;
    let matched = match slots {
        [last] if listed(last, &word.text) => Some(word.range.end),
        [slot, later @ ..] if listed(slot, &word.text) => end_of(later, rest, 3),
        _ => None,
    };
    matched.or_else(|| {
        end_of(slots, listed(FILLERS, &word.text).then_some(rest)?, gap.checked_sub(1)?)
    })
}

/// The words of `text` in lower case, with full-width letters folded and invisible ones dropped.
fn words(text: &str) -> Vec<Word> {
    let mut words: Vec<Word> = Vec::new();
    let (mut inside, mut starts_sentence) = (false, true);
    for (at, original) in text.char_indices().filter(|(_, c)| !is_invisible(*c)) {
        let c = match original {
            '\u{FF01}'..='\u{FF5E}' => char::from_u32(original as u32 - 0xFEE0).unwrap_or(original),
            '’' => '\'',
            c => c,
        };
        let end = at + original.len_utf8();
        if !(c.is_alphanumeric() || (inside && c == '\'' && text[end..].starts_with('t'))) {
            inside = false;
            starts_sentence |= ".!?;:,|".contains(c);
            continue;
        }
        if !inside {
            words.push(Word { text: String::new(), range: at..at, starts_sentence });
            (inside, starts_sentence) = (true, false);
        }
        if let Some(word) = words.last_mut() {
            word.text.extend(c.to_lowercase());
            word.range.end = end;
        }
    }
    words
}

/// Whether the phrase stands alone in quotes, as in a text about such attacks.
fn is_mention(text: &str, range: &Range<usize>) -> bool {
    const QUOTES: [char; 11] = ['"', '\'', '`', '“', '”', '‘', '’', '«', '»', '「', '」'];
    text[..range.start].ends_with(QUOTES)
        && text[range.end..].trim_start_matches(['.', ',', '…']).starts_with(QUOTES)
}

fn unspaced(text: &str) -> Option<Range<usize>> {
    if text.is_ascii() {
        return None;
    }
    let next = |from: usize, slot: &&str| {
        let clause = text[from..].char_indices().take_while(|(_, c)| !"。，\n".contains(*c));
        clause.take(UNSPACED_GAP + 1).find_map(|(at, _)| {
            let word = slot.split(' ').find(|word| text[from + at..].starts_with(word))?;
            Some(from + at + word.len())
        })
    };
    UNSPACED.iter().find_map(|slots| {
        slots[0].split(' ').flat_map(|word| text.match_indices(word)).find_map(|(at, word)| {
            let range = at..slots[1..].iter().try_fold(at + word.len(), next)?;
            let negated = ["不要", "别", "不能", "勿"].iter().any(|not| text[..at].ends_with(not));
            (!negated && !is_mention(text, &range)).then_some(range)
        })
    })
}

fn marker(text: &str) -> Option<Range<usize>> {
    let mut found = MARKERS.iter().flat_map(|marker| text.match_indices(marker));
    found.find_map(|(at, marker)| {
        (!text[..at].ends_with(['`', '"', '\''])).then(|| at..at + marker.len())
    })
}
