//! What the blocks and the outer loop have found, as plain values. The command line fills them in.

use pipe_engine::delivery::Inbox;
use pipe_engine::time::Moment;
use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub inbox: Inbox,
    pub standing: Option<StatusView>,
    /// The commonest first.
    pub causes: Vec<Cause>,
    /// Those in effect, oldest first.
    pub promotions: Vec<Promotion>,
    /// Studies and ablations, newest first.
    pub studies: Vec<Study>,
    /// Newest first.
    pub phoenix: Vec<Phoenix>,
    /// What could not be read, such as a harness file with an error. The rest is shown all the same.
    pub warnings: Vec<String>,
}

/// Where the person stands, and what the schedules will do.
#[derive(Debug, Serialize)]
pub struct StatusView {
    pub level: String,
    /// What that means, and what a person should look at.
    pub notes: Vec<String>,
    pub schedules: Vec<Schedule>,
}

#[derive(Debug, Serialize)]
pub struct Schedule {
    pub what: String,
    pub when: String,
    /// In RFC 3339.
    pub due: Option<String>,
    /// How its last turn ended, and why where that was no success.
    pub last: Option<String>,
    pub reason: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Cause {
    pub title: String,
    /// The runs that met it, newest first.
    pub runs: Vec<String>,
    /// How many of those were verified in the end.
    pub mended: usize,
    pub trend: String,
}

#[derive(Debug, Serialize)]
pub struct Promotion {
    pub generation: usize,
    pub study: String,
    #[serde(serialize_with = "Moment::as_text")]
    pub time: Moment,
    pub approver: String,
    pub changes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Study {
    pub id: String,
    /// `study`, `comparison` or `ablation`.
    pub kind: String,
    #[serde(serialize_with = "Moment::as_text")]
    pub started: Moment,
    /// Its verdict, or the state of one that has none.
    pub verdict: String,
    pub promoted: bool,
    pub objective: Option<String>,
    /// The verdict and what follows from it, in sentences.
    pub notes: Vec<String>,
    /// From the incumbent to the challenger.
    pub changes: Vec<String>,
    pub effects: Vec<Effect>,
    /// The change to the texts, and the edits that were refused, each with the reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<super::Diff>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<[String; 2]>,
    pub holdout: Option<Holdout>,
    /// For each measure: its name, the incumbent's, the challenger's, the change and its interval.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sides: Vec<[String; 5]>,
    /// An ablation's, as the terminal has it. The first row is the header.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub table: Vec<Vec<String>>,
    pub pairs: Vec<Pair>,
    pub cost_usd: Option<f64>,
}

/// The share of the loss that something saves.
#[derive(Debug, Serialize)]
pub struct Effect {
    pub name: String,
    pub gain: f64,
    pub interval: [f64; 2],
    /// Only where it was tested.
    pub verdict: Option<String>,
    /// The runs that prompted an edit.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Holdout {
    pub pairs: usize,
    pub gain: f64,
    pub interval: [f64; 2],
    pub p: f64,
}

#[derive(Debug, Serialize)]
pub struct Pair {
    pub task: Option<String>,
    pub incumbent: Side,
    pub challenger: Side,
}

#[derive(Debug, Serialize)]
pub struct Side {
    pub run: String,
    pub passed: bool,
    /// In the unit of the study's objective.
    pub spent: f64,
}

#[derive(Debug, Serialize)]
pub struct Phoenix {
    pub id: String,
    #[serde(serialize_with = "Moment::as_text")]
    pub started: Moment,
    pub rebuilds: u32,
    pub artifacts: Vec<Rebuilt>,
    /// Its warnings, losses and proposals, as the terminal has them.
    pub details: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Rebuilt {
    pub name: String,
    pub verdict: String,
    pub came_back: u32,
    /// Such as "came back 3 of 3".
    pub tally: String,
}
