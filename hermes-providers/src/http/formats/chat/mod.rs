//! OpenAI Chat Completions, and the many servers that speak nearly the same.

mod decode;
mod encode;
mod think_tags;

pub(super) use decode::ChatDecoder;
pub(super) use encode::body;
