//! Picks the next token.

use super::config::Generation;

pub(super) struct Sampler {
    temperature: f64,
    top_p: f64,
    rng: fastrand::Rng,
}

impl Sampler {
    /// Without a `temperature`, the model's makers decide. Without their word it is 0.
    pub(super) fn new(temperature: Option<f64>, advice: &Generation) -> Self {
        let advised = advice.do_sample.then(|| advice.temperature.unwrap_or(1.0));
        Self {
            temperature: temperature.or(advised).unwrap_or(0.0),
            top_p: advice.top_p.unwrap_or(0.95),
            rng: fastrand::Rng::new(),
        }
    }

    /// A token whose logit is not minus infinity, if there is one.
    pub(super) fn pick(&mut self, logits: &[f32]) -> Option<u32> {
        let (mut best, mut largest) = (None, f32::NEG_INFINITY);
        for (token, &logit) in (0..).zip(logits) {
            if logit > largest {
                (best, largest) = (Some(token), logit);
            }
        }
        if self.temperature <= 0.0 {
            return best;
        }
        // Tokens over 100,000 times less likely than the best are not worth sorting.
        let floor = f64::from(largest) - 11.5 * self.temperature;
        let mut likely: Vec<(u32, f64)> = (0..)
            .zip(logits)
            .filter(|&(_, &logit)| f64::from(logit) > floor)
            .map(|(token, &logit)| (token, (f64::from(logit - largest) / self.temperature).exp()))
            .collect();
        likely.sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
        let total: f64 = likely.iter().map(|(_, weight)| weight).sum();
        let mut rest = self.rng.f64() * self.top_p * total;
        let drawn = likely.iter().find(|(_, weight)| {
            rest -= weight;
            rest < 0.0
        });
        drawn.map(|&(token, _)| token).or(best)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(temperature: f64) -> [u32; 4] {
        let mut sampler = Sampler { temperature, top_p: 0.95, rng: fastrand::Rng::with_seed(3) };
        let logits = [0.29f32.ln(), f32::NEG_INFINITY, 0.7f32.ln(), 0.01f32.ln()];
        let mut counts = [0; 4];
        (0..1000).for_each(|_| counts[sampler.pick(&logits).unwrap() as usize] += 1);
        counts
    }

    #[test]
    fn draws_follow_the_temperature_and_leave_out_the_tail() {
        assert_eq!(counts(0.0), [0, 0, 1000, 0]);
        assert!(matches!(counts(1.0), [220..=310, 0, _, 0]), "{:?}", counts(1.0));
        assert!(matches!(counts(0.5), [60..=150, 0, _, 0]), "{:?}", counts(0.5));
    }

    #[test]
    fn nothing_is_picked_when_nothing_is_allowed() {
        let mut sampler = Sampler::new(Some(1.0), &Generation::default());
        assert_eq!(sampler.pick(&[f32::NEG_INFINITY, f32::NAN]), None);
    }
}
