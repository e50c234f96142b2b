//! The numeric loops that take most of the embedded model's time.
//!
//! It serves the other Hermes crates. Its items are hidden, and may change in any release.
//!
//! The matrix product has 8-bit weights and 16-bit inputs, with a scale for every 32. AVX2 is
//! detected when the program runs, so no compiler flag is needed. This is a crate of its own so
//! that a debug build can optimise it alone.
//!
//! ```
//! use hermes_kernels::PackedMatrix;
//!
//! // `None` on a processor without AVX2.
//! if let Some(matrix) = PackedMatrix::new(&[0.5; 16 * 32], 32) {
//!     let products = matrix.multiply(&[1.0; 32]);
//!     assert!(products.iter().all(|sum| (sum - 16.0).abs() < 0.01));
//! }
//! ```

mod activation;
#[cfg(target_arch = "x86_64")]
mod avx2;
mod matrix;

#[doc(hidden)]
pub use activation::{causal_softmax, gated_silu};
#[doc(hidden)]
pub use matrix::PackedMatrix;
