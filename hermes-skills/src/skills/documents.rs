//! Files outside the library, such as `SOUL.md`, whose changes wait among the proposals too.

use std::path::{Path, PathBuf};

use hermes_files::{FileError, FileLock, Text, read_text_if_exists, write_atomic};

use crate::files::sha256;
use crate::{
    Author, Outcome, Proposal, RecordKind, SkillError, SkillErrorKind, SkillFiles, Skills,
};

impl Skills {
    /// Names a text file outside the library, for [`propose_document`](Self::propose_document).
    /// Accepting a proposal writes the file, and keeps what it held under its name with `.bak`.
    pub fn with_document(self, name: impl Into<String>, file: impl Into<PathBuf>) -> Self {
        self.set(|settings| drop(settings.documents.insert(name.into(), file.into())))
    }

    /// Proposes that a [document](Self::with_document) which reads `old` should read `new`.
    /// A missing file reads as empty.
    pub async fn propose_document(
        &self,
        name: &str,
        old: &str,
        new: &str,
        author: &Author,
    ) -> Result<Proposal, SkillError> {
        self.require_owner()?;
        self.document(name)?;
        let files = SkillFiles::new(new);
        files.check()?;
        let author = Author { user: self.user(), proposes: false, ..author.clone() };
        let proposal = &Proposal {
            id: sha256(serde_json::json!([name, old, new]).to_string())[..12].to_owned(),
            skill: name.into(),
            author,
            created_at: self.now(),
            diff: hermes_text::unified_diff(name, old, new),
            category: None,
            base: Some(sha256(old)),
            files: Some(super::proposals::contents(&files)),
            absorbed_into: None,
            document: true,
        };
        self.transact(|mut batch| async move {
            batch.get::<Proposal>(self, RecordKind::PROPOSAL, &proposal.id).await?;
            batch.set(RecordKind::PROPOSAL, &proposal.id, proposal)?;
            Ok((batch, proposal.clone()))
        })
        .await
    }

    /// It may be called again for the same proposal, as the record is removed only afterwards.
    pub(super) async fn write_document(&self, proposal: &Proposal) -> Result<Outcome, SkillError> {
        let file = self.document(&proposal.skill)?.to_owned();
        let new = proposal.files()?.map(|files| files.main_text()).unwrap_or_default();
        let (proposal, dry_run) = (proposal.clone(), self.dry_run);
        let write = move || {
            let _lock = FileLock::beside(&file).map_err(unavailable)?;
            let old = read_text_if_exists(&file, SkillFiles::MAX_MAIN_BYTES as u64);
            let old = old.map_err(unavailable)?.unwrap_or_default();
            if old.as_str() != new {
                if Some(sha256(old.as_str())) != proposal.base {
                    return Err(proposal.outdated());
                } else if !dry_run {
                    replace(&file, &old, &new).map_err(unavailable)?;
                }
            }
            Ok(Outcome::Written)
        };
        tokio::task::spawn_blocking(write).await.map_err(unavailable)?
    }

    fn document(&self, name: &str) -> Result<&Path, SkillError> {
        let unknown = || SkillError::not_found(format!("there is no document `{name}` here"));
        self.settings.documents.get(name).map(PathBuf::as_path).ok_or_else(unknown)
    }
}

fn replace(file: &Path, old: &Text, new: &str) -> Result<(), FileError> {
    if !old.as_str().is_empty() {
        let bytes = hermes_files::read_bytes(file, SkillFiles::MAX_MAIN_BYTES as u64)?;
        write_atomic(file.with_added_extension("bak"), bytes)?;
    }
    write_atomic(file, old.format().encode(new))
}

fn unavailable(error: impl std::fmt::Display) -> SkillError {
    SkillError::new(SkillErrorKind::Unavailable, error.to_string())
}
