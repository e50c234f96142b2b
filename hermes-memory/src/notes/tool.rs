//! The `memory` tool.

use async_trait::async_trait;
use hermes_types::text::preview;
use hermes_types::{
    Notice, Scope, Tool, ToolContext, ToolError, ToolOutput, ToolPolicy, ToolSpec, from_arguments,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::edit::{Draft, invalid};
use super::{NoteEdit, Notebook, format};
use crate::{MemoryError, MemoryErrorKind};

const MAX_OPERATIONS: usize = 50;

impl Notebook {
    /// The `memory` tool, with which a model adds, replaces and removes notes for the user of each
    /// call.
    pub fn tool(&self) -> impl Tool + use<> {
        MemoryTool(self.clone())
    }
}

struct MemoryTool(Notebook);

#[derive(Deserialize)]
struct Arguments {
    target: Option<String>,
    action: Option<String>,
    content: Option<String>,
    old_text: Option<String>,
    operations: Option<Vec<Arguments>>,
}

impl Arguments {
    /// The edit that is meant. Without an action, a text and nothing to find is an addition.
    fn edit(&self, draft: &Draft) -> Result<NoteEdit, MemoryError> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.trim().is_empty());
        let action = given(&self.action).map(|action| action.trim().to_lowercase());
        match (action.as_deref(), given(&self.old_text), given(&self.content)) {
            (Some("add"), _, Some(note)) | (None, None, Some(note)) => Ok(NoteEdit::Add(note)),
            (None, Some(old), Some(note)) if draft.select(&old).is_err() => Ok(NoteEdit::Add(note)),
            (Some("add"), _, None) => Err(invalid("`content` is missing: give the fact to save")),
            (Some("replace"), Some(old), Some(note)) => Ok(NoteEdit::Replace(old, note)),
            (Some("replace"), Some(old), None) => {
                let note = draft.quote(draft.select(&old)?);
                Err(invalid(format!("`content` is missing: give the whole new text for {note}")))
            }
            (Some("remove"), Some(old), _) => Ok(NoteEdit::Remove(old)),
            (Some("replace" | "remove"), None, _) => Err(invalid(
                "`old_text` is missing: give a few words of the note, or use action add",
            )),
            _ => Err(invalid("`action` must be add, replace or remove")),
        }
    }

    fn operations(&self) -> &[Self] {
        let listed = self.operations.as_deref().filter(|list| !list.is_empty());
        listed.unwrap_or(std::slice::from_ref(self))
    }

    fn only_adds(&self) -> bool {
        self.operations().iter().all(|operation| {
            operation.action.as_deref().is_none_or(|name| name.trim().eq_ignore_ascii_case("add"))
        })
    }
}

impl MemoryTool {
    fn targets(&self) -> Vec<&'static str> {
        let all = [("memory", Scope::Shared), ("user", Scope::owner())];
        all.into_iter().filter(|(_, scope)| self.0.limit(scope) > 0).map(|(name, _)| name).collect()
    }

    /// The target to write to. What a guest adds to the shared notes goes to their own instead.
    fn target(
        &self,
        arguments: &Arguments,
        context: &ToolContext,
    ) -> Result<&'static str, ToolError> {
        let (targets, asked) = (self.targets(), arguments.target.as_deref().unwrap_or_default());
        let Some(&target) = targets.iter().find(|name| asked.trim().eq_ignore_ascii_case(name))
        else {
            let message = format!("`target` must be {}", targets.join(" or "));
            return Err(ToolError::invalid_arguments(message));
        };
        if target == "user" || context.user().is_owner() || self.0.guests_write_shared {
            Ok(target)
        } else if arguments.only_adds() && targets.contains(&"user") {
            Ok("user")
        } else {
            Err(ToolError::denied("only the owner may change the shared notes; use target user"))
        }
    }

    fn usage(&self, scope: &Scope, entries: &[String]) -> String {
        format!("{}/{} characters", format::chars(entries), self.0.limit(scope))
    }

    /// A refusal that shows the notes, so that the next try can be right.
    async fn refusal(&self, scope: &Scope, error: MemoryError) -> Result<ToolOutput, ToolError> {
        if !matches!(error.kind(), MemoryErrorKind::Invalid | MemoryErrorKind::NotFound) {
            return Err(ToolError::failed(format!("not saved: {error}")).with_source(error));
        }
        let entries = self.0.store().read(scope).await.map_err(ToolError::failed)?.entries;
        let refusal = json!({
            "success": false,
            "error": error.to_string(),
            "current_entries": self.0.shown(scope, &entries, usize::MAX, &mut Vec::new()),
            "usage": self.usage(scope, &entries),
            "next": "Nothing changed. Try once more at most, then answer the user.",
        });
        Ok(ToolOutput::from(refusal).failed())
    }
}

#[async_trait]
impl Tool for MemoryTool {
    fn spec(&self) -> ToolSpec {
        let description = "Save a fact to remember in later conversations. \
            Target user is for facts about this user, memory for all else.";
        let parameters = json!({
            "type": "object",
            "properties": {
                "action": {"type": "string", "enum": ["add", "replace", "remove"]},
                "target": {"type": "string", "enum": self.targets()},
                "content": {"type": "string", "description": "The fact, as a full sentence. Empty to remove"},
                "old_text": {"type": "string", "description": "Part of the note to replace or remove"},
                "operations": {
                    "type": "array",
                    "items": {"type": "object", "properties": {
                        "action": {"type": "string"},
                        "content": {"type": "string"},
                        "old_text": {"type": "string"},
                    }},
                },
            },
            // A small model writes only what is required. A call without `content` is still read.
            "required": ["target", "content"],
        });
        ToolSpec::new("memory", description, parameters)
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy::default().toolset("memory")
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let arguments: Arguments = from_arguments(arguments)?;
        let (target, operations) = (self.target(&arguments, context)?, arguments.operations());
        if operations.len() > MAX_OPERATIONS {
            let message = format!("`operations` takes at most {MAX_OPERATIONS} items");
            return Err(ToolError::invalid_arguments(message));
        }
        if operations.iter().any(|each| each.target.is_some() && each.target != arguments.target) {
            return Err(ToolError::invalid_arguments("all `operations` must have one `target`"));
        }
        let scope = if target == "user" { context.scope() } else { Scope::Shared };
        let apply = |draft: &mut Draft| {
            operations.iter().try_for_each(|operation| draft.apply(&operation.edit(draft)?))
        };
        let (before, after) = match self.0.change(&scope, None, apply).await {
            Ok(entries) => entries,
            Err(error) => return self.refusal(&scope, error).await,
        };

        let added: Vec<_> = after.iter().filter(|entry| !before.contains(entry)).collect();
        let gone: Vec<_> = before.iter().filter(|entry| !after.contains(entry)).collect();
        for note in &added {
            context.notify(Notice::Remembered(preview(note, 200).into()));
        }
        for note in gone.iter().skip(added.len()) {
            let note = self.0.masker.mask(note);
            context.notify(Notice::Remembered(format!("Removed: {}", preview(&note, 200))));
        }
        Ok(json!({
            "success": true,
            "done": true,
            "target": target,
            "usage": self.usage(&scope, &after),
            "entry_count": after.len(),
            "message": match (added.is_empty(), gone.is_empty()) {
                (true, true) => "Already saved.",
                (false, true) => "Saved.",
                (true, false) => "Removed. The old note is kept in the history.",
                (false, false) => "Replaced. The old note is kept in the history.",
            },
        })
        .into())
    }
}
