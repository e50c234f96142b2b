//! Snapshots of the whole library, and going back to one.

use std::time::SystemTime;

use crate::{RestoreRequest, SkillError, Skills, Snapshot};

/// What [`Skills::restore_snapshot`] did.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rollback {
    /// The snapshot that was brought back.
    pub restored: Snapshot,
    /// A new one, of all that was replaced. Restoring it undoes the rollback.
    pub replaced: Snapshot,
}

impl Skills {
    /// Saves a copy of the whole library.
    pub async fn snapshot(&self, reason: &str) -> Result<Snapshot, SkillError> {
        self.require_owner()?;
        let wanted = Snapshot::new(reason, self.now());
        if self.dry_run { Ok(wanted) } else { self.library.snapshot(&self.scope, wanted).await }
    }

    /// The snapshots, oldest first.
    pub async fn snapshots(&self) -> Result<Vec<Snapshot>, SkillError> {
        self.require_owner()?;
        self.library.snapshots(&self.scope).await
    }

    /// Makes the library exactly as it was at a snapshot: the one with this id or, for `None`, the
    /// last that a rollback did not make.
    pub async fn restore_snapshot(&self, id: Option<&str>) -> Result<Rollback, SkillError> {
        let _turn = self.writing.lock().await;
        let all = self.snapshots().await?;
        let with_id = |id: &str| all.iter().find(|snapshot| snapshot.id == id);
        let wanted = match (id, all.iter().rfind(|snapshot| !snapshot.is_before_rollback())) {
            (Some(id), _) => with_id(id).cloned(),
            (None, None) => None,
            (None, Some(newest)) => {
                // A process that lost the race for a run may have left a later snapshot of it.
                let of_run = self.curator_state().await.ok().and_then(|state| state.last_snapshot);
                let of_run = of_run.and_then(|id| with_id(&id));
                Some(
                    of_run
                        .filter(|of_run| of_run.reason == newest.reason)
                        .unwrap_or(newest)
                        .clone(),
                )
            }
        };
        let restored = wanted.ok_or_else(|| {
            SkillError::not_found(format!("there is no snapshot {}", id.unwrap_or("yet")))
        })?;
        let request = RestoreRequest::new(restored.id.as_str(), self.now());
        let replaced = match self.dry_run {
            true => request.backup,
            false => self.library.restore_snapshot(&self.scope, request).await?,
        };
        Ok(Rollback { restored, replaced })
    }

    /// When the library was last rolled back to a snapshot.
    pub async fn last_rollback(&self) -> Result<Option<SystemTime>, SkillError> {
        let last = self.snapshots().await?.into_iter().rfind(Snapshot::is_before_rollback);
        Ok(last.map(|snapshot| snapshot.created_at))
    }
}
