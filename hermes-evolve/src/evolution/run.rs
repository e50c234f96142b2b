//! The course of one evolution.

use std::sync::Arc;

use super::metric::{NOT_RUN, why_not_run};
use super::rollout::Rollouts;
use super::{TEXT, synthesis};
use crate::optimiser::Scorer;
use crate::{
    Case, CaseSource, Comparison, Evaluation, Evolution, EvolveError, EvolveErrorKind, Gate,
    GateResult, ModelReflector, Optimiser, Progress, Report, Search, Spent, Split, Subject, Texts,
};

/// What is kept back for the final comparison, as a multiple of what the present text took. A
/// rewrite may take more steps, and is usually longer.
const SPARE_CALLS: f64 = 1.25;
const SPARE_COST: f64 = 2.0;
/// For the purpose gate.
const GATE_CALLS: u64 = 2;

/// What one rollout takes, with its grading.
#[derive(Clone, Copy)]
struct Rate {
    calls: f64,
    cost_usd: f64,
}

/// Frees the meter however the run ends.
struct Attached<'a>(&'a crate::Meter);

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        self.0.hold_back(0, 0.0);
        self.0.detach();
    }
}

impl Evolution {
    /// Searches for a better text, and puts the best through the gates.
    ///
    /// Finding none is not an error, and neither is reaching a cap. After an error, or if the future
    /// is dropped, a run on the same checkpoint goes on from there.
    pub async fn run(mut self) -> Result<Report, EvolveError> {
        self.check()?;
        self.checkpoint = self.checkpoint.for_one_run();
        let this = Arc::new(self);
        this.meter.resume(&this.checkpoint);
        let _attached = Attached(&this.meter);
        let (rollouts, mut report) = (Rollouts(this.clone()), Report::new(&this));
        let mut scorer = Scorer::new(&this.optimiser(), &rollouts);
        report.reason = match this.improve(&mut scorer, &mut report).await {
            Ok(reason) => reason,
            Err(error) if error.kind() == EvolveErrorKind::CapReached => {
                report.capped = true;
                "the cap on calls or cost was reached before a candidate could be tested".into()
            }
            Err(error) => {
                this.checkpoint.forget_failures();
                return Err(error);
            }
        };
        (report.rollouts, report.left_out) = (scorer.calls, scorer.left_out());
        report.spent = this.meter.spent();
        Ok(report)
    }

    fn optimiser(&self) -> Optimiser {
        let room =
            Subject::MAX_BYTES.saturating_sub(self.subject.split(self.subject.text()).0.len());
        let mut guidance = String::from("They must stay about the same job.");
        if self.subject.text().len() > Subject::MAX_BYTES / 2 {
            guidance += &format!(" They may have {room} bytes at most.");
        }
        let reflector = ModelReflector::new(self.reflection.clone()).with_guidance(guidance);
        let listener = self.listener.clone();
        Optimiser::new(reflector, u64::MAX)
            .with_max_reflections(self.max_rounds)
            .with_concurrency(self.concurrency)
            .with_seed(self.seed)
            .with_checkpoint(self.checkpoint.clone())
            .with_progress(move |progress| listener(progress))
    }

    fn announce(&self, stage: &str) {
        (self.listener)(&Progress::Stage { text: stage.into() });
    }

