//! Telling the three kinds of failure apart, by what a CLI says of one.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use pipe_engine::agent::Failure;
use pipe_host::{Error, text};
use regex::{Captures, Regex};

use super::pattern;

const REASON_BYTES: usize = 4000;
/// A time of day is named to the minute, so one that has only just passed does not mean tomorrow.
const MINUTE: Duration = Duration::from_secs(60);

const NO_ROOM: &[&str] = &["context window", "context length", "context_length", "too long", "input token count"];
const NO_LOGIN: &[&str] = &[
    "api key",
    "api-key",
    "api_key",
    "authenticat",
    "unauthorized",
    "permission_denied",
    "not logged in",
    "/login",
    "log in again",
    "sign in again",
    "invalid_grant",
    "auth method",
    "missing environment variable",
];
const NO_MODEL: &[&str] =
    &["model not found", "model_not_found", "modelnotfound", "entity was not found", "is not found for api version"];
const LIMITED: &[&str] = &[
    "rate limit",
    "rate_limit",
    "usage limit",
    "hit your",
    "limit reached",
    "too many requests",
    "quota",
    "exhausted",
];
const OUTAGE: &[&str] = &[
    "overloaded",
    "high demand",
    "capacity",
    "unavailable",
    "internal error",
    "server error",
    "server_error",
    "5xx",
    "stream disconnected",
    "malformed response",
    "connection",
    "unable to connect",
    "cannot connect",
    "error sending request",
    "fetch failed",
    "network",
    "timed out",
    "econn",
    "enotfound",
    "etimedout",
];

/// The kind of a failure, from its HTTP status if that is known, and from its words.
pub fn judge(status: Option<u64>, said: &str) -> Failure {
    judge_with_wait(status, said, None)
}

/// Like [`judge`], with the wait that the provider named beside its message.
pub fn judge_with_wait(status: Option<u64>, said: &str, named: Option<Duration>) -> Failure {
    static STATUS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?i)(?:status|api error|"code"|http)"?:? ?([45][0-9]{2})(?-u:\b)"#));
    let said = if said.trim().is_empty() { "the agent failed, and gave no reason" } else { said.trim() };
    let reason = text::excerpt(said, REASON_BYTES).into_owned();
    let status = status.or_else(|| STATUS.captures(&reason)?[1].parse().ok());
    let lower = reason.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let retry_after = named.or_else(|| named_wait(&reason, Timestamp::now()));
    match status {
        _ if is_lasting(said, retry_after) => Failure::Hard(reason),
        _ if is_too_large(&reason) => Failure::Attempt(reason),
        Some(408 | 409 | 429 | 500..=599) => Failure::Passing { reason, retry_after },
        _ if retry_after.is_some() => Failure::Passing { reason, retry_after },
        Some(401 | 403) => refused(&reason),
        _ if says(NO_ROOM) => Failure::Attempt(reason),
        // Such a message often suggests another key or login.
        _ if says(LIMITED) => Failure::Passing { reason, retry_after },
        _ if says(NO_LOGIN) => refused(&reason),
        Some(402 | 404) => Failure::Hard(reason),
        _ if says(NO_MODEL) => Failure::Hard(reason),
        _ if says(OUTAGE) => Failure::Passing { reason, retry_after },
        _ => Failure::Attempt(reason),
    }
}

/// Whether a refusal is the account's, so that no wait mends it, though it may come as a rate limit.
pub fn is_lasting(said: &str, named: Option<Duration>) -> bool {
    // Gemini names a delay of seconds even for a quota that is nothing, or that is gone for the day.
    static WHATEVER_THE_WAIT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)limit: ?0(?:$|[^0-9.]|\.(?:$|[^0-9]))|(?-i:PerDay|Daily\w)|_per_day|daily quota|credit balance")
    });
    static UNLESS_IT_ENDS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?xi) insufficient[\ _](quota|credit|balance|funds) | billing_error | quota\ exceeded\.\ check\ your\ plan
            | out\ of\ (credit|extra\ usage|usage) | upgrade\ to\ plus | not\ supported\ when\ using\ codex
            | (organization|account|workspace)\ (has\ been|is)\ (disabled|deactivated|suspended|on\ hold)
            | could\ not\ load\ .{0,20}credentials | spend(ing)?\ (cap|limit)",
        )
    });
    WHATEVER_THE_WAIT.is_match(said) || named.is_none() && UNLESS_IT_ENDS.is_match(said)
}

