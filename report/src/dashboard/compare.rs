//! Runs side by side.

use pipe_engine::record::Record;
use pipe_host::{Error, Result};
use serde::Serialize;

use super::run::Detail;
use super::settings::{self, Settings};

const MOST: usize = 4;

#[derive(Debug, Serialize)]
pub struct Comparison {
    runs: Vec<Detail>,
    /// Each path at which their harnesses differ, with a value for each run.
    settings: Vec<(String, Vec<Option<String>>)>,
}

impl Comparison {
    pub fn read(record: &Record, names: &[String]) -> Result<Self> {
        if !(2..=MOST).contains(&names.len()) {
            return Err(Error::input(format!("tick from 2 to {MOST} runs in the list to compare them")));
        }
        let runs = names.iter().map(|name| record.runs().get(name)).collect::<Result<Vec<_>>>()?;
        let all = runs.iter().map(|run| settings::of(record, run.inputs.harness)).collect::<Result<Vec<Settings>>>()?;
        let values = |path: &str| (path.to_owned(), all.iter().map(|settings| settings.get(path).cloned()).collect());
        Ok(Self {
            runs: runs.iter().map(|run| Detail::read(record, run)).collect::<Result<_>>()?,
            settings: settings::differing(&Vec::from_iter(&all)).into_iter().map(values).collect(),
        })
    }
}
