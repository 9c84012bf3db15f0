//! Running the pipes: each on a thread of its own, as soon as all that it needs has ended.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc;

use pipe_engine::block::{Section, SubPipeResult};
use pipe_engine::record::Status;
use pipe_engine::run::{Outcome, RunContext, SubPipe};
use pipe_engine::time::Spent;
use pipe_host::cancel::Cancel;
use pipe_host::files::{Patch, RelPath, Tree};
use pipe_host::{Error, Halt, OrRefused, Refusable, Result, text};
use serde_json::{Value, json};

use super::changes;
use super::graph::Pipe;

/// The most of one pipe's output that another prompt gets unasked.
const OUTPUT_BYTES: usize = 64_000;
const NOT_NEEDED: &str = "no longer needed, as another pipe failed";

/// What a pipe has left for those after it. One that is off or has failed leaves nothing.
#[derive(Default)]
struct Ended {
    /// `None`: it is off.
    status: Option<Status>,
    output: String,
    /// Its own changes, in the parent's workspace.
    patch: Patch,
    /// When it ended, along the longest chain that leads to it.
    at: Spent,
}

struct Flow<'a> {
    pipes: &'a [Pipe],
    context: &'a RunContext<'a>,
    question: &'a str,
    cancel: &'a Cancel,
    /// What the run had used before the first pipe.
    began: Spent,
    started: BTreeSet<usize>,
    ended: BTreeMap<usize, Ended>,
    discarded: Vec<String>,
    /// Why the run is rejected.
    failure: Option<String>,
    halts: Vec<Halt>,
}

/// The result's `reply` is that of the last pipe that gave one.
pub fn run(pipes: &[Pipe], context: &RunContext<'_>, question: &str) -> Result<SubPipeResult, Halt> {
    let (cancel, (sender, results)) = (context.token(), mpsc::channel());
    let (started, ended, discarded, failure, halts) = Default::default();
    let began = context.elapsed();
    let mut flow = Flow { pipes, context, question, cancel: &cancel, began, started, ended, discarded, failure, halts };
    std::thread::scope(|threads| {
        let mut running = 0;
        loop {
            while let Some((place, pipe)) = flow.next() {
                let (sender, span) = (sender.clone(), tracing::Span::current());
                let work = move || span.in_scope(|| pipe.run(context));
                threads.spawn(move || drop(sender.send((place, panic::catch_unwind(AssertUnwindSafe(work))))));
                running += 1;
            }
            let Some(Ok((place, result))) = (running > 0).then(|| results.recv()) else { break };
            running -= 1;
            match result.unwrap_or_else(|panic| panic::resume_unwind(panic)) {
                Ok(outcome) => flow.take(place, outcome),
                Err(halt) => flow.halts.push(halt),
            }
        }
    });
    flow.conclude()
}

impl<'a> Flow<'a> {
    /// A pipe that can start now. One that waits for a person holds up only those that need it.
    fn next(&mut self) -> Option<(usize, SubPipe<'a>)> {
        while self.failure.is_none() && self.halts.iter().all(|halt| matches!(halt, Halt::Waiting(_))) {
            let is_ready = |(place, pipe): &(usize, &Pipe)| {
                !self.started.contains(place) && pipe.upstream.iter().all(|need| self.ended.contains_key(need))
            };
            let (place, pipe) = self.pipes.iter().enumerate().find(is_ready)?;
            self.started.insert(place);
            if !pipe.settings.enabled {
                self.ended.insert(place, Ended::default());
                continue;
            }
            match self.sub_pipe(pipe) {
                Ok(sub_pipe) => return Some((place, sub_pipe)),
                Err(OrRefused::Refused(conflict)) => self.fail(conflict),
                Err(OrRefused::Failed(error)) => self.halts.push(error.into()),
            }
        }
        None
    }

