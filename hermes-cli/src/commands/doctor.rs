//! `hermes doctor`

use hermes_home::{Check, Health};

use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The original's flag. This doctor says what to do, and changes none of your files
    #[arg(long, hide = true)]
    fix: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    if args.fix {
        output::note("Nothing is changed for you: each problem comes with its fix.");
    }
    report(&context.dir()?.doctor().await, args.json, Health::Failed)
}

/// Prints the findings, and fails if any is as bad as `failing`.
pub(super) fn report(checks: &[Check], as_json: bool, failing: Health) -> Outcome {
    if as_json {
        output::json(&checks)?;
    } else {
        let width = checks.iter().map(|check| check.part.len()).max().unwrap_or(0);
        for check in checks {
            let mark = match check.health {
                Health::Ok => "ok",
                Health::Note => "note",
                Health::Warning => "warn",
                _ => "FAIL",
            };
            output::line(format_args!("{mark:4}  {:width$}  {}", check.part, check.message));
            check
                .fix
                .iter()
                .for_each(|fix| output::line(format_args!("{:4}  {:width$}  fix: {fix}", "", "")));
        }
    }
    match checks.iter().filter(|check| check.health >= failing).count() {
        0 => Ok(()),
        1 => Err(Failure::new("found 1 problem")),
        problems => Err(Failure::new(format!("found {problems} problems"))),
    }
}
