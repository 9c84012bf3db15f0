//! The harness's `schedules` and `notify`.

use std::fmt::Display;

use pipe_engine::delivery::Delivery;
use pipe_engine::harness::{ConfigError, Harness, Section, settings};
use pipe_engine::tasks;
use pipe_engine::time::Span;
use pipe_host::Result;
use pipe_host::files::Hash;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::calendar::Timing;
use crate::settings::MOST_RUNS;

pub const SCHEDULES: Section = Section {
    key: "schedules",
    schema: Vec::<Written>::json_schema,
    validate: |list| read(list).map(drop),
    commands: |list| list.as_array().into_iter().flatten().filter_map(|it| it["tasks_from"].as_str()).collect(),
};
pub const NOTIFY: Section = Section {
    key: "notify",
    commands: |line| Vec::from_iter(line.as_str()),
    schema: |_| {
        schemars::json_schema!({
            "type": ["string", "null"],
            "description": "A command that gets the JSON line of a scheduled job that is ready, fails, waits or promotes.",
        })
    },
    validate: |line| match line {
        Value::Null | Value::String(_) => Ok(()),
        _ => Err(ConfigError::at("", "expected one command as text, such as ./tell-me.sh")),
    },
};

/// Something that `pipe tick` does from time to time. It has `every` or `cron`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Schedule")]
struct Written {
    #[serde(rename = "do")]
    what: JobSpec,
    every: Option<Span>,
    /// Minute, hour, day of the month, month and day of the week.
    cron: Option<String>,
    /// The time zone of `cron`, such as Europe/Berlin. The default is the machine's.
    zone: Option<String>,
    /// For `evolve`: the bounds within which the loop may retune `every`.
    between: Option<Vec<Span>>,
    /// For `evolve`: the bounds within which the loop may retune `evolve.trials`.
    trials_between: Option<Vec<u32>>,
    /// For `run`.
    signal: Option<String>,
    /// For `run`, in place of `signal`: a command that prints tasks. It runs as you, outside the sandbox.
    tasks_from: Option<String>,
    /// For `run`: applies a verified artifact.
    apply: Option<bool>,
    /// For `run`: puts each verified artifact on a branch.
    branch: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum JobSpec {
    Evolve,
    Phoenix,
    Run,
}

/// How far the loop may retune a schedule of studies. `None`: not at all.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Bounds {
    pub every: Option<[Span; 2]>,
    pub trials: Option<[u32; 2]>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum JobKind {
    Evolve(Bounds),
    Phoenix,
    Run {
        signal: String,
        then: Afterwards,
    },
    Queue {
        command: String,
        then: Afterwards,
    },
    /// Ordered by the loop, never written in a harness.
    Retest {
        study: String,
        why: String,
    },
}

/// What becomes of a verified artifact.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Afterwards {
    pub apply: bool,
    pub delivery: Option<Delivery>,
}

#[derive(Debug, Clone)]
pub struct Schedule {
    pub(super) job_kind: JobKind,
    pub(super) timing: Timing,
}

impl JobKind {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Evolve(_) => "evolve",
            Self::Phoenix => "phoenix",
            Self::Run { .. } | Self::Queue { .. } => "run",
            Self::Retest { .. } => "retest",
        }
    }

    /// What tells it from other chores of its kind.
    pub fn subject(&self) -> Option<&str> {
        match self {
            Self::Run { signal: subject, .. }
            | Self::Queue { command: subject, .. }
            | Self::Retest { study: subject, .. } => Some(subject.trim()),
            Self::Evolve(_) | Self::Phoenix => None,
        }
    }

    /// Names it in the record, wherever it stands in the list. The harness files of one folder share a record.
    pub fn key(&self, harness: &Harness) -> String {
        let file = harness.file.file_name().unwrap_or_default().to_string_lossy();
        format!("{} {}", self.word(), Hash::of_json(&(file, self.subject())).short())
    }
}

impl Schedule {
    /// In the order in which they are written.
    pub fn all(harness: &Harness) -> Result<Vec<Self>> {
        let written = harness.section(SCHEDULES.key).unwrap_or(&Value::Null);
        read(written).map_err(|error| harness.locate(&error.under(SCHEDULES.key)))
    }

    /// Whether the two differ in their timing at most.
    pub(super) fn is_akin(&self, other: &Self) -> bool {
        (self.job_kind.word(), self.job_kind.subject()) == (other.job_kind.word(), other.job_kind.subject())
    }
}

fn read(list: &Value) -> Result<Vec<Schedule>, ConfigError> {
    let mut all: Vec<Schedule> = Vec::new();
    for (place, written) in settings::read::<Vec<Written>>(list)?.iter().enumerate() {
        let both = written.timing().and_then(|timing| Ok(Schedule { job_kind: written.job_kind()?, timing }));
        let schedule = both.map_err(|error| error.under(place))?;
        if all.iter().any(|known| known.is_akin(&schedule) && known.timing.to_string() == schedule.timing.to_string()) {
            return Err(
                ConfigError::at("", "an earlier schedule does the same at the same times: remove one").under(place)
            );
        }
        all.push(schedule);
    }
    Ok(all)
}