/// Whether one request is more than the account may send in a minute. Only a smaller one can pass.
pub fn is_too_large(said: &str) -> bool {
    said.to_lowercase().contains("request too large")
}

/// What becomes of a failure that would be the attempt's, had the model answered.
pub fn unanswered(reason: String) -> Failure {
    let lower = reason.to_lowercase();
    if is_too_large(&reason) || NO_ROOM.iter().any(|phrase| lower.contains(phrase)) {
        bad_prompt(&reason)
    } else {
        Failure::Hard(reason)
    }
}

/// Ends the run in an error, and lets the other tasks of its batch go on.
pub fn bad_prompt(reason: &str) -> Failure {
    Error::input(format!("the model did not take the prompt: {reason}")).into()
}

fn refused(reason: &str) -> Failure {
    Failure::Hard(format!("{}. Check its key, or run it once by hand and log in", reason.trim_end_matches('.')))
}

pub fn cut_off() -> Failure {
    Failure::Passing { reason: "the provider's reply broke off".into(), retry_after: None }
}

/// What an agent itself keeps retrying is passing, unless it is known to be hard.
pub fn passing(failure: Failure) -> Failure {
    match failure {
        Failure::Attempt(reason) => Failure::Passing { reason, retry_after: None },
        other => other,
    }
}

/// The same failure, with the wait that the provider named beside its message.
pub fn after(failure: Failure, named: Option<Duration>) -> Failure {
    match failure {
        Failure::Passing { reason, retry_after } => Failure::Passing { reason, retry_after: named.or(retry_after) },
        Failure::Attempt(reason) if named.is_some() => Failure::Passing { reason, retry_after: named },
        other => other,
    }
}

pub fn until(time: Timestamp, now: Timestamp) -> Duration {
    Duration::try_from(now.duration_until(time)).unwrap_or_default()
}

/// The wait in a message such as "try again in 2 hours 5 minutes" or "resets 3pm (Europe/Berlin)".
pub fn named_wait(said: &str, now: Timestamp) -> Option<Duration> {
    named_length(said).or_else(|| Some(until(named_time(said, now)?, now)))
}

fn named_length(said: &str) -> Option<Duration> {
    static LEAD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?i)(?:again|retry(?:ing)?|resets?) (?:in|after) |retryDelay\W+"#));
    static PART: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)^(?:[ ,]|and )*([0-9]+(?:\.[0-9]+)?) ?(ms|milli|d|h|m|s)[a-z]*"));
    let (mut rest, mut seconds) = (&said[LEAD.find(said)?.end()..], None);
    while let Some(part) = PART.captures(rest) {
        let unit = match part[2].to_lowercase().as_str() {
            "d" => 86_400.0,
            "h" => 3600.0,
            "m" => 60.0,
            "s" => 1.0,
            _ => 0.001,
        };
        *seconds.get_or_insert(0.0) += part[1].parse::<f64>().ok()? * unit;
        rest = &rest[part[0].len()..];
    }
    Duration::try_from_secs_f64(seconds?).ok()
}

fn named_time(said: &str, now: Timestamp) -> Option<Timestamp> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?ix) (?:again|resets?) \s (?:(?:at|on)\s)?
            (?: (?<month>[a-z]{3})[a-z]* \s (?<day>[0-9]{1,2})[a-z]* ,? \s (?:(?<year>[0-9]{4}),?\s)? (?:at\s)? )?
            (?<hour>[0-9]{1,2}) (?::(?<minute>[0-9]{2}))? \s? (?<half>[ap])m (?: \s \( (?<zone>[a-z0-9/_+-]+) \) )?",
        )
    });
    let found = TIME.captures(said)?;
    let named_zone = found.name("zone").and_then(|zone| TimeZone::get(zone.as_str()).ok());
    let zone = named_zone.unwrap_or_else(TimeZone::system);
    let hour = number::<i8>(&found, "hour")? % 12 + if found["half"].eq_ignore_ascii_case("p") { 12 } else { 0 };
    let time = Time::new(hour, number(&found, "minute").unwrap_or(0), 0, 0).ok()?;
    let dates = dates(&found, now.to_zoned_datetime(zone.clone()).date())?;
    let at = |date: Date| Some(date.to_datetime(time).to_zoned_datetime(zone.clone()).ok()?.timestamp());
    let mut ends = dates.into_iter().flatten().filter_map(|date| at(date)?.checked_add(MINUTE).ok());
    ends.find(|end| *end > now)
}

