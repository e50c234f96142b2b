//! Our terms as PostgreSQL's `tsvector` and `tsquery`.
//!
//! The server's own parser knows no words in Chinese, Japanese or Thai, and would stem differently
//! from the shared ranking. So it is given lexemes, and does the indexing and the matching.

use std::collections::BTreeMap;
use std::fmt::Write;

use hermes_types::{Message, Role};

use crate::sessions::search::Document;

/// The server's limits: the last position, the most positions of a lexeme, and some way under the
/// most bytes of a vector.
const LAST_POSITION: usize = 16_383;
pub(super) const MAX_POSITIONS: usize = 255;
const MAX_BYTES: usize = 900_000;

/// A message, ready to be stored.
pub(super) struct Encoded {
    pub(super) json: String,
    pub(super) vector: String,
    pub(super) length: i64,
    pub(super) lowercase: String,
    /// Whether the user or the assistant said it in words.
    pub(super) spoken: bool,
}

impl Encoded {
    pub(super) fn of(message: &Message) -> Self {
        let document = Document::of(message);
        let (mut lexemes, mut length) = (BTreeMap::<String, Vec<usize>>::new(), 0);
        let mut bytes = 0;
        for term in hermes_text::terms(&document.text) {
            length += 1;
            if bytes > MAX_BYTES {
                continue;
            }
            let (size, position) = (term.text.len(), LAST_POSITION.min(term.position + 1));
            let positions = lexemes.entry(term.text).or_default();
            if positions.len() < MAX_POSITIONS && positions.last() != Some(&position) {
                bytes += if positions.is_empty() { size + 9 } else { 2 };
                positions.push(position);
            }
        }
        let speaker = document.speaker_terms().into_iter().filter(|_| length > 0).take(64);
        lexemes.extend(speaker.map(|term| (term, Vec::new())));
        let mut vector = String::new();
        for (lexeme, positions) in &lexemes {
            vector += &quote(lexeme);
            for (at, position) in positions.iter().enumerate() {
                let _ = write!(vector, "{}{position}", if at == 0 { ':' } else { ',' });
            }
            vector.push(' ');
        }
        Self {
            json: serde_json::json!(message).to_string(),
            vector,
            length,
            lowercase: document.text.to_lowercase(),
            spoken: message.role != Role::Tool && !message.own_text().is_empty(),
        }
    }
}

fn quote(term: &str) -> String {
    format!("'{}'", term.replace('\\', "\\\\").replace('\'', "''"))
}

/// The terms, joined by `&` or `<->`.
pub(super) fn query(terms: &[String], operator: &str) -> String {
    terms.iter().map(|term| quote(term)).collect::<Vec<_>>().join(operator)
}

/// A lexeme that all of one user's messages have, so that the index finds theirs alone.
pub(super) fn user(key: u64) -> String {
    format!("'#{key:x}'")
}
