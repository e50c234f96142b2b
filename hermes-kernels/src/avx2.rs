//! The kernel for processors with AVX2 and FMA.

#![allow(unsafe_code, reason = "vector instructions that are detected at run time need it")]

use std::arch::x86_64::{
    __m128i, __m256, _mm256_add_epi32, _mm256_cvtepi8_epi16, _mm256_cvtepi32_ps, _mm256_fmadd_ps,
    _mm256_madd_epi16, _mm256_mul_ps, _mm256_set1_epi32, _mm256_set1_ps, _mm256_setzero_ps,
    _mm256_setzero_si256,
};
use std::array;
use std::mem::transmute;

use crate::matrix::{InputBlock, Kernel, TILE, WeightBlock};

/// How many inputs share one load of the weights. Their sums take half of the registers.
const GROUP: usize = 4;

pub(crate) fn kernel() -> Option<Kernel> {
    let supported = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    // SAFETY: the function is handed out only where its instructions exist.
    supported.then_some(|tile, inputs, sums| unsafe { multiply_tile(tile, inputs, sums) })
}

#[target_feature(enable = "avx2,fma")]
fn multiply_tile(tile: &[WeightBlock], inputs: &[InputBlock], sums: &mut [[f32; TILE]]) {
    let input = |index: usize| &inputs[index * tile.len()..][..tile.len()];
    let (groups, rest) = sums.as_chunks_mut::<GROUP>();
    for (group, sums) in groups.iter_mut().enumerate() {
        *sums = multiply_group(tile, array::from_fn(|index| input(group * GROUP + index)));
    }
    for (index, sums) in rest.iter_mut().enumerate() {
        [*sums] = multiply_group(tile, [input(groups.len() * GROUP + index)]);
    }
}

#[target_feature(enable = "avx2,fma")]
fn multiply_group<const N: usize>(
    tile: &[WeightBlock],
    inputs: [&[InputBlock]; N],
) -> [[f32; TILE]; N] {
    let mut sums = [[_mm256_setzero_ps(); 2]; N];
    for (position, block) in tile.iter().enumerate() {
        // At most 32 products of 127 and 32,767 each, which fits 32 bits.
        let mut dots = [[_mm256_setzero_si256(); 2]; N];
        for (pair, &weights) in block.pairs.iter().enumerate() {
            // SAFETY: both types are 32 bytes of plain integers.
            let [low, high] = unsafe { transmute::<[[i8; 2]; TILE], [__m128i; 2]>(weights) };
            let weights = [_mm256_cvtepi8_epi16(low), _mm256_cvtepi8_epi16(high)];
            for (dots, input) in dots.iter_mut().zip(inputs) {
                let values = _mm256_set1_epi32(input[position].pairs[pair]);
                for (dot, weights) in dots.iter_mut().zip(weights) {
                    *dot = _mm256_add_epi32(*dot, _mm256_madd_epi16(weights, values));
                }
            }
        }
        // SAFETY: both types are 16 floats.
        let scales = unsafe { transmute::<[f32; TILE], [__m256; 2]>(block.scales) };
        for ((sums, dots), input) in sums.iter_mut().zip(dots).zip(inputs) {
            let input_scale = _mm256_set1_ps(input[position].scale);
            for ((sum, dot), scale) in sums.iter_mut().zip(dots).zip(scales) {
                let scale = _mm256_mul_ps(scale, input_scale);
                *sum = _mm256_fmadd_ps(_mm256_cvtepi32_ps(dot), scale, *sum);
            }
        }
    }
    // SAFETY: both types are 16 floats.
    sums.map(|sums| unsafe { transmute::<[__m256; 2], [f32; TILE]>(sums) })
}
