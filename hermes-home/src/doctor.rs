use crate::{Check, Health, Home, HomeDir, HomeError};

impl HomeDir {
    /// Tries each configured part, the model included, and says how to fix what fails.
    ///
    /// What can be read of a damaged `state.db` is saved as `state.db.salvaged`.
    pub async fn doctor(&self) -> Vec<Check> {
        let mut checks = vec![Check::from_result("home", self.try_writing())];
        checks.extend(self.exposed_secrets());
        let home = match Home::open(self.path()) {
            Ok(home) => home,
            Err(error) => {
                checks
                    .push(Check::from_result("config", Err(error)).with_fix("hermes config edit"));
                return checks;
            }
        };
        checks.extend(
            home.volume_warning().map(|warning| Check::new("home", Health::Warning, warning)),
        );
        checks.extend(
            home.take_warnings()
                .into_iter()
                .map(|warning| Check::new("config", Health::Warning, warning)),
        );
        checks.extend(home.check_config());
        if !home.uses_database() {
            checks.push(crate::salvage::check(&home).await);
        }
        checks.extend(crate::wiring::check(&home).await);
        checks.extend(
            home.take_warnings()
                .into_iter()
                .map(|warning| Check::new("home", Health::Warning, warning)),
        );
        checks
    }

    fn try_writing(&self) -> Result<String, HomeError> {
        let shown = self.path().display();
        if !self.path().exists() {
            return Ok(format!("{shown} does not exist yet"));
        }
        let written = tempfile::tempfile_in(self.path()).and_then(|mut file| {
            std::io::Write::write_all(&mut file, &[0; 1 << 16])?;
            file.sync_all()
        });
        written
            .map(|()| format!("{shown} is writable"))
            .map_err(|error| HomeError::io("write to", self.path(), error))
    }

    #[cfg(unix)]
    fn exposed_secrets(&self) -> Option<Check> {
        use std::os::unix::fs::MetadataExt;
        let file = self.env_file();
        (file.metadata().ok()?.mode() & 0o004 != 0).then(|| {
            let check =
                Check::new("secrets", Health::Warning, "every user of this machine may read .env");
            check.with_fix(format!("chmod 600 {}", file.display()))
        })
    }

    #[cfg(not(unix))]
    fn exposed_secrets(&self) -> Option<Check> {
        None
    }
}
