//! The slash commands that reach beyond the session: to models, skills and checkpoints.

use super::repl::Chat;
use crate::failure::{Failure, Outcome};

impl Chat {
    pub(super) async fn model(&mut self, _arguments: &str) -> Outcome {
        Err(Failure::new("not built yet"))
    }

    pub(super) async fn rollback(&mut self, _arguments: &str) -> Outcome {
        Err(Failure::new("not built yet"))
    }

    pub(super) async fn skill(&mut self, name: &str, _request: &str) -> Outcome {
        Err(self.unknown(name).await)
    }

    pub(super) async fn skill_commands(&self) -> Vec<(String, String)> {
        Vec::new()
    }
}
