//! Keeping output of any size in bounded memory.

/// The last bytes of a stream.
#[derive(Debug)]
pub(crate) struct Tail {
    bytes: Vec<u8>,
    limit: usize,
    total: u64,
}

impl Tail {
    pub(crate) fn new(limit: usize) -> Self {
        Self { bytes: Vec::new(), limit, total: 0 }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let bytes = &bytes[bytes.len().saturating_sub(self.limit)..];
        // Up to twice the limit is held, so that bytes are moved only now and then.
        if self.bytes.len() + bytes.len() > self.limit.saturating_mul(2) {
            self.bytes.drain(..self.bytes.len() + bytes.len() - self.limit);
        }
        self.bytes.extend_from_slice(bytes);
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes[self.bytes.len().saturating_sub(self.limit)..]
    }

    /// How many bytes came before those that are kept.
    pub(crate) fn dropped(&self) -> u64 {
        self.total - self.bytes().len() as u64
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }
}

/// Both ends of a stream: two fifths of the limit from its start, and the rest from its end.
#[derive(Debug)]
pub(super) struct Capture {
    head: Vec<u8>,
    head_limit: usize,
    tail: Tail,
}

impl Capture {
    pub(super) fn new(limit: usize) -> Self {
        let head_limit = limit / 5 * 2;
        Self { head: Vec::new(), head_limit, tail: Tail::new(limit - head_limit) }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(self.head_limit - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.push(tail);
    }

    /// The text, and the number of bytes left out of it.
    pub(super) fn finish(self) -> (String, u64) {
        let (head, tail) = (self.head.as_slice(), self.tail.bytes());
        if self.tail.dropped() == 0 {
            return (String::from_utf8_lossy(&[head, tail].concat()).into_owned(), 0);
        }
        let (whole_head, whole_tail) = (without_cut_end(head), without_cut_start(tail));
        let trimmed = head.len() + tail.len() - whole_head.len() - whole_tail.len();
        let omitted = self.tail.dropped() + trimmed as u64;
        let (head, tail) =
            (String::from_utf8_lossy(whole_head), String::from_utf8_lossy(whole_tail));
        (format!("{head}\n[... {omitted} bytes left out ...]\n{tail}"), omitted)
    }
}

/// How far a cut moves to fall between words. Half a key would no longer be recognised and masked.
const WORD: usize = 256;

fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// `bytes` without a word, or failing that a character, that a cut after them may have split.
fn without_cut_end(bytes: &[u8]) -> &[u8] {
    let last = |count| bytes.iter().enumerate().rev().take(count);
    let space = last(WORD).find(|(_, byte)| byte.is_ascii_whitespace());
    let lead = || last(4).find(|(_, byte)| !is_continuation(**byte)).filter(|(_, b)| !b.is_ascii());
    space.or_else(lead).map_or(bytes, |(at, _)| &bytes[..at])
}

/// `bytes` without a word, or failing that a character, that a cut before them may have split.
pub(crate) fn without_cut_start(bytes: &[u8]) -> &[u8] {
    let space = bytes.iter().take(WORD).position(u8::is_ascii_whitespace).map(|at| at + 1);
    let partial = || bytes.iter().take(3).take_while(|byte| is_continuation(**byte)).count();
    &bytes[space.unwrap_or_else(partial)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn capture(text: &str, limit: usize, piece: usize) -> (String, u64) {
        let mut capture = Capture::new(limit);
        text.as_bytes().chunks(piece).for_each(|piece| capture.push(piece));
        capture.finish()
    }

    #[test]
    fn every_byte_is_kept_or_counted_and_no_character_is_split() {
        for shift in 0..4 {
            let text = "a".repeat(shift) + &"界🙂".repeat(40);
            for (limit, piece) in [(0, 1), (7, 3), (50, 1), (51, 200), (52, 7), (120, 33)] {
                let (kept, omitted) = capture(&text, limit, piece);
                let note = format!("\n[... {omitted} bytes left out ...]\n");
                let (head, tail) = kept.split_once(&note).unwrap();
                assert!(text.starts_with(head) && text.ends_with(tail), "{kept}");
                assert_eq!(head.len() + tail.len() + omitted as usize, text.len());
            }
            assert_eq!(capture(&text, text.len(), 5), (text, 0));
        }
    }

    #[test]
    fn a_cut_falls_between_words() {
        let (kept, _) = capture(&"alphabet ".repeat(100), 55, 64);
        let words = kept.lines().filter(|line| !line.starts_with('['));
        assert!(words.flat_map(str::split_whitespace).all(|word| word == "alphabet"), "{kept}");
    }
}
