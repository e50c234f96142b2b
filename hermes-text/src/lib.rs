//! Search terms and tolerant replacement for the Hermes crates.
//!
//! It serves the other Hermes crates. Its items are hidden, and may change in any release.
//!
//! ```
//! assert_eq!(hermes_text::keywords("Who bought the trains?"), ["buy", "train"]);
//! ```

mod diff;
mod replace;
mod terms;

#[doc(hidden)]
pub use diff::unified_diff;
#[doc(hidden)]
pub use replace::{
    ReplaceError, ReplaceErrorKind, find_lines, indent_like, line_ending, replace_all, replace_one,
};
#[doc(hidden)]
pub use terms::{TERMS_VERSION, Term, fold, is_unspaced, keywords, terms};
