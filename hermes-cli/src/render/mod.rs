//! Turns Markdown, code and diffs into styled lines. Nothing here touches the terminal.

mod highlight;
mod markdown;
mod styled;

pub(crate) use self::highlight::diff_line;
pub(crate) use self::markdown::Markdown;
pub(crate) use self::styled::{BOLD, DIM, GREEN, Line, MAGENTA, PLAIN, RED, YELLOW};
