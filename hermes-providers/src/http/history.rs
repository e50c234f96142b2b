//! A stored history in the shape that every format accepts.
//!
//! The result borrows from the history, which is never changed. It is deterministic, and what a
//! turn becomes does not depend on later turns, so prompt caches and bound signatures hold.

use std::borrow::Cow;
use std::collections::HashSet;

use hermes_types::{Image, Message, Part, Role, ToolCall, ToolResult, ToolSpec};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

const NO_RESULT: &str = r#"{"error":"The call was interrupted and has no result."}"#;
const EMPTY_RESULT: &str = "(no output)";
const NO_IMAGE: &str = "[An image is left out here: this model cannot see images.]";
/// Stands in where a format needs a user message and the history has none.
const CONTINUE: &str = "Continue.";

/// Turns start with the user and alternate, with results counting as the user's. None is empty.
pub(crate) enum Turn<'a> {
    User(Vec<Piece<'a>>),
    Model(Vec<Block<'a>>),
}

pub(crate) enum Piece<'a> {
    Text(Cow<'a, str>),
    Image(&'a Image),
}

/// Reasoning and `replay` values are present only in the target model's own turns.
pub(crate) enum Block<'a> {
    /// Blank only if it has a `replay` value.
    Text(&'a str, Option<&'a Value>),
    Reasoning(&'a str, Option<&'a Value>),
    Call(Call<'a>),
}

/// A call together with its one result.
pub(crate) struct Call<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub arguments: Arguments<'a>,
    pub replay: Option<&'a Value>,
    pub result: Cow<'a, str>,
    pub images: &'a [Image],
    pub is_error: bool,
}

/// A JSON object as the model wrote it. Anything else has become `{}`.
#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a>(Option<&'a RawValue>);

impl<'a> Arguments<'a> {
    fn new(text: &'a str) -> Self {
        Self(serde_json::from_str(text).ok().filter(|raw: &&RawValue| raw.get().starts_with('{')))
    }

    pub(crate) fn as_str(self) -> &'a str {
        self.0.map_or("{}", RawValue::get)
    }
}

impl Serialize for Arguments<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Some(raw) => raw.serialize(serializer),
            None => serializer.serialize_map(Some(0))?.end(),
        }
    }
}

/// What the target needs of a history.
pub(crate) struct Target<'t> {
    /// Whether a message's reasoning and `replay` values go back.
    pub is_own: &'t dyn Fn(&Message) -> bool,
    pub nine_character_ids: bool,
    pub images: bool,
}

pub(crate) fn translate<'a>(messages: &'a [Message], target: &Target<'_>) -> Vec<Turn<'a>> {
    let mut turns = Vec::with_capacity(messages.len());
    let mut ids = HashSet::new();
    for (index, message) in messages.iter().enumerate() {
        match message.role {
            Role::Assistant => {
                let later = &messages[index + 1..];
                push_model(&mut turns, model_blocks(message, later, target, &mut ids));
            }
            // A result is taken up by its call. One without a call is dropped, not made user text.
            Role::Tool => {}
            _ => push_user(&mut turns, user_pieces(message, target)),
        }
    }
    if matches!(turns.last(), Some(Turn::Model(blocks)) if calls(blocks).next().is_none()) {
        turns.push(filler());
    }
    turns
}

fn filler() -> Turn<'static> {
    Turn::User(vec![Piece::Text(CONTINUE.into())])
}

fn push_user<'a>(turns: &mut Vec<Turn<'a>>, pieces: Vec<Piece<'a>>) {
    match turns.last_mut() {
        _ if pieces.is_empty() => {}
        Some(Turn::User(earlier)) => earlier.extend(pieces),
        _ => turns.push(Turn::User(pieces)),
    }
}

fn push_model<'a>(turns: &mut Vec<Turn<'a>>, blocks: Vec<Block<'a>>) {
    let says_something = |block: &Block<'_>| match block {
        Block::Text(text, _) => !is_blank(text),
        Block::Reasoning(..) => false,
        Block::Call(_) => true,
    };
    if !blocks.iter().any(says_something) {
        return;
    }
    // Two replies in a row are parted, not merged, as a signed one has to stay whole.
    match turns.last() {
        Some(Turn::User(_)) => {}
        Some(Turn::Model(earlier)) if calls(earlier).next().is_some() => {}
        _ => turns.push(filler()),
    }
    turns.push(Turn::Model(blocks));
}

fn user_pieces<'a>(message: &'a Message, target: &Target<'_>) -> Vec<Piece<'a>> {
    let mut pieces = Vec::new();
    for part in &message.parts {
        match (part, pieces.last_mut()) {
            (Part::Text(more), Some(Piece::Text(text))) => text.to_mut().push_str(&more.text),
            (Part::Text(text), _) => pieces.push(Piece::Text(text.text.as_str().into())),
            (Part::Image(image), _) => pieces.push(Piece::Image(image)),
            _ => {}
        }
    }
    pieces.retain(|piece| !matches!(piece, Piece::Text(text) if is_blank(text)));
    for piece in &mut pieces {
        if matches!(piece, Piece::Image(_)) && !target.images {
            *piece = Piece::Text(NO_IMAGE.into());
        }
    }
    pieces
}

