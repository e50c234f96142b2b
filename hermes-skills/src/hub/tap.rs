//! Repositories whose skills are listed.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::github::Name;
use super::{GitHub, Offer, Package, SkillSource, location};
use crate::SkillError;
use crate::files::check_path;

/// A repository or folder whose skills show up when browsing and searching.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tap {
    /// `OWNER/REPO` on GitHub, a git URL, or a folder.
    pub repo: String,
    /// The folder within it that holds the skills. Empty for all of it.
    #[serde(default)]
    pub path: String,
}

impl Tap {
    /// The tap for `OWNER/REPO[/PATH]`, or for a git URL or a folder.
    pub fn parse(place: &str) -> Result<Self, SkillError> {
        match Name::parse(place) {
            Some(Name { reference: Some(_), .. }) => Err(SkillError::invalid(
                "a tap follows the default branch; leave the branch out, or install one skill as OWNER/REPO/SKILL@REF",
            )),
            Some(Name { repository, folder, .. }) => {
                if !folder.is_empty() {
                    check_path(&folder)?;
                }
                Ok(Self { repo: repository, path: folder })
            }
            None if location::is_location(place) => {
                Ok(Self { repo: location::normalise(place)?, path: String::new() })
            }
            None => Err(SkillError::invalid(format!(
                "{place:?} is not OWNER/REPO, a git URL or the path of a folder"
            ))),
        }
    }
}

/// A tap as a source. With an alias, `ALIAS/SKILL` stands for `REPO/PATH/SKILL`.
pub(super) struct TapSource {
    pub(super) tap: Tap,
    pub(super) alias: Option<&'static str>,
    pub(super) github: GitHub,
}

#[async_trait]
impl SkillSource for TapSource {
    fn name(&self) -> &str {
        self.alias.unwrap_or(&self.tap.repo)
    }

    async fn fetch(&self, identifier: &str) -> Result<Option<Package>, SkillError> {
        let Some(skill) =
            self.alias.and_then(|alias| identifier.strip_prefix(alias)?.strip_prefix('/'))
        else {
            return Ok(None);
        };
        let package = self.github.fetch(&format!("{}/{skill}", self.root())).await?;
        Ok(package.map(|package| Package {
            identifier: self.shorten(package.identifier.clone()),
            ..package
        }))
    }

    async fn browse(&self) -> Result<Vec<Offer>, SkillError> {
        let (repo, folder) = (&self.tap.repo, self.tap.path.trim_matches('/'));
        let offers = if location::is_location(repo) {
            location::offers(repo, folder).await
        } else {
            self.github.offers(repo, folder).await
        };
        Ok(offers?
            .into_iter()
            .map(|offer| Offer { identifier: self.shorten(offer.identifier.clone()), ..offer })
            .collect())
    }
}

impl TapSource {
    fn root(&self) -> String {
        format!("{}/{}", self.tap.repo, self.tap.path)
    }

    fn shorten(&self, identifier: String) -> String {
        let rest = identifier.strip_prefix(&self.root()).filter(|rest| rest.starts_with('/'));
        self.alias.zip(rest).map_or(identifier.clone(), |(alias, rest)| format!("{alias}{rest}"))
    }
}