    fn sub_pipe(&self, pipe: &'a Pipe) -> Result<SubPipe<'a>, OrRefused<String>> {
        let signal = self.signal(pipe).map_err(|error| Error::input(format!("pipe {}: {error}", pipe.name)))?;
        let after = self.began + self.time_of(&pipe.upstream);
        let files = self.files_after(&pipe.upstream)?;
        Ok(SubPipe { name: &pipe.name, harness: &pipe.harness, signal, files, after, cancel: self.cancel })
    }

    fn among(&self, places: &BTreeSet<usize>) -> impl Iterator<Item = (&'a Pipe, &Ended)> {
        let ended = self.ended.iter().filter(|(place, _)| places.contains(place));
        ended.filter_map(|(place, ended)| Some((self.pipes.get(*place)?, ended)))
    }

    fn signal(&self, pipe: &Pipe) -> Result<String> {
        let Some(template) = &pipe.signal else {
            let needs = self.among(&pipe.upstream).filter(|(need, _)| pipe.settings.needs.contains(&need.name));
            let sections = needs.filter_map(|(need, ended)| section(need, ended));
            let told: String = sections.map(|section| format!("\n\n# {}\n\n{}", section.title, section.text)).collect();
            return Ok(format!("{}{told}", self.question));
        };
        let fields = |(need, ended): (&Pipe, &Ended)| {
            let status = ended.status.map_or("off".into(), |status| status.to_string());
            (need.name.clone(), json!({"output": ended.output, "status": status, "changed": ended.patch.paths()}))
        };
        let mut variables = self.context.template_context(self.question, 1);
        variables["pipes"] = Value::from_iter(self.among(&pipe.upstream).map(fields));
        let signal = template.render(&variables)?;
        // As when it is only the output of a pipe that is off.
        Ok(if signal.trim().is_empty() { self.question.to_owned() } else { signal })
    }

    /// The starting files with the changes of all these pipes, or how those conflict.
    fn files_after(&self, places: &BTreeSet<usize>) -> Result<Tree, OrRefused<String>> {
        let mut files = self.context.start().clone();
        for (count, (pipe, ended)) in self.among(places).enumerate().filter(|(_, (_, ended))| !ended.patch.is_empty()) {
            files = changes::replay(&files, &ended.patch, self.context.record()).on_refusal(|paths| {
                let unseen = places.iter().take(count).filter(|place| !pipe.upstream.contains(place));
                Err(OrRefused::Refused(self.conflict(pipe, &unseen.copied().collect(), &paths)))
            })?;
        }
        Ok(files)
    }

    /// `unseen` are the pipes before `pipe` whose changes it did not start from.
    fn conflict(&self, pipe: &Pipe, unseen: &BTreeSet<usize>, paths: &[String]) -> String {
        let has_one = |other: &Ended| paths.iter().any(|path| other.patch.0.contains_key(path.as_str()));
        let rivals = self.among(unseen).filter(|(_, other)| has_one(other));
        let rivals: Vec<String> = rivals.map(|(rival, _)| format!("pipe {}", rival.name)).collect();
        let rivals = if rivals.is_empty() { "the files of this run".into() } else { rivals.join(" and ") };
        let paths = text::headline(&paths.join(", "), 1000);
        format!("pipe {} conflicts with {rivals} in {paths}, so nothing was merged", pipe.name)
    }

    fn time_of(&self, places: &BTreeSet<usize>) -> Spent {
        let ends = self.among(places).map(|(_, ended)| ended.at);
        ends.max_by(|left, right| left.work_s.total_cmp(&right.work_s)).unwrap_or_default()
    }

    fn take(&mut self, place: usize, Outcome { report, patch, .. }: Outcome) {
        let Some(pipe) = self.pipes.get(place) else { return };
        let at = self.time_of(&pipe.upstream) + Spent { work_s: report.work_s(), wait_s: report.wait_s.unwrap_or(0.0) };
        let mut ended = Ended { status: Some(report.status), at, ..Ended::default() };
        let reason = format!("pipe {} was {}: {}", pipe.name, report.status, report.reason.unwrap_or_default());
        match report.status {
            Status::Verified | Status::Unverified => {
                ended.output = report.output.unwrap_or_default().trim().to_owned();
                if pipe.settings.changes {
                    ended.patch = self.in_own_workspace(pipe, patch);
                    self.discarded.extend(report.discarded);
                }
            }
            Status::Rejected if !pipe.settings.optional => self.fail(reason),
            Status::Stopped if !pipe.settings.optional => {
                self.cancel.end(Halt::Stopped(NOT_NEEDED.into()));
                self.halts.push(Halt::Stopped(reason));
            }
            _ => {}
        }
        self.ended.insert(place, ended);
    }

    /// A pipe that starts empty adds its files at the root, and one that works in another folder changes that folder.
    fn in_own_workspace(&self, pipe: &Pipe, patch: Patch) -> Patch {
        let Some(folder) = pipe.harness.from_dir() else { return patch };
        let place = |path: &RelPath| {
            let place = self.context.harness().in_workspace(&folder.join(path.as_str()));
            if place.is_none() {
                self.context
                    .warn(&format!("the changes of pipe {} outside this run's workspace are dropped", pipe.name));
            }
            place
        };
        Patch(patch.0.iter().filter_map(|(path, change)| Some((place(path)?, *change))).collect())
    }

    fn fail(&mut self, reason: String) {
        self.cancel.end(Halt::Stopped(NOT_NEEDED.into()));
        self.failure.get_or_insert(reason);
    }

    fn conclude(mut self) -> Result<SubPipeResult, Halt> {
        let urgency = |halt: &&Halt| match halt {
            Halt::Stopped(_) => 0,
            Halt::Interrupted => 1,
            Halt::Error(_) => 2,
            Halt::Waiting(_) => 3,
        };
        let halt = self.halts.iter().min_by_key(urgency).filter(|_| self.failure.is_none());
        if self.failure.is_some() || matches!(halt, Some(Halt::Stopped(_))) {
            SubPipe::give_up_all(self.context, NOT_NEEDED)?;
        }
        if let Some(halt) = halt {
            return Err(halt.clone());
        }
        let all = self.ended.keys().copied().collect();
        let mut result = SubPipeResult {
            spent: self.time_of(&all),
            discarded: std::mem::take(&mut self.discarded),
            ..SubPipeResult::default()
        };
        match self.failure.take().map_or_else(|| self.files_after(&all), |failure| Err(OrRefused::Refused(failure))) {
            Ok(files) => result.patch = self.context.start().diff(&files),
            Err(OrRefused::Refused(failure)) => result.failure = Some(failure),
            Err(OrRefused::Failed(error)) => return Err(error.into()),
        }
        let shown = || self.among(&all).filter(|(pipe, _)| pipe.settings.brief);
        result.sections = shown().filter_map(|(pipe, ended)| section(pipe, ended)).collect();
        let replies = shown().map(|(_, ended)| &ended.output).filter(|output| !output.is_empty());
        result.reply = Some(replies.last().cloned().unwrap_or_default());
        Ok(result)
    }
}

fn section(pipe: &Pipe, ended: &Ended) -> Option<Section> {
    let mut told = text::excerpt(&ended.output, OUTPUT_BYTES).into_owned();
    if !ended.patch.is_empty() {
        told +=
            &format!("\n\nIts changes are in the workspace: {}", text::headline(&ended.patch.paths().join(", "), 2000));
    }
    (!told.is_empty()).then(|| Section::new(format!("From the pipe `{}`", pipe.name), told.trim_start()))
}
