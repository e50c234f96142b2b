//! The search, on texts that must come to hold certain words.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use hermes_evolve::{
    Checkpoint, Evaluation, Evaluator, EvolveError, EvolveErrorKind, Optimiser, Reflection,
    Reflector, Search, Stop, Texts,
};

/// `(id, the word that it needs)`. A word belongs in the text that is named by its first letter.
type Example = (usize, &'static str);

const WORDS: [&str; 8] = ["a1", "a2", "a3", "a4", "b1", "b2", "b3", "b4"];

fn examples(first: usize) -> Vec<Example> {
    (first..).zip(WORDS).collect()
}

fn score(texts: &Texts, (_, word): Example) -> Evaluation {
    let has = texts[&word[..1]].contains(word);
    Evaluation::new(f64::from(has), if has { "" } else { word })
}

async fn plain(texts: Texts, example: Example) -> Result<Evaluation, EvolveError> {
    Ok(score(&texts, example))
}

/// Learns one word at a time.
async fn learn(seen: Reflection) -> Result<String, EvolveError> {
    let mut words = seen.evaluations.iter().map(|evaluation| evaluation.feedback.as_str());
    let word = words.find(|word| word.starts_with(&seen.name)).unwrap_or_default();
    Ok(format!("{}{word}", seen.text()))
}

async fn run(
    optimiser: &Optimiser,
    evaluator: &dyn Evaluator<Example>,
) -> Result<Search, EvolveError> {
    optimiser.run([("a", ""), ("b", "")], &examples(0), &examples(100), evaluator).await
}

fn outage() -> EvolveError {
    EvolveError::new(EvolveErrorKind::Unavailable, "the service is down")
}

#[tokio::test]
async fn a_shared_reflector_is_one_too() {
    let shared: Arc<dyn Reflector> = Arc::new(learn);
    let search = run(&Optimiser::new(shared, 1000), &plain).await.unwrap();
    assert_eq!(search.stop, Stop::Perfect);
}

#[tokio::test]
async fn it_learns_every_text_and_evaluates_nothing_twice() {
    let seen = Mutex::new(HashSet::new());
    let once = |texts: Texts, example: Example| {
        assert!(seen.lock().unwrap().insert((texts.clone(), example)));
        plain(texts, example)
    };
    let search = run(&Optimiser::new(learn, 1000), &once).await.unwrap();
    assert_eq!((search.stop, search.best().score), (Stop::Perfect, 1.0));
    assert_eq!(search.metric_calls as usize, seen.lock().unwrap().len());
}

#[tokio::test]
async fn the_seed_decides_the_run_and_the_concurrency_does_not() {
    let (running, most) = (&AtomicUsize::new(0), &AtomicUsize::new(0));
    let uneven = |texts: Texts, example: Example| async move {
        most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
        for _ in 0..=example.0 % 3 {
            tokio::task::yield_now().await;
        }
        running.fetch_sub(1, SeqCst);
        plain(texts, example).await
    };
    let optimiser = Optimiser::new(learn, 1000).with_seed(7);
    let serial = run(&optimiser.clone().with_concurrency(1), &uneven).await.unwrap();
    assert_eq!(most.load(SeqCst), 1);
    assert_eq!(run(&optimiser.clone().with_concurrency(5), &uneven).await.unwrap(), serial);
    assert_eq!(most.load(SeqCst), 5);
    assert_ne!(run(&optimiser.with_seed(8), &plain).await.unwrap(), serial);
}

#[tokio::test]
async fn no_cap_is_ever_passed() {
    for cap in 8..60 {
        let calls = AtomicUsize::new(0);
        let flaky = |texts: Texts, example: Example| {
            let fails = calls.fetch_add(1, SeqCst) % 7 == 6;
            async move { if fails { Err(outage()) } else { Ok(score(&texts, example)) } }
        };
        let search = run(&Optimiser::new(learn, cap), &flaky).await.unwrap();
        assert_eq!((search.stop, search.metric_calls as usize), (Stop::Cap, calls.load(SeqCst)));
        assert!(search.metric_calls <= cap);
    }
    let error = run(&Optimiser::new(learn, 7), &plain).await.unwrap_err();
    assert_eq!(error.kind(), EvolveErrorKind::Invalid);
}

#[tokio::test]
async fn two_lines_that_improved_different_texts_are_merged() {
    // Each word costs the other text's examples a little, so both lines stay on the front.
    let rivalry = |texts: Texts, example: Example| async move {
        let rival = texts[if example.1.starts_with('a') { "b" } else { "a" }].len() as f64;
        let own = score(&texts, example);
        Ok(Evaluation::new(own.score * 0.9 - rival / 1000.0, own.feedback))
    };
    let mut merges = 0;
    for seed in 0..10 {
        let optimiser = Optimiser::new(learn, 300).with_seed(seed);
        let search = run(&optimiser, &rivalry).await.unwrap();
        for child in search.candidates.iter().filter(|child| child.parents.len() == 2) {
            let [a, b] = [0, 1].map(|at| &search.candidates[child.parents[at]].texts);
            assert!(child.texts != *a && child.texts != *b);
            assert!(child.texts.iter().all(|(name, text)| *text == a[name] || *text == b[name]));
            merges += 1;
        }
        let unmerged = run(&optimiser.with_max_merges(0), &rivalry).await.unwrap();
        assert!(unmerged.candidates.iter().all(|candidate| candidate.parents.len() < 2));
    }
    assert!(merges >= 5, "{merges}");
}

#[tokio::test]
async fn a_large_validation_set_is_paid_for_once_in_several_rewrites() {
    let validation = [examples(100), examples(200), examples(300)].concat();
    let (optimiser, train) = (Optimiser::new(learn, 1000), examples(0));
    let search = optimiser.run([("a", ""), ("b", "")], &train, &validation, &plain).await.unwrap();
    // It takes eight accepted rewrites.
    assert!(search.best().score == 1.0 && search.candidates.len() < 8, "{search:?}");
}

#[tokio::test]
async fn a_rewrite_that_only_ties_or_is_refused_is_not_kept() {
    let pad = async |seen: Reflection| Ok(format!("{}.", seen.text()));
    let search = run(&Optimiser::new(pad, 1000), &plain).await.unwrap();
    assert_eq!((search.candidates.len(), search.stop), (1, Stop::Stalled));

    let told = Arc::new(Mutex::new(None));
    let listener = told.clone();
    let listen = move |seen: Reflection| {
        listener.lock().unwrap().clone_from(&seen.refusal);
        learn(seen)
    };
    let optimiser = Optimiser::new(listen, 1000).with_check(async |texts: Texts| {
        if texts["a"].contains("a1") { Err("no a1".to_owned()) } else { Ok(()) }
    });
    let search = run(&optimiser, &plain).await.unwrap();
    assert_eq!(search.best().score, 7.0 / 8.0);
    assert_eq!(told.lock().unwrap().as_deref(), Some("no a1"));
}

#[tokio::test]
async fn what_cannot_be_scored_is_left_out_and_never_a_zero() {
    let gaps = |texts: Texts, example: Example| async move {
        match example.0 {
            100 => Err(outage()),
            101 => Ok(Evaluation::new(f64::NAN, "")),
            _ => Ok(score(&texts, example)),
        }
    };
    let search = run(&Optimiser::new(learn, 1000), &gaps).await.unwrap();
    assert_eq!((search.best().score, search.best().scores.len(), search.left_out), (1.0, 6, 2));
}

#[tokio::test]
async fn a_run_that_is_killed_or_cut_off_anywhere_resumes_to_the_same_end() {
    let whole = run(&Optimiser::new(learn, 1000), &plain).await.unwrap();
    for (point, is_killed) in [(3, true), (12, true), (40, true), (20, false), (50, false)] {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("run.jsonl");
        let optimiser =
            || Optimiser::new(learn, 1000).with_checkpoint(Checkpoint::open(&file).unwrap());
        let (paid, reached) = (&AtomicUsize::new(0), &tokio::sync::Notify::new());
        let dying = |texts: Texts, example: Example| async move {
            if paid.load(SeqCst) < point {
                paid.fetch_add(1, SeqCst);
                return plain(texts, example).await;
            } else if is_killed {
                reached.notify_one();
                std::future::pending::<()>().await;
            }
            Err(outage())
        };
        let first = optimiser();
        tokio::select! {
            ended = run(&first, &dying) => assert!(ended.unwrap_err().to_string().contains("is down")),
            () = reached.notified() => {}
        }
        let error = Checkpoint::open(&file).unwrap_err();
        assert!(error.to_string().contains("another run"), "{error}");
        assert_eq!(error.kind(), EvolveErrorKind::Conflict);
        drop(first);
        let torn = std::fs::read_to_string(&file).unwrap() + r#"{"key":"evalu"#;
        std::fs::write(&file, torn).unwrap();

        let counting = |texts: Texts, example: Example| {
            paid.fetch_add(1, SeqCst);
            plain(texts, example)
        };
        assert_eq!(run(&optimiser(), &counting).await.unwrap(), whole);
        assert_eq!(paid.load(SeqCst) as u64, whole.metric_calls);
    }
}

#[tokio::test]
async fn a_checkpoint_that_is_cut_anywhere_keeps_its_whole_lines_and_is_finished() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.jsonl");
    let optimiser =
        || Optimiser::new(learn, 1000).with_checkpoint(Checkpoint::open(&file).unwrap());
    let whole = run(&optimiser(), &plain).await.unwrap();
    let sound = std::fs::read_to_string(&file).unwrap();
    for length in [0, 5, sound.len() / 2, sound.len() - 1] {
        std::fs::write(&file, &sound[..length]).unwrap();
        assert_eq!(run(&optimiser(), &plain).await.unwrap(), whole);
        let kept = sound[..length].rfind('\n').map_or(0, |end| end + 1);
        assert!(std::fs::read_to_string(&file).unwrap().starts_with(&sound[..kept]));
        // The half line must not have spoilt the one that was written after it.
        Checkpoint::open(&file).unwrap();
    }
}

#[test]
fn a_damaged_or_newer_checkpoint_is_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.jsonl");
    for (text, expected) in [
        ("{\"format\":1}\nnonsense\n", "line 2"),
        ("{\"format\":2}\n", "newer"),
        ("my notes", "line 1"),
    ] {
        std::fs::write(&file, text).unwrap();
        let error = Checkpoint::open(&file).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
        assert_eq!(error.kind(), EvolveErrorKind::Corrupt);
        assert_eq!(std::fs::read_to_string(&file).unwrap(), text);
    }
}
