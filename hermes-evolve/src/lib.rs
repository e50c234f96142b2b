//! GEPA: improves a prompt or an agent's skill on evidence.
//!
//! An [`Optimiser`] improves any named texts for any [`Evaluator`]: a [`Reflector`] reads the traces
//! of failures and rewrites a text, and what scores higher is kept. An [`Evolution`] applies that to
//! a skill or a `SOUL.md` through the real agent loop, and reports a new text only if it passes
//! every [`Gate`].
//!
//! ```
//! use hermes_evolve::{Evaluation, EvolveError, Optimiser, Reflection, Texts};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), EvolveError> {
//! let evaluate = |texts: Texts, topic: &'static str| async move {
//!     let covered = texts["prompt"].contains(topic);
//!     Ok(Evaluation::new(f64::from(covered), if covered { "" } else { topic }))
//! };
//! // With a chat model this is `ModelReflector::new(model)`.
//! let reflect = |seen: Reflection| async move {
//!     let lacking = seen.evaluations.iter().map(|evaluation| evaluation.feedback.as_str());
//!     Ok([seen.text()].into_iter().chain(lacking).collect::<Vec<_>>().join(" "))
//! };
//! let topics = ["refunds", "shipping", "sizes"];
//! let optimiser = Optimiser::new(reflect, 50);
//! let search = optimiser.run([("prompt", "Help with:")], &topics, &topics, &evaluate).await?;
//! assert_eq!(search.best().score, 1.0);
//! # Ok(())
//! # }
//! ```

mod checkpoint;
mod comparison;
mod error;
mod evaluator;
mod evolution;
mod meter;
mod optimiser;
mod progress;
mod reflector;
mod text;

pub use checkpoint::Checkpoint;
pub use comparison::Comparison;
pub use error::{EvolveError, EvolveErrorKind};
pub use evaluator::{Evaluation, Evaluator, Texts};
pub use evolution::{
    Case, CaseSource, Estimate, Evolution, Gate, GateResult, Metric, Models, Report, Split,
    Subject, Trial,
};
pub use meter::{Meter, Spent};
pub use optimiser::{Candidate, Optimiser, Search, Stop};
pub use progress::Progress;
pub use reflector::{ModelReflector, Reflection, Reflector, Rewrite};

/// Locks a mutex whose data stays valid even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
