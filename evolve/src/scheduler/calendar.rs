//! What is due, and when. Pure: the time is handed in.

use std::fmt;
use std::ops::RangeInclusive;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use pipe_engine::harness::ConfigError;
use pipe_engine::time::{Moment, Span};
use pipe_host::text;

use super::execution::Execution;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
/// How long after each error in a row an execution is tried again. After the last, it waits for its next time.
const RETRIES: [i64; 3] = [HOUR, 4 * HOUR, 16 * HOUR];
/// An execution that lies further ahead than this was recorded by a clock that was wrong.
const MISDATED: i64 = 24 * HOUR;

#[derive(Debug, Clone)]
pub(super) enum Timing {
    Every(Span),
    Cron { cron: Box<Cron>, written: String, zone: Option<TimeZone> },
    Once,
}

/// Why a schedule is to be worked on now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Call {
    /// A new execution, from whose `slot` the next is counted.
    Fresh { slot: Moment },
    /// The last execution ended in an error.
    Retry,
    /// The last execution never ended.
    Resume,
}

impl Timing {
    /// Without a `zone`, the machine's.
    pub fn cron(pattern: &str, zone: Option<&str>) -> Result<Self, ConfigError> {
        let fields: Vec<&str> = pattern.split_whitespace().collect();
        let (written, shown) = (fields.join(" "), text::headline(pattern, 60));
        // What comes every hour goes by elapsed time. All else is a time of day, which a day has exactly once.
        let hour = fields.get(if fields.len() > 5 { 2 } else { 1 });
        let hourly =
            hour.is_some_and(|hour| ["*", "*/1", "0-23"].contains(hour)) || written.eq_ignore_ascii_case("@hourly");
        let rule = if hourly { FixedTimeRule::SingleValue } else { FixedTimeRule::All };
        let cron = CronParser::builder().fixed_time_rule(rule).build().parse(&written).map_err(|cause| {
            let (cause, example) = (cause.to_string(), "minute, hour, day, month and weekday, such as \"0 3 * * 1\"");
            let cause = text::headline(cause.trim_end_matches('.'), 160);
            ConfigError::at("cron", format!("`{shown}` is no cron expression ({cause}): expected {example}"))
        })?;
        if cron.find_next_occurrence(&Moment(0).timestamp().to_zoned_datetime(TimeZone::UTC), true).is_err() {
            return Err(ConfigError::at("cron", format!("`{shown}` never comes: no calendar has such a day")));
        }
        Ok(Self::Cron { cron: Box::new(cron), written, zone: zone.map(find_zone).transpose()? })
    }

    /// The time of the execution after `last`, which `ended`.
    fn after(&self, last: &Execution, ended: Moment) -> Option<Moment> {
        match self {
            Self::Every(every) => {
                // An execution that takes most of its interval would otherwise be followed by the next at once.
                let from = if ended.0 - last.slot.0 > millis(*every) / 2 { ended } else { last.slot };
                Some(Moment(from.0 + millis(*every)))
            }
            Self::Cron { cron, zone, .. } => {
                let from = Moment(ended.max(last.slot).0 / 1000 * 1000).timestamp();
                let from = from.to_zoned_datetime(zone.clone().unwrap_or_else(TimeZone::system));
                cron.find_next_occurrence(&from, false).ok().map(|next| Moment(next.timestamp().as_millisecond()))
            }
            Self::Once => None,
        }
    }

    /// How early or late a tick still counts as on time. Else a daily job that comes a second early would lose a day,
    /// and each late tick would put off all the executions after it.
    fn leeway(&self) -> RangeInclusive<i64> {
        match self {
            Self::Every(every) => -(millis(*every) / 50).min(30 * MINUTE)..=millis(*every) / 10,
            Self::Cron { .. } | Self::Once => 0..=0,
        }
    }

    /// However many executions were missed, they make one call.
    pub fn call(&self, last: Option<&Execution>, now: Moment) -> Option<Call> {
        let Some(last) = last else { return Some(Call::Fresh { slot: now }) };
        let Some(ended) = last.ended else { return Some(Call::Resume) };
        match self.after(last, ended) {
            Some(due) if self.leeway().contains(&(now.0 - due.0)) => Some(Call::Fresh { slot: due }),
            Some(due) if due <= now || ended.0 - now.0 > MISDATED => Some(Call::Fresh { slot: now }),
            _ => retry(last, ended).filter(|retry| *retry <= now).map(|_| Call::Retry),
        }
    }

