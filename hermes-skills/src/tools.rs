//! `skills_list`, `skill_view` and `skill_manage`.

use std::collections::BTreeSet;

use hermes_types::text::preview;
use hermes_types::{FnTool, Notice, ToolContext, ToolError, ToolPolicy, tool_fn};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::manifest::{FrontMatter, one_line};
use crate::{
    Author, LoadedSkill, Outcome, Patch, SkillError, SkillFile, SkillFiles, Skills, compose_skill,
};

const MAX_LISTED: usize = 60;
const MAX_FOUND: usize = 10;

#[derive(Deserialize, JsonSchema)]
struct ListArguments {
    /// Words to search for.
    query: Option<String>,
    category: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct ViewArguments {
    name: String,
    /// One of its linked files.
    file_path: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Create,
    Patch,
    Edit,
    WriteFile,
    RemoveFile,
    Delete,
}

#[derive(Deserialize, JsonSchema)]
struct ManageArguments {
    action: Action,
    name: String,
    /// When to use the skill.
    description: Option<String>,
    /// For create and edit: all of SKILL.md.
    content: Option<String>,
    category: Option<String>,
    old_string: Option<String>,
    new_string: Option<String>,
    replace_all: Option<bool>,
    file_path: Option<String>,
    file_content: Option<String>,
    absorbed_into: Option<String>,
    reason: Option<String>,
}

/// Models often send an empty string for an argument that they do not mean.
fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

fn policy() -> ToolPolicy {
    ToolPolicy::default().with_toolset("skills")
}

impl Skills {
    /// The tools for a loop of your own: `skills_list`, `skill_view`, and `skill_manage` as the agent.
    pub fn tools(&self) -> Vec<FnTool> {
        vec![self.list_tool(), self.view_tool(), self.manage_tool(Author::agent())]
    }

    /// The `skills_list` tool: the available skills, or the best matches for a query.
    pub fn list_tool(&self) -> FnTool {
        let skills = self.clone();
        let run =
            move |arguments, context: ToolContext| list(skills.for_user(context.user()), arguments);
        tool_fn("skills_list", "List or search the skills.", run)
            .with_policy(policy().with_read_only())
    }

    /// The `skill_view` tool: a skill's instructions, or one of its files.
    pub fn view_tool(&self) -> FnTool {
        self.view_tool_with(|loaded, _| std::future::ready(Ok(loaded)))
    }

    /// `skill_view`, with a step between loading a skill and showing it, such as copying its
    /// files to where commands run and setting [`LoadedSkill::dir`].
    pub fn view_tool_with<F>(
        &self,
        prepare: impl Fn(LoadedSkill, ToolContext) -> F + Clone + Send + Sync + 'static,
    ) -> FnTool
    where
        F: Future<Output = Result<LoadedSkill, ToolError>> + Send + 'static,
    {
        let skills = self.clone();
        let run = move |arguments: ViewArguments, context: ToolContext| {
            let (skills, prepare) = (skills.for_user(context.user()), prepare.clone());
            async move {
                match given(&arguments.file_path).filter(|path| *path != SkillFiles::MAIN) {
                    Some(path) => view_file(&skills, &arguments.name, path, &context).await,
                    None => {
                        let loaded = skills.load(&arguments.name, context.session()).await?;
                        Ok(prepare(loaded, context).await?.to_json())
                    }
                }
            }
        };
        tool_fn("skill_view", "Load a skill's instructions.", run)
            .with_policy(policy().with_read_only())
    }

