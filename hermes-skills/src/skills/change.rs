//! The one road that every change takes: work out the new files, validate them, and then make the
//! change, propose it or refuse it.

use super::batch::Batch;
use super::validate::validated;
use crate::library::last_part;
use crate::{
    Author, AuthorKind, Change, Manifest, Outcome, Proposal, RecordKind, Shelf, Skill, SkillError,
    SkillErrorKind, SkillFiles, SkillIndex, SkillOrigin, SkillState, SkillUsage, Skills,
};

type Rewrite<'a> = dyn Fn(SkillFiles) -> Result<SkillFiles, SkillError> + Sync + 'a;

pub(super) enum Edit<'a> {
    Create {
        category: Option<&'a str>,
        files: &'a SkillFiles,
    },
    Rewrite(&'a Rewrite<'a>),
    /// Files that were in the library before, and are not held to the rules again.
    PutBack(&'a SkillFiles),
    Archive {
        into: Option<&'a str>,
    },
}

/// A change that has been worked out and validated.
pub(super) struct Plan {
    pub(super) id: String,
    pub(super) category: Option<String>,
    /// The skill as it is now, if there is one.
    pub(super) current: Option<(Skill, SkillFiles)>,
    /// What it is to become. `None` archives it.
    pub(super) files: Option<SkillFiles>,
    pub(super) absorbed_into: Option<String>,
}

impl Skills {
    pub(super) async fn change(
        &self,
        name: &str,
        edit: &Edit<'_>,
        author: &Author,
    ) -> Result<Outcome, SkillError> {
        let author = &Author { user: self.user(), ..author.clone() };
        self.transact(|mut batch| async move {
            let outcome = self.decide(&mut batch, name, edit, author).await?;
            Ok((batch, outcome))
        })
        .await
    }

    async fn decide(
        &self,
        batch: &mut Batch,
        name: &str,
        edit: &Edit<'_>,
        author: &Author,
    ) -> Result<Outcome, SkillError> {
        let index = self.list().await?;
        let found = match edit {
            Edit::Create { .. } => Err(SkillError::not_found(name)),
            _ => index.find(name),
        };
        let (current, missing) = match found {
            Ok(skill) => {
                (Some((self.fresh(batch, skill).await?, self.files_of(skill).await?)), None)
            }
            Err(error) if error.kind() == SkillErrorKind::NotFound => (None, Some(error)),
            Err(error) => return Err(error),
        };
        let id = current.as_ref().map_or(name, |(skill, _)| &skill.id).to_owned();
        let live = current.as_ref().map(|(_, files)| files);
        if live.zip(self.expected.as_deref()).is_some_and(|(now, read)| now.digest() != read) {
            let message = format!("`{id}` has changed since it was read; read it again");
            return Err(SkillError::new(SkillErrorKind::Conflict, message));
        }
        // A session's later edits build on what it has already proposed for the skill.
        let draft = self.draft(&id, live, author).await?;
        let base = draft.as_ref().map(Proposal::files).transpose()?.flatten().or(live.cloned());
        let declared = current.as_ref().map_or(name, |(skill, _)| &skill.manifest.name);
        let mut category = draft.as_ref().and_then(|draft| draft.category.clone());
        let mut absorbed_into = None;
        let files = match (edit, base, missing) {
            (Edit::Create { category: wanted, files }, ..) => {
                category = wanted.map(Into::into);
                let files = validated(name, None, (*files).clone(), author.kind)?;
                place_for(&index, name, *wanted, &files)?;
                Some(files)
            }
            (Edit::Rewrite(rewrite), Some(base), _) => {
                Some(validated(declared, Some(&base), rewrite(base.clone())?, author.kind)?)
            }
            (_, _, Some(missing)) => return Err(missing),
            (Edit::PutBack(files), ..) => Some((*files).clone()),
            (Edit::Archive { into }, ..) => {
                absorbed_into =
                    into.map(|into| index.find(into)).transpose()?.map(|s| s.id.clone());
                None
            }
            (Edit::Rewrite(_), None, None) => return Err(SkillError::not_found(name)),
        };
        if absorbed_into.as_ref() == Some(&id) {
            return Err(SkillError::invalid("a skill cannot be merged into itself"));
        }
        if files.as_ref() == live && draft.is_none() {
            return Ok(Outcome::Unchanged);
        }
        let plan = Plan { id, category, current, files, absorbed_into };
        if draft.is_some() || self.needs_consent(batch, &index, &plan, author).await? {
            let proposal = self.propose(batch, &plan, author, draft).await?;
            return Ok(Outcome::Proposed(proposal.into()));
        }
        self.carry_out(batch, &index, plan, author).await
    }

