//! Calibrates a statistic that is looked at many times, by flipping the signs of whole groups.
//!
//! Where the sides do not differ, each way of swapping them is as likely as the one that was seen. So at each look the
//! most extreme flips are set aside, as many as the level allows by then, and the data is significant if it is one.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

/// The first so many groups are flipped in every way, and later ones at random. The unit tests simulate thousands of
/// studies, and so have fewer flips.
const EXACT_GROUPS: usize = if cfg!(test) { 9 } else { 13 };
pub(super) const FLIPS: usize = 1 << EXACT_GROUPS;
/// Statistics this near are equal but for rounding.
const TIE: f32 = 1e-5;

/// The group's sign under each flip. Flip 0 is the data as it was seen.
pub(super) fn signs(group: usize, seed: u64) -> impl Iterator<Item = f64> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(group as u64);
    let is_swapped =
        move |flip: usize| if group < EXACT_GROUPS { flip >> group & 1 == 1 } else { flip > 0 && rng.random() };
    (0..FLIPS).map(is_swapped).map(|is_swapped| if is_swapped { -1.0 } else { 1.0 })
}

/// For each look: the share of the level that may be spent by then, and the flips by falling statistic.
#[derive(Default)]
pub(super) struct Looks(Vec<(f64, Vec<(f32, u16)>)>);

impl Looks {
    pub fn add(&mut self, share: f64, statistics: impl Iterator<Item = f64>) {
        let mut ranked = Vec::from_iter(statistics.map(|statistic| statistic as f32).zip(0..));
        ranked.sort_unstable_by(|left, right| right.0.total_cmp(&left.0));
        self.0.push((share, ranked));
    }

    /// Whether the data was significant at any look so far.
    pub fn is_significant(&self, alpha: f64) -> bool {
        let (mut is_aside, mut aside) = (vec![false; FLIPS], 0);
        for (share, ranked) in &self.0 {
            let allowed = (alpha * share * FLIPS as f64) as usize;
            for tie in ranked.chunk_by(|one, next| one.0 - next.0 < TIE) {
                let new = tie.iter().filter(|(_, flip)| !is_aside[usize::from(*flip)]).count();
                if aside + new > allowed {
                    break;
                }
                aside += new;
                tie.iter().for_each(|(_, flip)| is_aside[usize::from(*flip)] = true);
            }
        }
        is_aside[0]
    }

    /// The lowest level at which these looks are significant. It is at most `alpha` just when they are so at `alpha`.
    pub fn p(&self, alpha: f64) -> f64 {
        let (mut low, mut high) = if self.is_significant(alpha) { (0.5 / FLIPS as f64, alpha) } else { (alpha, 1.0) };
        for _ in 0..10 {
            let middle = (low * high).sqrt();
            *(if self.is_significant(middle) { &mut high } else { &mut low }) = middle;
        }
        high
    }
}
