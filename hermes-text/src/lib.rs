//! Search terms and tolerant replacement for the Hermes crates.

mod terms;

pub use terms::{TERMS_VERSION, Term, fold, is_unspaced, keywords, terms};
