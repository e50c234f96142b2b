//! One turn for a script: the answer on stdout, and the rest on stderr.

use hermes_core::{Event, Message, Notice, Session, TurnEnd};
use serde::Serialize;
use serde_json::json;

use super::launch::{self, Launch};
use super::signals::Signals;
use super::{RunArgs, piped};
use crate::context::Context;
use crate::failure::{Exit, Failure, Outcome};
use crate::output;

/// How much goes to stderr.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Detail {
    /// Warnings, and changes to the skills.
    Bare,
    /// Also the session's id.
    Quiet,
    /// Also tool calls, and what was remembered.
    Full,
}

pub(crate) async fn run(prompt: &str, args: RunArgs, detail: Detail, context: &Context) -> Outcome {
    let outcome = converse(prompt, &args, detail, context).await;
    if let Err(failure) = &outcome
        && args.json
    {
        print_json(
            &json!({"type": "error", "data": {"message": failure.message, "exit_code": failure.exit as u8}}),
        );
    }
    outcome
}

async fn converse(prompt: &str, args: &RunArgs, detail: Detail, context: &Context) -> Outcome {
    let home = context.home()?;
    // A script's stderr stays clean, unless this is the run that starts the memory off.
    if !home.may_have_sessions() {
        home.volume_warning().into_iter().for_each(output::warn);
    }
    let images =
        args.image.iter().map(|path| launch::read_image(path)).collect::<Outcome<Vec<_>>>()?;
    let message = launch::message(piped::complete(prompt)?, images);
    let launch = Launch::new(home, args).await?;
    context.show_warnings();

    let _exit = output::HeldExit::new();
    let as_json = args.json;
    let builder =
        launch.builder().on_notice(move |notice| show(&Event::Notice(notice), as_json, detail));
    let session = launch::open(builder, launch.earlier.clone()).await?;
    if as_json {
        print_json(
            &json!({"type": "session", "data": {"id": session.id(), "model": session.model().name}}),
        );
    }

    let mut signals = Signals::catch()?;
    let result = follow(&session, message, &mut signals, as_json, detail).await;
    if let Ok(outcome) = &result
        && !as_json
        && !outcome.text.is_empty()
    {
        output::line(outcome.text.trim_end_matches('\n'));
    }
    let ended = super::close(&launch.agent, &session, "cli_close", &mut signals).await;
    if detail >= Detail::Quiet {
        output::note(format_args!("session_id: {}", session.id()));
    }
    let reported = write_usage(args, &session, result.as_ref().ok());
    let end = result?.end;
    ended.and(reported)?;
    let exit = match end {
        TurnEnd::Complete => return Ok(()),
        TurnEnd::Cancelled => Exit::Interrupted,
        TurnEnd::Budget(_) | TurnEnd::Length | TurnEnd::Repeating => Exit::Limit,
        _ => Exit::Failed,
    };
    Err(Failure { exit, message: end.to_string() })
}

async fn follow(
    session: &Session,
    message: Message,
    signals: &mut Signals,
    as_json: bool,
    detail: Detail,
) -> Outcome<hermes_core::Outcome> {
    let mut turn = session.stream(message);
    let mut cancelled = false;
    loop {
        tokio::select! {
            event = turn.next() => {
                let event = event.inspect(|event| launch::log(session, event));
                let event = event.ok_or_else(|| Failure::new("the turn ended without an outcome"))??;
                show(&event, as_json, detail);
                if let Event::Done(outcome) = event {
                    return Ok(outcome);
                }
                if output::is_lost() {
                    turn.cancel();
                }
            }
            _ = signals.next() => {
                if std::mem::replace(&mut cancelled, true) {
                    return Err(Failure { exit: Exit::Interrupted, message: "interrupted".into() });
                }
                turn.cancel();
            }
        }
    }
}

fn show(event: &Event, as_json: bool, detail: Detail) {
    match event {
        _ if as_json => print_json(event),
        Event::Notice(Notice::Warning(warning)) => output::warn(warning),
        Event::Subagent { event, .. } => show(event, as_json, detail),
        Event::Notice(Notice::Learnt(text)) => output::note(text),
        _ if detail < Detail::Full => {}
        Event::ToolStarted { call, .. } => output::note(output::fit(&super::describe(call), 120)),
        Event::Notice(Notice::Remembered(text)) => output::note(text),
        _ => {}
    }
}

fn print_json(value: &impl Serialize) {
    if let Ok(line) = serde_json::to_string(value) {
        output::progress(&(output::escape_controls(&line) + "\n"));
    }
}

fn write_usage(
    args: &RunArgs,
    session: &Session,
    outcome: Option<&hermes_core::Outcome>,
) -> Outcome {
    let Some(path) = &args.usage_file else { return Ok(()) };
    let usage = outcome.map(|outcome| outcome.usage);
    let report = json!({
        "session_id": session.id(),
        "model": session.model().name,
        "completed": outcome.is_some_and(|outcome| outcome.end == TurnEnd::Complete),
        "failed": outcome.is_none(),
        "api_calls": outcome.map(|outcome| outcome.model_calls),
        "input_tokens": usage.map(|usage| usage.input_tokens),
        "output_tokens": usage.map(|usage| usage.output_tokens),
        "cache_read_tokens": usage.map(|usage| usage.cache_read_tokens),
        "cache_write_tokens": usage.map(|usage| usage.cache_write_tokens),
        "reasoning_tokens": usage.map(|usage| usage.reasoning_tokens),
        "total_tokens": usage.map(|usage| usage.total_tokens()),
        "estimated_cost_usd": usage.and_then(|usage| usage.cost_usd),
    });
    std::fs::write(path, format!("{report:#}\n"))
        .map_err(|error| hermes_files::FileError::io("write", path, error).into())
}
