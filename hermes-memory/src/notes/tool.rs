//! The `memory` tool.

use std::collections::HashSet;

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
const NO_CONTENT: &str = "`content` is missing: give the fact to save";

impl Notebook {
    /// The `memory` tool, with which a model adds, replaces and removes notes for the user of each
    /// call.
    pub fn tool(&self) -> impl Tool + use<> {
        MemoryTool(self.clone())
    }
}

struct MemoryTool(Notebook);

fn only_in<'a>(these: &'a [String], those: &[String]) -> Vec<&'a String> {
    let those: HashSet<_> = those.iter().collect();
    these.iter().filter(|entry| !those.contains(entry)).collect()
}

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
            (Some("add") | None, _, None) => Err(invalid(NO_CONTENT)),
            (Some("replace"), Some(old), Some(note)) => Ok(NoteEdit::Replace(old, note)),
            (Some("replace"), Some(old), None) => {
                let note = draft.quote(draft.select(&old)?);
                Err(invalid(format!("`content` is missing: give the whole new text for {note}")))
            }
            (Some("remove"), Some(old), _) | (Some("remove"), None, Some(old)) => {
                Ok(NoteEdit::Remove(old))
            }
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
        let all = [("user", Scope::owner()), ("memory", Scope::Shared)];
        all.into_iter().filter(|(_, scope)| self.0.limit(scope) > 0).map(|(name, _)| name).collect()
    }

    /// The target to write to. An addition that names none, or that a guest makes to the shared
    /// notes, goes to the user's own.
    async fn target(
        &self,
        arguments: &Arguments,
        context: &ToolContext,
    ) -> Result<&'static str, ToolError> {
        let targets = self.targets();
        let may_share = self.0.may_write(context.user(), &Scope::Shared);
        let asked = match arguments.target.as_deref().map(str::trim).filter(|name| !name.is_empty())
        {
            Some(name) => name,
            None if may_share && self.is_about_shared(arguments, context).await => "memory",
            None => targets.first().copied().unwrap_or_default(),
        };
        match targets.iter().find(|name| asked.eq_ignore_ascii_case(name)) {
            None => Err(ToolError::invalid_arguments(format!(
                "`target` must be {}",
                targets.join(" or ")
            ))),
            Some(&target) if target == "user" || may_share => Ok(target),
            Some(_) if arguments.only_adds() && targets.contains(&"user") => Ok("user"),
            Some(_) => Err(ToolError::denied("only the owner may change the shared notes")),
        }
    }

    /// Whether the call changes a note that is among the shared ones, and not the user's own.
    async fn is_about_shared(&self, arguments: &Arguments, context: &ToolContext) -> bool {
        !arguments.only_adds()
            && self.has_match(&context.scope(), arguments).await == Some(false)
            && self.has_match(&Scope::Shared, arguments).await == Some(true)
    }

    /// `None` if the notes cannot be read.
    async fn has_match(&self, scope: &Scope, arguments: &Arguments) -> Option<bool> {
        if self.0.limit(scope) == 0 {
            return Some(false);
        }
        let draft = self.0.draft(scope, self.0.store().read(scope).await.ok()?.entries);
        let operations = arguments.operations().iter();
        let texts = operations.filter_map(|each| each.old_text.as_ref().or(each.content.as_ref()));
        let mut found = texts.filter(|text| !text.trim().is_empty()).map(|text| draft.select(text));
        Some(
            found.any(|found| !found.is_err_and(|error| error.kind() == MemoryErrorKind::NotFound)),
        )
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
        // Tried on a 350M model: if `target` is required it becomes the fact's subject, and if
        // `content` is not, it is left out.
        let target = "user (about this user) or memory (shared)";
        let parameters = json!({
            "type": "object",
            "properties": {
                "content": {"type": "string", "description": "The whole fact to save, as a full sentence"},
                "action": {"type": "string", "enum": ["add", "replace", "remove"]},
                "target": {"type": "string", "enum": self.targets(), "description": target},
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
            "required": ["content"],
        });
        ToolSpec::new("memory", "Save a fact to remember in later conversations.", parameters)
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy::default().with_toolset("memory")
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let arguments: Arguments = from_arguments(arguments)?;
        let (target, operations) =
            (self.target(&arguments, context).await?, arguments.operations());
        if arguments.only_adds() && operations.iter().all(|each| each.content.is_none()) {
            return Err(ToolError::invalid_arguments(NO_CONTENT));
        }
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

        let (added, gone) = (only_in(&after, &before), only_in(&before, &after));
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
