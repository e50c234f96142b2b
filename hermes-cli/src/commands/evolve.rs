//! `hermes evolve`

use std::path::PathBuf;

use hermes_home::evolve::{Metric, Progress, Spent};
use hermes_home::{EvolveOptions, EvolveSource, Evolved};

use crate::context::Context;
use crate::failure::{Exit, Failure, Outcome};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The skill's name, or SOUL.md
    skill: String,
    /// Cases as JSON lines: `input`, with `expected` or `rubric`
    #[arg(long, value_name = "FILE")]
    eval: Option<PathBuf>,
    /// Where else the cases come from. By default: sessions, filled up by a model if too few
    #[arg(long, value_enum, conflicts_with = "eval")]
    source: Option<Source>,
    /// How answers are scored [default: judge, or command if --command is given]
    #[arg(long, value_enum)]
    metric: Option<MetricName>,
    /// The check for --metric command. It reads the answer; status 0 is a pass
    #[arg(long, value_name = "COMMAND")]
    command: Option<String>,
    /// What each candidate must pass, in place of the skill's `test_command`
    #[arg(long, value_name = "COMMAND")]
    test_command: Option<String>,
    /// Cap on all model requests of the run [default: 2000]
    #[arg(long, value_name = "N")]
    max_calls: Option<u64>,
    /// Cap on their cost [default: 10]
    #[arg(long, value_name = "USD")]
    max_cost: Option<f64>,
    /// Cap on rewrites [default: 20]
    #[arg(long, value_name = "N")]
    max_rounds: Option<u64>,
    /// Rollouts at once [default: 4]
    #[arg(long, value_name = "N")]
    concurrency: Option<u64>,
    /// The agent's toolsets in a rollout, with commas between, or `none`
    #[arg(short, long, value_delimiter = ',', value_name = "NAMES")]
    toolsets: Option<Vec<String>>,
    /// The agent's model in a rollout
    #[arg(long, value_name = "MODEL")]
    task_model: Option<String>,
    /// The model that rewrites the text and makes up cases
    #[arg(long, value_name = "MODEL")]
    reflection_model: Option<String>,
    /// The model that grades
    #[arg(long, value_name = "MODEL")]
    judge_model: Option<String>,
    /// Seeds the split and the search
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Leave git alone: put the result in `hermes skills proposals`
    #[arg(long)]
    no_pr: bool,
    /// Start afresh, though an unfinished run could be resumed
    #[arg(long)]
    restart: bool,
    /// Show the estimate, and stop
    #[arg(long, conflicts_with = "restart")]
    dry_run: bool,
    /// Start without asking
    #[arg(short, long)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Source {
    Sessions,
    Synthetic,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum MetricName {
    Judge,
    Exact,
    Command,
}

fn options(args: &Args) -> Outcome<EvolveOptions> {
    let mut options = EvolveOptions::default();
    let command = args.command.clone().filter(|command| !command.trim().is_empty());
    options.metric = match (args.metric, command) {
        (Some(MetricName::Command) | None, Some(command)) => Metric::command(command),
        (Some(MetricName::Command), None) => {
            return Err(Failure::usage("--metric command needs --command COMMAND"));
        }
        (_, Some(_)) => return Err(Failure::usage("--command goes only with --metric command")),
        (Some(MetricName::Exact), None) => Metric::Exact,
        (Some(MetricName::Judge) | None, None) => Metric::Judge,
    };
    options.source = match (&args.eval, args.source) {
        (Some(file), _) => EvolveSource::File(file.clone()),
        (None, Some(Source::Sessions)) => EvolveSource::Sessions,
        (None, Some(Source::Synthetic)) => EvolveSource::Synthetic,
        (None, None) => EvolveSource::Auto,
    };
    let named =
        |names: &Vec<String>| names.iter().filter(|name| *name != "none").cloned().collect();
    options.toolsets = args.toolsets.as_ref().map(named);
    options.test_command.clone_from(&args.test_command);
    options.task_model.clone_from(&args.task_model);
    options.reflection_model.clone_from(&args.reflection_model);
    options.judge_model.clone_from(&args.judge_model);
    (options.max_calls, options.max_cost_usd) = (args.max_calls, args.max_cost);
    (options.max_rounds, options.concurrency) = (args.max_rounds, args.concurrency);
    (options.seed, options.pull_request, options.restart) = (args.seed, !args.no_pr, args.restart);
    Ok(options)
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let options = options(&args)?;
    let plan = context.home()?.evolve(&args.skill, &options).await?;
    context.show_warnings();
    match (args.dry_run, args.json) {
        (true, true) => return output::json(plan.estimate()),
        (true, false) => {
            output::line(&plan);
            return Ok(());
        }
        (false, _) => output::note(&plan),
    }
    output::confirm("Start?", args.yes)?;

    let stop = crate::chat::stop_signal()?;
    let evolved = tokio::select! {
        evolved = plan.run(show_progress) => evolved?,
        () = stop => {
            let message = "stopped; the same command resumes the run".into();
            return Err(Failure { exit: Exit::Interrupted, message });
        }
    };
    if args.json {
        return output::json(&evolved);
    }
    show(&evolved);
    Ok(())
}

fn show_progress(progress: &Progress, spent: Spent) {
    if !matches!(progress, Progress::Evaluated { calls, .. } if calls % 10 != 0) {
        output::note(format_args!("[{spent}] {}", output::one_line(&progress.to_string())));
    }
}

fn show(Evolved { report, folder, proposal, branch, pull_request, .. }: &Evolved) {
    if report.improved.is_some() {
        output::line(format!("{}\n", report.diff.trim_end()));
    }
    output::line(report);
    output::line(format!("Spent: {}.", report.spent));
    if report.capped {
        output::line("The same command with a higher cap goes on from here.");
    }
    if report.left_out > 0 {
        output::line(format!("Left out for lack of a score: {} rollouts.", report.left_out));
    }
    output::line(format!("Report: {}", folder.join("report.md").display()));
    if let Some(branch) = branch {
        output::line(format!("Branch: {branch}"));
    }
    if let Some(address) = pull_request {
        output::line(format!("Pull request: {address}"));
    }
    if let Some(id) = proposal {
        output::line(format!(
            "Nothing has changed yet. To take it: hermes skills proposals accept {id}"
        ));
    }
}
