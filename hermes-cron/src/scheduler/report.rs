//! Telling people how a run went.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use hermes_core::types::text::preview;

use super::Scheduler;
use crate::record::fingerprint;
use crate::{Chat, Job, Report, Run, RunStatus, Target, delivery, lock};

const PATIENCE: Duration = Duration::from_mins(2);

impl Scheduler {
    /// Sends the response, or the news of a failure. The error is for [`Run::delivery_error`].
    pub(super) async fn report(&self, job: &Job, run: &Run) -> Result<(), String> {
        let to = delivery::targets(job).map_err(|error| error.to_string());
        let report = |to, text: String| Report {
            user: job.user.clone(),
            ..Report::new(format!("cron/{}/{}", job.id, run.id), to, text)
        };
        if run.status == RunStatus::Ok {
            let response = run.response().unwrap_or_default();
            let text = match self.with_heading {
                true => format!("Scheduled job: {}\n\n{response}", job.name),
                false => response.into(),
            };
            return self.send(report(to?, text)).await;
        }
        if !run.status.is_failure() {
            return Ok(());
        }
        let failed = format!("The scheduled job \"{}\" ({}) failed", job.name, job.id);
        let cause = preview(run.error.as_deref().unwrap_or_default(), 500);
        let to = to.unwrap_or_default();
        // The cause may name the owner's files and services, so others learn only of the failure.
        if job.user.is_owner() {
            let detailed = format!("{failed}: {cause}");
            if let Some(own_chat) = job.origin.clone().filter(Chat::is_private) {
                return self.send(report(vec![Target::Chat(own_chat)], detailed)).await;
            }
            let (mut own, mut others) = (vec![Target::Owner], Vec::new());
            for target in to.into_iter().filter(|target| *target != Target::Owner) {
                if self.is_private(job, &target).await { &mut own } else { &mut others }
                    .push(target);
            }
            let told = self.send(report(own, detailed)).await;
            return self.send(report(others, format!("{failed}."))).await.and(told);
        }
        let for_owner = format!("The scheduled job {} of {} failed: {cause}", job.id, job.user);
        let key = format!("cron/{}/{}/owner", job.id, run.id);
        let told = self.send(Report::new(key, vec![Target::Owner], for_owner)).await;
        self.send(report(to, format!("{failed}."))).await.and(told)
    }

    /// Whether the job comes from a group, or reports to where others than its user may read.
    pub(super) async fn is_read_by_others(&self, job: &Job) -> bool {
        for target in delivery::targets(job).unwrap_or_default() {
            if !self.is_private(job, &target).await {
                return true;
            }
        }
        job.origin.as_ref().is_some_and(|chat| !chat.is_private())
    }

    async fn is_private(&self, job: &Job, target: &Target) -> bool {
        match (target, &self.delivery) {
            (Target::Owner, _) => true,
            (Target::Chat(chat), _) if job.origin.as_ref() == Some(chat) => chat.is_private(),
            (_, Some(delivery)) => delivery.is_owners_alone(target).await,
            (_, None) => false,
        }
    }

    /// Tells the owner, once, of something that keeps jobs from running.
    pub(super) async fn report_damage(&self, text: String) {
        if lock(&self.state).told.insert(text.clone()) {
            tracing::error!("{text}");
            let day = self.jobs.now().strftime("%F");
            let key = format!("cron/damage/{day}/{:x}", fingerprint(&text.as_str().into()));
            // The error is logged, and there is no run to record it with.
            let _ = self.send(Report::new(key, vec![Target::Owner], text)).await;
        }
    }

    async fn send(&self, report: Report) -> Result<(), String> {
        let sent = match &self.delivery {
            Some(delivery) if !report.to.is_empty() => {
                let sending = AssertUnwindSafe(delivery.deliver(&report)).catch_unwind();
                match tokio::time::timeout(PATIENCE, sending).await {
                    Ok(Ok(sent)) => sent.map_err(|error| error.to_string()),
                    Ok(Err(_)) => Err("the delivery panicked".into()),
                    Err(_) => Err(format!("the delivery took over {PATIENCE:?}")),
                }
            }
            _ if report.to.iter().all(|target| *target == Target::Owner) => Ok(()),
            _ => Err("no channel is set up to deliver it".into()),
        };
        sent.map_err(|error| preview(&hermes_screen::mask_secrets(&error), 1000).into_owned())
            .inspect_err(|error| tracing::warn!(error, "a job's report was not delivered"))
    }
}
