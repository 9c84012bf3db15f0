//! The Llama forward pass, for one sequence.

use candle_core::{DType, Device, Result, Tensor, bail};
use candle_nn::ops::{rms_norm, softmax_last_dim};
use candle_nn::rotary_emb::rope;
use pipe_host::cancel::Cancel;

use super::config::Config;
use super::weights::{Linear, Precision, Weights};

/// Each thread that loads holds a layer's matrices twice for a moment.
const MOST_LOADERS: usize = 8;

pub struct Llama {
    pub config: Config,
    embeddings: Tensor,
    layers: Vec<Layer>,
    norm: Tensor,
    head: Linear,
}

struct Layer {
    attention_norm: Tensor,
    query_key_value: Linear,
    output: Linear,
    feed_forward_norm: Tensor,
    gate_up: Linear,
    down: Linear,
}

/// The keys and values of the tokens so far, written in place: (layer × {key, value} × head, position, dimension).
pub struct Memory {
    slots: Tensor,
    length: usize,
}

/// What all layers need to know of where the new tokens stand.
struct Positions {
    first: usize,
    cos: Tensor,
    sin: Tensor,
    /// Hides later tokens from earlier ones. A lone token needs none.
    mask: Option<Tensor>,
}

impl Llama {
    pub fn load(config: Config, weights: &Weights, precision: Precision, cancel: &Cancel) -> Result<Self> {
        let table = [config.vocabulary, config.width];
        let embeddings = weights.get("model.embed_tokens", &table)?;
        let head = if config.tied_embeddings { embeddings.clone() } else { weights.get("lm_head", &table)? };
        // The head only ever sees one token.
        let head = Linear::new(&head, if precision == Precision::Mixed { Precision::Q8 } else { precision })?;
        let norm = weights.get("model.norm", &[config.width])?.to_dtype(DType::F32)?;
        let layers = load_layers(config.layers, |index| match cancel.check() {
            Ok(()) => Layer::load(index, &config, weights, precision),
            Err(halt) => bail!("{halt}"),
        })?;
        Ok(Self { config, embeddings, layers, norm, head })
    }

    pub fn memory(&self, capacity: usize) -> Result<Memory> {
        let shape = (self.config.layers * 2 * self.config.key_heads, capacity, self.config.head_width);
        Ok(Memory { slots: Tensor::zeros(shape, DType::F32, &Device::Cpu)?, length: 0 })
    }

    /// Adds tokens to the memory, and gives the state of the last one.
    pub fn advance(&self, tokens: &[u32], memory: &mut Memory) -> Result<Tensor> {
        let positions = Positions::new(&self.config, memory.length, tokens.len())?;
        let mut state = self.embeddings.index_select(&Tensor::new(tokens, &Device::Cpu)?, 0)?.to_dtype(DType::F32)?;
        let per_layer = 2 * self.config.key_heads;
        for (index, layer) in self.layers.iter().enumerate() {
            let slots = memory.slots.narrow(0, index * per_layer, per_layer)?;
            state = (layer.attend(&state, &slots, &positions, &self.config)? + state)?;
            state = (layer.feed_forward(&state, &self.config)? + state)?;
        }
        memory.length += tokens.len();
        state.narrow(0, tokens.len().saturating_sub(1), 1)
    }

    /// The scores of the token that follows a state.
    pub fn logits(&self, state: &Tensor) -> Result<Tensor> {
        self.head.apply(&rms_norm(state, &self.norm, self.config.norm_epsilon)?)?.flatten_all()
    }
}

