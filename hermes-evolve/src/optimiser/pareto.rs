//! Choosing parents by the examples on which they lead.

use fastrand::Rng;

use crate::Candidate;

/// The candidates worth building on, each with the number of examples on which it is a leader.
///
/// From the lowest mean up, a candidate is dropped if others lead wherever it does.
pub(super) fn survivors(candidates: &[Candidate]) -> Vec<(usize, usize)> {
    let examples = candidates.first().map_or(0, |seed| seed.scores.len());
    let front = |example: usize| {
        let best = candidates.iter().map(|one| one.scores[example]).fold(f64::MIN, f64::max);
        (0..candidates.len()).filter(|&index| candidates[index].scores[example] == best).collect()
    };
    let mut fronts: Vec<Vec<usize>> = (0..examples).map(front).collect();
    let mut order: Vec<_> = (0..candidates.len()).collect();
    order.sort_by(|&a, &b| candidates[a].score.total_cmp(&candidates[b].score));
    // Fronts only shrink, so one that is needed stays needed, and one pass is enough.
    for index in order {
        if !fronts.iter().any(|front| *front == [index]) {
            fronts.iter_mut().for_each(|front| front.retain(|&other| other != index));
        }
    }
    let leads = |index| (index, fronts.iter().filter(|front| front.contains(&index)).count());
    (0..candidates.len()).map(leads).filter(|&(_, leads)| leads > 0).collect()
}

/// A survivor, drawn in proportion to its leads.
pub(super) fn choose(candidates: &[Candidate], rng: &mut Rng) -> usize {
    let tickets = survivors(candidates).into_iter();
    let tickets: Vec<_> = tickets.flat_map(|(index, leads)| vec![index; leads]).collect();
    rng.choice(tickets).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(scores: &[[f64; 3]]) -> Vec<Candidate> {
        let candidate = |scores: &[f64; 3]| Candidate::new([].into(), vec![], scores.to_vec(), 0);
        scores.iter().map(candidate).collect()
    }

    #[test]
    fn one_whose_leads_are_all_shared_is_dropped() {
        let candidates = pool(&[[0.9, 0.0, 0.0], [0.9, 0.6, 0.0], [0.2, 0.6, 1.0]]);
        assert_eq!(survivors(&candidates), [(1, 2), (2, 2)]);
    }

    #[test]
    fn a_specialist_with_a_low_mean_is_drawn_by_its_leads() {
        let (candidates, mut rng) = (pool(&[[1.0, 1.0, 0.5], [0.0, 0.0, 0.6]]), Rng::with_seed(1));
        let drawn = (0..3000).filter(|_| choose(&candidates, &mut rng) == 1).count();
        assert!((900..1100).contains(&drawn), "{drawn}");
    }
}
