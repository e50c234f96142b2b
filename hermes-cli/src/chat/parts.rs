//! The slash commands that reach beyond the session: to models, skills and checkpoints.

use hermes_home::ModelChoice;

use super::repl::Chat;
use super::{launch, slash};
use crate::commands;
use crate::failure::{Failure, Outcome};
use crate::output;

#[derive(clap::Parser)]
#[command(name = "/model", no_binary_name = true)]
struct ModelArgs {
    /// The model, or `list`
    model: Option<String>,
    /// Its provider
    #[arg(long)]
    provider: Option<String>,
    /// Save the choice in config.yaml
    #[arg(long)]
    global: bool,
}

impl Chat {
    pub(super) async fn model(&mut self, arguments: &str) -> Outcome {
        let Some(args) = slash::parse::<ModelArgs>(arguments)? else { return Ok(()) };
        if args.model.is_none() && args.provider.is_none() {
            self.say(&self.status().await);
            self.say("/model NAME switches, and /model list shows the choice.");
            return Ok(());
        }
        let mut choice = ModelChoice::default();
        choice.provider = args.provider.or(self.args.provider.clone());
        if args.model.as_deref() == Some("list") {
            return commands::model::list(&self.home, &choice, false).await;
        }
        choice.model = args.model;
        let mut options = self.launch.options.clone();
        (options.provider, options.model) = (choice.provider.clone(), choice.model.clone());
        let provider = self.home.provider(&options)?;
        if args.global {
            commands::model::save(&self.home, &choice)?;
        }
        (self.args.provider, self.args.model) = (choice.provider, choice.model);
        let name = provider.model().name;
        match &self.session {
            Some(session) => session.set_provider(provider),
            None => self.switch(None, "new_session").await?,
        }
        self.say(&format!("Now on {name}{}.", if args.global { ", also next time" } else { "" }));
        Ok(())
    }

    /// Without a number it only lists, since going back also discards later edits to those files.
    pub(super) async fn rollback(&mut self, count: &str) -> Outcome {
        let session = self.started()?;
        if !count.is_empty() {
            let count = count.parse().map_err(|_| Failure::usage("usage: /rollback [N]"))?;
            session
                .rollback(count)
                .await?
                .iter()
                .for_each(|path| self.say(&format!("Restored {path}")));
            return Ok(());
        }
        let checkpoints = session.checkpoints().await?;
        if checkpoints.is_empty() {
            self.say("The file tools have changed nothing in this session.");
            return Ok(());
        }
        output::table(
            ["n", "when", "message", "files"],
            checkpoints.into_iter().zip(1..).map(|(turn, n): (_, u32)| {
                [n.to_string(), output::time(turn.time), turn.label, turn.files.join(" ")]
            }),
        );
        self.say("/rollback N puts the files back as they were before turn N.");
        Ok(())
    }

    pub(super) async fn skill(&mut self, typed: &str, request: &str) -> Outcome {
        let skills = self.skills().await;
        let Some(skill) = skills.iter().find(|(name, _)| command_for(name) == command_for(typed))
        else {
            return Err(self.unknown(typed).await);
        };
        let session = self.session().await?;
        let message = launch::message(request.into(), std::mem::take(&mut self.images));
        let message = session.attach_skill(&skill.0, message).await?;
        self.follow(session.stream(message), &session).await
    }

    pub(super) async fn skill_commands(&self) -> Vec<(String, String)> {
        self.skills()
            .await
            .into_iter()
            .map(|(name, description)| (command_for(&name), description))
            .collect()
    }

    /// Names and descriptions. A library that cannot be read is reported when a session starts.
    async fn skills(&self) -> Vec<(String, String)> {
        let Some(skills) = self.launch.agent.skills() else { return Vec::new() };
        let skills = skills.list().await.map(|index| index.available().skills).unwrap_or_default();
        skills.into_iter().map(|skill| (skill.id, skill.manifest.description)).collect()
    }
}

fn command_for(skill: &str) -> String {
    format!("/{}", skill.to_lowercase().replace([' ', '_', '/'], "-"))
}
