//! Notices a home that will vanish with its container.

use std::path::Path;

use crate::Home;

const MARKERS: &[&str] = &["/.dockerenv", "/run/.containerenv"];
/// Set by Podman and systemd-nspawn, and in every Kubernetes pod.
const VARIABLES: &[&str] = &["container", "KUBERNETES_SERVICE_HOST"];

impl Home {
    /// A warning, if this is a container and the home is not on a volume.
    #[doc(hidden)]
    pub fn volume_warning(&self) -> Option<String> {
        let in_container = MARKERS.iter().any(|marker| Path::new(marker).exists())
            || VARIABLES.iter().any(|name| self.env().get(name).is_some());
        if !in_container || self.uses_database() {
            return None;
        }
        let mounts = std::fs::read_to_string("/proc/self/mountinfo").ok()?;
        let real = self.path().ancestors().find_map(|path| path.canonicalize().ok())?;
        is_ephemeral(&mounts, &real).then(|| {
            format!(
                "{} is not on a volume, so the agent's memory will be lost with this container; mount one there",
                self.path().display()
            )
        })
    }
}

/// Whether `path` lies on the container's own layer, or in memory.
fn is_ephemeral(mountinfo: &str, path: &Path) -> bool {
    let mounts = mountinfo.lines().filter_map(|line| {
        let point = line.split(' ').nth(4)?.replace("\\040", " ");
        let kind = line.split(" - ").nth(1)?.split(' ').next()?;
        path.starts_with(&point).then_some((point, kind))
    });
    mounts
        .max_by_key(|(point, _)| point.len())
        .is_some_and(|(point, kind)| point == "/" || kind == "tmpfs")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mounted_disk_lasts() {
        let mounts = "1 0 0:1 / / rw - overlay overlay rw\n\
                      2 1 8:1 /volumes/x /my\\040data rw shared:1 - ext4 /dev/sda1 rw\n\
                      3 2 0:2 / /my\\040data/ram rw - tmpfs tmpfs rw\n";
        let lost = |path: &str| is_ephemeral(mounts, Path::new(path));
        assert!(lost("/root/.hermes") && lost("/my database") && lost("/my data/ram/home"));
        assert!(!lost("/my data") && !lost("/my data/profiles/work"));
    }
}
