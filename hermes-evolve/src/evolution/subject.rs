//! The text that is to be improved.

use hermes_core::skills::{Manifest, SkillFile, SkillFiles, split_skill};

/// A skill or a `SOUL.md`, as it is now.
#[derive(Clone, Debug)]
pub struct Subject {
    name: String,
    text: String,
    pub(super) files: Option<SkillFiles>,
}

impl Subject {
    /// The most bytes that a proposed text may have.
    pub(crate) const MAX_BYTES: usize = 15_000;

    /// A skill. Only the body of its `SKILL.md` is rewritten.
    pub fn skill(name: impl Into<String>, files: SkillFiles) -> Self {
        Self { name: name.into(), text: files.main_text(), files: Some(files) }
    }

    /// The text that says who the agent is.
    pub fn soul(text: impl Into<String>) -> Self {
        Self { name: "SOUL.md".into(), text: text.into(), files: None }
    }

    /// The skill's name, or `SOUL.md`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The whole present text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// A name that is safe as a folder's.
    #[doc(hidden)]
    pub fn slug(&self) -> String {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
        let slug: String = self.name.chars().take(64).map(plain).collect();
        Some(slug.trim_matches('-')).filter(|slug| !slug.is_empty()).unwrap_or("skill").into()
    }

    pub(super) fn file_name(&self) -> &'static str {
        if self.files.is_some() { SkillFiles::MAIN } else { "SOUL.md" }
    }

    pub(super) fn manifest(&self) -> Option<Manifest> {
        self.files.as_ref().map(|_| Manifest::parse(&self.text, &self.name))
    }

    /// What it is for, in a sentence.
    pub(super) fn purpose(&self) -> String {
        match self.manifest() {
            Some(manifest) => manifest.description,
            None => "Set the assistant's character and manner.".into(),
        }
    }

    /// The front matter of a version of it, and the rest.
    pub(super) fn split<'a>(&self, text: &'a str) -> (&'a str, &'a str) {
        let (front, body) = if self.files.is_some() { split_skill(text) } else { ("", text) };
        (front, body.trim())
    }

    pub(super) fn body(&self) -> &str {
        self.split(&self.text).1
    }

    /// The whole text for a rewrite. Front matter that the rewrite brings along gives way to the
    /// present one.
    pub(super) fn with_body(&self, rewrite: &str) -> String {
        if rewrite == self.body() {
            return self.text.clone();
        }
        let (front, _) = self.split(&self.text);
        let body = self.split(rewrite).1;
        if front.is_empty() {
            format!("{body}\n")
        } else {
            format!("{}\n\n{body}\n", front.trim_end())
        }
    }

    pub(super) fn files_with(&self, text: &str) -> Option<SkillFiles> {
        Some(self.files.clone()?.with_file(SkillFiles::MAIN, SkillFile::new(text)))
    }
}
