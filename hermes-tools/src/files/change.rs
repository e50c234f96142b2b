//! Changing a set of files: all of them or none, after saving them in a checkpoint.

use std::path::Path;

use hermes_files::decode;
use hermes_screen::MASK;
use hermes_types::text::head_and_tail;
use hermes_types::{Notice, ToolContext, ToolError};

use super::read::without_keys;
use super::{FileChange, FileWatcher, Files};
use crate::Shell;
use crate::checkpoints::{MAX_FILE, Snapshot};

const MAX_DIFF: usize = 20_000;

/// What is to become of one file.
pub(super) struct Change {
    pub(super) before: Snapshot,
    /// `None` removes the file.
    pub(super) content: Option<Vec<u8>>,
    /// For a file that is moved here.
    pub(super) mode: Option<u32>,
}

impl Change {
    /// A change that leaves the file at `path` as it is.
    pub(super) async fn begin(shell: &Shell, path: &str) -> Result<Self, ToolError> {
        let before = Snapshot::take(shell, path).await?;
        Ok(Self { content: before.content.clone(), before, mode: None })
    }

    async fn apply(&self, shell: &Shell) -> Result<(), ToolError> {
        let path = &self.before.path;
        match &self.content {
            Some(content) => shell.write(path, content).await?,
            None => return Ok(shell.remove(path).await?),
        }
        if let Some(mode) = self.mode {
            shell.set_mode(path, mode).await?;
        }
        Ok(())
    }
}

impl Files {
    /// Makes the changes, and returns their diff.
    pub(super) async fn commit(
        &self,
        shell: &Shell,
        mut changes: Vec<Change>,
        context: &ToolContext,
    ) -> Result<String, ToolError> {
        changes.retain(|change| change.content != change.before.content);
        // If the process dies half way through a move, there are two copies, not none.
        changes.sort_by_key(|change| change.content.is_none());
        let diffs = changes.iter().map(|change| self.diff(shell, change));
        let diffs = diffs.collect::<Result<Vec<_>, _>>()?;
        if let Some(checkpoints) = &self.settings.checkpoints {
            let before: Vec<_> = changes.iter().map(|change| &change.before).collect();
            checkpoints.save(context.user(), context.session(), shell, &before).await?;
        }
        for (index, change) in changes.iter().enumerate() {
            let Err(error) = change.apply(shell).await else { continue };
            // The file that failed may be half written too, and one that cannot be put back must not
            // keep the others from it.
            let mut lost = String::new();
            for Change { before, .. } in changes[..=index].iter().rev() {
                let now = Snapshot::take(shell, &before.path).await;
                if !now.is_ok_and(|now| now.content == before.content)
                    && let Err(also) = before.restore(shell).await
                {
                    lost += &format!(" It could not all be undone: {also}.");
                }
            }
            return Err(if lost.is_empty() {
                error
            } else {
                ToolError::failed(format!("{error}.{lost}"))
            });
        }
        diffs
            .iter()
            .filter(|diff| !diff.is_empty())
            .for_each(|diff| context.notify(Notice::diff(diff.clone())));
        if let Some(FileWatcher(watch)) = context.extension() {
            let shown = changes.iter().filter_map(|change| self.as_text(change));
            shown.for_each(|change| watch(change, context));
        }
        Ok(diffs.concat())
    }

    fn as_text(&self, change: &Change) -> Option<FileChange> {
        let text = |bytes: &Option<Vec<u8>>| {
            let Some(bytes) = bytes else { return Some(None) };
            let text = (bytes.len() <= FileWatcher::MAX_BYTES).then(|| decode(bytes))?;
            let masked = || self.shells.mask(&keyless(text.as_str())).into_owned();
            (!text.looks_binary()).then(|| Some(masked()))
        };
        let (before, after) = (text(&change.before.content)?, text(&change.content)?);
        Some(FileChange { path: change.before.path.clone(), before, after })
    }

    /// The diff of a change, masked and of bounded size. Fails for a change that must not be made.
    fn diff(&self, shell: &Shell, change: &Change) -> Result<String, ToolError> {
        let path = &change.before.path;
        if change.content.as_ref().is_some_and(|content| content.len() > MAX_FILE) {
            return Err(ToolError::invalid_arguments(format!(
                "`{path}` would be over the limit of 32 MB."
            )));
        }
        let [old, new] = [&change.before.content, &change.content]
            .map(|bytes| decode(bytes.as_deref().unwrap_or_default()));
        let (old_text, new_text) = (old.as_str(), new.as_str());
        if new_text.matches(MASK).count() > old_text.matches(MASK).count()
            && self.shells.mask(old_text) != old_text
        {
            return Err(ToolError::denied(format!(
                "{MASK} stands for a secret in `{path}`, and writing it would destroy that secret. \
                 Use patch on the other lines only."
            )));
        }
        let relative = Path::new(path).strip_prefix(shell.cwd()).ok().and_then(Path::to_str);
        let name = relative.unwrap_or(path);
        if old.looks_binary() || new.looks_binary() {
            return Ok(format!("Binary file {name} changed\n"));
        }
        let diff = hermes_text::unified_diff(name, &keyless(old_text), &keyless(new_text));
        let shorten = |text: &str, max: usize| match head_and_tail(text, max) {
            Some((head, tail)) => format!("{head}\n[… the diff is cut here …]\n{tail}"),
            None => text.to_owned(),
        };
        Ok(shorten(&self.shells.mask(&shorten(&diff, MAX_DIFF * 10)), MAX_DIFF))
    }
}

fn keyless(text: &str) -> String {
    without_keys(text).collect::<Vec<_>>().join("\n") + if text.ends_with('\n') { "\n" } else { "" }
}
