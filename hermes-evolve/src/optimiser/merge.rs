//! Combining two lines of descent that improved different texts.

use std::collections::{BTreeSet, HashSet};

use fastrand::Rng;

use super::pareto::survivors;
use crate::{Candidate, Texts};

const TRIAL_EXAMPLES: usize = 5;

pub(super) struct Merge {
    /// The one with the higher mean comes first.
    pub(super) parents: [usize; 2],
    pub(super) texts: Texts,
    /// The validation examples on which it must do as well as either parent.
    pub(super) trial: Vec<usize>,
}

/// A combination of two survivors that is not among `tried`, if there is one.
pub(super) fn find(pool: &[Candidate], tried: &HashSet<Texts>, rng: &mut Rng) -> Option<Merge> {
    let survivors = survivors(pool);
    let lines: Vec<_> = survivors.iter().map(|&(index, _)| (index, line(pool, index))).collect();
    let mut found = Vec::new();
    for (at, (a, a_line)) in lines.iter().enumerate() {
        for (b, b_line) in &lines[at + 1..] {
            if a_line.contains(b) || b_line.contains(a) {
                continue;
            }
            let [high, low] = if pool[*a].score >= pool[*b].score { [*a, *b] } else { [*b, *a] };
            let ancestors = a_line.intersection(b_line).map(|&ancestor| &pool[ancestor]);
            for ancestor in ancestors.filter(|ancestor| ancestor.score <= pool[low].score) {
                let mut texts = pool[high].texts.clone();
                for (name, text) in &mut texts {
                    if *text == ancestor.texts[name] {
                        text.clone_from(&pool[low].texts[name]);
                    }
                }
                if !tried.contains(&texts) && pool.iter().all(|known| known.texts != texts) {
                    found.push(([high, low], texts));
                }
            }
        }
    }
    let (parents, texts) = rng.choice(found)?;
    let trial = trial(&pool[parents[0]].scores, &pool[parents[1]].scores, rng);
    Some(Merge { parents, texts, trial })
}

/// A candidate and all of its ancestors.
fn line(pool: &[Candidate], index: usize) -> BTreeSet<usize> {
    let (mut line, mut open) = (BTreeSet::new(), vec![index]);
    while let Some(index) = open.pop() {
        if line.insert(index) {
            open.extend(&pool[index].parents);
        }
    }
    line
}

/// Up to two examples that each parent wins, then ties, then any.
fn trial(a: &[f64], b: &[f64], rng: &mut Rng) -> Vec<usize> {
    let mut order: Vec<_> = (0..a.len()).collect();
    rng.shuffle(&mut order);
    let those = |ordering| {
        order.iter().filter(move |&&example| a[example].total_cmp(&b[example]) == ordering)
    };
    use std::cmp::Ordering::{Equal, Greater, Less};
    let ranked =
        those(Greater).take(2).chain(those(Less).take(2)).chain(those(Equal)).chain(&order);
    let mut seen = HashSet::new();
    ranked.copied().filter(|&example| seen.insert(example)).take(TRIAL_EXAMPLES).collect()
}
