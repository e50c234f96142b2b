//! `hermes gateway`

pub(super) mod process;
mod unit;

use hermes_home::HomeDir;

use crate::context::Context;
use crate::failure::{Exit, Failure, Outcome};
use crate::output;
use unit::Unit;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run Telegram, the scheduler and the API, whichever are set up, until Ctrl-C
    Run {
        /// First stop the gateway that this home has
        #[arg(long)]
        replace: bool,
    },
    /// Start it in the background: as the installed service, if there is one
    Start,
    /// Let it finish what it is doing, and stop it
    Stop,
    /// Stop it and start it
    Restart,
    /// Show whether it runs, and how its connections are
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the gateway of each profile
    List,
    /// Install a systemd or launchd service that starts it at login
    Install {
        /// For systemd: start it at boot, as a service of the system. Needs root
        #[arg(long)]
        system: bool,
        /// Replace a different service of the same name
        #[arg(long)]
        force: bool,
    },
    /// Stop and remove the service
    Uninstall,
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let dir = context.dir()?;
    let command = args.command.unwrap_or(Command::Run { replace: false });
    // What is wrong with the settings is said here, where somebody is looking.
    if matches!(command, Command::Start | Command::Restart | Command::Install { .. }) {
        context.home()?.gateway().await?;
    }
    match command {
        Command::Run { replace } => serve(context, replace).await,
        Command::Start => process::start(&dir).await,
        Command::Stop => stop(&dir).await,
        Command::Restart => {
            stop(&dir).await?;
            process::start(&dir).await
        }
        Command::Status { json } => status(&dir, json),
        Command::List => list(&dir),
        Command::Install { system, force } => Unit::new(&dir, system)?.install(force),
        Command::Uninstall => {
            let unit =
                Unit::installed(&dir).ok_or_else(|| Failure::new("no service is installed"))?;
            stop(&dir).await?;
            unit.uninstall()
        }
    }
}

async fn serve(context: &Context, replace: bool) -> Outcome {
    let home = context.home()?;
    if replace {
        process::stop(home.dir()).await?;
    }
    crate::logging::as_gateway();
    let mut signal = process::stop_requests()?;
    let service = home.gateway_service().await?;
    home.volume_warning().into_iter().for_each(output::warn);
    context.show_warnings();
    service.parts().iter().for_each(output::note);

    let stop = hermes_core::types::CancelToken::new();
    let signalled = async {
        signal().await;
        output::note("Stopping. A second signal does not wait for running turns.");
        stop.cancel();
        signal().await;
    };
    tokio::select! {
        served = service.run(stop.cancelled()) => Ok(served?),
        () = signalled => Err(Failure { exit: Exit::Interrupted, message: String::new() }),
    }
}

async fn stop(dir: &HomeDir) -> Outcome {
    let was_running = dir.gateway_status()?.running;
    // Also if it is not running: the manager may be about to start it again.
    if let Some(Err(failure)) = Unit::installed(dir).map(|unit| unit.stop()) {
        tracing::debug!(failure.message, "the service manager did not stop it");
    }
    process::stop(dir).await?;
    output::line(if was_running {
        "The gateway has stopped."
    } else {
        "The gateway is not running."
    });
    Ok(())
}

fn status(dir: &HomeDir, as_json: bool) -> Outcome {
    let (status, unit) = (dir.gateway_status()?, Unit::installed(dir));
    if as_json {
        let mut json = serde_json::to_value(&status)?;
        json["service"] = unit.map(|unit| unit.file.to_string_lossy().into_owned()).into();
        return output::json(&json);
    }
    match status.pid {
        Some(pid) => output::line(format_args!("The gateway is {} (process {pid}).", status.state)),
        None if status.running => output::line(format_args!("The gateway is {}.", status.state)),
        None => output::line("The gateway is not running. `hermes gateway start` starts it."),
    }
    if let Some(reason) = &status.exit_reason {
        output::line(format_args!("It last ended because: {reason}"));
    }
    for (name, platform) in &status.platforms {
        let problem = platform.error_message.as_ref();
        let problem =
            problem.map(|why| format!(" (failures in a row: {}): {why}", platform.failures));
        output::line(format_args!("{name}: {}{}", platform.state, problem.unwrap_or_default()));
    }
    unit.iter().for_each(|unit| output::line(format_args!("Service: {}", unit.file.display())));
    Ok(())
}

fn list(dir: &HomeDir) -> Outcome {
    let (profiles, mut rows) = (dir.profiles(), Vec::new());
    for name in profiles.list()? {
        let status = profiles.get(&name)?.gateway_status()?;
        rows.push([name, status.state, status.pid.map(|pid| pid.to_string()).unwrap_or_default()]);
    }
    output::table(["profile", "state", "process"], rows);
    Ok(())
}
