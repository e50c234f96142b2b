//! An editor's prompt as a message.

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource};
use base64::Engine;
use hermes_core::Message;
use hermes_core::types::Image;

use super::calls::fenced;
use super::invalid;

pub(super) fn message(prompt: Vec<ContentBlock>) -> Result<Message, Error> {
    let (mut texts, mut attached, mut images) = (Vec::new(), Vec::new(), Vec::new());
    for block in prompt {
        match block {
            ContentBlock::Text(text) => texts.push(text.text),
            ContentBlock::ResourceLink(link) => {
                texts.push(format!("[{}]({})", link.name, link.uri))
            }
            ContentBlock::Image(given) => images
                .push(image(&given.data).ok_or_else(|| {
                    invalid("an image must be PNG, JPEG, GIF or WebP, in base64")
                })?),
            ContentBlock::Resource(embedded) => match embedded.resource {
                EmbeddedResourceResource::TextResourceContents(file) => {
                    attached.push(format!("Attached: {}\n{}", file.uri, fenced(&file.text)));
                }
                EmbeddedResourceResource::BlobResourceContents(file) => match image(&file.blob) {
                    Some(image) => images.push(image),
                    None => attached.push(format!("Attached, but binary: {}", file.uri)),
                },
                _ => return Err(invalid("a resource must hold text or a blob")),
            },
            _ => return Err(invalid("a prompt may hold text, images and resources, but no audio")),
        }
    }
    // An editor splits a sentence at each mention of a file.
    let mut text = String::new();
    for piece in texts {
        let touches = |c: char| !c.is_whitespace();
        text += if text.ends_with(touches) && piece.starts_with(touches) { " " } else { "" };
        text += &piece;
    }
    let all = [text].into_iter().chain(attached).filter(|text| !text.is_empty());
    let message = Message::user(all.collect::<Vec<_>>().join("\n\n"));
    Ok(images.into_iter().fold(message, Message::with_part))
}

fn image(base64: &str) -> Option<Image> {
    Image::from_bytes(&base64::engine::general_purpose::STANDARD.decode(base64).ok()?)
}