impl Written {
    fn timing(&self) -> Result<Timing, ConfigError> {
        match (self.every, &self.cron) {
            (Some(_), Some(_)) => Err(ConfigError::at("cron", "a schedule has `every` or `cron`, not both")),
            (None, None) => Err(ConfigError::at("", "say when, with `every: 7d` or `cron: \"0 3 * * *\"`")),
            (Some(_), None) if self.zone.is_some() => {
                Err(ConfigError::at("zone", "`zone` goes with `cron`; `every` counts elapsed time, wherever you are"))
            }
            (Some(every), None) => Ok(Timing::Every(every)),
            (None, Some(_)) if self.between.is_some() => {
                Err(ConfigError::at("between", "`between` bounds `every`; the times of a `cron` are never retuned"))
            }
            (None, Some(cron)) => Timing::cron(cron, self.zone.as_deref()),
        }
    }

    fn job_kind(&self) -> Result<JobKind, ConfigError> {
        let particular = [
            ("between", self.between.is_some(), JobSpec::Evolve, "evolve"),
            ("trials_between", self.trials_between.is_some(), JobSpec::Evolve, "evolve"),
            ("signal", self.signal.is_some(), JobSpec::Run, "run"),
            ("tasks_from", self.tasks_from.is_some(), JobSpec::Run, "run"),
            ("apply", self.apply.is_some(), JobSpec::Run, "run"),
            ("branch", self.branch.is_some(), JobSpec::Run, "run"),
        ];
        if let Some((key, .., word)) = particular.iter().find(|(_, given, what, _)| *given && *what != self.what) {
            return Err(ConfigError::at(key, format!("`{key}` goes only with `do: {word}`")));
        }
        match self.what {
            JobSpec::Evolve => self.bounds().map(JobKind::Evolve),
            JobSpec::Phoenix => Ok(JobKind::Phoenix),
            JobSpec::Run => self.run(),
        }
    }

    fn run(&self) -> Result<JobKind, ConfigError> {
        let then = Afterwards {
            apply: self.apply == Some(true),
            delivery: (self.branch == Some(true)).then(Delivery::default),
        };
        match (&self.signal, &self.tasks_from) {
            _ if then.apply && then.delivery.is_some() => Err(ConfigError::at("branch", "choose `apply` or `branch`")),
            (Some(signal), None) => {
                tasks::check_signal(signal).map_err(|error| ConfigError::at("signal", error.to_string()))?;
                Ok(JobKind::Run { signal: signal.clone(), then })
            }
            (None, Some(command)) if !command.trim().is_empty() => {
                Ok(JobKind::Queue { command: command.clone(), then })
            }
            _ => Err(ConfigError::at(
                "",
                "`do: run` needs a `signal` that says what is to be done, or else `tasks_from`",
            )),
        }
    }

    fn bounds(&self) -> Result<Bounds, ConfigError> {
        let every = range("between", self.between.as_deref(), "[2d, 30d]")?;
        let trials = range("trials_between", self.trials_between.as_deref(), "[50, 400]")?;
        if let Some(([least, most], written)) = every.zip(self.every)
            && !(least..=most).contains(&written)
        {
            return Err(ConfigError::at(
                "between",
                format!("`every` is {written}, which is not from {least} to {most}"),
            ));
        }
        if trials.is_some_and(|[least, most]| least == 0 || most > MOST_RUNS) {
            return Err(ConfigError::at("trials_between", format!("expected bounds from 1 to {MOST_RUNS} trials")));
        }
        Ok(Bounds { every, trials })
    }
}

fn range<T: Copy + Ord + Display>(key: &str, ends: Option<&[T]>, example: &str) -> Result<Option<[T; 2]>, ConfigError> {
    match ends {
        None => Ok(None),
        Some(&[least, most]) if least <= most => Ok(Some([least, most])),
        Some(&[first, second]) => {
            Err(ConfigError::at(key, format!("the lower bound comes first: [{second}, {first}]")))
        }
        Some(_) => Err(ConfigError::at(key, format!("expected a lower and an upper bound, such as {example}"))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_mistake_is_reported_at_its_key() {
        let slips = [
            (json!({"do": "evolve"}), "0"),
            (json!({"do": "sleep", "every": "1d"}), "0.do"),
            (json!({"do": "evolve", "every": "soon"}), "0.every"),
            (json!({"do": "evolve", "every": "1d", "cron": "0 3 * * *"}), "0.cron"),
            (json!({"do": "evolve", "every": "1d", "zone": "UTC"}), "0.zone"),
            (json!({"do": "evolve", "cron": "0 25 * * *"}), "0.cron"),
            (json!({"do": "evolve", "cron": "0 3 31 2 *"}), "0.cron"),
            (json!({"do": "evolve", "cron": "0 3 * * *", "zone": "Mars/Olympus"}), "0.zone"),
            (json!({"do": "evolve", "cron": "0 3 * * *", "between": ["1d", "2d"]}), "0.between"),
            (json!({"do": "evolve", "every": "7d", "between": ["30d", "2d"]}), "0.between"),
            (json!({"do": "evolve", "every": "1d", "between": ["2d", "30d"]}), "0.between"),
            (json!({"do": "evolve", "every": "7d", "between": ["2d"]}), "0.between"),
            (json!({"do": "evolve", "every": "7d", "trials_between": [0, 9]}), "0.trials_between"),
            (json!({"do": "phoenix", "every": "7d", "apply": true}), "0.apply"),
            (json!({"do": "run", "every": "7d"}), "0"),
            (json!({"do": "run", "every": "7d", "signal": " "}), "0.signal"),
        ];
        for (written, key) in slips {
            assert_eq!(read(&json!([written])).unwrap_err().path.join("."), key, "{written}");
        }
        let twice = json!([{"do": "evolve", "every": "1d"}, {"do": "Evolve", "every": "24h"}]);
        assert_eq!(read(&twice).unwrap_err().path, ["1"]);
    }
}
