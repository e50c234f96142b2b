//! The interactive chat: read a message, run it, and again.

use std::collections::VecDeque;

use hermes_core::types::{Image, Role};
use hermes_core::{Session, Turn};
use hermes_home::{Home, HomeErrorKind};
use tokio::sync::mpsc;

use super::asking::{Ask, Asker};
use super::editor::{Editor, PROMPT};
use super::launch::{self, Launch};
use super::screen::Looks;
use super::signals::Signals;
use super::{RunArgs, live, view};
use crate::context::Context;
use crate::failure::Outcome;
use crate::output;
use crate::render::{BOLD, DIM, Line, Markdown, PLAIN};

/// How much of a resumed conversation is shown again.
const RECAP_MESSAGES: usize = 4;
const RECAP_CHARS: usize = 600;

/// The user's side of the chat.
pub(super) struct Console {
    pub looks: Looks,
    pub editor: Editor,
    pub signals: Signals,
    pub asks: mpsc::UnboundedReceiver<Ask>,
    /// Typed during a turn, and not sent yet.
    pub draft: String,
    /// Sent during a turn, for after it.
    pub queued: VecDeque<String>,
    pub leaving: bool,
}

pub(super) struct Chat {
    pub home: Home,
    pub args: RunArgs,
    pub launch: Launch,
    /// Started by the first message, so that looking around stores nothing.
    pub session: Option<Session>,
    /// For the next message.
    pub images: Vec<Image>,
    pub console: Console,
    asker: Asker,
}

pub(crate) async fn run(args: RunArgs, context: &Context) -> Outcome {
    let mut home = context.home()?.clone();
    let not_set_up = home
        .provider_name(&args.options())
        .is_err_and(|error| error.kind() == HomeErrorKind::NotSetUp);
    if not_set_up && output::can_prompt() {
        crate::commands::setup::model(&home, Default::default(), true, true).await?;
        home = home.reload()?;
    }
    home.volume_warning().into_iter().for_each(output::warn);
    let images = args.image.iter().map(|path| launch::read_image(path)).collect::<Outcome<_>>()?;
    let launch = Launch::new(&home, &args).await?;
    home.take_warnings().into_iter().for_each(output::warn);

    let _exit = output::HeldExit::new();
    let looks = Looks::detect();
    let (asker, asks) = mpsc::unbounded_channel();
    let console = Console {
        looks,
        editor: Editor::new(looks, &home.dir().join("chat_history")),
        signals: Signals::catch()?,
        asks,
        draft: String::new(),
        queued: VecDeque::new(),
        leaving: false,
    };
    let mut chat = Chat { home, args, launch, session: None, images, console, asker: Asker(asker) };
    if looks.interactive {
        let title = concat!("Hermes ", env!("CARGO_PKG_VERSION"));
        looks.print(&Line::new(BOLD, title).and(DIM, " · /help lists the commands · Ctrl-D quits"));
    }
    chat.begin().await?;
    let conversed = chat.converse().await;
    let id = chat.session.as_ref().map(|session| session.id().clone());
    chat.end("cli_close").await?;
    if let Some(id) = id {
        let hermes = crate::context::command_for(chat.home.dir());
        output::note(format_args!("To carry on: {hermes} --resume {id}"));
    }
    conversed
}

impl Chat {
    /// A failed message does not end the chat, unless the input is a script that would carry on blindly.
    async fn converse(&mut self) -> Outcome {
        while !self.console.leaving && !output::is_lost() {
            let text = match self.console.queued.pop_front() {
                Some(text) => text,
                None => {
                    let (status, draft) =
                        (self.status().await, std::mem::take(&mut self.console.draft));
                    let read = self
                        .console
                        .editor
                        .read(&status, &draft, &mut self.console.signals)
                        .await?;
                    let Some(text) = read else { break };
                    text
                }
            };
            if text.trim().is_empty() {
                continue;
            }
            match self.handle(text.trim()).await {
                Err(failure) if !output::can_prompt() => return Err(failure),
                Err(failure) => failure.report(),
                Ok(()) => {}
            }
            self.refresh_completions().await;
            self.home.take_warnings().into_iter().for_each(output::warn);
            if self.console.looks.interactive && !self.console.leaving {
                output::line("");
            }
        }
        Ok(())
    }

