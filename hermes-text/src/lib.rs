//! Search terms and tolerant replacement for the Hermes crates.

mod terms;

pub use terms::{TERMS_VERSION, Term, fold, is_unspaced, keywords, terms};
mod diff;
mod replace;

pub use diff::unified_diff;
pub use replace::{
    ReplaceError, ReplaceErrorKind, find_lines, line_ending, replace_all, replace_one,
};
