//! What the beginnings of earlier prompts left in the model's memory.

use std::collections::HashMap;

use candle_core::Tensor;

/// A prompt is read in pieces of this many tokens, and only whole pieces are reused. So each number comes from the
/// same operations whatever was cached, and a reply never depends on the calls before it.
pub const PIECE: usize = 24;

/// The keys and values of pieces, each under all the tokens up to its end.
pub struct Prefixes {
    pieces: HashMap<Vec<u32>, Piece>,
    most_bytes: usize,
    prompts: u64,
}

struct Piece {
    memory: Tensor,
    /// The number of the last prompt that had it.
    used: u64,
}

impl Prefixes {
    pub fn new(most_bytes: usize) -> Self {
        Self { pieces: HashMap::new(), most_bytes, prompts: 0 }
    }

    /// The known pieces that a prompt begins with. Its last token is left out, to be read for its logits.
    pub fn recall(&mut self, prompt: &[u32]) -> Vec<Tensor> {
        self.prompts += 1;
        let recall = |end: usize| {
            let piece = self.pieces.get_mut(&prompt[..end])?;
            piece.used = self.prompts;
            Some(piece.memory.clone())
        };
        (PIECE..prompt.len()).step_by(PIECE).map_while(recall).collect()
    }

    /// Keeps the piece that `prefix` ends with, and makes room by dropping the end of the longest unused prompt.
    pub fn keep(&mut self, prefix: &[u32], memory: Tensor) {
        let most = self.most_bytes / (memory.elem_count() * memory.dtype().size_in_bytes()).max(1);
        self.pieces.insert(prefix.to_vec(), Piece { memory, used: self.prompts });
        if self.pieces.len() > most {
            let stalest =
                self.pieces.iter().min_by_key(|(prefix, piece)| (piece.used, std::cmp::Reverse(prefix.len())));
            if let Some(prefix) = stalest.map(|(prefix, _)| prefix.clone()) {
                self.pieces.remove(&prefix);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device};

    use super::*;

    #[test]
    fn a_full_cache_drops_the_end_of_its_stalest_prompt_and_keeps_the_beginning() {
        let mut prefixes = Prefixes::new(4);
        let (old, new) = ([1; 3 * PIECE + 1], [2; 2 * PIECE + 1]);
        for prompt in [&old[..], &new[..]] {
            assert!(prefixes.recall(prompt).is_empty());
            for end in (PIECE..prompt.len()).step_by(PIECE) {
                prefixes.keep(&prompt[..end], Tensor::zeros(1, DType::U8, &Device::Cpu).unwrap());
            }
        }
        assert_eq!((prefixes.recall(&old).len(), prefixes.recall(&new).len()), (2, 2));
        assert_eq!(prefixes.recall(&new[..2 * PIECE]).len(), 1, "the last token is always read");
    }
}
