//! One file as it was.

use hermes_types::ToolError;
use serde::{Deserialize, Serialize};

use crate::{EnvError, EnvErrorKind, FileKind, Shell};

/// The largest file that the file tools change.
pub(crate) const MAX_FILE: usize = 32 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    /// With every link followed.
    pub(crate) path: String,
    /// `None` if there was no file. It is stored apart from the rest.
    #[serde(skip)]
    pub(crate) content: Option<Vec<u8>>,
    pub(crate) mode: u32,
    /// The folders above it that did not exist either, the innermost first.
    pub(crate) missing_folders: Vec<String>,
}

impl Snapshot {
    pub(crate) async fn take(shell: &Shell, path: &str) -> Result<Self, ToolError> {
        let mut snapshot =
            Self { path: path.to_owned(), content: None, mode: 0, missing_folders: Vec::new() };
        let refused = |why: &str| Err(ToolError::invalid_arguments(format!("`{path}` is {why}.")));
        match shell.stat(path).await? {
            Some(info) if info.kind != FileKind::File => {
                return refused("a folder, a pipe or a device, not a file");
            }
            Some(info) if info.size > MAX_FILE as u64 => {
                return refused("over 32 MB; change it with a command");
            }
            Some(info) => {
                (snapshot.content, snapshot.mode) =
                    (Some(shell.read(path, 0, MAX_FILE).await?), info.mode)
            }
            None => {
                let mut folder = path;
                while let Some((parent, _)) =
                    folder.rsplit_once('/').filter(|(parent, _)| !parent.is_empty())
                    && shell.stat(parent).await?.is_none()
                {
                    snapshot.missing_folders.push(parent.to_owned());
                    folder = parent;
                }
            }
        }
        Ok(snapshot)
    }

    pub(crate) async fn restore(&self, shell: &Shell) -> Result<(), EnvError> {
        if let Some(content) = &self.content {
            shell.write(&self.path, content).await?;
            return shell.set_mode(&self.path, self.mode).await;
        }
        match shell.remove(&self.path).await {
            Err(error) if error.kind() != EnvErrorKind::NotFound => return Err(error),
            _ => {}
        }
        for folder in &self.missing_folders {
            // One that has come to hold something else stays.
            let is_folder =
                shell.stat(folder).await?.is_some_and(|info| info.kind == FileKind::Folder);
            if is_folder && shell.remove(folder).await.is_err() {
                break;
            }
        }
        Ok(())
    }
}
