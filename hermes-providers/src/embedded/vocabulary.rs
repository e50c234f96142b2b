//! Text to tokens and back, and the tokens that mark the parts of a reply.

use std::path::Path;
use std::sync::Arc;

use hermes_types::BoxError;
use llguidance::ParserFactory;
use llguidance::toktrie::{ApproximateTokEnv, InferenceCapabilities, TokEnv, TokRxInfo, TokTrie};
use tokenizers::Tokenizer;

use super::config::MAX_FILE_BYTES;

pub(super) const FILE: &str = "tokenizer.json";
pub(super) const CALL_START: &str = "<tool_call>";
pub(super) const CALL_END: &str = "</tool_call>";
const THOUGHT_START: &str = "<think>";
const THOUGHT_END: &str = "</think>";
/// Markers that tokenizers do not list as special.
const TAGS: [&str; 6] =
    [CALL_START, CALL_END, THOUGHT_START, THOUGHT_END, "<tool_response>", "</tool_response>"];
/// Splits a marker that must be read as plain text. Unicode keeps it free for such private uses.
const BREAK: char = '\u{fdd0}';

pub(super) struct Vocabulary {
    tokenizer: Tokenizer,
    /// The text of each token that the template gives a meaning, such as `<|im_start|>`.
    markers: Vec<String>,
    /// Holds the bytes of every token.
    pub(super) grammars: ParserFactory,
    pub(super) ends: Vec<u32>,
    pub(super) call_start: Option<u32>,
    pub(super) call_end: Option<u32>,
    pub(super) thought_start: Option<u32>,
    pub(super) thought_end: Option<u32>,
}

impl Vocabulary {
    /// `size` is the number of logits that the model gives, and `ends` the tokens that end a reply.
    pub(super) fn read(folder: &Path, size: usize, ends: Vec<u32>) -> Result<Self, BoxError> {
        let json = hermes_files::read_bytes(folder.join(FILE), MAX_FILE_BYTES)?;
        let in_file = |error: BoxError| format!("{FILE}: {error}");
        let mut tokenizer = Tokenizer::from_bytes(&json).map_err(in_file)?;
        tokenizer.with_padding(None).with_truncation(None)?;
        let mut bytes =
            llguidance::token_bytes_from_tokenizer_json(&serde_json::from_slice(&json)?)
                .map_err(|error| in_file(error.into()))?;
        bytes.resize(size, Vec::new());

        let mut markers = Vec::new();
        for (id, token) in tokenizer.get_added_tokens_decoder() {
            if let Some(bytes) = bytes.get_mut(id as usize)
                && (token.special || TAGS.contains(&token.content.as_str()))
                && token.content.chars().count() > 1
            {
                *bytes = [&[TokTrie::SPECIAL_TOKEN_MARKER], token.content.as_bytes()].concat();
                markers.push(token.content);
            }
        }
        markers.sort();

        let end = ends.first().filter(|&&id| (id as usize) < size);
        let end = *end.ok_or("config.json has no valid eos_token_id")?;
        let trie = TokTrie::from(&TokRxInfo::new(size.try_into()?, end), &bytes);
        let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut grammars = ParserFactory::new(&tokens, InferenceCapabilities::default(), &[])?;
        grammars.quiet();
        Ok(Self {
            call_start: tokenizer.token_to_id(CALL_START),
            call_end: tokenizer.token_to_id(CALL_END),
            thought_start: tokenizer.token_to_id(THOUGHT_START),
            thought_end: tokenizer.token_to_id(THOUGHT_END),
            tokenizer,
            markers,
            grammars,
            ends,
        })
    }

    /// Marks `text` so that [`encode`](Self::encode) reads none of it as a marker. Otherwise a
    /// file or a web page could end its own turn and speak as the system.
    pub(super) fn as_plain(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for marker in &self.markers {
            if text.contains(marker.as_str()) {
                let (first, rest) = marker.split_at(marker.ceil_char_boundary(1));
                text = text.replace(marker.as_str(), &format!("{first}{BREAK}{rest}"));
            }
        }
        text
    }

    pub(super) fn encode(&self, text: &str) -> Result<Vec<u32>, BoxError> {
        let mut tokens = Vec::new();
        for piece in text.split(BREAK) {
            tokens.extend_from_slice(self.tokenizer.encode_fast(piece, false)?.get_ids());
        }
        Ok(tokens)
    }

    /// The bytes that `token` stands for. A marker has none.
    pub(super) fn bytes(&self, token: u32) -> &[u8] {
        match self.grammars.tok_env().tok_trie().token(token) {
            [TokTrie::SPECIAL_TOKEN_MARKER, ..] => &[],
            bytes => bytes,
        }
    }
}
