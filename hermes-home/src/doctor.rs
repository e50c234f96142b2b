use crate::{Check, Home, HomeDir};

impl HomeDir {
    /// Tries each configured part, the model included, and says how to fix what fails.
    pub async fn doctor(&self) -> Vec<Check> {
        match Home::open(self.path()) {
            Ok(home) => [home.check_config(), crate::wiring::check(&home).await].concat(),
            Err(error) => {
                vec![Check::from_result("config", Err(error)).with_fix("hermes config edit")]
            }
        }
    }
}
