//! Search terms and tolerant replacement for the Hermes crates.
//!
//! ```
//! assert_eq!(hermes_text::keywords("Who bought the trains?"), ["buy", "train"]);
//! ```

mod diff;
mod replace;
mod terms;

pub use diff::unified_diff;
pub use replace::{
    ReplaceError, ReplaceErrorKind, find_lines, indent_like, line_ending, replace_all, replace_one,
};
pub use terms::{TERMS_VERSION, Term, fold, is_unspaced, keywords, terms};
