//! Turns the bytes of tokens into text that can be shown.

/// One run of text. It never gives half a character, nor the blank lines that set the run off
/// from a tool call or from reasoning.
#[derive(Default)]
pub(super) struct TextRun {
    held: Vec<u8>,
    started: bool,
}

impl TextRun {
    /// Takes more bytes, and gives the text that is now certain.
    pub(super) fn push(&mut self, bytes: &[u8]) -> Option<String> {
        self.held.extend_from_slice(bytes);
        let tail = self.held.utf8_chunks().last()?.invalid();
        let is_cut = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let whole = self.held.len() - if is_cut { tail.len() } else { 0 };
        let ready = self.held[..whole].trim_ascii_end().len();
        let text = String::from_utf8_lossy(&self.held[..ready]).into_owned();
        self.held.drain(..ready);
        let text = if self.started { &text } else { text.trim_start_matches('\n') };
        self.started |= !text.is_empty();
        (!text.is_empty()).then(|| text.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_is_the_same_however_it_is_split() {
        let bytes = ["\n\n  día 🌞\n\n好".as_bytes(), b"\xff!\n \n"].concat();
        for size in 1..=bytes.len() {
            let mut run = TextRun::default();
            let text: String = bytes.chunks(size).filter_map(|piece| run.push(piece)).collect();
            assert_eq!(text, "  día 🌞\n\n好\u{fffd}!", "in pieces of {size}");
        }
    }
}
