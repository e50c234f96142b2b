//! `hermes insights`

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use hermes_core::types::Scope;
use hermes_home::{Insights, Tally};

use crate::context::Context;
use crate::failure::Outcome;
use crate::output::{self, count};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How far back to look
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=36_500))]
    days: u64,
    /// Only sessions from this source, such as cli or telegram
    #[arg(long)]
    source: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let since = SystemTime::now() - Duration::from_secs(args.days * 86_400);
    let store = context.home()?.sessions().await?;
    let insights = Insights::gather(&*store, &Scope::Shared, since, args.source.as_deref()).await?;
    if args.json {
        return output::json(&insights);
    }
    if insights.total.sessions == 0 {
        output::line(format_args!("No sessions in the last {} days.", args.days));
        return Ok(());
    }
    tallies("day", insights.days.iter().chain([(&"total".to_owned(), &insights.total)]));
    tallies("model", &insights.models);
    tallies("source", &insights.sources);
    ranking(["tool", "calls"], &insights.total.tools);
    ranking(["skill", "loads"], &insights.total.skills);
    Ok(())
}

fn tallies<'a>(heading: &str, rows: impl IntoIterator<Item = (&'a String, &'a Tally)>) {
    let rows = rows.into_iter().map(|(name, tally)| {
        let cost = match tally.usage.cost_usd {
            None if tally.known_cost_usd > 0.0 => {
                format!("over {}", output::cost(Some(tally.known_cost_usd)))
            }
            cost => output::cost(cost),
        };
        let (usage, tools, skills) =
            (tally.usage, tally.tools.values().sum(), tally.skills.values().sum());
        [
            name.clone(),
            count(tally.sessions),
            count(usage.input_tokens),
            count(usage.output_tokens),
            cost,
            count(tools),
            count(skills),
        ]
    });
    output::table([heading, "sessions", "tokens in", "out", "cost", "tools", "skills"], rows);
    output::line("");
}

fn ranking(headings: [&str; 2], counts: &BTreeMap<String, u64>) {
    let mut ranked: Vec<_> = counts.iter().collect();
    ranked.sort_by_key(|&(_, uses)| std::cmp::Reverse(uses));
    if !ranked.is_empty() {
        output::table(
            headings,
            ranked.into_iter().take(15).map(|(name, uses)| [name.clone(), count(*uses)]),
        );
        output::line("");
    }
}
