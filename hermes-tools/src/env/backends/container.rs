//! Settings that the container and hosted backends share.

use crate::{EnvError, EnvInfo};

/// What to start for each user. Start from `default()` and change fields.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ContainerOptions {
    /// The image, which must have bash. The default has Python and Node.js.
    pub image: String,
    /// Where sessions start. An isolated backend creates it if need be. The default is `~`.
    pub folder: String,
    /// The limit of processor cores, or 0 for none. The default is 1.
    pub cpus: f64,
    /// The limit of memory in MB, or 0 for none. The default is 5,120.
    pub memory_mb: u64,
    /// The limit of disk space in MB, or 0 for none. The default is 51,200.
    pub disk_mb: u64,
    /// Whether files outlive the workspace. They do by default.
    pub persistent: bool,
    /// Whether commands may use the network. They may by default.
    pub network: bool,
}

impl Default for ContainerOptions {
    fn default() -> Self {
        Self {
            image: "nikolaik/python-nodejs:python3.11-nodejs20".to_owned(),
            folder: "~".to_owned(),
            cpus: 1.0,
            memory_mb: 5120,
            disk_mb: 51_200,
            persistent: true,
            network: true,
        }
    }
}

impl ContainerOptions {
    pub(super) fn info(&self, backend: &str) -> EnvInfo {
        let (folder, persistent) = (Some(self.folder.clone()), self.persistent);
        EnvInfo { folder, isolated: true, persistent, ..EnvInfo::new(backend) }
    }

    /// The image's name goes into command lines and a Dockerfile, where it must stay a name.
    pub(super) fn check(&self) -> Result<(), EnvError> {
        let image = &self.image;
        if image.is_empty() || image.starts_with('-') || image.contains(char::is_control) {
            return Err(EnvError::invalid(format!("{image:?} is not the name of an image")));
        }
        if !(self.cpus >= 0.0 && self.cpus.is_finite()) {
            return Err(EnvError::invalid("the number of cores must be 0 or more"));
        }
        Ok(())
    }
}