fn model_blocks<'a>(
    message: &'a Message,
    later: &'a [Message],
    target: &Target<'_>,
    ids: &mut HashSet<Cow<'a, str>>,
) -> Vec<Block<'a>> {
    let own = (target.is_own)(message);
    let replay = |value: &'a Option<Value>| value.as_ref().filter(|_| own);
    let answers = later.iter().take_while(|message| message.role != Role::Assistant);
    let mut results: Vec<_> = answers.filter_map(Message::tool_result).collect();
    let blocks = message.parts.iter().filter_map(|part| match part {
        Part::Text(text) if !is_blank(&text.text) || replay(&text.replay).is_some() => {
            Some(Block::Text(&text.text, replay(&text.replay)))
        }
        Part::Reasoning(thought) if own => {
            Some(Block::Reasoning(&thought.text, thought.replay.as_ref()))
        }
        Part::ToolCall(call) => {
            let answer = results.iter().position(|result| result.call_id == call.id);
            let id = wire_id(&call.id, target.nine_character_ids, ids);
            let paired = pair(call, id, answer.map(|at| results.remove(at)), target);
            Some(Block::Call(Call { replay: replay(&call.replay), ..paired }))
        }
        _ => None,
    });
    blocks.collect()
}

fn pair<'a>(
    call: &'a ToolCall,
    id: Cow<'a, str>,
    result: Option<&'a ToolResult>,
    target: &Target<'_>,
) -> Call<'a> {
    let images = result.map_or(&[][..], |result| &result.images);
    let content = match result {
        None => NO_RESULT.into(),
        Some(result) if !images.is_empty() && !target.images => {
            format!("{}\n{NO_IMAGE}", result.content).into()
        }
        Some(result) if is_blank(&result.content) => EMPTY_RESULT.into(),
        Some(result) => result.content.as_str().into(),
    };
    Call {
        id,
        name: wire_name(&call.name),
        arguments: Arguments::new(&call.arguments),
        replay: None,
        result: content,
        images: if target.images { images } else { &[] },
        is_error: result.is_none_or(|result| result.is_error),
    }
}

/// `id` if the target takes it and it is new, or else one derived from it.
fn wire_id<'a>(id: &'a str, nine: bool, taken: &mut HashSet<Cow<'a, str>>) -> Cow<'a, str> {
    let is_valid = if nine {
        id.len() == 9 && id.bytes().all(|b| b.is_ascii_alphanumeric())
    } else {
        (1..=40).contains(&id.len())
            && id.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
    };
    let mut id = if is_valid { Cow::Borrowed(id) } else { digest(id).into() };
    while !taken.insert(id.clone()) {
        id = digest(&format!("{id}{}", taken.len())).into();
    }
    id
}

/// `name` if every service takes it, or else a name derived from it.
pub(crate) fn wire_name(name: &str) -> Cow<'_, str> {
    if ToolSpec::is_portable_name(name) {
        return name.into();
    }
    let kept = name.chars().take(52).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    format!("_{}_{}", kept.collect::<String>(), digest(name)).into()
}

/// Nine letters and digits that depend on all of `text`: FNV-1a, which no release can change.
pub(crate) fn digest(text: &str) -> String {
    const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325, step);
    (0..9).map(|place| char::from(DIGITS[(hash / 62u64.pow(place) % 62) as usize])).collect()
}

pub(crate) fn is_blank(text: &str) -> bool {
    text.trim_start().is_empty()
}

pub(crate) fn calls<'b, 'a>(blocks: &'b [Block<'a>]) -> impl Iterator<Item = &'b Call<'a>> {
    blocks.iter().filter_map(|block| match block {
        Block::Call(call) => Some(call),
        _ => None,
    })
}

/// A model turn's text, for formats that hold one string.
pub(crate) fn model_text<'a>(blocks: &[Block<'a>]) -> Cow<'a, str> {
    let texts = blocks.iter().filter_map(|block| match block {
        Block::Text(text, _) => Some(*text),
        _ => None,
    });
    join(texts, "")
}

/// A model turn's readable reasoning.
pub(crate) fn model_reasoning<'a>(blocks: &[Block<'a>]) -> Cow<'a, str> {
    let texts = blocks.iter().filter_map(|block| match block {
        Block::Reasoning(text, _) => Some(*text),
        _ => None,
    });
    join(texts, "")
}

/// A user turn's text, for formats that hold one string.
pub(crate) fn user_text<'a>(pieces: &'a [Piece<'_>]) -> Cow<'a, str> {
    let texts = pieces.iter().filter_map(|piece| match piece {
        Piece::Text(text) => Some(&**text),
        Piece::Image(_) => None,
    });
    join(texts, "\n\n")
}

fn join<'a>(mut texts: impl Iterator<Item = &'a str>, separator: &str) -> Cow<'a, str> {
    let first = Cow::Borrowed(texts.next().unwrap_or_default());
    texts.fold(first, |joined, text| Cow::Owned(joined.into_owned() + separator + text))
}

/// The images of a turn's results as user content, for formats whose results hold only text.
fn result_images<'a>(blocks: &[Block<'a>]) -> Vec<Piece<'a>> {
    let with_images = calls(blocks).filter(|call| !call.images.is_empty());
    let pieces = with_images.flat_map(|call| {
        let caption = Piece::Text(format!("[Image from the {} tool]", call.name).into());
        std::iter::once(caption).chain(call.images.iter().map(Piece::Image))
    });
    pieces.collect()
}

/// Moves the images of results into the user turn that follows them.
pub(crate) fn lift_result_images(turns: Vec<Turn<'_>>) -> Vec<Turn<'_>> {
    let mut lifted = Vec::with_capacity(turns.len());
    for turn in turns {
        match turn {
            Turn::User(pieces) => push_user(&mut lifted, pieces),
            Turn::Model(mut blocks) => {
                let images = result_images(&blocks);
                for block in &mut blocks {
                    if let Block::Call(call) = block {
                        call.images = &[];
                    }
                }
                lifted.push(Turn::Model(blocks));
                push_user(&mut lifted, images);
            }
        }
    }
    lifted
}