    /// The `skill_manage` tool. Its changes are made as `author`, for the user and session of each
    /// call, so a guest's become proposals.
    pub fn manage_tool(&self, author: Author) -> FnTool {
        let skills = self.clone();
        let run = move |arguments: ManageArguments, context: ToolContext| {
            let mut author = author.clone().with_session(context.session().clone());
            if let Some(reason) = given(&arguments.reason) {
                author = author.with_reason(reason);
            }
            manage(skills.for_user(context.user()), arguments, author, context)
        };
        let description = "Save or change a skill, a procedure for next time. \
            Patch a similar skill sooner than create one. Delete archives.";
        tool_fn("skill_manage", description, run).with_policy(policy().with_owner_only())
    }
}

async fn list(skills: Skills, arguments: ListArguments) -> Result<Value, ToolError> {
    let mut index = skills.list().await?.available();
    let categories: BTreeSet<_> = index.skills.iter().filter_map(|s| s.category.clone()).collect();
    if let Some(category) = given(&arguments.category) {
        index
            .skills
            .retain(|s| s.category.as_ref().is_some_and(|c| c.eq_ignore_ascii_case(category)));
    }
    let found = match given(&arguments.query) {
        Some(query) => index.search(query, MAX_FOUND),
        None => index.skills.iter().collect(),
    };
    let shown = found.iter().take(MAX_LISTED).map(|skill| {
        let description = one_line(&skill.manifest.description);
        json!({"name": skill.id, "description": preview(&description, 300), "category": skill.category})
    });
    let mut result = json!({
        "success": true,
        "skills": shown.collect::<Vec<_>>(),
        "categories": categories.iter().take(MAX_LISTED).collect::<Vec<_>>(),
        "count": found.len(),
    });
    if found.len() > MAX_LISTED {
        result["hint"] = format!("Only {MAX_LISTED} are shown. Give a query or a category.").into();
    }
    Ok(result)
}

async fn view_file(
    skills: &Skills,
    name: &str,
    path: &str,
    context: &ToolContext,
) -> Result<Value, ToolError> {
    let LoadedSkill { skill, files, .. } = skills.preview(name, context.session()).await?;
    let file = skills.file_of(&skill, path).await.map_err(|error| {
        let files =
            if files.is_empty() { "none".into() } else { files[..files.len().min(30)].join(", ") };
        SkillError::new(error.kind(), format!("{error}; the linked files are: {files}"))
    })?;
    let mut result = json!({"success": true, "name": skill.id, "file": path});
    match file.text() {
        Some(text) => result["content"] = text.into(),
        None => {
            result["is_binary"] = true.into();
            result["size"] = file.bytes().len().into();
        }
    }
    Ok(result)
}

async fn manage(
    skills: Skills,
    arguments: ManageArguments,
    author: Author,
    context: ToolContext,
) -> Result<Value, ToolError> {
    let name = arguments.name.trim();
    let outcome = act(&skills, name, &arguments, &author).await?;
    let mut result = json!({"success": true, "name": name});
    let message = match &outcome {
        Outcome::Saved { version, .. } => {
            result["version"] = (*version).into();
            let verb =
                if matches!(arguments.action, Action::Create) { "Created" } else { "Updated" };
            format!("{verb} the skill `{name}` (version {version})")
        }
        Outcome::Archived => format!("Archived the skill `{name}`"),
        Outcome::Proposed(proposal) => {
            result["proposal"] = proposal.id.as_str().into();
            proposal.to_string()
        }
        Outcome::Unchanged => "The skill already says that".into(),
        Outcome::Written => "Written".into(),
    };
    result["message"] = message.as_str().into();
    if outcome != Outcome::Unchanged {
        context.notify(Notice::Learnt(message));
    }
    Ok(result)
}

async fn act(
    skills: &Skills,
    name: &str,
    arguments: &ManageArguments,
    author: &Author,
) -> Result<Outcome, SkillError> {
    fn required<'a>(key: &str, value: Option<&'a str>) -> Result<&'a str, SkillError> {
        value.ok_or_else(|| SkillError::invalid(format!("this action needs `{key}`")))
    }
    // Small models cannot write front matter, so it is made from `description` where it is missing.
    let main = || {
        let content = required("content", arguments.content.as_deref())?;
        Ok::<_, SkillError>(match given(&arguments.description) {
            Some(description) if FrontMatter::parse(content).body == 0 => {
                compose_skill(name, description, content)
            }
            _ => content.to_owned(),
        })
    };
    let path = given(&arguments.file_path);
    match arguments.action {
        Action::Create => {
            skills.create(name, given(&arguments.category), SkillFiles::new(main()?), author).await
        }
        Action::Edit => skills.write_file(name, SkillFiles::MAIN, main()?, author).await,
        Action::Patch => {
            let old = required("old_string", arguments.old_string.as_deref())?;
            let patch = Patch::new(old, required("new_string", arguments.new_string.as_deref())?)
                .with_file(path.unwrap_or(SkillFiles::MAIN))
                .with_replace_all(arguments.replace_all.unwrap_or(false));
            skills.patch(name, &patch, author).await
        }
        Action::WriteFile => {
            let content = required("file_content", arguments.file_content.as_deref())?;
            let file = SkillFile::new(content).with_executable(content.starts_with("#!"));
            skills.write_file(name, required("file_path", path)?, file, author).await
        }
        Action::RemoveFile => skills.remove_file(name, required("file_path", path)?, author).await,
        Action::Delete => match given(&arguments.absorbed_into) {
            Some(into) => skills.absorb(name, into, author).await,
            None => skills.archive(name, author).await,
        },
    }
}
