//! `hermes cron`

mod settings;

use std::pin::pin;

use hermes_cron::{Job, JobSpec, Jobs, Run, RunStatus, Scheduler};
use hermes_home::Home;
use serde_json::{Value, json};

use crate::context::Context;
use crate::failure::{Exit, Failure, Outcome};
use crate::output;
use settings::{Settings, SkillEdits};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Schedule a job
    #[command(alias = "add")]
    Create {
        /// `0 9 * * 1-5`, `every weekday at 9am`, `every 2h`; or once: `30m`, `2030-01-31T09:00`
        schedule: String,
        /// What the agent is asked at each run
        prompt: Option<String>,
        #[command(flatten)]
        settings: Box<Settings>,
    },
    /// List the jobs
    #[command(alias = "ls")]
    List {
        /// Accepted for scripts. Paused jobs are always listed
        #[arg(long, hide = true)]
        all: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Change a job. An empty value, or 0, goes back to the default
    #[command(alias = "update")]
    Edit {
        /// Its id or name
        job: String,
        /// When it runs
        #[arg(long)]
        schedule: Option<String>,
        /// What the agent is asked at each run
        #[arg(long)]
        prompt: Option<String>,
        #[command(flatten)]
        settings: Box<Settings>,
        #[command(flatten)]
        skills: SkillEdits,
        /// Undo --no-agent
        #[arg(long, conflicts_with = "no_agent")]
        agent: bool,
    },
    /// Keep a job from falling due
    Pause { job: String },
    /// Undo a pause
    Resume { job: String },
    /// Run a job now, deliver its response and print it
    Run { job: String },
    /// Remove a job, with its history
    #[command(aliases = ["rm", "delete"])]
    Remove { job: String },
    /// List the runs of all jobs, or those of one with its latest output
    #[command(alias = "runs")]
    History {
        job: Option<String>,
        /// How many runs to list
        #[arg(long, default_value_t = 20)]
        limit: usize,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show whether a scheduler is running, and the next run
    Status,
    /// Run the jobs that are due, and exit
    Tick,
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let home = context.home()?;
    let jobs = home.jobs().await?;
    let command = args.command.unwrap_or(Command::List { all: true, json: false });
    let only_reads =
        matches!(command, Command::List { .. } | Command::History { .. } | Command::Status);
    if !only_reads && home.env().get("HERMES_CRON_SESSION").is_some() {
        return Err(Failure::new("a scheduled run may not make, change or run jobs"));
    }
    match command {
        Command::Create { schedule, prompt, settings } => {
            let mut spec = settings.into_spec(home)?;
            (spec.schedule, spec.prompt) = (Some(schedule), prompt);
            show(&jobs, "Created", &jobs.create(spec).await?).await
        }
        Command::List { json, .. } => list(&jobs, json).await,
        Command::Edit { job, schedule, prompt, settings, skills, agent } => {
            let (job, mut spec) = (jobs.get(&job).await?, settings.into_spec(home)?);
            (spec.schedule, spec.prompt) = (schedule, prompt);
            spec.no_agent = spec.no_agent.or(agent.then_some(false));
            skills.apply(&job, &mut spec);
            if spec == JobSpec::default() && job.problem.is_none() {
                return Err(Failure::usage("give what to change, such as --schedule or --prompt"));
            }
            show(&jobs, "Updated", &jobs.edit(&job.id, spec).await?).await
        }
        Command::Pause { job } => show(&jobs, "Paused", &jobs.pause(&job).await?).await,
        Command::Resume { job } => show(&jobs, "Resumed", &jobs.resume(&job).await?).await,
        Command::Remove { job } => {
            let job = jobs.remove(&job).await?;
            output::line(format!("Removed job: {} ({})", job.id, output::one_line(&job.name)));
            Ok(())
        }
        Command::Run { job } => {
            let scheduler = scheduler(home, jobs).await?;
            let run = until_signal(&scheduler, scheduler.run_now(&job)).await??;
            run.response().into_iter().for_each(output::line);
            run.delivery_error
                .iter()
                .for_each(|error| output::warn(format!("not delivered: {error}")));
            run.error
                .map_or(Ok(()), |error| Err(Failure::new(format!("job {}: {error}", run.job_id))))
        }
        Command::History { job, limit, json } => history(&jobs, job.as_deref(), limit, json).await,
        Command::Status => status(&jobs).await,
        Command::Tick => {
            warn_of_damage(&jobs.list().await.unwrap_or_default());
            let scheduler = scheduler(home, jobs).await?;
            for run in until_signal(&scheduler, scheduler.tick()).await?? {
                let line =
                    format!("{} ({}): {} {}", run.job_id, run.job_name, run.status, remark(&run));
                output::line(output::one_line(&line));
            }
            Ok(())
        }
    }
}

async fn scheduler(home: &Home, jobs: Jobs) -> Outcome<Scheduler> {
    let scheduler = home.scheduler(jobs)?;
    match home.gateway().await {
        Ok(gateway) => Ok(scheduler.with_delivery(gateway)),
        Err(error) => {
            output::warn(format!("output is saved, but cannot be delivered: {error}"));
            Ok(scheduler)
        }
    }
}

/// Lets `work` record its runs as interrupted if a signal comes, and closes the scheduler.
async fn until_signal<T>(scheduler: &Scheduler, work: impl Future<Output = T>) -> Outcome<T> {
    let (mut signal, mut work) = (pin!(crate::chat::stop_signal()?), pin!(work));
    let done = tokio::select! {
        done = &mut work => done,
        () = &mut signal => {
            scheduler.interrupt();
            work.await;
            scheduler.close().await;
            return Err(Failure { exit: Exit::Interrupted, message: "interrupted".into() });
        }
    };
    tokio::select! {
        () = scheduler.close() => {}
        () = signal => {}
    }
    Ok(done)
}

async fn show(jobs: &Jobs, verb: &str, job: &Job) -> Outcome {
    output::line(format!("{verb} job: {}", job.id));
    output::line(format!("  Name:      {}", output::one_line(&job.name)));
    output::line(format!("  Schedule:  {} ({})", job.schedule, jobs.time_zone_of(job)));
    output::line(format!("  Deliver:   {}", job.deliver));
    if !job.skills.is_empty() {
        output::line(format!("  Skills:    {}", job.skills.join(", ")));
    }
    for (index, time) in jobs.upcoming(job, 3).into_iter().enumerate() {
        let day = time.readable().chars().take(3).collect::<String>();
        output::line(format!("  {:10} {day} {time}", if index == 0 { "Next runs:" } else { "" }));
    }
    if job.enabled {
        jobs.warnings(job).await.into_iter().for_each(output::warn);
    }
    Ok(())
}

async fn list(jobs: &Jobs, as_json: bool) -> Outcome {
    let all = jobs.list().await?;
    if as_json {
        let entry = |job: &Job| -> Value {
            let mut entry = json!(job);
            entry["timezone"] = jobs.time_zone_of(job).into();
            entry["next_run_at"] = json!(job.next_run_at);
            entry
        };
        return output::json(&all.iter().map(entry).collect::<Vec<_>>());
    }
    if all.is_empty() {
        output::line("No jobs. Make one with: hermes cron create SCHEDULE PROMPT");
        return Ok(());
    }
    let row = |job: &Job| {
        let last = match &job.last_status {
            Some(status) if job.last_delivery_error.is_some() => format!("{status}, not delivered"),
            status => status.clone().unwrap_or_default(),
        };
        [
            job.id.clone(),
            job.user.name().map_or(job.name.clone(), |guest| format!("{} ({guest})", job.name)),
            job.state().into(),
            job.schedule.to_string(),
            jobs.time_zone_of(job),
            jobs.upcoming(job, 1).pop().map(|next| next.readable()).unwrap_or_default(),
            last,
            job.deliver.clone(),
        ]
    };
    let headers = ["id", "name", "state", "schedule", "zone", "next run", "last", "deliver"];
    output::table(headers, all.iter().map(row));
    warn_of_damage(&all);
    Ok(())
}

fn warn_of_damage(jobs: &[Job]) {
    for Job { id, problem, .. } in jobs {
        if let Some(problem) = problem {
            output::warn(format!(
                "job {id} does not run: {problem}. Mend it with `hermes cron edit {id}`"
            ));
        }
    }
}

async fn history(jobs: &Jobs, job: Option<&str>, limit: usize, as_json: bool) -> Outcome {
    let mut runs = jobs.history(job, limit).await?;
    let latest = match job {
        Some(job) => jobs.last_output(job).await?,
        None => None,
    };
    if as_json {
        for run in &mut runs {
            run.output = latest
                .as_ref()
                .filter(|latest| latest.id == run.id)
                .and_then(|latest| latest.output.clone());
        }
        return output::json(&runs);
    }
    if runs.is_empty() {
        output::line("No runs yet.");
        return Ok(());
    }
    let row = |run: &Run| {
        let (started, status) = (run.started_at.readable(), run.status.to_string());
        [run.job_id.clone(), run.job_name.clone(), started, status, remark(run)]
    };
    output::table(["job", "name", "started", "status", "note"], runs.iter().map(row));
    if let Some(page) = latest.and_then(|run| run.output) {
        output::line(format!("\n{}", page.trim_end()));
    }
    Ok(())
}

/// What was out of the ordinary about a run.
fn remark(run: &Run) -> String {
    let late =
        run.due_at.map(|due| (run.started_at.unix_micros() - due.unix_micros()) / 60_000_000);
    let missed = match run.missed {
        0 => None,
        missed if run.status == RunStatus::Skipped => Some(format!("{missed} due")),
        missed => Some(format!("catch-up; {missed} missed runs skipped")),
    };
    let parts = [
        late.filter(|minutes| *minutes >= 2).map(|minutes| format!("{minutes} min late")),
        missed,
        run.error.clone(),
        run.delivery_error.as_ref().map(|error| format!("not delivered: {error}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

async fn status(jobs: &Jobs) -> Outcome {
    let all = jobs.list().await?;
    let next = all.iter().filter_map(|job| Some((jobs.upcoming(job, 1).pop()?, &job.name)));
    let next = next.min_by_key(|(time, _)| time.unix_micros());
    let scheduler = match jobs.is_scheduled().await? {
        true => "running",
        false => "not running; jobs fire under `hermes gateway run` or `hermes cron tick`",
    };
    let fields = json!({
        "scheduler": scheduler,
        "last_tick": jobs.last_tick().await?.map(|time| time.readable()),
        "jobs": all.len(),
        "active": all.iter().filter(|job| job.enabled && job.problem.is_none()).count(),
        "next_run": next.map(|(time, name)| format!("{} ({name})", time.readable())),
    });
    warn_of_damage(&all);
    output::fields(&fields, false)
}
