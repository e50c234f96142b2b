//! Compiles the examples in the README and the manual as tests.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("embedding.md")]
mod embedding {}

#[cfg(doctest)]
#[doc = include_str!("configuration.md")]
mod configuration {}

#[cfg(all(doctest, feature = "postgres"))]
#[doc = include_str!("deployment.md")]
mod deployment {}
