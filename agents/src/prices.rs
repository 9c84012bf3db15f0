//! The cost of tokens, for agents whose provider does not tell it.

use pipe_engine::config::ConfigError;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tokens {
    /// Those read from the cache and written to it included.
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// Reasoning included.
    pub output: u64,
}

impl Tokens {
    /// From counts that do not overlap.
    pub fn apart(fresh: u64, cache_read: u64, cache_write: u64, output: u64) -> Self {
        Self { input: fresh.saturating_add(cache_read).saturating_add(cache_write), cache_read, cache_write, output }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            cache_read: self.cache_read.saturating_add(other.cache_read),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            output: self.output.saturating_add(other.output),
        }
    }
}

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    input: f64,
    output: f64,
    /// The default is `input`.
    cache_read: Option<f64>,
    /// The default is `input`.
    cache_write: Option<f64>,
}

impl Prices {
    fn all(self) -> [f64; 4] {
        [self.input, self.cache_read.unwrap_or(self.input), self.cache_write.unwrap_or(self.input), self.output]
    }

    /// For the value of an agent's key `prices`.
    pub fn check(&self) -> Result<(), ConfigError> {
        if self.all().iter().any(|price| *price < 0.0) {
            return Err(ConfigError::at("prices", "a price cannot be negative"));
        }
        Ok(())
    }

    pub fn of(self, tokens: Tokens) -> f64 {
        let fresh = tokens.input.saturating_sub(tokens.cache_read).saturating_sub(tokens.cache_write);
        let counts = [fresh, tokens.cache_read, tokens.cache_write, tokens.output];
        counts.into_iter().zip(self.all()).map(|(count, price)| count as f64 * price).sum::<f64>() / 1e6
    }
}
