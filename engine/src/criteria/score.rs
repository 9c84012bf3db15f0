//! Reading a score, and comparing it with the baseline's.

use std::sync::LazyLock;

use regex::Regex;

use super::Better;

/// The last number in `text`. Commas between groups of three digits belong to it.
pub fn last_number(text: &str) -> Option<f64> {
    static NUMBER: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?i)\b(?:nan|inf(?:inity)?)\b|(?:\B-)?(?:(?:[0-9]{1,3}(?:,[0-9]{3})+\b|[0-9]+)(?:\.[0-9]+)?|\.[0-9]+)(?:e[-+]?[0-9]+)?").ok()
    });
    let number = NUMBER.as_ref()?.find_iter(text).last()?.as_str().replace(',', "");
    number.parse().ok().filter(|number: &f64| number.is_finite())
}

impl Better {
    pub(crate) fn judge(self, score: Option<f64>, baseline: Option<f64>) -> Result<String, String> {
        let score = score.ok_or("the command printed no number")?;
        let Some(baseline) = baseline else {
            return Ok(format!("scored {score}, where the starting files had no score"));
        };
        let (beats, way) = match self {
            Self::Higher => (score > baseline, "higher"),
            Self::Lower => (score < baseline, "lower"),
        };
        if beats {
            Ok(format!("scored {score}, {way} than the baseline's {baseline}"))
        } else {
            Err(format!("scored {score}, which is not {way} than the baseline's {baseline}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_number_is_read_as_programs_print_it() {
        let cases = [
            ("a 1\nb 12.5s\n", 12.5),
            ("loss -3e-2", -0.03),
            ("run-7", 7.0),
            ("1,234.5 ops", 1234.5),
            ("is 4.", 4.0),
            ("1,2", 2.0),
        ];
        for (text, number) in cases {
            assert_eq!(last_number(text), Some(number), "{text}");
        }
        assert_eq!(["none", "epoch 3 loss nan", "1e999"].map(last_number), [None; 3]);
    }

    #[test]
    fn a_tie_does_not_beat_the_baseline() {
        assert!(
            Better::Higher.judge(Some(2.0), Some(2.0)).is_err() && Better::Lower.judge(Some(2.0), Some(2.0)).is_err()
        );
        assert!(
            Better::Higher.judge(Some(3.0), Some(2.0)).is_ok() && Better::Lower.judge(Some(3.0), Some(2.0)).is_err()
        );
        assert!(Better::Higher.judge(None, None).is_err());
    }
}
