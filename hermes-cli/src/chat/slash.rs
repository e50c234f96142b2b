//! The chat's own commands. Each is a thin call into the session or the home.

use clap::Parser;
use hermes_core::Session;

use super::launch;
use super::repl::Chat;
use crate::commands::Command;
use crate::failure::{Failure, Outcome};
use crate::output::{self, count};
use crate::render::{BOLD, Line, PLAIN};

/// Usage and description.
const COMMANDS: &[(&str, &str)] = &[
    ("/new [TITLE]", "Start a new session"),
    ("/resume [ID|TITLE]", "Carry on an earlier session, or list them"),
    ("/title TITLE", "Name this session"),
    ("/history", "Show this conversation again"),
    ("/retry", "Send the last message again"),
    ("/undo [N]", "Take back the last messages"),
    ("/branch [TITLE]", "Carry on in a copy of this session"),
    ("/compress", "Summarise the conversation to free context"),
    ("/rollback [N]", "List the checkpoints, or put files back as they were before one"),
    ("/model [NAME]", "Show or switch the model; --provider P, and --global to save it"),
    ("/image FILE", "Attach an image to the next message"),
    ("/memory", "Show what is remembered; takes the arguments of `hermes memory`"),
    ("/skills", "List the skills; takes the arguments of `hermes skills`"),
    ("/usage", "Show tokens, context and cost"),
    ("/help", "Show this list"),
    ("/quit", "Leave"),
];

/// Subcommands that also work as slash commands.
const SUBCOMMANDS: &[&str] = &[
    "memory", "skills", "sessions", "tools", "mcp", "curator", "config", "profile", "insights",
    "status", "cron",
];

const HINTS: &str = "/SKILL-NAME [REQUEST] runs a skill, and Tab completes. Alt-Enter or a final \\ starts a new line. \
    While the agent works, type to steer it, /queue TEXT to follow up, and Ctrl-C to stop it.";

#[derive(Parser)]
#[command(name = "/", bin_name = "hermes", no_binary_name = true)]
struct Subcommand {
    #[command(subcommand)]
    command: Command,
}

