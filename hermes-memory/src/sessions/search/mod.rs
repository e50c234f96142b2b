//! Search of past conversations: everything about it that does not depend on the database.
//!
//! A store supplies a [`Corpus`], which counts terms and finds the messages that hold them. What
//! a query means, and how the candidates are ranked, is decided here.

#![cfg_attr(
    not(feature = "sqlite"),
    allow(dead_code, reason = "the in-memory store knows no meaning")
)]

mod analysis;
mod corpus;
mod dates;
mod document;
mod evidence;
pub(crate) mod meaning;
mod query;
mod rank;
mod unindexed;

use analysis::Analysis;
pub(crate) use analysis::{Probe, is_small_talk};
pub(crate) use corpus::{Corpus, Entry, Filter, Match, Statistics, Window};
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub(crate) use corpus::{Nearest, best};
pub(crate) use document::{Document, Facts};
pub use query::{SearchHit, SearchQuery};
pub(crate) use rank::{Scorer, Search};
pub(crate) use unindexed::Unindexed;
