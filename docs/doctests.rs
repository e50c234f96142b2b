//! Compiles the examples in the README as tests.
