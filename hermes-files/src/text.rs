/// How a file's characters are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// UTF-8.
    #[default]
    Utf8,
    /// Little-endian UTF-16, as Windows PowerShell writes it.
    Utf16Le,
    /// Big-endian UTF-16.
    Utf16Be,
    /// Windows-1252, which contains Latin-1. Assumed for bytes that are not Unicode.
    Windows1252,
}

/// The way a text file was saved. The default is UTF-8 with LF and no byte-order mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TextFormat {
    /// The character encoding.
    pub encoding: Encoding,
    /// Whether the file starts with a byte-order mark.
    pub bom: bool,
    /// Whether most of its lines end in CRLF.
    pub crlf: bool,
}

/// Decoded text, and how it was saved.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text {
    verbatim: String,
    /// Present only if it differs from `verbatim`.
    normalized: Option<String>,
    format: TextFormat,
    guessed: bool,
}

impl Text {
    /// The text with no byte-order mark, and LF for every CRLF, or for every CR if it has no LF.
    pub fn as_str(&self) -> &str {
        self.normalized.as_deref().unwrap_or(&self.verbatim)
    }

    /// [`as_str`](Self::as_str), owned.
    pub fn into_string(self) -> String {
        self.normalized.unwrap_or(self.verbatim)
    }

    /// The text with its line endings as they were, for edits that must keep mixed ones.
    pub fn verbatim(&self) -> &str {
        &self.verbatim
    }

    /// How it was saved.
    pub fn format(&self) -> TextFormat {
        self.format
    }

    /// True if some bytes were not valid Unicode, so that characters were guessed. Worth a warning.
    pub fn is_guessed(&self) -> bool {
        self.guessed
    }

    /// True if this is probably not text at all: it holds a NUL character.
    pub fn looks_binary(&self) -> bool {
        self.verbatim.contains('\0')
    }
}

/// Decodes UTF-8 or UTF-16, with or without a byte-order mark, and otherwise Windows-1252.
///
/// Stray bytes in a file that is otherwise UTF-8 are read as Windows-1252 one by one, so a line
/// appended by an old editor does not spoil the rest. Nor does one that PowerShell's `>>` appended
/// in UTF-16.
pub fn decode(bytes: &[u8]) -> Text {
    if let Some(whole) = with_appended_utf16(bytes) {
        return Text { guessed: true, ..decode(whole.as_bytes()) };
    }
    let (encoding, body) = match bytes {
        [0xEF, 0xBB, 0xBF, body @ ..] => (Encoding::Utf8, body),
        [0xFF, 0xFE, body @ ..] => (Encoding::Utf16Le, body),
        [0xFE, 0xFF, body @ ..] => (Encoding::Utf16Be, body),
        _ => (unmarked_utf16(bytes).unwrap_or_default(), bytes),
    };
    let bom = body.len() < bytes.len();
    let (verbatim, encoding, guessed) = match encoding {
        Encoding::Utf16Le | Encoding::Utf16Be => {
            let (text, damaged) = decode_utf16(body, encoding);
            (text, encoding, damaged)
        }
        _ => decode_utf8(body, bom),
    };
    let crlf_lines = verbatim.matches("\r\n").count();
    let crlf = crlf_lines > 0 && crlf_lines * 2 > verbatim.matches('\n').count();
    let normalized = verbatim.contains('\r').then(|| with_line_feeds(&verbatim));
    Text { verbatim, normalized, format: TextFormat { encoding, bom, crlf }, guessed }
}

/// A lone CR ends a line only in a text that has no LF. Converting a file twice leaves CR CR LF.
fn with_line_feeds(text: &str) -> String {
    if text.contains('\n') {
        text.split('\n').map(|line| line.trim_end_matches('\r')).collect::<Vec<_>>().join("\n")
    } else {
        text.replace('\r', "\n")
    }
}

impl TextFormat {
    /// Encodes `text` the way the file was saved, line endings included.
    ///
    /// Text that would not read back from Windows-1252 is written as UTF-8, and UTF-16 that would
    /// not be recognised gets a byte-order mark, so that nothing is lost.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        if self.crlf {
            self.encode_verbatim(&text.replace("\r\n", "\n").replace('\n', "\r\n"))
        } else {
            self.encode_verbatim(text)
        }
    }

    /// Like [`encode`](Self::encode), but leaves line endings alone. See [`Text::verbatim`].
    pub fn encode_verbatim(&self, text: &str) -> Vec<u8> {
        let mark = if self.bom { "\u{FEFF}" } else { "" };
        let units = || mark.encode_utf16().chain(text.encode_utf16());
        let bytes: Vec<u8> = match self.encoding {
            Encoding::Utf8 => return [mark, text].concat().into_bytes(),
            Encoding::Utf16Le => units().flat_map(u16::to_le_bytes).collect(),
            Encoding::Utf16Be => units().flat_map(u16::to_be_bytes).collect(),
            Encoding::Windows1252 => text.chars().filter_map(to_windows_1252).collect(),
        };
        match self.encoding {
            _ if decode(&bytes).verbatim == text => bytes,
            Encoding::Windows1252 => text.into(),
            _ if self.bom => bytes,
            _ => Self { bom: true, ..*self }.encode_verbatim(text),
        }
    }
}

