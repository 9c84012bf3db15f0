//! Drawing the next token.

use candle_core::{Result, Tensor, bail};
use candle_nn::ops::softmax_last_dim;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

/// Colder than this is taken as 0, before dividing by it overflows.
const COLDEST: f64 = 1e-4;

pub struct Sampler {
    random: ChaCha8Rng,
    temperature: f64,
    top_p: f32,
}

pub struct Draw {
    pub token: u32,
    /// Of the model's own distribution, before temperature and `top_p`, in nats.
    pub entropy: f32,
}

impl Sampler {
    pub fn new(seed: u32, attempt: u32, temperature: f64, top_p: f64) -> Self {
        let random = ChaCha8Rng::seed_from_u64(u64::from(seed) << 32 | u64::from(attempt));
        Self { random, temperature, top_p: top_p as f32 }
    }

    pub fn draw(&mut self, logits: &Tensor) -> Result<Draw> {
        let own = softmax_last_dim(logits)?;
        let entropy = -(own.maximum(f32::MIN_POSITIVE)?.log()? * own)?.sum_all()?.to_scalar::<f32>()?;
        if !entropy.is_finite() {
            bail!("its scores are not numbers, so its weights are damaged")
        }
        let token = if self.temperature < COLDEST {
            logits.argmax(0)?.to_scalar()?
        } else {
            self.pick(&softmax_last_dim(&(logits / self.temperature)?)?.to_vec1()?)
        };
        Ok(Draw { token, entropy: entropy.abs() })
    }

    fn pick(&mut self, chances: &[f32]) -> u32 {
        // Tokens below the floor cannot together reach the share that `top_p` leaves out, so they need no sorting.
        let floor = (1.0 - self.top_p) / chances.len() as f32;
        let mut likely: Vec<(u32, f32)> =
            (0..).zip(chances.iter().copied()).filter(|(_, chance)| *chance >= floor).collect();
        likely.sort_by(|left, right| right.1.total_cmp(&left.1));
        let mut total = 0.0;
        likely.retain_mut(|(_, chance)| {
            let needed = total < self.top_p;
            if needed {
                total += *chance;
                *chance = total;
            }
            needed
        });
        let point = self.random.random::<f32>() * total;
        likely.iter().find(|(_, reached)| point < *reached).or(likely.first()).map_or(0, |(token, _)| *token)
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;

    fn logits() -> Tensor {
        Tensor::new(&[0.1f32, 0.6, 0.0, 0.3], &Device::Cpu).unwrap().log().unwrap()
    }

    fn assert_shares(temperature: f64, top_p: f64, expected: [f64; 4]) {
        let (mut sampler, logits, mut shares) = (Sampler::new(1, 1, temperature, top_p), logits(), [0.0; 4]);
        for _ in 0..1000 {
            shares[sampler.draw(&logits).unwrap().token as usize] += 0.001;
        }
        let near = |(share, expected): (&f64, f64)| (share - expected).abs() <= 0.1 * expected.sqrt();
        assert!(shares.iter().zip(expected).all(near), "{shares:?} is not {expected:?}");
    }

    #[test]
    fn draws_follow_the_temperature_and_top_p() {
        assert_shares(1.0, 1.0, [0.1, 0.6, 0.0, 0.3]);
        assert_shares(0.5, 1.0, [0.01 / 0.46, 0.36 / 0.46, 0.0, 0.09 / 0.46]);
        assert_shares(1.0, 0.8, [0.0, 2.0 / 3.0, 0.0, 1.0 / 3.0]);
        assert_shares(0.0, 1.0, [0.0, 1.0, 0.0, 0.0]);
    }

    #[test]
    fn entropy_is_that_of_the_model_whatever_the_temperature() {
        assert!((Sampler::new(1, 1, 0.0, 0.5).draw(&logits()).unwrap().entropy - 0.897_946).abs() < 1e-5);
    }

    #[test]
    fn scores_that_are_not_numbers_are_an_error() {
        assert!(Sampler::new(1, 1, 1.0, 1.0).draw(&Tensor::new(&[f32::NAN, 1.0], &Device::Cpu).unwrap()).is_err());
    }
}