fn load_layers(count: usize, load: impl Fn(usize) -> Result<Layer> + Sync) -> Result<Vec<Layer>> {
    let share = count.div_ceil(candle_core::utils::get_num_threads().min(MOST_LOADERS));
    let load_from = |first: usize| (first..count.min(first + share)).map(&load).collect::<Result<Vec<_>>>();
    std::thread::scope(|scope| {
        let loaders: Vec<_> = (0..count).step_by(share).map(|first| scope.spawn(move || load_from(first))).collect();
        let mut layers = Vec::new();
        for loader in loaders {
            layers.extend(loader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(layers)
    })
}

impl Layer {
    fn load(index: usize, config: &Config, weights: &Weights, precision: Precision) -> Result<Self> {
        let get = |module: &str, shape: &[usize]| weights.get(&format!("model.layers.{index}.{module}"), shape);
        let norm = |module: &str| get(module, &[config.width])?.to_dtype(DType::F32);
        // Matrices with one input are stacked: one large product keeps threads busier than several small ones.
        let linear = |modules: &[(&str, usize)], inputs: usize| {
            let parts = modules.iter().map(|(module, outputs)| get(module, &[*outputs, inputs]));
            Linear::new(&Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 0)?, precision)
        };
        let Config { width, feed_forward, .. } = *config;
        let (queries, keys) = (config.heads * config.head_width, config.key_heads * config.head_width);
        let attention = [("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)];
        Ok(Self {
            attention_norm: norm("input_layernorm")?,
            query_key_value: linear(&attention, width)?,
            output: linear(&[("self_attn.o_proj", width)], queries)?,
            feed_forward_norm: norm("post_attention_layernorm")?,
            gate_up: linear(&[("mlp.gate_proj", feed_forward), ("mlp.up_proj", feed_forward)], width)?,
            down: linear(&[("mlp.down_proj", width)], feed_forward)?,
        })
    }

    fn attend(&self, state: &Tensor, slots: &Tensor, positions: &Positions, config: &Config) -> Result<Tensor> {
        let Config { heads, key_heads, head_width, .. } = *config;
        let count = state.dim(0)?;
        let projected = self.query_key_value.apply(&rms_norm(state, &self.attention_norm, config.norm_epsilon)?)?;
        let by_head = projected.reshape((count, heads + 2 * key_heads, head_width))?.transpose(0, 1)?.contiguous()?;
        let to_turn = by_head.narrow(0, 0, heads + key_heads)?.unsqueeze(0)?;
        let turned = rope(&to_turn, &positions.cos, &positions.sin)?.squeeze(0)?;

        let remember = |half: usize, new: Tensor| {
            let slots = slots.narrow(0, half * key_heads, key_heads)?;
            slots.slice_set(&new, 1, positions.first)?;
            slots.narrow(1, 0, positions.first + count)
        };
        let keys = remember(0, turned.narrow(0, heads, key_heads)?)?;
        let values = remember(1, by_head.narrow(0, heads + key_heads, key_heads)?)?;

        // The heads that share a key head become rows of one product, so keys and values are never repeated.
        let queries = turned.narrow(0, 0, heads)?.reshape((key_heads, heads / key_heads * count, head_width))?;
        let mut scores = (queries / (head_width as f64).sqrt())?.matmul(&keys.t()?)?;
        if let Some(mask) = &positions.mask {
            scores = scores.reshape((heads, count, ()))?.broadcast_add(mask)?.reshape(scores.shape())?;
        }
        let mixed = softmax_last_dim(&scores)?.matmul(&values)?.reshape((heads, count, head_width))?;
        self.output.apply(&mixed.transpose(0, 1)?.reshape((count, heads * head_width))?)
    }

    fn feed_forward(&self, state: &Tensor, config: &Config) -> Result<Tensor> {
        let both = self.gate_up.apply(&rms_norm(state, &self.feed_forward_norm, config.norm_epsilon)?)?;
        let half = |which: usize| both.narrow(1, which * config.feed_forward, config.feed_forward)?.contiguous();
        self.down.apply(&(half(0)?.silu()? * half(1)?)?)
    }
}

impl Positions {
    fn new(config: &Config, first: usize, count: usize) -> Result<Self> {
        let end = first + count;
        let angles = (first..end).flat_map(|at| config.frequencies.iter().map(move |step| at as f32 * step));
        let angles = Tensor::from_vec(angles.collect(), (count, config.frequencies.len()), &Device::Cpu)?;
        let mut mask = None;
        if count > 1 {
            let mut rows = vec![0.0; count * end];
            for (row, seen) in rows.chunks_mut(end).zip(first + 1..) {
                row[seen..].fill(f32::NEG_INFINITY);
            }
            mask = Some(Tensor::from_vec(rows, (count, end), &Device::Cpu)?);
        }
        Ok(Self { first, cos: angles.cos()?, sin: angles.sin()?, mask })
    }
}

impl Memory {
    /// A copy of what the last `count` tokens left.
    pub fn latest(&self, count: usize) -> Result<Tensor> {
        self.slots.narrow(1, self.length.saturating_sub(count), count)?.force_contiguous()
    }

    /// Goes on as if the tokens behind a copy from [`Self::latest`] had been read again.
    pub fn append(&mut self, copy: &Tensor) -> Result<()> {
        self.slots.slice_set(copy, 1, self.length)?;
        self.length += copy.dim(1)?;
        Ok(())
    }
}