/// The text of a UTF-8 file that ends in UTF-16.
fn with_appended_utf16(bytes: &[u8]) -> Option<String> {
    // Most files hold no NUL, and `contains` finds that out a word at a time.
    if !bytes.contains(&0) {
        return None;
    }
    let (head, tail) = bytes.split_at(bytes.iter().position(|byte| *byte == 0)?.checked_sub(1)?);
    let head = str::from_utf8(head.strip_suffix(&[0xFF, 0xFE]).unwrap_or(head)).ok()?;
    // A few characters of UTF-16 may happen to be valid UTF-8.
    let is_text = (head.len() >= 16 || head.ends_with('\n')) && !has_control_bytes(head.as_bytes());
    (is_text && unmarked_utf16(tail)? == Encoding::Utf16Le)
        .then(|| head.to_owned() + &decode_utf16(tail, Encoding::Utf16Le).0)
}

/// Spaces, digits and line ends put zero bytes on one side of each pair, in any script. Binary
/// data has them too, but does not decode to text that is free of control characters.
fn unmarked_utf16(bytes: &[u8]) -> Option<Encoding> {
    if !bytes.len().is_multiple_of(2) || !bytes.contains(&0) {
        return None;
    }
    let ascii_units = |zero: usize| {
        let is_ascii = |byte: u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
        bytes.chunks_exact(2).filter(|pair| pair[zero] == 0 && is_ascii(pair[1 - zero])).count()
    };
    let (little, big) = (ascii_units(1), ascii_units(0));
    let encoding = if little >= big { Encoding::Utf16Le } else { Encoding::Utf16Be };
    // A stray NUL in valid UTF-8 is no evidence, so there half of the pairs must agree.
    let pairs_per_hit =
        if str::from_utf8(bytes).is_ok() && !has_control_bytes(bytes) { 2 } else { 50 };
    if little.max(big) * pairs_per_hit < bytes.len() / 2 {
        return None;
    }
    let (text, damaged) = decode_utf16(bytes, encoding);
    let is_text = !damaged && text.chars().all(|c| !c.is_control() || c.is_whitespace());
    is_text.then_some(encoding)
}

fn has_control_bytes(bytes: &[u8]) -> bool {
    bytes.iter().any(|byte| (1..9).contains(byte))
}

fn decode_utf16(bytes: &[u8], encoding: Encoding) -> (String, bool) {
    let unit = if encoding == Encoding::Utf16Le { u16::from_le_bytes } else { u16::from_be_bytes };
    let mut damaged = !bytes.len().is_multiple_of(2);
    let units = bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]]));
    let text = char::decode_utf16(units)
        .map(|c| c.inspect_err(|_| damaged = true).unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect();
    (text, damaged)
}

fn decode_utf8(bytes: &[u8], mut unicode: bool) -> (String, Encoding, bool) {
    let mut text = String::with_capacity(bytes.len());
    let mut guessed = false;
    for chunk in bytes.utf8_chunks() {
        unicode |= !chunk.valid().is_ascii();
        guessed |= !chunk.invalid().is_empty();
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().copied().map(from_windows_1252));
    }
    (text, if guessed && !unicode { Encoding::Windows1252 } else { Encoding::Utf8 }, guessed)
}

/// The characters of bytes 0x80 to 0x9F. All others are those of Latin-1.
const WINDOWS_1252: [char; 32] = [
    '€', '\u{81}', '‚', 'ƒ', '„', '…', '†', '‡', 'ˆ', '‰', 'Š', '‹', 'Œ', '\u{8D}', 'Ž', '\u{8F}',
    '\u{90}', '‘', '’', '“', '”', '•', '–', '—', '˜', '™', 'š', '›', 'œ', '\u{9D}', 'ž', 'Ÿ',
];

fn from_windows_1252(byte: u8) -> char {
    match byte {
        0x80..=0x9F => WINDOWS_1252[usize::from(byte - 0x80)],
        _ => char::from(byte),
    }
}

fn to_windows_1252(c: char) -> Option<u8> {
    match u8::try_from(c) {
        Ok(byte) if !(0x80..=0x9F).contains(&byte) => Some(byte),
        _ => (0x80..=0x9F).find(|&byte| from_windows_1252(byte) == c),
    }
}
