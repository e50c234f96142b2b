//! `write_file` and `patch`.

use hermes_files::decode;
use hermes_types::{ToolContext, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Files;
use super::change::Change;
use super::document::Document;
use super::v4a::{self, Action};
use crate::Shell;

#[derive(Deserialize, JsonSchema)]
pub(super) struct WriteArguments {
    path: String,
    content: String,
    /// Named by the error that calls for it.
    #[schemars(skip)]
    cross_profile: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct PatchArguments {
    path: Option<String>,
    /// Text that occurs once in the file.
    old_string: Option<String>,
    new_string: Option<String>,
    replace_all: Option<bool>,
    mode: Option<Mode>,
    /// For mode=patch: a V4A patch (*** Begin Patch), for several files.
    patch: Option<String>,
    #[schemars(skip)]
    cross_profile: Option<bool>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Replace,
    Patch,
}

impl Files {
    pub(super) async fn write_file(
        &self,
        WriteArguments { path, content, cross_profile }: WriteArguments,
        context: &ToolContext,
    ) -> Result<Value, ToolError> {
        if path.ends_with('/') {
            return Err(ToolError::invalid_arguments("`path` ends in a slash; name a file."));
        }
        let shell = self.shells.of(context).await?;
        let path = self.writable(&shell, &path, cross_profile == Some(true), context).await?;
        let _editing = self.settings.editing.lock().await;
        let mut change = Change::begin(&shell, &path).await?;
        // `read_file` shows neither the encoding nor the line ends, so the model cannot keep them.
        let bytes = match change.content.as_deref().map(decode).filter(|old| !old.looks_binary()) {
            Some(old) if old.format().bom => {
                old.format().encode(content.trim_start_matches('\u{feff}'))
            }
            Some(old) => old.format().encode(&content),
            None => content.into_bytes(),
        };
        let result = json!({
            "bytes_written": bytes.len(), "dirs_created": !change.before.missing_folders.is_empty(),
            "resolved_path": path, "files_modified": [path],
        });
        change.content = Some(bytes);
        self.commit(&shell, vec![change], context).await?;
        Ok(result)
    }

    pub(super) async fn patch(
        &self,
        arguments: PatchArguments,
        context: &ToolContext,
    ) -> Result<Value, ToolError> {
        let PatchArguments {
            path,
            old_string,
            new_string,
            replace_all,
            mode,
            patch,
            cross_profile,
        } = arguments;
        let missing = |name: &str| ToolError::invalid_arguments(format!("`{name}` is missing."));
        let mut operations = if mode == Some(Mode::Patch) || old_string.is_none() && patch.is_some()
        {
            v4a::parse(&patch.ok_or_else(|| missing("patch"))?)
                .map_err(ToolError::invalid_arguments)?
        } else {
            let path = path.ok_or_else(|| missing("path"))?;
            let action = Action::Replace {
                old: old_string.ok_or_else(|| missing("old_string"))?,
                new: new_string.ok_or_else(|| missing("new_string"))?,
                all: replace_all == Some(true),
            };
            vec![v4a::Operation { path, action, move_to: None }]
        };

        let shell = self.shells.of(context).await?;
        for operation in &mut operations {
            if matches!(operation.action, Action::Delete) || operation.move_to.is_some() {
                refuse_link(&shell, &operation.path).await?;
            }
            for path in [&mut operation.path].into_iter().chain(&mut operation.move_to) {
                *path = self.writable(&shell, path, cross_profile == Some(true), context).await?;
            }
        }
        let _editing = self.settings.editing.lock().await;
        let mut plan = Plan { shell: &shell, changes: Vec::new() };
        for operation in operations {
            let path = operation.path.clone();
            plan.add(operation).await.map_err(|error| {
                let message = format!("Nothing was changed. {path}: {error}");
                ToolError::new(error.kind(), self.shells.mask(&message))
            })?;
        }
        let changed = plan.changes.iter().filter(|change| change.content != change.before.content);
        let paths: Vec<_> = changed.map(|change| change.before.path.clone()).collect();
        let diff = self.commit(&shell, plan.changes, context).await?;
        Ok(json!({"success": true, "diff": diff, "files_modified": paths}))
    }
}

/// Every other path is followed to its target, which is not what removing a link should do.
async fn refuse_link(shell: &Shell, path: &str) -> Result<(), ToolError> {
    let output = shell
        .run(
            crate::ShellCommand::new(format!("test -L {}", Shell::quote(&shell.resolve(path))))
                .with_plain(true),
        )
        .await?;
    match output.exit_code {
        0 => Err(ToolError::invalid_arguments(format!(
            "`{path}` is a symbolic link; move or remove it with a command."
        ))),
        _ => Ok(()),
    }
}

/// The files of a patch as they will be, before any is written.
struct Plan<'a> {
    shell: &'a Shell,
    changes: Vec<Change>,
}

impl Plan<'_> {
    async fn file(&mut self, path: &str) -> Result<&mut Change, ToolError> {
        let known = self.changes.iter().position(|change| change.before.path == path);
        let index = known.unwrap_or(self.changes.len());
        if known.is_none() {
            self.changes.push(Change::begin(self.shell, path).await?);
        }
        Ok(&mut self.changes[index])
    }

    async fn create(
        &mut self,
        path: &str,
        content: Vec<u8>,
        mode: Option<u32>,
    ) -> Result<(), ToolError> {
        let file = self.file(path).await?;
        if file.content.is_some() {
            return Err(ToolError::failed(format!("`{path}` already exists")));
        }
        (file.content, file.mode) = (Some(content), mode);
        Ok(())
    }

    async fn add(
        &mut self,
        v4a::Operation { path, action, move_to }: v4a::Operation,
    ) -> Result<(), ToolError> {
        if let Action::Add(content) = action {
            return self
                .create(move_to.as_ref().unwrap_or(&path), content.into_bytes(), None)
                .await;
        }
        let file = self.file(&path).await?;
        let old = file.content.take().ok_or_else(|| ToolError::failed("there is no such file"))?;
        let new = match action {
            Action::Update(hunks) if hunks.is_empty() => old,
            Action::Update(hunks) => edit(&old, |text| v4a::apply(text, &hunks))?,
            Action::Replace { old: from, new: to, all } => edit(&old, |text| {
                let replace = if all { hermes_text::replace_all } else { hermes_text::replace_one };
                if all
                    && text.matches(&from).count().saturating_mul(to.len())
                        > crate::checkpoints::MAX_FILE
                {
                    return Err("the file would be over the limit of 32 MB".into());
                }
                replace(text, &from, &to).map_err(|error| error.to_string())
            })?,
            Action::Delete | Action::Add(_) => return Ok(()),
        };
        let Some(target) = move_to else {
            file.content = Some(new);
            return Ok(());
        };
        let mode = file.mode.or(file.before.content.is_some().then_some(file.before.mode));
        self.create(&target, new, mode).await
    }
}

fn edit(
    bytes: &[u8],
    change: impl FnOnce(&str) -> Result<String, String>,
) -> Result<Vec<u8>, ToolError> {
    let document =
        Document::open(bytes).ok_or_else(|| ToolError::failed("it is not a text file"))?;
    let text = change(&document.text).map_err(ToolError::failed)?;
    document.encode(&text).ok_or_else(|| {
        ToolError::failed(
            "it is in Windows-1252, which cannot hold the new text. Convert it with `iconv` first",
        )
    })
}
