//! Holographic reduced representations: vectors of phases, made from words by hashing.

use std::f64::consts::TAU;

use sha2::{Digest, Sha256};

pub(super) struct Vector(Vec<f64>);

impl Vector {
    fn atom(word: &str, dim: usize) -> Self {
        let blocks = (0..).flat_map(|block| Sha256::digest(format!("{word}:{block}")));
        let bytes: Vec<u8> = blocks.take(dim * 2).collect();
        let phase = |pair: &[u8; 2]| f64::from(u16::from_le_bytes(*pair)) * (TAU / 65536.0);
        Self(bytes.as_chunks().0.iter().map(phase).collect())
    }

    pub(super) fn text(text: &str, dim: usize) -> Self {
        let words = words(text);
        if words.is_empty() {
            return Self::atom("__hrr_empty__", dim);
        }
        Self::bundle(words.iter().map(|word| Self::atom(word, dim)), dim)
    }

    /// `text` in the role of a fact's content, which is how a query must look to match one.
    pub(super) fn content(text: &str, dim: usize) -> Self {
        Self::text(text, dim).bind(&Self::atom("__hrr_role_content__", dim))
    }

    pub(super) fn fact(content: &str, entities: &[String], dim: usize) -> Self {
        let role = Self::atom("__hrr_role_entity__", dim);
        let entities =
            entities.iter().map(|name| Self::atom(&name.to_lowercase(), dim).bind(&role));
        Self::bundle([Self::content(content, dim)].into_iter().chain(entities), dim)
    }

    fn bind(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| (a + b) % TAU).collect())
    }

    pub(super) fn bundle(vectors: impl Iterator<Item = Self>, dim: usize) -> Self {
        let mut sums = vec![(0.0, 0.0); dim];
        for vector in vectors {
            for (sum, (sin, cos)) in
                sums.iter_mut().zip(vector.0.iter().map(|phase| phase.sin_cos()))
            {
                *sum = (sum.0 + sin, sum.1 + cos);
            }
        }
        Self(sums.into_iter().map(|(sin, cos)| f64::atan2(sin, cos).rem_euclid(TAU)).collect())
    }

    /// From 0 to 1, with 0.5 for unrelated vectors.
    pub(super) fn similarity(&self, other: &Self) -> f64 {
        if self.0.len() != other.0.len() {
            return 0.5;
        }
        let sum: f64 = self.0.iter().zip(&other.0).map(|(a, b)| (a - b).cos()).sum();
        (sum / self.0.len() as f64 + 1.0) / 2.0
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|phase| phase.to_le_bytes()).collect()
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect())
    }
}

fn words(text: &str) -> Vec<String> {
    let words =
        text.split_whitespace().map(|word| word.trim_matches(|c| ".,!?;:\"'()[]{}".contains(c)));
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}
