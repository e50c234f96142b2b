//! Everything that is loaded from a model's folder.

use std::path::Path;

use hermes_types::BoxError;

use super::config::{self, Config, Generation};
use super::decoder::Decoder;
use super::template::{self, Template};
use super::vocabulary::{self, Vocabulary};
use super::weights::{self, Weights};
use crate::ProviderError;

pub(super) struct Engine {
    pub(super) decoder: Decoder,
    pub(super) vocabulary: Vocabulary,
    pub(super) template: Template,
    pub(super) generation: Generation,
    pub(super) context_length: u32,
}

/// Whether [`Engine::load`] reads the file with this name.
pub(super) fn needs_file(name: &str) -> bool {
    let small = [
        config::FILE,
        config::GENERATION_FILE,
        vocabulary::FILE,
        template::FILE,
        template::SETTINGS_FILE,
    ];
    small.contains(&name) || weights::is_weights_file(name)
}

impl Engine {
    /// Fails if the model is of a kind that cannot be loaded. Reads `config.json` alone.
    pub(super) fn check(folder: &Path) -> Result<(), ProviderError> {
        Config::read(folder).map(drop).map_err(|error| cannot_load(folder, &error))
    }

    pub(super) fn load(folder: &Path) -> Result<Self, ProviderError> {
        Self::read(folder).map_err(|error| cannot_load(folder, &error))
    }

    fn read(folder: &Path) -> Result<Self, BoxError> {
        let config = Config::read(folder)?;
        let generation: Generation =
            config::read_optional_json(&folder.join(config::GENERATION_FILE))?;
        let template = Template::read(folder)?;
        let (size, context_length) = (config.vocab_size, config.max_position_embeddings);
        // Each is one id or a list of them.
        let ends: Vec<u32> = [&config.eos_token_id, &generation.eos_token_id]
            .into_iter()
            .flat_map(|ids| ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice))
            .filter_map(|id| id.as_u64()?.try_into().ok())
            .collect();
        let decoder = Decoder::load(config, &Weights::open(folder)?)?;
        let vocabulary = Vocabulary::read(folder, size, ends)?;
        Ok(Self { decoder, vocabulary, template, generation, context_length })
    }
}

fn cannot_load(folder: &Path, cause: &BoxError) -> ProviderError {
    ProviderError::bad_request(format!("cannot load the model in {}: {cause}", folder.display()))
}
