//! From flags to an agent and a session.

use std::path::{Path, PathBuf};

use hermes_core::types::Image;
use hermes_core::{Agent, Event, Message, Session, SessionBuilder, SessionId, UserId};
use hermes_home::{Home, RunOptions, find_session};

use super::RunArgs;
use crate::failure::{Failure, Outcome};
use crate::output;

const MAX_IMAGE_BYTES: u64 = 20 << 20;

pub(super) struct Launch {
    pub agent: Agent,
    pub options: RunOptions,
    pub source: String,
    /// The owner, unless a guest's session is carried on, which keeps that guest's rights.
    user: UserId,
    /// The session that the flags ask to carry on.
    pub earlier: Option<SessionId>,
}

impl Launch {
    pub(super) async fn new(home: &Home, args: &RunArgs) -> Outcome<Self> {
        // The home may have been read again, with a new key to keep out of the logs.
        crate::logging::start(home);
        let mut options = args.options();
        let (mut earlier, mut user) = (None, UserId::owner());
        if let Some(reference) = args.earlier_session() {
            let session = find_session(&*home.sessions().await?, reference, args.source()).await?;
            let here = std::env::current_dir().ok();
            let there = session.cwd.map(PathBuf::from).filter(|there| there.is_dir());
            if let Some(there) =
                there.filter(|there| !args.no_restore_cwd && Some(there) != here.as_ref())
            {
                output::note(format_args!(
                    "Working in {}, where the session began.",
                    there.display()
                ));
                options.cwd = Some(there);
            }
            if let Some(guest) = session.user.name() {
                output::note(format_args!("This session is {guest}'s, and goes on as theirs."));
            }
            (earlier, user) = (Some(session.id), session.user);
        }
        let agent = home.agent(&options).await?;
        Ok(Self { agent, options, source: args.source().into(), user, earlier })
    }

    pub(super) fn builder(&self) -> SessionBuilder {
        let builder = self.agent.session().user(self.user.clone()).source(&self.source);
        match self.options.cwd.clone().or_else(|| std::env::current_dir().ok()) {
            Some(directory) => builder.cwd(directory.to_string_lossy()),
            None => builder,
        }
    }
}

pub(super) async fn open(builder: SessionBuilder, earlier: Option<SessionId>) -> Outcome<Session> {
    Ok(match earlier {
        Some(id) => builder.resume(id).await?,
        None => builder.start().await?,
    })
}

/// Records how a turn went, for `hermes logs`. What was said stays out of the log.
pub(super) fn log(session: &Session, event: &Result<Event, hermes_core::AgentError>) {
    let session = session.id().as_str();
    match event {
        Ok(Event::ToolFinished { result, elapsed, .. }) => {
            tracing::info!(
                session,
                tool = result.name,
                failed = result.is_error,
                ?elapsed,
                "tool call"
            );
        }
        Ok(Event::Done(outcome)) => {
            let (calls, tokens) = (outcome.model_calls, outcome.usage.total_tokens());
            tracing::info!(session, calls, tokens, "{}", outcome.end);
        }
        Ok(_) => {}
        Err(error) => tracing::error!(session, "{error}"),
    }
}

pub(super) fn read_image(path: &Path) -> Outcome<Image> {
    Image::from_bytes(&hermes_files::read_bytes(path, MAX_IMAGE_BYTES)?).ok_or_else(|| {
        Failure::usage(format!("{} is not a PNG, JPEG, GIF or WebP image", path.display()))
    })
}

pub(super) fn message(text: String, images: impl IntoIterator<Item = Image>) -> Message {
    images.into_iter().fold(Message::user(text), Message::with_part)
}
