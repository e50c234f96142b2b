//! `hermes acp`

use hermes_home::RunOptions;

use crate::context::Context;
use crate::failure::Outcome;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Check that an agent can be built from this home, and exit
    #[arg(long)]
    check: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let home = context.home()?;
    if args.check {
        let mut options = RunOptions::default();
        options.platform = "acp".into();
        let model = home.agent(&options).await?.model().name;
        output::line(format!("OK: an editor can start `hermes acp`. The model is {model}."));
        return Ok(());
    }
    if output::can_prompt() {
        output::note("Waiting for an editor on standard input. Ctrl-C stops.");
    }
    // The first signal lets background work finish, and the second does not.
    let (stop, mut signals) = (crate::chat::stop_signal()?, crate::chat::Signals::catch()?);
    tokio::select! {
        served = home.acp_server().serve_stdio(stop) => Ok(served?),
        _ = async { (signals.next().await, signals.next().await) } => Ok(()),
    }
}
