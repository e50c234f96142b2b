//! Reads `.safetensors` files a tensor at a time, so that a model is never in memory unrounded.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use candle_core::{DType, Device, Tensor};
use hermes_types::BoxError;
use serde::Deserialize;
use serde_json::{Map, Value};

const MAX_HEADER_BYTES: u64 = 16 << 20;

pub(super) struct Weights(HashMap<String, Location>);

#[derive(Deserialize)]
struct Location {
    dtype: String,
    shape: Vec<usize>,
    /// Stored relative to the end of the header, and held relative to the start of the file.
    data_offsets: [u64; 2],
    #[serde(skip)]
    file: PathBuf,
}

pub(super) fn is_weights_file(name: &str) -> bool {
    name.starts_with("model") && name.ends_with(".safetensors")
}

impl Weights {
    pub(super) fn open(folder: &Path) -> Result<Self, BoxError> {
        let mut weights = Self(HashMap::new());
        for entry in std::fs::read_dir(folder)? {
            let entry = entry?;
            if let Some(name) = entry.file_name().to_str().filter(|name| is_weights_file(name)) {
                weights.index(&entry.path()).map_err(|error| format!("{name}: {error}"))?;
            }
        }
        if weights.0.is_empty() {
            return Err("there is no model.safetensors".into());
        }
        Ok(weights)
    }

    fn index(&mut self, path: &Path) -> Result<(), BoxError> {
        let mut file = File::open(path)?;
        let mut length = [0; 8];
        file.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        if length > MAX_HEADER_BYTES {
            return Err("this is not a safetensors file (is it a git-lfs pointer?)".into());
        }
        let mut header = vec![0; length as usize];
        file.read_exact(&mut header)?;
        let mut header: Map<String, Value> = serde_json::from_slice(&header)?;
        header.remove("__metadata__");
        let file_size = file.metadata()?.len();
        for (name, entry) in header {
            let mut location = Location::deserialize(entry)?;
            let [start, end] = location.data_offsets.map(|at| at.saturating_add(8 + length));
            if start > end || end > file_size {
                return Err("the file is cut short".into());
            }
            (location.data_offsets, location.file) = ([start, end], path.into());
            self.0.insert(name, location);
        }
        Ok(())
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.contains_key(&format!("{name}.weight"))
    }

    /// The tensor `NAME.weight`, in 32-bit floats.
    pub(super) fn get(&self, name: &str) -> Result<Tensor, BoxError> {
        let missing = || format!("the weights lack the tensor {name}");
        let location = self.0.get(&format!("{name}.weight")).ok_or_else(missing)?;
        let dtype = match location.dtype.as_str() {
            "BF16" => DType::BF16,
            "F16" => DType::F16,
            "F32" => DType::F32,
            other => return Err(format!("{name} has the unsupported type {other}").into()),
        };
        let [start, end] = location.data_offsets;
        let size =
            location.shape.iter().try_fold(dtype.size_in_bytes(), |n, &dim| n.checked_mul(dim));
        let Some(size) = size.filter(|&size| size as u64 == end - start) else {
            return Err(format!("the size of {name} does not fit its shape").into());
        };
        let mut bytes = vec![0; size];
        let mut file = File::open(&location.file)?;
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut bytes)?;
        let stored = Tensor::from_raw_buffer(&bytes, dtype, &location.shape, &Device::Cpu)?;
        drop(bytes);
        Ok(stored.to_dtype(DType::F32)?)
    }
}