    /// `skill` with its usage read through the batch, so that a damaged record stops the change
    /// and a pin that comes meanwhile is not missed.
    pub(super) async fn fresh(
        &self,
        batch: &mut Batch,
        skill: &Skill,
    ) -> Result<Skill, SkillError> {
        let usage = batch.get(self, RecordKind::USAGE, &skill.id).await?.unwrap_or_default();
        Ok(Skill { usage, ..skill.clone() })
    }

    /// Whether the owner must accept the change. An error if it may not even be proposed.
    async fn needs_consent(
        &self,
        batch: &mut Batch,
        index: &SkillIndex,
        plan: &Plan,
        author: &Author,
    ) -> Result<bool, SkillError> {
        let asked = author.proposes
            || !author.user.is_owner()
            || (self.settings.needs_approval && author.kind == AuthorKind::Agent);
        let id = &plan.id;
        let Some((skill, files)) = &plan.current else {
            // A new skill that hides a read-only one changes what that name means.
            let hides = index.skills.iter().any(|skill| skill.id == *id);
            if hides && author.kind == AuthorKind::Curator {
                return Err(SkillError::exists(format!("there already is a skill `{id}`")));
            }
            return Ok(asked || (hides && author.kind.is_model()));
        };
        if plan.files.is_none() && skill.origin.is_read_only() {
            let message = format!("`{id}` is read-only; add it to `skills.disabled` to hide it");
            return Err(SkillError::denied(message));
        }
        if !author.kind.is_model() {
            return Ok(asked);
        }
        let is_curator = author.kind == AuthorKind::Curator;
        if skill.usage.pinned && (is_curator || plan.files.is_none()) {
            return Err(SkillError::denied(format!("`{id}` is pinned; leave it as it is")));
        }
        if plan.files.is_none()
            && plan.absorbed_into.is_none()
            && self.needed(index).await?.contains(id)
        {
            return Err(SkillError::denied(format!("a job depends on `{id}`; leave it")));
        }
        let is_agents = self.catch_up(batch, skill, files).await?.is_agents(skill);
        if is_curator && !is_agents {
            let message = format!("a person wrote, edited or installed `{id}`; leave it as it is");
            return Err(SkillError::denied(message));
        }
        Ok(asked || skill.usage.pinned || !is_agents)
    }

    pub(super) async fn carry_out(
        &self,
        batch: &mut Batch,
        index: &SkillIndex,
        plan: Plan,
        author: &Author,
    ) -> Result<Outcome, SkillError> {
        let Plan { mut id, category, current, files, absorbed_into } = plan;
        if let Some((skill, old)) = &current {
            self.catch_up(batch, skill, old).await?;
        }
        let (path, expected, files) = match (&current, files) {
            (Some((skill, old)), None) => {
                return self.put_away(batch, index, skill, old, absorbed_into).await;
            }
            (None, None) => return Err(SkillError::not_found(format!("there is no skill `{id}`"))),
            (Some((skill, old)), Some(files)) if !skill.origin.is_read_only() => {
                (skill.path.clone(), Some(old.digest()), files)
            }
            (Some((skill, _)), Some(files)) => {
                let folder = last_part(&skill.path);
                (place_for(index, folder, skill.category.as_deref(), &files)?, None, files)
            }
            (None, Some(files)) => {
                (place_for(index, &id, category.as_deref(), &files)?, None, files)
            }
        };
        if expected.is_none() {
            id = Manifest::parse(&files.main_text(), last_part(&path)).name;
        }
        let now = Some(self.now());
        let mut usage: SkillUsage =
            batch.get(self, RecordKind::USAGE, &id).await?.unwrap_or_default();
        if current.is_none() {
            let created_by = author.kind.is_model().then(|| "agent".into());
            usage = SkillUsage { created_by, ..SkillUsage::default() };
        } else {
            usage.patch_count = usage.patch_count.saturating_add(1);
            (usage.last_patched_at, usage.state) = (now, SkillState::Active);
        }
        if !author.kind.is_model() {
            usage.disown();
        }
        usage.created_at = usage.created_at.or(now);
        batch.set(RecordKind::USAGE, &id, &usage)?;
        let history =
            self.add_version(batch, &id, &files, author.clone(), current.is_none()).await?;
        batch.push(Change::Put { path: path.clone(), files, expected });
        Ok(Outcome::Saved { path, version: history.number() })
    }