    /// Fills the report in, and returns why it ended as it did.
    async fn improve(
        self: &Arc<Self>,
        scorer: &mut Scorer<'_, Case>,
        report: &mut Report,
    ) -> Result<String, EvolveError> {
        self.try_tests().await?;
        report.cases = self.all_cases().await?;
        let mut cases = report.cases.clone();
        fastrand::Rng::with_seed(self.seed).shuffle(&mut cases);
        report.split = Split::of(cases.len());
        let (test, rest) = cases.split_at(report.split.test);
        let (validation, train) = rest.split_at(report.split.validation);
        let seed = Texts::from([(TEXT.into(), self.subject.body().into())]);

        // The present text is tested first, which shows what a rollout takes. The search learns
        // nothing of these cases or their scores.
        self.announce("Testing the current text");
        let mut test: Vec<_> = test.iter().collect();
        let rate = self.measure(scorer, &seed, &test[..Comparison::MIN_PAIRS]).await?;
        report.split = report.split.within(self.affordable(rate));
        test.truncate(report.split.test);
        let before = scorer.score(&seed, &test).await?;
        let scores: Vec<_> = before.iter().flatten().map(|evaluation| evaluation.score).collect();
        if scores.len() < enough(test.len()) {
            return Err(scorer.outage());
        }
        report.baseline = Some(scores.iter().sum::<f64>() / scores.len() as f64);
        let missed = scores.iter().filter(|&&score| score < 1.0).count();
        if missed < Comparison::MIN_PAIRS {
            return Ok(format!(
                "the current text falls short on {missed} of {} test cases, and a gain takes {} to \
                 show; add harder cases",
                scores.len(),
                Comparison::MIN_PAIRS
            ));
        }

        self.announce("Searching");
        let final_pass = test.len() as f64;
        let calls = (final_pass * rate.calls * SPARE_CALLS).ceil() as u64 + GATE_CALLS;
        self.meter.hold_back(calls, (final_pass + 1.0) * rate.cost_usd * SPARE_COST);
        let validation = &validation[..report.split.validation];
        let search = self.checking(rest).search(seed, train, validation, scorer).await?;
        self.meter.hold_back(0, 0.0);
        report.search = Some(search.clone());

        let Some(texts) = self.finalist(&search, report).await? else {
            report.capped = search.stop == crate::Stop::Cap;
            return Ok(match (report.gates.last(), search.refusals.last()) {
                (Some(failed), _) => format!("the best candidate was stopped: {failed}"),
                (_, Some(refusal)) if search.candidates.len() == 1 => {
                    format!(
                        "no rewrite was kept, and {}; of the last refused, {refusal}",
                        search.stop
                    )
                }
                _ => format!("no rewrite scored higher on validation, and {}", search.stop),
            });
        };
        self.announce("Testing the best candidate");
        let after = scorer.score(texts, &test).await?;
        if after.iter().flatten().count() < enough(test.len()) {
            return Err(scorer.outage());
        }
        let (comparison, result) = gain(&before, &after);
        report.comparison = comparison;
        report.improved = result.passed.then(|| self.subject.with_body(&texts[TEXT]));
        let reason = match result.passed {
            true => result.detail.clone(),
            false => format!("the best candidate was stopped: {result}"),
        };
        report.gates.push(result);
        Ok(reason)
    }

    /// A test command that cannot run would refuse every rewrite, after each had been paid for.
    async fn try_tests(&self) -> Result<(), EvolveError> {
        let Some(command) = &self.test_command else { return Ok(()) };
        let output = self.run_tests(command, self.subject.text()).await?;
        if let Some(said) = why_not_run(&output) {
            return Err(EvolveError::invalid(format!("the test command could not be run: {said}")));
        } else if output.exit_code != 0 {
            self.announce(
                "The current text fails the test command; a rewrite will have to pass it",
            );
        }
        Ok(())
    }

    async fn all_cases(&self) -> Result<Vec<Case>, EvolveError> {
        let Self { cases, synthesise, subject, metric, reflection, .. } = self;
        if cases.len() < *synthesise {
            self.announce("Making up cases");
        } else if cases.iter().all(|case| case.source != CaseSource::Session) {
            return Ok(cases.clone());
        }
        let more = synthesis::top_up(cases.clone(), *synthesise, subject, metric, &**reflection);
        self.checkpoint.remember("cases", more).await
    }

