//! Reading a score, and comparing it with the baseline's.

use std::sync::LazyLock;

use pipe_host::text;
use regex::Regex;

use super::Better;

pub fn last_number(text: &str) -> Option<f64> {
    score_in(text).ok()
}

/// The last number in `text`, or why there is none.
pub fn score_in(text: &str) -> Result<f64, String> {
    static NUMBER: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?i)\b(?:nan|inf(?:inity)?)\b|(?:\B-)?(?:[0-9]+(?:[.,][0-9]+)*|\.[0-9]+)(?:e[-+]?[0-9]+)?").ok()
    });
    let text = text::plain(text).replace('\u{2212}', "-");
    let found = NUMBER.as_ref().and_then(|number| number.find_iter(&text).last());
    let found = found.ok_or("the command printed no number")?;
    let (printed, before) = (found.as_str(), &text[..found.start()]);
    // In JSON, as in `[3,75]`, a comma parts two numbers.
    let is_listed = before.ends_with(['[', '(']) && printed.contains(',');
    let number = with_decimal_point(printed).filter(|_| !is_listed).and_then(|number| number.parse::<f64>().ok());
    match number {
        Some(number) if number.is_finite() => Ok(number),
        Some(_) => Err(format!("the command's last number is {printed}, which is no score")),
        None => Err(format!(
            "the command's last number, {}, can be read in several ways; print the score alone, as in 1234.5",
            text::headline(printed, 40)
        )),
    }
}

/// Commas between groups of three digits part thousands, and one other comma is a decimal comma. `1,234` can be either.
fn with_decimal_point(printed: &str) -> Option<String> {
    let (digits, exponent) = printed.split_at(printed.find(['e', 'E']).unwrap_or(printed.len()));
    let is_grouped = |whole: &str, mark: char| {
        let mut groups = whole.trim_start_matches('-').split(mark);
        let is_sound = groups.next().is_some_and(|first| first.len() <= 3 && !first.starts_with('0'));
        !whole.contains(mark) || is_sound && groups.all(|group| group.len() == 3)
    };
    if digits.matches(['.', ',']).eq([","]) && is_grouped(digits, ',') {
        return None;
    }
    [('.', ','), (',', '.')].into_iter().find_map(|(point, mark)| {
        let (whole, fraction) = digits.split_once(point).unwrap_or((digits, ""));
        let fraction = if fraction.is_empty() { String::new() } else { format!(".{fraction}") };
        let is_sound = is_grouped(whole, mark) && !fraction.get(1..).unwrap_or("").contains(['.', ',']);
        is_sound.then(|| format!("{}{fraction}{exponent}", whole.replace(mark, "")))
    })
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
            ("1,234,567", 1_234_567.0),
            ("\x1b[1;32m0.9\x1b[0m", 0.9),
            ("accuracy 0,75", 0.75),
            ("-0,750", -0.75),
            ("1234,567", 1234.567),
            ("1.234,5", 1234.5),
            ("1,5e3", 1500.0),
            ("\u{2212}2", -2.0),
        ];
        for (text, number) in cases {
            assert_eq!(last_number(text), Some(number), "{text}");
        }
        assert_eq!(["none", "epoch 3 loss nan", "1e999"].map(last_number), [None; 3]);
        for unclear in ["1,2,3", "0.5,0.75", "[3,75]", "v1.2.3", "1,234", "-12,500"] {
            assert!(score_in(unclear).unwrap_err().contains("several ways"), "{unclear}");
        }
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