    async fn put_away(
        &self,
        batch: &mut Batch,
        index: &SkillIndex,
        skill: &Skill,
        files: &SkillFiles,
        absorbed_into: Option<String>,
    ) -> Result<Outcome, SkillError> {
        if let Some(inner) = index.skills.iter().find(|other| is_inside(&other.path, &skill.path)) {
            let message =
                format!("the folder of `{}` also holds the skill `{}`", skill.id, inner.id);
            return Err(SkillError::denied(message));
        }
        let archived = self.library.list(&self.scope, Shelf::Archive).await?.entries;
        let mut to = last_part(&skill.path).to_owned();
        let stamped = format!("{to}-{}", crate::time::format(self.now(), "%Y%m%d%H%M%S"));
        let mut clashes = 0;
        while archived.iter().any(|entry| entry.path == to || is_inside(&entry.path, &to)) {
            clashes += 1;
            to = if clashes == 1 { stamped.clone() } else { format!("{stamped}-{clashes}") };
        }
        let usage = SkillUsage {
            state: SkillState::Archived,
            archived_at: Some(self.now()),
            archived_from: Some(skill.path.clone()),
            archived_to: Some(to.clone()),
            absorbed_into,
            ..skill.usage.clone()
        };
        batch.set(RecordKind::USAGE, &skill.id, &usage)?;
        let from = (Shelf::Active, skill.path.clone());
        batch.push(Change::Move { from, to: (Shelf::Archive, to), expected: files.digest() });
        Ok(Outcome::Archived)
    }

    /// Brings an archived skill back with all its files, and returns its path. Of several with
    /// one name, that is the one archived last; the others go by their paths.
    pub async fn restore(&self, name: &str) -> Result<String, SkillError> {
        self.transact(|mut batch| async move {
            let archived = self.archived().await?;
            let skill = archived.find(name).map_err(|error| {
                SkillError::new(error.kind(), format!("in the archive, {error}"))
            })?;
            let id = &skill.manifest.name;
            let usage: SkillUsage =
                batch.get(self, RecordKind::USAGE, id).await?.unwrap_or_default();
            let files = self.files_of(skill).await?;
            let home = usage.archived_from.as_deref().unwrap_or(&skill.path);
            let category = home.rsplit_once('/').map(|(category, _)| category);
            let path = place_for(&self.list().await?, last_part(home), category, &files)?;
            let usage = SkillUsage {
                state: SkillState::Active,
                restored_at: Some(self.now()),
                archived_at: None,
                archived_from: None,
                archived_to: None,
                absorbed_into: None,
                ..usage
            };
            batch.set(RecordKind::USAGE, id, &usage)?;
            let (from, to) = ((Shelf::Archive, skill.path.clone()), (Shelf::Active, path.clone()));
            batch.push(Change::Move { from, to, expected: files.digest() });
            Ok((batch, path))
        })
        .await
    }
}

fn is_inside(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}

/// The path for a new skill, if its name is free and it neither swallows nor enters another.
fn place_for(
    index: &SkillIndex,
    folder: &str,
    category: Option<&str>,
    files: &SkillFiles,
) -> Result<String, SkillError> {
    let path =
        category.map_or_else(|| folder.to_owned(), |category| format!("{category}/{folder}"));
    let name = Manifest::parse(&files.main_text(), folder).name;
    let stored =
        |skill: &&Skill| matches!(skill.origin, SkillOrigin::Local | SkillOrigin::Installed);
    for other in index.skills.iter().filter(stored) {
        let id = &other.id;
        return Err(SkillError::exists(if other.manifest.name == name || other.path == path {
            format!("there already is a skill `{id}`; change that one, or choose another name")
        } else if is_inside(&other.path, &path) {
            format!("`{path}` is a category that holds `{id}`; choose another name or a category")
        } else if is_inside(&path, &other.path) {
            format!("`{}` is the skill `{id}`, not a category; choose another", other.path)
        } else {
            continue;
        }));
    }
    Ok(path)
}
