//! Searching and recalling earlier conversations.

use crate::layer::Layer;

/// Added with the session store.
#[derive(Default)]
pub(crate) struct Recall;

impl Layer for Recall {}
