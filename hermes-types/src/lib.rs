//! Messages, tools and ids shared by the Hermes crates.