    pub(super) async fn send(&mut self, text: String) -> Outcome {
        let session = self.session().await?;
        let message = launch::message(text, std::mem::take(&mut self.images));
        self.follow(session.stream(message), &session).await
    }

    pub(super) async fn follow(&mut self, turn: Turn, session: &Session) -> Outcome {
        live::follow(turn, session, &mut self.console).await
    }

    /// The current session, started or resumed if need be.
    pub(super) async fn session(&mut self) -> Outcome<Session> {
        if let Some(session) = &self.session {
            return Ok(session.clone());
        }
        let print = self.console.editor.printer();
        let mut builder = self
            .launch
            .builder()
            .on_notice(move |notice| view::notice_line(&notice).into_iter().for_each(&print));
        if output::can_prompt() {
            builder = builder.approver(self.asker.clone());
        }
        let session = launch::open(builder, self.launch.earlier.take()).await?;
        Ok(self.session.insert(session).clone())
    }

    /// Leaves for a new session or an earlier one, with the home as it is now.
    pub(super) async fn switch(&mut self, resume: Option<String>, reason: &str) -> Outcome {
        let args = RunArgs { resume, continued: None, ..self.args.clone() };
        let home = self.home.reload()?;
        let launch = Launch::new(&home, &args).await?;
        self.end(reason).await?;
        (self.home, self.launch) = (home, launch);
        self.begin().await
    }

    async fn refresh_completions(&mut self) {
        if self.console.looks.interactive {
            let words = self.completions().await;
            self.console.editor.set_completions(words);
        }
    }

    async fn begin(&mut self) -> Outcome {
        self.refresh_completions().await;
        if self.launch.earlier.is_some() {
            let session = self.session().await?;
            if self.console.looks.interactive {
                self.say(&format!("Resumed {}.", session.id()));
                self.recap(&session, RECAP_MESSAGES, RECAP_CHARS).await;
            }
        }
        Ok(())
    }

    async fn end(&mut self, reason: &str) -> Outcome {
        let Some(session) = self.session.take() else { return Ok(()) };
        let closing = super::close(&self.launch.agent, &session, reason, &mut self.console.signals);
        let mut closing = std::pin::pin!(closing);
        if let Ok(closed) =
            tokio::time::timeout(std::time::Duration::from_secs(2), &mut closing).await
        {
            return closed;
        }
        output::note("Finishing what runs in the background; Ctrl-C skips it.");
        closing.await
    }

    /// Shows the last of what the two sides said.
    pub(super) async fn recap(&self, session: &Session, messages: usize, max_chars: usize) {
        let mut said = session.messages().await;
        said.retain(|message| message.role != Role::Tool && !message.own_text().trim().is_empty());
        for message in &said[said.len().saturating_sub(messages)..] {
            let text = message.own_text();
            let text = hermes_core::types::text::preview(&text, max_chars);
            let mut markdown = Markdown::default();
            let lines = match message.role {
                Role::User => vec![Line::new(PLAIN, PROMPT).hanging().and(PLAIN, &text)],
                _ => [markdown.push(&text), markdown.finish(), vec![Line::default()]].concat(),
            };
            lines.iter().for_each(|line| self.console.looks.print(line));
        }
    }

    pub(super) fn say(&self, text: &str) {
        self.console.looks.print(&Line::new(DIM, text));
    }

    /// The model, the use of its context, and the cost so far.
    pub(super) async fn status(&self) -> String {
        let mut parts: Vec<_> = Some(self.home.dir().profile_name())
            .filter(|name| name != "default")
            .into_iter()
            .collect();
        let Some(session) = &self.session else {
            parts.push(self.launch.agent.model().name);
            return parts.join(" · ");
        };
        parts.push(session.model().name);
        // A turn that was left behind may still hold the session.
        if let Some(context) = futures::FutureExt::now_or_never(session.context_use()) {
            parts.push(format!(
                "context {} of {}",
                output::count(context.tokens as u64),
                output::count(context.limit as u64)
            ));
        }
        let usage = session.usage();
        parts.push(format!("{} tokens", output::count(usage.total_tokens())));
        parts.extend(usage.cost_usd.map(|cost| output::cost(Some(cost))));
        parts.join(" · ")
    }
}
