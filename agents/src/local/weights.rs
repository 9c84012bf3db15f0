//! Reading safetensors files into matrices that are quick to multiply by.

use std::path::PathBuf;

use candle_core::quantized::{GgmlDType, QMatMul, QTensor};
use candle_core::safetensors::BufferedSafetensors;
use candle_core::{DType, Device, Module, Result, Tensor, bail};
use pipe_host::Context;
use schemars::JsonSchema;
use serde::Deserialize;

/// From this many tokens at once, 32-bit floats multiply faster than 8-bit blocks.
const FLOATS_WIN_FROM: usize = 4;

/// How the weights are held.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    /// Reads in 32 bits and writes in 8: the fastest, with 5 bytes a parameter.
    #[default]
    Mixed,
    /// 32 bits throughout: exact, and slow to write.
    F32,
    /// 8 bits throughout: about 1 byte a parameter, and slow to read.
    Q8,
}

/// The tensors of all of a model's files.
pub struct Weights(Vec<BufferedSafetensors>);

impl Weights {
    pub fn read(paths: &[PathBuf]) -> pipe_host::Result<Self> {
        let read = |path: &PathBuf| {
            let shard = BufferedSafetensors::new(std::fs::read(path).at("read", path)?);
            shard.map_err(|cause| format!("{}; delete it and get it again", plainly(cause))).at("read", path)
        };
        paths.iter().map(read).collect::<pipe_host::Result<_>>().map(Self)
    }

    /// The weight of a module, in the type that it is stored in.
    pub fn get(&self, module: &str, shape: &[usize]) -> Result<Tensor> {
        let name = format!("{module}.weight");
        let Some(shard) = self.0.iter().find(|shard| shard.get(&name).is_ok()) else { bail!("{name} is missing") };
        let tensor = shard.load(&name, &Device::Cpu)?;
        if tensor.dims() != shape {
            bail!("{name} has the shape {:?}, where config.json implies {shape:?}", tensor.dims())
        }
        Ok(tensor)
    }
}

/// A matrix that maps rows of activations.
pub enum Linear {
    Floats(Tensor),
    Blocks(QMatMul),
    Both(Tensor, QMatMul),
}

impl Linear {
    pub fn new(weight: &Tensor, precision: Precision) -> Result<Self> {
        let floats = weight.to_dtype(DType::F32)?;
        if precision == Precision::F32 || !floats.dim(1)?.is_multiple_of(GgmlDType::Q8_0.block_size()) {
            return Ok(Self::Floats(floats));
        }
        let blocks = QMatMul::from_qtensor(QTensor::quantize(&floats, GgmlDType::Q8_0)?)?;
        Ok(if precision == Precision::Q8 { Self::Blocks(blocks) } else { Self::Both(floats, blocks) })
    }

    pub fn apply(&self, rows: &Tensor) -> Result<Tensor> {
        match self {
            Self::Blocks(blocks) => blocks.forward(rows),
            Self::Both(_, blocks) if rows.dim(0)? < FLOATS_WIN_FROM => blocks.forward(rows),
            // With the weights on the left, the product rearranges the few rows and not the large matrix.
            Self::Floats(floats) | Self::Both(floats, _) => floats.matmul(&rows.t()?.contiguous()?)?.t()?.contiguous(),
        }
    }
}

/// An error of candle's without the backtrace that `RUST_BACKTRACE` adds to its text.
pub fn plainly(error: candle_core::Error) -> String {
    match error {
        candle_core::Error::WithBacktrace { inner, .. } => plainly(*inner),
        other => other.to_string(),
    }
}
