//! Whether one text really scores higher than another.

use std::fmt;

use serde::Serialize;

/// The chance, at each end, that the interval misses.
const TAIL: f64 = 0.025;
/// With more pairs than this, the subsets are sampled.
const MAX_EXACT: usize = 14;

/// Two texts' scores on the same examples, with a 95% interval for the mean gain.
///
/// The interval inverts the sign-flip permutation test. That holds for few examples and for scores
/// of any shape, where a t interval or a bootstrap would be too sure of itself.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The examples.
    pub pairs: usize,
    /// The mean of the first scores.
    pub before: f64,
    /// The mean of the second scores.
    pub after: f64,
    /// The lower end of the interval.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
}

impl Comparison {
    /// The fewest pairs that can show a gain.
    pub(crate) const MIN_PAIRS: usize = 6;

    /// Compares `(before, after)` scores. There is no interval for fewer than 6.
    pub fn of(pairs: &[(f64, f64)]) -> Option<Self> {
        if pairs.len() < Self::MIN_PAIRS {
            return None;
        }
        // The test rejects a gain exactly when few subsets have a mean on its other side, so the
        // ends of the interval are quantiles of the subsets' means.
        let (count, mut rng) = (1_usize << pairs.len().min(MAX_EXACT), fastrand::Rng::with_seed(0));
        let mut means = Vec::with_capacity(count);
        while means.len() + 1 < count {
            let subset = means.len() + 1;
            let mut chosen = |at: usize| match pairs.len() <= MAX_EXACT {
                true => subset >> at & 1 == 1,
                false => rng.bool(),
            };
            let gains = pairs.iter().enumerate().filter(|&(at, _)| chosen(at));
            let gains = gains.map(|(_, (before, after))| after - before);
            let (sum, size) = gains.fold((0.0, 0_u32), |(sum, size), gain| (sum + gain, size + 1));
            means.extend((size > 0).then(|| sum / f64::from(size)));
        }
        means.sort_by(f64::total_cmp);
        let rank = (TAIL * count as f64) as usize;
        let mean = |score: fn(&(f64, f64)) -> f64| {
            pairs.iter().map(score).sum::<f64>() / pairs.len() as f64
        };
        let (before, after) = (mean(|pair| pair.0), mean(|pair| pair.1));
        let (low, high) = (means[rank - 1], means[means.len() - rank]);
        Some(Self { pairs: pairs.len(), before, after, low, high })
    }

    /// Whether the whole interval lies above zero.
    pub fn is_gain(&self) -> bool {
        self.low > 1e-9
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pairs, before, after, low, high } = *self;
        write!(
            f,
            "{before:.3} before and {after:.3} after on {pairs} cases; \
             gain {:+.3}, 95% confidence interval {low:+.3} to {high:+.3}",
            after - before
        )
    }
}
