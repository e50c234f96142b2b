//! A scripted model server for the tests of the Hermes crates.