impl Chat {
    /// Runs a command, or sends a message.
    pub(super) async fn handle(&mut self, text: &str) -> Outcome {
        let (first_word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        // A message may begin with a path.
        let Some(name) = first_word.strip_prefix('/').filter(|name| !name.contains('/')) else {
            return self.send(text.into()).await;
        };
        let rest = rest.trim();
        match name.to_lowercase().as_str() {
            "help" | "?" | "" => self.help(),
            "quit" | "exit" => self.console.leaving = true,
            "new" | "reset" | "clear" => {
                self.switch(None, "new_session").await?;
                self.entitle(rest).await?;
                self.say("New session.");
            }
            "resume" | "sessions" if rest.is_empty() => self.subcommand("sessions", "list").await?,
            "memory" if rest.is_empty() => self.subcommand("memory", "show").await?,
            "resume" => self.switch(Some(rest.into()), "resumed_other").await?,
            "title" if rest.is_empty() => return Err(Failure::usage("usage: /title TITLE")),
            "title" => self.entitle(rest).await?,
            "history" => self.recap(&self.started()?, usize::MAX, usize::MAX).await,
            "retry" => {
                let session = self.started()?;
                self.follow(session.retry(), &session).await?;
            }
            "undo" => self.undo(rest).await?,
            "branch" | "fork" => {
                let original = self.started()?;
                let branch = original.branch().await?;
                self.say(&format!(
                    "Now in {}. `/resume {}` goes back.",
                    branch.id(),
                    original.id()
                ));
                self.session = Some(branch);
                self.entitle(rest).await?;
            }
            "compress" | "compact" => self.compress().await?,
            "rollback" => self.rollback(rest).await?,
            "model" => self.model(rest).await?,
            "image" => {
                self.images.push(launch::read_image(rest.trim_matches(['"', '\'']).as_ref())?);
                self.say("It goes with your next message.");
            }
            "usage" => self.usage().await?,
            "stop" => self.say("Nothing is running."),
            "steer" | "queue" | "q" => self.send(rest.into()).await?,
            lower if SUBCOMMANDS.contains(&lower) => self.subcommand(lower, rest).await?,
            _ => self.skill(name, rest).await?,
        }
        Ok(())
    }

    /// Every command and skill, with a description.
    pub(super) async fn completions(&self) -> Vec<(String, String)> {
        let own = COMMANDS.iter().map(|(usage, about)| {
            (usage.split(' ').next().unwrap_or(usage).into(), (*about).into())
        });
        let mut words: Vec<(String, String)> = own.collect();
        words.extend(
            SUBCOMMANDS.iter().map(|name| (format!("/{name}"), format!("As `hermes {name}`"))),
        );
        words.extend(self.skill_commands().await);
        let mut seen = std::collections::HashSet::new();
        words.retain(|(word, _)| seen.insert(word.clone()));
        words
    }

    fn help(&self) {
        let print = |line: Line| self.console.looks.print(&line);
        for (usage, about) in COMMANDS {
            print(Line::new(BOLD, &format!("{usage:20}")).hanging().and(PLAIN, about));
        }
        let also: Vec<_> = SUBCOMMANDS[2..].iter().map(|name| format!("/{name}")).collect();
        self.say(&format!("Also {}. {HINTS}", also.join(" ")));
    }

    pub(super) fn started(&self) -> Outcome<Session> {
        self.session
            .clone()
            .ok_or_else(|| Failure::new("nothing has been said in this session yet"))
    }

    async fn entitle(&mut self, title: &str) -> Outcome {
        if !title.is_empty() {
            self.session().await?.set_title(title).await?;
        }
        Ok(())
    }

    async fn undo(&mut self, how_many: &str) -> Outcome {
        let how_many = if how_many.is_empty() { Ok(1) } else { how_many.parse::<u32>() };
        for _ in 0..how_many.map_err(|_| Failure::usage("usage: /undo [N]"))? {
            let message = self.started()?.undo().await?;
            self.say(&format!(
                "Took back: {}",
                output::fit(&output::one_line(&message.own_text()), 200)
            ));
        }
        Ok(())
    }

    async fn compress(&mut self) -> Outcome {
        let session = self.started()?;
        let before = session.context_use().await.tokens;
        self.say("Summarising…");
        let shortened = tokio::select! {
            shortened = session.compress() => shortened?,
            _ = self.console.signals.next() => return Err(Failure::new("stopped; the conversation is as it was")),
        };
        let after = session.context_use().await.tokens;
        self.say(&match shortened {
            true => format!("Shortened the context from about {before} to {after} tokens."),
            false => "There is too little to shorten.".into(),
        });
        Ok(())
    }

    async fn usage(&self) -> Outcome {
        let session = self.started()?;
        let (usage, context) = (session.usage(), session.context_use().await);
        output::line(format_args!("Session  {}\nModel    {}", session.id(), session.model().name));
        output::line(format_args!(
            "Context  {} of {} tokens",
            count(context.tokens as u64),
            count(context.limit as u64)
        ));
        output::line(format_args!(
            "Input    {} tokens, {} of them cached",
            usage.input_tokens, usage.cache_read_tokens
        ));
        output::line(format_args!(
            "Output   {} tokens\nCost     {}",
            usage.output_tokens,
            output::cost(usage.cost_usd)
        ));
        Ok(())
    }

    async fn subcommand(&mut self, name: &str, arguments: &str) -> Outcome {
        let Some(Subcommand { command }) = parse(&format!("{name} {arguments}"))? else {
            return Ok(());
        };
        if matches!(&command, Command::Mcp(args) if args.takes_standard_input()) {
            return Err(Failure::usage("`hermes mcp serve` is for another agent to start"));
        }
        let context = crate::context::Context::pinned_to(self.home.dir());
        let outcome = tokio::select! {
            outcome = Box::pin(command.run(&context)) => outcome,
            _ = self.console.signals.next() => Err(Failure::new("stopped")),
        };
        context.show_warnings();
        outcome
    }

    pub(super) async fn unknown(&self, name: &str) -> Failure {
        let typed = format!("/{name}");
        let words = self.completions().await;
        let nearest =
            words.iter().map(|(word, _)| (strsim::osa_distance(word, &typed), word)).min();
        Failure::usage(match nearest.filter(|(distance, _)| *distance <= 2) {
            Some((_, word)) => {
                format!("{typed} is not a command or a skill here; did you mean {word}?")
            }
            None => format!("{typed} is not a command or a skill here; /help lists them"),
        })
    }
}

/// `None` if the words asked for help, which has then been printed.
pub(super) fn parse<T: Parser>(words: &str) -> Outcome<Option<T>> {
    let words = shlex::split(words).ok_or_else(|| Failure::usage("a quote is not closed"))?;
    match T::try_parse_from(words) {
        Ok(parsed) => Ok(Some(parsed)),
        Err(error) if error.use_stderr() => {
            Err(Failure::usage(error.to_string().trim_start_matches("error: ").trim_end()))
        }
        Err(help) => {
            output::line(help);
            Ok(None)
        }
    }
}