    /// When there is next a call: `now` where there is one already, and `None` for never.
    pub fn next(&self, last: Option<&Execution>, now: Moment) -> Option<Moment> {
        match last.and_then(|last| Some((last, last.ended?))) {
            Some((last, ended)) if self.call(Some(last), now).is_none() => {
                self.after(last, ended).into_iter().chain(retry(last, ended)).min()
            }
            _ => Some(now),
        }
    }
}

/// It also tells apart the executions of schedules that do the same, so it is a stored format.
impl fmt::Display for Timing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every(every) => write!(formatter, "every {every}"),
            Self::Cron { written, zone, .. } => {
                let zone = zone.as_ref().and_then(TimeZone::iana_name).map(|zone| format!(" {zone}"));
                write!(formatter, "cron {written}{}", zone.unwrap_or_default())
            }
            Self::Once => formatter.write_str("once"),
        }
    }
}

fn millis(span: Span) -> i64 {
    span.0.as_millis() as i64
}

fn retry(last: &Execution, ended: Moment) -> Option<Moment> {
    RETRIES.get(last.errors.checked_sub(1)?).map(|wait| Moment(ended.0 + wait))
}

fn find_zone(name: &str) -> Result<TimeZone, ConfigError> {
    TimeZone::get(name.trim()).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let (typed, known) = (text::headline(name, 60), jiff::tz::db().available());
        let known: Vec<String> = known.map(|zone| zone.to_string().to_lowercase()).collect();
        let by_city = known.iter().find(|zone| zone.rsplit('/').next() == Some(&typed.to_lowercase()));
        let nearest = by_city.map(String::as_str).or_else(|| text::nearest(&typed, known.iter().map(String::as_str)));
        let advice = match nearest.and_then(|zone| TimeZone::get(zone).ok()) {
            Some(zone) => format!("did you mean `{}`?", zone.iana_name().unwrap_or_default()),
            None if known.is_empty() => "this machine has no time zone database: install tzdata".into(),
            None => "use a name such as Europe/Berlin".into(),
        };
        ConfigError::at("zone", format!("unknown time zone `{typed}`; {advice}"))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const DAY: i64 = 24 * HOUR;

    fn at(time: &str) -> Moment {
        Moment(time.parse::<jiff::Timestamp>().unwrap().as_millisecond())
    }

    fn daily() -> Timing {
        Timing::Every(Span::seconds(86_400))
    }

    fn ended(slot: Moment, ended: Moment) -> Execution {
        Execution { ended: Some(ended), ..Execution::begin("run", "", slot, slot) }
    }

    /// The ticks at which it is executed, after one at `start`. Each takes a second.
    fn executions(timing: &Timing, start: Moment, ticks: impl Iterator<Item = i64>) -> Vec<Moment> {
        let mut last = ended(start, start);
        let takes = |now: &Moment| match timing.call(Some(&last), *now) {
            Some(Call::Fresh { slot }) => (last = ended(slot, Moment(now.0 + 1000)), true).1,
            _ => false,
        };
        ticks.map(|after| Moment(start.0 + after)).filter(takes).collect()
    }

    /// The local times of the executions in the hours after `start`, with a tick every five minutes.
    fn in_berlin(pattern: &str, start: &str, hours: i64) -> Vec<String> {
        let (timing, zone) =
            (Timing::cron(pattern, Some("Europe/Berlin")).unwrap(), find_zone("Europe/Berlin").unwrap());
        let local = |execution: Moment| {
            execution.timestamp().to_zoned_datetime(zone.clone()).strftime("%d %H:%M %z").to_string()
        };
        executions(&timing, at(start), (1..=hours * 12).map(|tick| tick * 5 * MINUTE)).into_iter().map(local).collect()
    }

    #[test]
    fn a_time_that_spring_leaves_out_is_kept_when_the_gap_ends() {
        let daily = in_berlin("30 2 * * *", "2027-03-26T12:00Z", 72);
        assert_eq!(daily, ["27 02:30 +0100", "28 03:00 +0200", "29 02:30 +0200"]);
        let stepped = in_berlin("0 */2 * * *", "2027-03-27T22:30Z", 4);
        assert_eq!(stepped, ["28 00:00 +0100", "28 03:00 +0200", "28 04:00 +0200"]);
    }

    #[test]
    fn a_time_that_autumn_repeats_is_kept_once() {
        let daily = in_berlin("30 2 * * *", "2027-10-29T12:00Z", 72);
        assert_eq!(daily, ["30 02:30 +0200", "31 02:30 +0200", "01 02:30 +0100"]);
        assert_eq!(in_berlin("15,45 2 * * *", "2027-10-30T22:00Z", 6), ["31 02:15 +0200", "31 02:45 +0200"]);
    }

    #[test]
    fn an_execution_caught_up_in_the_repeated_hour_is_not_kept_again() {
        assert_eq!(in_berlin("30 2 * * *", "2027-10-31T01:10Z", 25), ["01 02:30 +0100"]);
    }

    #[test]
    fn an_hourly_cron_keeps_every_real_hour_through_both_changes() {
        for start in ["2027-03-27T22:10Z", "2027-10-30T22:10Z"] {
            assert_eq!(in_berlin("0 * * * *", start, 6).len(), 6, "{start}");
        }
    }

    #[test]
    fn a_year_has_an_execution_a_day_in_any_zone() {
        for zone in ["America/New_York", "America/Santiago", "Australia/Lord_Howe", "Europe/London"] {
            for pattern in ["0 0 * * *", "15 2 * * *", "30 1 * * *"] {
                let (timing, start) = (Timing::cron(pattern, Some(zone)).unwrap(), at("2027-01-01T10:00Z"));
                let next = |last: &Moment| timing.next(Some(&ended(*last, *last)), *last);
                let year =
                    std::iter::successors(next(&start), next).take_while(|execution| execution.0 < start.0 + 365 * DAY);
                assert_eq!(year.count(), 365, "{pattern} in {zone}");
            }
        }
    }

    #[test]
    fn what_has_never_run_is_due_and_months_of_missed_executions_are_one() {
        for timing in [daily(), Timing::cron("0 3 * * *", Some("UTC")).unwrap()] {
            assert_eq!(timing.call(None, Moment(5)), Some(Call::Fresh { slot: Moment(5) }));
            let ticks = (0..60).map(|tick| 100 * DAY + tick * 10 * MINUTE);
            assert_eq!(executions(&timing, at("2027-01-01T10:00Z"), ticks).len(), 1);
        }
    }

    #[test]
    fn an_error_is_retried_three_times_at_growing_distances() {
        let monthly = Timing::Every(Span::seconds(30 * 86_400));
        let failed = |errors| Execution { errors, ..ended(Moment(0), Moment(0)) };
        let waits = [0, 1, 2, 3, 4].map(|errors| monthly.next(Some(&failed(errors)), Moment(1)).unwrap().0 / HOUR);
        assert_eq!(waits, [720, 1, 4, 16, 720]);
        assert_eq!([HOUR - 1, HOUR].map(|now| monthly.call(Some(&failed(1)), Moment(now))), [None, Some(Call::Retry)]);
    }

    #[test]
    fn an_execution_that_outlasts_its_interval_is_not_followed_at_once() {
        let long = ended(Moment(0), Moment(3 * DAY));
        assert_eq!(daily().next(Some(&long), Moment(3 * DAY)), Some(Moment(4 * DAY)));
    }

    #[test]
    fn an_execution_dated_years_ahead_does_not_silence_its_schedule() {
        let ahead = ended(Moment(900 * DAY), Moment(900 * DAY));
        assert!(daily().call(Some(&ahead), Moment(DAY)).is_some());
        assert_eq!(daily().call(Some(&ahead), Moment(900 * DAY - HOUR)), None);
    }

    proptest! {
        #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_daily_tick_that_is_early_or_late_loses_no_day(jitter in prop::collection::vec(-10 * MINUTE..10 * MINUTE, 90)) {
            let ticks = (1..).zip(&jitter).map(|(day, off)| day * DAY + off);
            prop_assert_eq!(executions(&daily(), Moment(0), ticks).len(), 90);
        }

        #[test]
        fn frequent_ticks_neither_hasten_nor_delay_a_schedule(step in 5 * MINUTE..HOUR) {
            let taken = executions(&daily(), Moment(0), (1..).map(|tick| tick * step).take_while(|now| *now < 60 * DAY + HOUR));
            prop_assert_eq!(taken.len(), 60);
        }

        #[test]
        fn no_pattern_panics(pattern in "[-0-9*/,LW#?@a-z é]{0,16}( [0-9*/,-]{1,4}){0,5}") {
            if let Ok(timing) = Timing::cron(&pattern, Some("UTC")) {
                let now = at("2027-01-01T10:00Z");
                prop_assert!(timing.next(Some(&ended(now, now)), now).is_none_or(|next| next > now));
            }
        }
    }
}