/// The days that a message may mean, the earlier first.
fn dates(found: &Captures<'_>, today: Date) -> Option<[Option<Date>; 2]> {
    let Some(month) = found.name("month") else { return Some([Some(today), today.tomorrow().ok()]) };
    let months = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let (month, _) = (1..).zip(months).find(|(_, name)| month.as_str().eq_ignore_ascii_case(name))?;
    let years = number(found, "year").map_or([today.year(), today.year() + 1], |year| [year; 2]);
    Some(years.map(|year| Date::new(year, month, number(found, "day")?).ok()))
}

fn number<T: std::str::FromStr>(found: &Captures<'_>, name: &str) -> Option<T> {
    found.name(name)?.as_str().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_is_the_one_that_the_message_names() {
        let now = "2026-12-25T08:00:00Z".parse().unwrap();
        for (said, seconds) in [
            ("Please try again in 1.5s.", Some(1.5)),
            ("Retrying after 250ms...", Some(0.25)),
            ("Your quota will reset after 1h2m3s.", Some(3723.0)),
            ("or try again in 2 days 3 hours and 1 minute", Some(183_660.0)),
            (r#"{"retryDelay": "35s"}"#, Some(35.0)),
            ("You've hit your limit · resets 3pm (Europe/Berlin)", Some(6.0 * 3600.0 + 60.0)),
            ("resets 12:30am (UTC)", Some(16.5 * 3600.0 + 60.0)),
            ("resets 8am (UTC)", Some(60.0)),
            ("resets Jan 1, 8am (UTC)", Some(7.0 * 86_400.0 + 60.0)),
            ("Try again at Dec 26th, 2026 8:00 AM (UTC).", Some(86_460.0)),
            ("try again in a moment", None),
            ("try again in 99999999999999999999999 days", None),
            ("resets Feb 31, 3:99pm", None),
        ] {
            assert_eq!(named_wait(said, now).map(|wait| wait.as_secs_f64()), seconds, "{said}");
        }
        assert!(named_wait("Try again at 3:45 PM.", now).is_some_and(|wait| wait.as_secs() <= 25 * 3600));
    }

    #[test]
    fn words_decide_where_the_status_is_missing_or_misleads() {
        for (status, said, kind) in [
            (Some(400), "API key not valid. Please pass a valid API key.", "Hard"),
            (Some(400), "Credit balance is too low", "Hard"),
            (Some(429), "insufficient_quota", "Hard"),
            (None, "Your workspace is out of credits. Add credits to continue.", "Hard"),
            (None, "To use Codex with your ChatGPT plan, upgrade to Plus", "Hard"),
            (Some(400), "The 'x' model is not supported when using Codex with a ChatGPT account.", "Hard"),
            (Some(429), "You're out of extra usage", "Hard"),
            (Some(429), "You're out of extra usage · resets 3pm (UTC)", "Passing"),
            (None, "You've hit your usage limit. Upgrade to Plus, or try again in 2 days.", "Passing"),
            (Some(400), "This organization has been disabled.", "Hard"),
            (None, "Could not load AWS credentials", "Hard"),
            (Some(429), "Quota exceeded for metric: requests, limit: 0, model: m. Please retry in 3s.", "Hard"),
            (Some(429), "Quota exceeded for metric: requests, limit: 0.5. Please retry in 3s.", "Passing"),
            (None, "You have exhausted your daily quota on this model.", "Hard"),
            (Some(429), "Request too large for m on tokens per min (TPM): Limit 30000", "Attempt"),
            (None, "Not logged in · Please run /login", "Hard"),
            (None, "unexpected status 404 Not Found: no such model", "Hard"),
            (None, "You've hit your usage limit. Use an API key, or try again in 2 hours.", "Passing"),
            (Some(529), "", "Passing"),
            (None, "TypeError: fetch failed", "Passing"),
            (Some(400), "prompt is too long: 250000 tokens", "Attempt"),
            (None, "something new, url: http://127.0.0.1:401/v1", "Attempt"),
        ] {
            assert!(format!("{:?}", judge(status, said)).starts_with(kind), "{said}");
        }
    }
}
