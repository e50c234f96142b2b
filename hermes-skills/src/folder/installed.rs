//! Which skills came from elsewhere.

use std::collections::HashSet;

use serde_json::Value;

use crate::{Listing, SkillOrigin};

/// The files in a folder of skills that say so.
pub(crate) struct Installed;

impl Installed {
    pub(crate) const LOCK: &str = ".hub/lock.json";
    pub(crate) const BUNDLED: &str = ".bundled_manifest";
    #[cfg(feature = "postgres")]
    pub(crate) const FILES: [&str; 3] = [Self::LOCK, ".hub/taps.json", Self::BUNDLED];

    /// The hub's lock file names the installed skills, and the original lists those it shipped.
    pub(crate) fn mark(listing: &mut Listing, lock: &Value, bundled: &str) {
        let installed = lock["installed"].as_object().into_iter().flat_map(|all| all.values());
        let paths: HashSet<_> = installed.filter_map(|one| one["install_path"].as_str()).collect();
        let names: HashSet<_> = bundled.lines().filter_map(|line| line.split(':').next()).collect();
        for entry in &mut listing.entries {
            if paths.contains(entry.path.as_str()) || names.contains(entry.manifest.name.as_str()) {
                entry.origin = SkillOrigin::Installed;
            }
        }
    }
}
