//! A file's text, with the way back to exactly its bytes.

use hermes_files::{Encoding, TextFormat, decode};

/// In a file that is UTF-8 but for some stray bytes, each of those is held as this plus its value.
const STRAY: u32 = 0x10_ff00;

pub(super) struct Document {
    /// With the line ends that it has on disk.
    pub(super) text: String,
    /// `None` for a file with stray bytes.
    format: Option<TextFormat>,
}

impl Document {
    /// `None` if the bytes are not text, or would not survive being written back.
    pub(super) fn open(bytes: &[u8]) -> Option<Self> {
        let decoded = decode(bytes);
        let plain = Self { text: decoded.verbatim().to_owned(), format: Some(decoded.format()) };
        let with_strays = || {
            let mut text = String::new();
            for chunk in bytes.utf8_chunks() {
                text.push_str(chunk.valid());
                text.extend(
                    chunk.invalid().iter().filter_map(|&b| char::from_u32(STRAY + u32::from(b))),
                );
            }
            Self { text, format: None }
        };
        let survives = |document: &Self| {
            !document.text.contains('\0')
                && document.encode(&document.text).as_deref() == Some(bytes)
        };
        Some(plain).filter(survives).or_else(|| Some(with_strays()).filter(survives))
    }

    /// `text` in this file's encoding, or `None` if that cannot hold it.
    pub(super) fn encode(&self, text: &str) -> Option<Vec<u8>> {
        let Some(format) = self.format else {
            let mut bytes = Vec::with_capacity(text.len());
            for c in text.chars() {
                match u32::from(c).checked_sub(STRAY).and_then(|stray| u8::try_from(stray).ok()) {
                    Some(stray) => bytes.push(stray),
                    None => bytes.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
                }
            }
            return Some(bytes);
        };
        let bytes = format.encode_verbatim(text);
        let fell_back =
            format.encoding == Encoding::Windows1252 && bytes.len() > text.chars().count();
        (!fell_back).then_some(bytes)
    }
}
