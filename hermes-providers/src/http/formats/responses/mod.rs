//! OpenAI Responses, used without storage on the server so that a history stays portable.

mod decode;
mod encode;

pub(super) use decode::ResponsesDecoder;
pub(super) use encode::body;
