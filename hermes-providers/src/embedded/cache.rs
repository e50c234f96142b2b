//! The keys and values of tokens that the model has read.

use candle_core::{Result, Tensor};

/// A conversation, and a side request or two (a title, a review) that must not displace it.
const MAX_CACHES: usize = 3;
/// Room grows by this many tokens at a time.
const GROWTH: usize = 512;

/// The caches of recent requests, the latest last.
#[derive(Default)]
pub(super) struct Caches(Vec<Cache>);

impl Caches {
    /// A cache that holds as much of the start of `prompt` as is known, but never its last token,
    /// whose logits are needed.
    pub(super) fn for_prompt(&mut self, prompt: &[u32]) -> &mut Cache {
        let prompt = &prompt[..prompt.len().saturating_sub(1)];
        let shared =
            |cache: &Cache| cache.tokens.iter().zip(prompt).take_while(|(a, b)| a == b).count();
        // Taking over a cache discards the rest of it, so most of it must be of use.
        let best = (0..self.0.len())
            .filter(|&index| 2 * shared(&self.0[index]) > self.0[index].tokens.len())
            .max_by_key(|&index| shared(&self.0[index]));
        let mut cache = match best {
            Some(index) => self.0.remove(index),
            None if self.0.len() == MAX_CACHES => self.0.remove(0),
            None => Cache::default(),
        };
        cache.tokens.truncate(shared(&cache));
        self.0.push_mut(cache)
    }
}

#[derive(Default)]
pub(super) struct Cache {
    /// The tokens that are held. Whatever the layers hold beyond them is stale.
    pub(super) tokens: Vec<u32>,
    /// For each layer, `(key heads + value heads, room for tokens, head size)`.
    layers: Vec<Tensor>,
}

impl Cache {
    /// Puts `new` after the held tokens of `layer`, and gives the old and the new together.
    pub(super) fn extend(&mut self, layer: usize, new: &Tensor) -> Result<Tensor> {
        let (heads, count, size) = new.dims3()?;
        let (held, needed) = (self.tokens.len(), self.tokens.len() + count);
        let with_room = || {
            Tensor::zeros((heads, needed.next_multiple_of(GROWTH), size), new.dtype(), new.device())
        };
        if layer == self.layers.len() {
            self.layers.push(with_room()?);
        }
        let stored = &mut self.layers[layer];
        if stored.dim(1)? < needed {
            let larger = with_room()?;
            larger.slice_set(stored, 1, 0)?;
            *stored = larger;
        }
        stored.slice_set(new, 1, held)?;
        stored.narrow(1, 0, needed)
    }
}
