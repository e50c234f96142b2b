//! Quantising, and sharing the product among threads.

use std::fmt;

use rayon::prelude::*;

/// How many values of a row share a scale.
pub(crate) const BLOCK: usize = 32;
/// How many rows of weights are multiplied at once.
pub(crate) const TILE: usize = 16;

/// One block of each row of a tile.
#[derive(Clone, Default)]
#[repr(C, align(32))]
pub(crate) struct WeightBlock {
    pub(crate) scales: [f32; TILE],
    /// For each two neighbouring columns, their values in each row.
    pub(crate) pairs: [[[i8; 2]; TILE]; BLOCK / 2],
}

/// One block of an input.
pub(crate) struct InputBlock {
    pub(crate) scale: f32,
    /// Two neighbouring 16-bit values in each, the first in the low half.
    pub(crate) pairs: [i32; BLOCK / 2],
}

/// Multiplies one tile by every input, and gives one array of sums for each.
pub(crate) type Kernel = fn(&[WeightBlock], &[InputBlock], &mut [[f32; TILE]]);

/// A matrix of 8-bit weights, laid out for the processor's vector instructions.
pub struct PackedMatrix {
    /// Tile after tile, each from left to right.
    blocks: Vec<WeightBlock>,
    columns: usize,
    kernel: Kernel,
}

impl PackedMatrix {
    /// Packs `values`, which hold row after row.
    ///
    /// Gives `None` unless the processor has AVX2 and FMA, the rows are a multiple of 16 and the
    /// columns a multiple of 32.
    pub fn new(values: &[f32], columns: usize) -> Option<Self> {
        let kernel = kernel()?;
        let tile_size = columns.checked_mul(TILE)?;
        if values.is_empty()
            || !columns.is_multiple_of(BLOCK)
            || !values.len().is_multiple_of(tile_size)
        {
            return None;
        }
        let mut blocks = vec![WeightBlock::default(); values.len() / (BLOCK * TILE)];
        blocks
            .par_chunks_mut(columns / BLOCK)
            .zip(values.par_chunks(tile_size))
            .for_each(|(tile, values)| pack_tile(values, tile));
        Some(Self { blocks, columns, kernel })
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.blocks.len() * BLOCK * TILE / self.columns
    }

    /// How many columns it has.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The values of one row, as they are after rounding.
    pub fn row(&self, index: usize) -> Option<Vec<f32>> {
        let tile = self.blocks.chunks(self.columns / BLOCK).nth(index / TILE)?;
        let row = index % TILE;
        let values = tile.iter().flat_map(|block| {
            let values = block.pairs.iter().flat_map(move |pair| pair[row]);
            values.map(move |value| f32::from(value) * block.scales[row])
        });
        Some(values.collect())
    }

    /// For each run of [`columns`](Self::columns) values in `inputs`, its dot product with every
    /// row. The work is shared among the threads of the current rayon pool.
    pub fn multiply(&self, inputs: &[f32]) -> Vec<f32> {
        let count = inputs.len() / self.columns;
        if count == 0 {
            return Vec::new();
        }
        let (inputs, _) = inputs[..count * self.columns].as_chunks();
        let inputs: Vec<_> = inputs.par_iter().with_min_len(512).map(pack_input).collect();
        let tiles = self.rows() / TILE;
        let mut sums = vec![[0.0; TILE]; tiles * count];
        sums.par_chunks_mut(count)
            .zip(self.blocks.par_chunks(self.columns / BLOCK))
            .with_min_len(4)
            .for_each(|(sums, tile)| (self.kernel)(tile, &inputs, sums));

        let mut products = Vec::with_capacity(sums.len());
        for input in 0..count {
            products.extend(sums.iter().skip(input).step_by(count));
        }
        products.into_flattened()
    }
}

impl fmt::Debug for PackedMatrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PackedMatrix({} x {})", self.rows(), self.columns)
    }
}

fn kernel() -> Option<Kernel> {
    #[cfg(target_arch = "x86_64")]
    return crate::avx2::kernel();
    #[cfg(not(target_arch = "x86_64"))]
    None
}

fn pack_tile(values: &[f32], tile: &mut [WeightBlock]) {
    for (row, values) in values.chunks(tile.len() * BLOCK).enumerate() {
        for (block, values) in tile.iter_mut().zip(values.as_chunks().0) {
            let (scale, values) = quantise(values, i8::MAX.into());
            block.scales[row] = scale;
            for (pair, &[first, second]) in block.pairs.iter_mut().zip(values.as_chunks().0) {
                pair[row] = [first as i8, second as i8];
            }
        }
    }
}

fn pack_input(values: &[f32; BLOCK]) -> InputBlock {
    let (scale, values) = quantise(values, i16::MAX.into());
    let pairs = std::array::from_fn(|i| (values[2 * i] & 0xffff) | (values[2 * i + 1] << 16));
    InputBlock { scale, pairs }
}

/// A scale, and the nearest multiples of it, none beyond `limit`.
fn quantise(values: &[f32; BLOCK], limit: f32) -> (f32, [i32; BLOCK]) {
    /// Adding this leaves the nearest integer in the low bits. Unlike `round`, that vectorises.
    const ROUNDER: f32 = 12_582_912.0;
    let largest = values.iter().fold(0, |bits, value| value.abs().to_bits().max(bits));
    let scale = f32::from_bits(largest) / limit;
    let inverse = if scale.is_normal() { scale.recip() } else { 0.0 };
    let round = |value: f32| (value + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits());
    (scale, values.map(|value| round(value * inverse).cast_signed()))
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    fn random(rng: &mut fastrand::Rng, count: usize) -> Vec<f32> {
        (0..count).map(|_| rng.f32() * 2.0 - 1.0).collect()
    }

    #[test]
    fn products_equal_those_of_a_plain_loop() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (rows, columns, count) in [(16, 32, 1), (48, 96, 3), (160, 64, 4), (32, 256, 11)] {
            let mut weights = random(&mut rng, rows * columns);
            weights[..BLOCK].fill(0.0);
            let inputs = random(&mut rng, count * columns);
            let Some(matrix) = PackedMatrix::new(&weights, columns) else {
                assert!(!is_x86_feature_detected!("avx2") || !is_x86_feature_detected!("fma"));
                return;
            };
            let products = matrix.multiply(&inputs);
            assert_eq!(products.len(), rows * count);
            for (index, exact) in weights.chunks(columns).enumerate() {
                let row = matrix.row(index).unwrap();
                assert!(row.iter().zip(exact).all(|(a, b)| (a - b).abs() <= 0.51 / 127.0));
                for (input, products) in inputs.chunks(columns).zip(products.chunks(rows)) {
                    let expected: f32 = row.iter().zip(input).map(|(a, b)| a * b).sum();
                    assert!((products[index] - expected).abs() < 1e-3);
                }
            }
            assert_eq!(matrix.row(rows), None);
        }
    }

    #[test]
    fn the_largest_values_do_not_overflow() {
        let Some(matrix) = PackedMatrix::new(&[-3.0; 16 * 32], 32) else { return };
        assert!(matrix.multiply(&[-1e6; 32]).iter().all(|sum| (sum / 96e6 - 1.0).abs() < 1e-4));
    }

    #[test]
    fn other_shapes_are_declined() {
        for (values, columns) in [(0, 32), (512, 0), (16 * 48, 48), (15 * 32, 32)] {
            assert!(PackedMatrix::new(&vec![1.0; values], columns).is_none());
        }
    }
}
