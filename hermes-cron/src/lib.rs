//! Jobs that a Hermes agent runs on a schedule.
//!
//! [`Jobs`] makes and changes them, and gives the agent the `cronjob` tool with which it does the
//! same. A [`Scheduler`] runs each in a fresh session, saves the output in the [`JobStore`], and
//! hands it to a [`Delivery`].
//!
//! ```
//! use hermes_core::{Agent, Provider};
//! use hermes_cron::{JobFiles, JobSpec, Jobs, Scheduler};
//!
//! async fn serve(
//!     model: impl Provider + 'static,
//!     stop: impl Future<Output = ()>,
//! ) -> Result<(), Box<dyn std::error::Error>> {
//!     let jobs = Jobs::new(JobFiles::new("data/cron"));
//!     let digest = JobSpec::new("0 8 * * 1-5", "Sum up the news.").with_time_zone("Asia/Kolkata");
//!     let job = jobs.create(digest).await?;
//!     println!("It runs at {:?}", jobs.upcoming(&job, 3));
//!
//!     let agent = Agent::builder(model).tool(jobs.tool()).build()?;
//!     Scheduler::new(jobs, agent).run(stop).await?;
//!     Ok(())
//! }
//! ```
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `postgres` | `PostgresJobs` |
//! | `testing` | The module `testing`: the suite for a [`JobStore`] |

mod delivery;
mod error;
mod job;
mod jobs;
mod record;
mod run;
mod schedule;
mod scheduler;
mod skills;
mod spec;
mod store;
#[cfg(feature = "testing")]
pub mod testing;
mod time;
mod tool;
mod typed;
mod warnings;

pub use delivery::{Chat, Delivery, Report, Target};
pub use error::{CronError, CronErrorKind};
pub use job::Job;
pub use jobs::Jobs;
pub use run::{Run, RunStatus};
pub use schedule::Schedule;
pub use scheduler::Scheduler;
pub use spec::JobSpec;
#[cfg(feature = "postgres")]
pub use store::PostgresJobs;
pub use store::{Commit, InMemoryJobs, JobFiles, JobStore, RunQuery, StoredJob};
pub use time::LocalTime;

/// Locks a mutex whose data stays valid even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
