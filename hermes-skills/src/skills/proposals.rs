//! Changes that wait for the owner.

use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::batch::Batch;
use super::change::Plan;
use super::history::Content;
use crate::files::{diff, sha256};
use crate::{Author, Outcome, RecordKind, SkillError, SkillErrorKind, SkillFiles, Skills};

const MAX_PENDING_PER_USER: usize = 100;

/// A change that has not been made. No model sees it until the owner accepts it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Proposal {
    /// What to accept or reject it by.
    pub id: String,
    /// The skill that it would create, change or archive, or the document that it would change.
    pub skill: String,
    /// Who proposed it, and why.
    pub author: Author,
    /// When.
    #[serde(with = "crate::time")]
    pub created_at: SystemTime,
    /// The change as a unified diff.
    pub diff: String,
    pub(super) category: Option<String>,
    /// The digest of the skill that it was made against.
    pub(super) base: Option<String>,
    pub(super) files: Option<BTreeMap<String, Content>>,
    pub(super) absorbed_into: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) document: bool,
}

impl Proposal {
    /// `create`, `change` or `archive`.
    pub fn action(&self) -> &'static str {
        match (&self.base, &self.files) {
            (_, None) => "archive",
            (None, _) => "create",
            _ => "change",
        }
    }

    /// The skill as it would be, or `None` if it would be archived.
    pub fn files(&self) -> Result<Option<SkillFiles>, SkillError> {
        let Some(contents) = &self.files else { return Ok(None) };
        let mut files = SkillFiles::new("");
        for (path, content) in contents {
            let damaged = || SkillError::damaged(format!("proposal {}", self.id), path);
            files = files.with_file(path, content.to_file().ok_or_else(damaged)?);
        }
        files.check()?;
        Ok(Some(files))
    }

    pub(super) fn outdated(&self) -> SkillError {
        let Self { skill, id, .. } = self;
        let message = format!(
            "`{skill}` has changed since proposal {id} was made; apply its diff by hand, or reject it"
        );
        SkillError::new(SkillErrorKind::Conflict, message)
    }
}

pub(super) fn contents(files: &SkillFiles) -> BTreeMap<String, Content> {
    files.iter().map(|(path, file)| (path.to_owned(), Content::new(file))).collect()
}

/// A line for the user, such as ``Proposed to change the skill `deploy` …``.
impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (action, skill, id) = (self.action(), &self.skill, &self.id);
        let kind = if self.document { "" } else { "the skill " };
        write!(f, "Proposed to {action} {kind}`{skill}`; the owner can accept proposal {id}")
    }
}

impl Skills {
    /// The proposals that wait, oldest first. A guest sees only their own.
    pub async fn proposals(&self) -> Result<Vec<Proposal>, SkillError> {
        let all = self.all_records::<Proposal>(RecordKind::PROPOSAL).await?.into_iter();
        let mut proposals: Vec<_> = all.map(|(_, proposal)| proposal).collect();
        proposals.retain(|proposal| self.scope.covers(&proposal.author.user));
        proposals.sort_by(|a, b| (a.created_at, &a.id).cmp(&(b.created_at, &b.id)));
        Ok(proposals)
    }

    /// Makes a proposed change. It is refused if the skill has changed since it was proposed.
    pub async fn accept(&self, id: &str) -> Result<Outcome, SkillError> {
        self.transact(|mut batch| async move {
            let proposal = self.take_proposal(&mut batch, id).await?;
            if proposal.document {
                return Ok((batch, self.write_document(&proposal).await?));
            }
            let index = self.list().await?;
            let skill = index.skills.iter().find(|skill| skill.id == proposal.skill);
            let current = match skill.filter(|_| proposal.base.is_some()) {
                Some(skill) => {
                    Some((self.fresh(&mut batch, skill).await?, self.files_of(skill).await?))
                }
                None => None,
            };
            if current.as_ref().map(|(_, files)| files.digest()) != proposal.base {
                return Err(proposal.outdated());
            }
            let files = proposal.files()?;
            let Proposal { skill: id, category, absorbed_into, author, .. } = proposal;
            let plan = Plan { id, category, current, files, absorbed_into };
            let outcome = self.carry_out(&mut batch, &index, plan, &author).await?;
            Ok((batch, outcome))
        })
        .await
    }

    /// Drops a proposal.
    pub async fn reject(&self, id: &str) -> Result<(), SkillError> {
        self.transact(|mut batch| async move {
            self.take_proposal(&mut batch, id).await?;
            Ok((batch, ()))
        })
        .await
    }

    async fn take_proposal(&self, batch: &mut Batch, id: &str) -> Result<Proposal, SkillError> {
        self.require_owner()?;
        let proposal = batch.get(self, RecordKind::PROPOSAL, id).await?;
        batch.remove(RecordKind::PROPOSAL, id);
        proposal.ok_or_else(|| SkillError::not_found(format!("there is no proposal `{id}`")))
    }

    /// What the author's session has already proposed for the skill as it is now.
    pub(super) async fn draft(
        &self,
        skill: &str,
        live: Option<&SkillFiles>,
        author: &Author,
    ) -> Result<Option<Proposal>, SkillError> {
        if author.session.is_none() {
            return Ok(None);
        }
        let base = live.map(SkillFiles::digest);
        Ok(self.proposals().await?.into_iter().rfind(|proposal| {
            let by = &proposal.author;
            (by.kind, &by.user, &by.session) == (author.kind, &author.user, &author.session)
                && (proposal.skill.as_str(), &proposal.base) == (skill, &base)
        }))
    }

    pub(super) async fn propose(
        &self,
        batch: &mut Batch,
        plan: &Plan,
        author: &Author,
        draft: Option<Proposal>,
    ) -> Result<Proposal, SkillError> {
        let live = plan.current.as_ref().map(|(_, files)| files);
        let base = live.map(SkillFiles::digest);
        let mut author = Author { proposes: false, ..author.clone() };
        // The id stands for the content. So the owner accepts exactly what they were shown, and a
        // change that is proposed again is not listed twice.
        let content = plan.files.as_ref().map(SkillFiles::digest);
        let identity = serde_json::json!([plan.id, plan.category, author.user, base, content]);
        let id = sha256(identity.to_string())[..12].to_owned();
        if let Some(draft) = draft {
            batch.get::<Proposal>(self, RecordKind::PROPOSAL, &draft.id).await?;
            batch.remove(RecordKind::PROPOSAL, &draft.id);
            if author.reason.is_empty() {
                author.reason = draft.author.reason;
            }
        } else {
            let mut pending = self.proposals().await?;
            pending.retain(|other| other.author.user == author.user && other.id != id);
            if pending.len() >= MAX_PENDING_PER_USER {
                return Err(SkillError::denied("100 proposals already wait for the owner"));
            }
        }
        let proposal = Proposal {
            id,
            skill: plan.id.clone(),
            author,
            created_at: self.now(),
            diff: diff(live, plan.files.as_ref()),
            category: plan.category.clone(),
            base,
            files: plan.files.as_ref().map(contents),
            absorbed_into: plan.absorbed_into.clone(),
            document: false,
        };
        batch.get::<Proposal>(self, RecordKind::PROPOSAL, &proposal.id).await?;
        batch.set(RecordKind::PROPOSAL, &proposal.id, &proposal)?;
        Ok(proposal)
    }
}
