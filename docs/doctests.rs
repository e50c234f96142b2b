//! Compiles the examples in the README and the manual as tests.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}

#[cfg(all(doctest, feature = "manual"))]
#[doc = include_str!("api.md")]
mod api {}

#[cfg(doctest)]
#[doc = include_str!("configuration.md")]
mod configuration {}

#[cfg(all(doctest, feature = "postgres"))]
#[doc = include_str!("deployment.md")]
mod deployment {}

#[cfg(all(doctest, feature = "embedded"))]
#[doc = include_str!("embedded-model.md")]
mod embedded_model {}

#[cfg(doctest)]
#[doc = include_str!("embedding.md")]
mod embedding {}

#[cfg(doctest)]
#[doc = include_str!("providers.md")]
mod providers {}

#[cfg(doctest)]
#[doc = include_str!("sessions.md")]
mod sessions {}

#[cfg(all(doctest, feature = "manual"))]
#[doc = include_str!("tools.md")]
mod tools {}
