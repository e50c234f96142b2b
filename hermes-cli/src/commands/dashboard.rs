//! `hermes dashboard`

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use hermes_core::types::CancelToken;
use hermes_home::{Home, HomeDir};

use super::gateway::process::{stop_requests, terminate};
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::output;

const STOP_PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The port to listen on, or 0 for any free one
    #[arg(long, default_value_t = 9119)]
    port: u16,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// Do not open a browser
    #[arg(long)]
    no_open: bool,
    /// Say whether this home's dashboard is running, and where
    #[arg(long, conflicts_with = "stop")]
    status: bool,
    /// Stop this home's dashboard
    #[arg(long)]
    stop: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    if args.status || args.stop {
        let dir = context.dir()?;
        match dir.dashboard_status()? {
            None => output::line("The dashboard is not running."),
            Some(running) if args.stop => stop(&dir, running.pid).await?,
            Some(running) => output::line(format!(
                "The dashboard is running at {} as process {}.",
                running.url, running.pid
            )),
        }
        return Ok(());
    }
    let (home, mut stop_request) = (context.home()?, stop_requests()?);
    let server = home.dashboard_server(&args.host, args.port).await?;
    context.show_warnings();
    output::line(format!("The dashboard is at {}", server.url()));
    output::note(match server.password_name() {
        name if name.contains('.') => format!("Its password is {name} in config.yaml."),
        name if home.reload()?.env().in_file().any(|(kept, _)| kept == name) => {
            format!("Its password is {name} in {}.", home.dir().env_file().display())
        }
        name => format!("Its password is the variable {name}."),
    });
    if !args.no_open && output::can_prompt() {
        open_browser(home, server.url());
    }
    // The first request lets turns finish, and the second does not.
    let stopping = CancelToken::new();
    let stopped = stopping.clone();
    tokio::select! {
        served = server.serve(async move { stopped.cancelled().await }) => Ok(served?),
        _ = async { (stop_request().await, stopping.cancel(), stop_request().await) } => Ok(()),
    }
}

async fn stop(dir: &HomeDir, pid: u32) -> Outcome {
    terminate(pid, "dashboard")?;
    let began = Instant::now();
    while dir.dashboard_status()?.is_some_and(|running| running.pid == pid) {
        if began.elapsed() > STOP_PATIENCE {
            return Err(Failure::new("the dashboard has not stopped in two minutes; try again"));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    output::line("The dashboard has stopped.");
    Ok(())
}

/// Does nothing on a machine with no desktop, where a text browser would take over the terminal.
fn open_browser(home: &Home, url: &str) {
    let has_desktop =
        ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| home.env().get(name).is_some());
    let program = match std::env::consts::OS {
        "macos" => "open",
        "windows" => "explorer",
        _ if has_desktop => "xdg-open",
        _ => return,
    };
    let mut command = Command::new(program);
    command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    std::thread::spawn(move || command.status());
}