    /// The figures are remembered, since a replay costs nothing.
    async fn measure(
        &self,
        scorer: &mut Scorer<'_, Case>,
        texts: &Texts,
        cases: &[&Case],
    ) -> Result<Rate, EvolveError> {
        let spent = |key| self.checkpoint.remember(key, async { Ok(self.meter.spent()) });
        let before = spent("spent/before the first rollouts").await?;
        let found: Vec<_> = scorer.score(texts, cases).await?.into_iter().flatten().collect();
        let Some(Evaluation { feedback, .. }) = found.first() else { return Err(scorer.outage()) };
        if found.iter().all(|evaluation| evaluation.feedback.starts_with(NOT_RUN)) {
            self.checkpoint.forget(|answer| answer.get("given").is_some());
            return Err(EvolveError::invalid(format!(
                "{feedback}. It runs in the rollout's workspace, so name a script by its full path"
            )));
        }
        let after = spent("spent/after the first rollouts").await?;
        let answered = |spent: &Spent| spent.calls.saturating_sub(spent.failed_calls) as f64;
        let count = cases.len() as f64;
        Ok(Rate {
            calls: ((answered(&after) - answered(&before)) / count).max(1.0),
            cost_usd: (after.cost_usd - before.cost_usd) / count,
        })
    }

    /// How many rollouts the caps allow in all.
    fn affordable(&self, rate: Rate) -> usize {
        let by_calls = self.meter.max_calls().map(|cap| cap as f64 / rate.calls);
        let by_cost = self.meter.max_cost_usd().map(|cap| cap / rate.cost_usd);
        by_calls.into_iter().chain(by_cost).fold(f64::INFINITY, f64::min) as usize
    }

    /// An optimiser that spends nothing on a rewrite which would fail a free gate later.
    fn checking(self: &Arc<Self>, cases: &[Case]) -> Optimiser {
        let (this, cases) = (self.clone(), Arc::<[Case]>::from(cases));
        self.optimiser().with_check(move |texts| {
            let (this, cases) = (this.clone(), cases.clone());
            async move {
                let results = this.free_gates(&texts[TEXT], &cases).await;
                let results =
                    results.map_err(|error| format!("it could not be checked ({error})"))?;
                results
                    .iter()
                    .find(|it| !it.passed)
                    .map_or(Ok(()), |failed| Err(failed.to_string()))
            }
        })
    }

    /// The best candidate that beats the seed on validation and passes the gates before the last.
    /// Only that one meets the test split: each further try would add to the chance of a fluke.
    async fn finalist<'s>(
        &self,
        search: &'s Search,
        report: &mut Report,
    ) -> Result<Option<&'s Texts>, EvolveError> {
        for index in search.ranking().into_iter().take_while(|&index| index != 0) {
            let texts = &search.candidates[index].texts;
            let mut gates = self.free_gates(&texts[TEXT], &report.cases).await?;
            if gates.iter().all(|result| result.passed) {
                self.announce("Checking the purpose");
                gates.push(self.purpose(&texts[TEXT]).await?);
            }
            let failed = gates.iter().find(|result| !result.passed).map(ToString::to_string);
            if failed.is_none() || report.finalist.is_none() {
                report.set_finalist(index, &self.subject, &texts[TEXT], gates);
            }
            match failed {
                Some(reason) => (self.listener)(&Progress::Dropped { reason }),
                None => return Ok(Some(texts)),
            }
        }
        Ok(None)
    }
}

/// With more left out than this allows, the rest may not be typical.
fn enough(cases: usize) -> usize {
    cases.div_ceil(2)
}

fn gain(
    before: &[Option<Evaluation>],
    after: &[Option<Evaluation>],
) -> (Option<Comparison>, GateResult) {
    let scored = before.iter().zip(after);
    let pairs: Vec<_> =
        scored.filter_map(|(old, new)| Some((old.as_ref()?.score, new.as_ref()?.score))).collect();
    let comparison = Comparison::of(&pairs).filter(|_| pairs.len() >= enough(before.len()));
    // The cases that only the candidate has no score for may be those that it breaks.
    let missing = |all: &[Option<Evaluation>]| all.iter().filter(|it| it.is_none()).count();
    let lost = missing(after).saturating_sub(missing(before));
    if lost > (before.len() / 10).max(1) {
        let detail = format!("it has no score for {lost} more cases than the current text");
        return (comparison, GateResult::new(Gate::Gain, false, detail));
    }
    let detail = match comparison {
        Some(comparison) => comparison.to_string(),
        None => format!("only {} of {} cases have both scores", pairs.len(), before.len()),
    };
    (comparison, GateResult::new(Gate::Gain, comparison.is_some_and(|it| it.is_gain()), detail))
}
