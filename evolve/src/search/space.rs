//! What may be searched: factors, their levels, and which of them depend on others.

use super::SearchError;

/// One thing that the search may change. Its levels are numbered from 0; the caller knows what they stand for.
#[derive(Debug, Clone, PartialEq)]
pub struct Factor {
    pub(super) name: String,
    pub(super) levels: usize,
    pub(super) ordered: bool,
    pub(super) incumbent: usize,
    pub(super) parent: Option<(usize, Vec<usize>)>,
    pub(super) prior: Vec<f64>,
    /// For a unit of text, the size of each level. Empty for any other factor.
    pub(super) sizes: Vec<usize>,
}

impl Factor {
    /// Off (level 0) or on (level 1).
    pub fn switch(name: impl Into<String>, on_now: bool) -> Self {
        Self::unordered(name, 2, usize::from(on_now))
    }

    /// Levels with no order, such as prompt styles. With two levels this is a switch.
    pub fn unordered(name: impl Into<String>, levels: usize, incumbent: usize) -> Self {
        Self {
            name: name.into(),
            levels,
            ordered: false,
            incumbent,
            parent: None,
            prior: vec![0.0; levels],
            sizes: Vec::new(),
        }
    }

    /// Levels whose neighbours are likely to act alike, such as sorted numbers.
    pub fn ordered(name: impl Into<String>, levels: usize, incumbent: usize) -> Self {
        Self { ordered: true, ..Self::unordered(name, levels, incumbent) }
    }

    /// A unit of text: absent (level 0), or in one of its wordings. `sizes` has one for each level.
    pub fn unit(name: impl Into<String>, sizes: Vec<usize>, incumbent: usize) -> Self {
        let levels = sizes.len();
        Self { sizes, ..Self::unordered(name, levels, incumbent) }
    }

    pub(super) fn is_unit(&self) -> bool {
        !self.sizes.is_empty()
    }

    /// Counts only while the factor at index `parent` is active and at one of `levels`.
    #[must_use]
    pub fn when(self, parent: usize, levels: impl IntoIterator<Item = usize>) -> Self {
        Self { parent: Some((parent, levels.into_iter().collect())), ..self }
    }

    /// The log loss expected of each level before any trial: `[0.0, -0.1]` says that "on" saves about 10%.
    /// Only differences count, and trials overrule them.
    #[must_use]
    pub fn with_prior(self, log_loss: impl IntoIterator<Item = f64>) -> Self {
        Self { prior: log_loss.into_iter().collect(), ..self }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn levels(&self) -> usize {
        self.levels
    }

    fn error(&self, all: &[Factor]) -> Option<&'static str> {
        if self.incumbent >= self.levels {
            return Some("its present value is not one of its levels");
        }
        if self.prior.len() != self.levels || !self.prior.iter().all(|value| value.is_finite()) {
            return Some("its prior needs one finite number for each level");
        }
        let mut factor = self;
        for _ in 0..all.len() {
            let (parent, levels) = factor.parent.as_ref()?;
            match all.get(*parent) {
                Some(parent) if levels.iter().all(|&level| level < parent.levels) => factor = parent,
                _ => return Some("it depends on a factor or a level that does not exist"),
            }
        }
        Some("its conditions form a cycle")
    }
}

/// A level for each factor. Inactive factors hold the incumbent's level, so candidates that act alike are equal.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Candidate(Vec<usize>);

impl Candidate {
    /// In the order of [`Space::factors`].
    pub fn levels(&self) -> &[usize] {
        &self.0
    }
}

/// The factors of one search.
#[derive(Debug, Clone, PartialEq)]
pub struct Space {
    factors: Vec<Factor>,
    /// By how much a candidate's units may be larger than the incumbent's. `None`: it has no texts.
    most_growth: Option<usize>,
}

impl Space {
    /// Fails if a factor is malformed, or if the incumbent is the only candidate.
    pub fn new(factors: Vec<Factor>) -> Result<Self, SearchError> {
        let space = Self { most_growth: None, ..Self::with_texts(factors, 0)? };
        let incumbent = space.incumbent();
        let can_change = |index: usize| space.factors[index].levels > 1 && space.is_active(&incumbent, index);
        if (0..space.factors.len()).any(can_change) { Ok(space) } else { Err(SearchError::NothingToSearch) }
    }

    /// A space that units may join, so it can begin with nothing to change.
    pub fn with_texts(factors: Vec<Factor>, most_growth: usize) -> Result<Self, SearchError> {
        for factor in &factors {
            if let Some(error) = factor.error(&factors) {
                return Err(SearchError::Factor { name: factor.name.clone(), error });
            }
        }
        Ok(Self { factors, most_growth: Some(most_growth) })
    }

    pub(super) fn has_texts(&self) -> bool {
        self.most_growth.is_some()
    }

    /// Whether the candidate's texts stay under the cap.
    pub(super) fn fits(&self, candidate: &Candidate) -> bool {
        let size = |levels: &[usize]| {
            self.factors.iter().zip(levels).filter_map(|(it, level)| it.sizes.get(*level)).sum::<usize>()
        };
        self.most_growth.is_none_or(|most| size(&candidate.0) <= size(&self.incumbent().0) + most)
    }

    pub fn factors(&self) -> &[Factor] {
        &self.factors
    }

    /// The composition in effect now.
    pub fn incumbent(&self) -> Candidate {
        Candidate(self.factors.iter().map(|factor| factor.incumbent).collect())
    }

    /// The candidate with these levels, as when reading a stored trial back. Units that joined since are as in the
    /// incumbent.
    pub fn candidate(&self, mut levels: Vec<usize>) -> Result<Candidate, SearchError> {
        let joined = self.factors.iter().skip(levels.len()).take_while(|factor| factor.is_unit());
        levels.extend(joined.map(|factor| factor.incumbent));
        let fits = levels.len() == self.factors.len()
            && levels.iter().zip(&self.factors).all(|(&level, factor)| level < factor.levels);
        if fits { Ok(self.settle(levels)) } else { Err(SearchError::Observation("its levels are not in the space")) }
    }

    /// Whether the factor at this index has any effect on the candidate.
    pub fn is_active(&self, candidate: &Candidate, factor: usize) -> bool {
        self.factors.get(factor).is_some_and(|factor| {
            factor.parent.as_ref().is_none_or(|(parent, levels)| {
                candidate.0.get(*parent).is_some_and(|level| levels.contains(level))
                    && self.is_active(candidate, *parent)
            })
        })
    }

    pub(super) fn settle(&self, levels: Vec<usize>) -> Candidate {
        let mut candidate = Candidate(levels);
        for (index, factor) in self.factors.iter().enumerate() {
            if !self.is_active(&candidate, index) {
                candidate.0[index] = factor.incumbent;
            }
        }
        candidate
    }

    pub(super) fn with_level(&self, candidate: &Candidate, factor: usize, level: usize) -> Candidate {
        let mut levels = candidate.0.clone();
        levels[factor] = level;
        self.settle(levels)
    }

    /// The candidate with whatever `factor` depends on turned on.
    pub(super) fn activating(&self, candidate: &Candidate, factor: usize) -> Candidate {
        let Some((parent, levels)) = &self.factors[factor].parent else { return candidate.clone() };
        let candidate = self.activating(candidate, *parent);
        match levels.first() {
            Some(&level) if !levels.contains(&candidate.0[*parent]) => self.with_level(&candidate, *parent, level),
            _ => candidate,
        }
    }
}
