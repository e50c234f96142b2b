//! The skills that jobs name.

use std::collections::BTreeMap;

use hermes_core::SessionId;
use hermes_core::skills::Skills;

use crate::{CronError, Job, Jobs};

impl Jobs {
    /// The names of the skills that any job loads, for
    /// [`Skills::with_needed`](hermes_core::skills::Skills::with_needed).
    pub async fn needed_skills(&self) -> Result<Vec<String>, CronError> {
        Ok(self.list().await?.into_iter().flat_map(|job| job.skills).collect())
    }

    /// Points each job that names a merged skill at the one that absorbed it, and back again if
    /// the merge was undone. A scheduler does this for a job before each of its runs.
    pub async fn follow_merges(&self, skills: &Skills) -> Result<(), CronError> {
        for job in self.list().await? {
            self.follow_merges_of(&job, skills).await?;
        }
        Ok(())
    }

    /// Returns the names that the job now has.
    pub(crate) async fn follow_merges_of(
        &self,
        job: &Job,
        skills: &Skills,
    ) -> Result<Vec<String>, CronError> {
        let (mut names, mut merged) = (Vec::new(), BTreeMap::new());
        for name in &job.skills {
            let first = job.tracking.merged_skills.get(name).unwrap_or(name);
            let heir = skills.heir_of(first).await.unwrap_or_else(|_| name.clone());
            if heir != *first && !job.skills.iter().any(|own| *own == heir && own != name) {
                merged.insert(heir.clone(), first.clone());
            }
            names.extend((!names.contains(&heir)).then_some(heir));
        }
        if names != job.skills && job.problem.is_none() {
            let follow = |current: &mut Job| {
                if current.skills == job.skills {
                    current.skills.clone_from(&names);
                    current.tracking.merged_skills.clone_from(&merged);
                }
                Ok(())
            };
            self.change(&job.id, follow).await?;
        }
        Ok(names)
    }

    /// Why each of the job's skills that cannot be loaded cannot.
    pub(crate) async fn skill_faults(&self, job: &Job) -> Vec<String> {
        let Some(skills) = &self.skills else { return Vec::new() };
        let (skills, session) = (skills.for_user(&job.user), SessionId::new(&job.id));
        let mut faults = Vec::new();
        for name in &job.skills {
            faults
                .extend(skills.preview(name, &session).await.err().map(|error| error.to_string()));
        }
        faults
    }
}
