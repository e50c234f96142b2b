//! Matrices of 8-bit weights, and the bridge from tensors to `hermes-kernels`.

use candle_core::quantized::{GgmlDType, QMatMul, QTensor};
use candle_core::{Device, Error, Module, Result, Storage, Tensor};
use hermes_kernels::PackedMatrix;

pub(super) enum Linear {
    /// With AVX2, where candle's own 8-bit product does not reuse weights across a prompt.
    Packed(PackedMatrix),
    /// On any other processor. candle has NEON kernels.
    Candle(QMatMul),
}

impl Linear {
    pub(super) fn new(weights: &Tensor) -> Result<Self> {
        let (_, columns) = weights.dims2()?;
        match with_values(weights, |values| PackedMatrix::new(values, columns))? {
            Some(matrix) => Ok(Self::Packed(matrix)),
            None => Self::portable(weights),
        }
    }

    fn portable(weights: &Tensor) -> Result<Self> {
        Ok(Self::Candle(QMatMul::from_qtensor(QTensor::quantize(weights, GgmlDType::Q8_0)?)?))
    }

    /// Multiplies each row of `inputs` by the transposed matrix.
    pub(super) fn forward(&self, inputs: &Tensor) -> Result<Tensor> {
        match self {
            Self::Candle(matrix) => matrix.forward(inputs),
            Self::Packed(matrix) => {
                let (count, columns) = inputs.dims2()?;
                if columns != matrix.columns() {
                    candle_core::bail!("{matrix:?} does not fit inputs of size {columns}");
                }
                let products = with_values(inputs, |values| matrix.multiply(values))?;
                Tensor::from_vec(products, (count, matrix.rows()), &Device::Cpu)
            }
        }
    }

    /// The rows with the given numbers, as in a table of embeddings.
    pub(super) fn rows(&self, indices: &[u32]) -> Result<Tensor> {
        match self {
            Self::Candle(matrix) => matrix.embedding(&Tensor::new(indices, &Device::Cpu)?),
            Self::Packed(matrix) => {
                let rows: Option<Vec<_>> =
                    indices.iter().map(|&i| matrix.row(i as usize)).collect();
                let rows = rows.ok_or_else(|| Error::msg("a token is not in the vocabulary"))?;
                Tensor::from_vec(rows.concat(), (indices.len(), matrix.columns()), &Device::Cpu)
            }
        }
    }
}

/// Lends the values of `tensor` in row-major order, with no copy if they lie that way already.
pub(super) fn with_values<T>(tensor: &Tensor, read: impl FnOnce(&[f32]) -> T) -> Result<T> {
    let tensor = tensor.contiguous()?;
    let (storage, layout) = tensor.storage_and_layout();
    match (&*storage, layout.contiguous_offsets()) {
        (Storage::Cpu(values), Some((start, end))) => Ok(read(&values.as_slice()?[start..end])),
        _ => Err(Error::msg("the tensor is not in main memory")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_agree_with_the_unrounded_matrix() {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut random = |rows: usize| {
            let values = (0..rows * 64).map(|_| rng.f32() - 0.5).collect();
            Tensor::from_vec(values, (rows, 64), &Device::Cpu).unwrap()
        };
        let (weights, inputs) = (random(48), random(5));
        let distance = |a: Tensor, b: Tensor| -> f32 {
            (a - b).unwrap().abs().unwrap().max_all().unwrap().to_scalar().unwrap()
        };
        for linear in [Linear::new(&weights).unwrap(), Linear::portable(&weights).unwrap()] {
            let exact = inputs.matmul(&weights.t().unwrap()).unwrap();
            assert!(distance(linear.forward(&inputs).unwrap(), exact) < 0.02);
            let rows = weights.narrow(0, 17, 2).unwrap();
            assert!(distance(linear.rows(&[17, 18]).unwrap(), rows) < 0.003);
            assert!(linear.rows(&[48]).is_err());
        }
    }
}
