//! Steps between the matrix products, each in one pass over its input.

use rayon::prelude::*;

/// About how many values make a piece of work that is worth another thread.
const GRAIN: usize = 4096;

/// SwiGLU. Each row of `values` is `width` gates and then `width` inputs; each row of the result
/// is `silu(gate) * input`.
pub fn gated_silu(values: &[f32], width: usize) -> Vec<f32> {
    let width = width.max(1);
    let mut gated = vec![0.0; values.len() / 2];
    gated
        .par_chunks_exact_mut(width)
        .zip(values.par_chunks_exact(2 * width))
        .with_min_len(GRAIN.div_ceil(width))
        .for_each(|(gated, row)| {
            let (gates, inputs) = row.split_at(width);
            for ((gated, gate), input) in gated.iter_mut().zip(gates).zip(inputs) {
                *gated = gate / (1.0 + (-gate).exp()) * input;
            }
        });
    gated
}

/// The softmax of each row of `scores` times `scale`, where no query sees a later key.
///
/// A row has one score for each of `keys`. Rows come in runs of `queries`, which stand at the
/// positions of the last keys.
pub fn causal_softmax(scores: &[f32], queries: usize, keys: usize, scale: f32) -> Vec<f32> {
    let keys = keys.max(1);
    let queries = queries.clamp(1, keys);
    let mut weights = vec![0.0; scores.len()];
    weights
        .par_chunks_exact_mut(keys)
        .zip(scores.par_chunks_exact(keys))
        .enumerate()
        .with_min_len(GRAIN.div_ceil(keys))
        .for_each(|(row, (weights, scores))| {
            let seen = keys - queries + row % queries + 1;
            let (weights, scores) = (&mut weights[..seen], &scores[..seen]);
            let largest = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            let mut sum = 0.0;
            for (weight, score) in weights.iter_mut().zip(scores) {
                *weight = ((score - largest) * scale).exp();
                sum += *weight;
            }
            weights.iter_mut().for_each(|weight| *weight /= sum);
        });
    weights
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_sees_itself_and_what_came_before() {
        let run = [1.0, 1.0, 9.0, 0.0, 0.0, 2.0 * 2f32.ln()];
        let weights = causal_softmax(&run.repeat(2), 2, 3, 0.5);
        let expected = [0.5, 0.5, 0.0, 0.25, 0.25, 0.5].repeat(2);
        assert!(weights.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{weights:?}");
    }

    #[test]
    fn the_first_half_of_a_row_gates_the_second() {
        let gated = gated_silu(&[0.0, 100.0, 7.0, 2.0, -100.0, 1.0, 7.0, 1.0], 2);
        let expected = [0.0, 200.0, 0.0, 0.731_058_6];
        assert!(gated.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{gated:?}");
    }
}
