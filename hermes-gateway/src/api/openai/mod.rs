//! OpenAI's routes. Each runs the whole agent, with its own tools, and gives its answer.

mod answer;
pub(super) mod completions;
pub(super) mod input;
mod output;
pub(super) mod responses;
pub(super) mod stored;
