//! The table of runs.

use pipe_host::{Error, Result};
use rusqlite::{Connection, params};
use serde::Serialize;

use super::sweeper::TRIMMED;
use super::{
    Kind, Parent, Record, Report, Status, Step, StoredRun, Topic, fts, json_column, json_text, only, steps, to_json,
    variant_column, variant_name,
};
use crate::time::Moment;

/// By the id of the run that was replaced.
const REPLACEMENTS: Topic<String> = Topic::new("replacement");
/// How many of the latest real runs can be named by their task.
const NAMED_BY_TASK: u32 = 1000;

pub(super) const UNFINISHED: &str =
    "status IN ('running', 'interrupted', 'waiting') AND +kind = 'real' ORDER BY seq DESC";
/// The run or job `?1`, and all the runs below it.
pub(super) const FAMILY: &str =
    "WITH RECURSIVE family (id) AS (SELECT ?1 UNION ALL SELECT runs.id FROM runs, family WHERE parent = family.id)";

#[derive(Clone, Copy)]
pub struct Runs<'a>(pub(super) &'a Record);

impl Runs<'_> {
    /// Records a run as running in this process.
    pub fn start(self, run: &StoredRun) -> Result<()> {
        fts::update_index(self.0, fts::BACKLOG)?;
        let sql = "INSERT INTO runs (id, kind, parent, name, owner, status, started_ms, terms, report)
                   VALUES (?, ?, ?, ?, ?, 'running', ?, ?, ?)";
        let (parent, name) = run.parent.as_ref().map(|parent| (&parent.id, &parent.name)).unzip();
        let (inputs, report) = (to_json(&run.inputs)?, to_json(&run.report)?);
        let values = params![
            run.report.id,
            variant_name(run.kind),
            parent,
            name,
            self.0.owners.own_name()?,
            run.started.0,
            inputs,
            report
        ];
        let replaced = run.report.replaces.as_ref().filter(|_| run.kind == Kind::Real);
        self.0.write(|db| {
            db.prepare_cached(sql)?.execute(values)?;
            replaced.iter().try_for_each(|old| REPLACEMENTS.insert(db, old, run.started, &run.report.id))
        })
    }

    /// Takes over a run that no process has.
    pub fn claim(self, run: &StoredRun) -> Result<()> {
        let owner = self.0.owners.own_name()?;
        let claimed = self.0.write(|db| claim(db, run, owner))?;
        claimed
            .then_some(())
            .ok_or_else(|| Error::input(format!("run {} is running in another process", run.report.id)))
    }

    /// Gives `holder`, which is `run` or a sub-pipe of it, the `decision` that it waits for. With that `run` counts as
    /// interrupted, so that it is resumed though this process may not get to it. False where someone else came first.
    pub fn add_decision(self, run: &StoredRun, holder: &str, decision: &Step) -> Result<bool> {
        let owner = self.0.owners.own_name()?;
        self.0.write(|db| {
            let is_decided = "SELECT 1 FROM steps WHERE run = ? AND key = ?";
            let is_open = !db.prepare_cached(is_decided)?.exists([holder, &decision.key])?;
            if !is_open || !claim(db, run, owner)? {
                return Ok(false);
            }
            db.execute("UPDATE runs SET status = 'interrupted' WHERE id = ?", [&run.report.id])?;
            steps::insert(db, holder, decision)
        })
    }

    /// Stores how a run ended, or where it paused.
    pub fn end(self, run: &StoredRun) -> Result<()> {
        self.0.write(|db| update(db, run))
    }

    /// Stores a change to a run's report, and the entry that accounts for it, as one.
    pub fn amend<T: Serialize>(self, run: &StoredRun, topic: Topic<T>, value: &T) -> Result<()> {
        self.0.write(|db| update(db, run).and_then(|()| topic.insert(db, &run.report.id, Moment::now(), value)))
    }

    /// Ends a run that waits or was interrupted, and its sub-pipes. Any other is left as it is.
    pub(crate) fn give_up(self, mut run: StoredRun, reason: &str) -> Result<StoredRun> {
        if matches!(run.report.status, Status::Waiting | Status::Interrupted) {
            self.claim(&run)?;
            run.report.status = Status::Stopped;
            run.report.reason = Some(reason.into());
            run.ended = Some(Moment::now());
            self.end(&run)?;
            self.children(&run.report.id)?.into_iter().try_for_each(|child| self.give_up(child, reason).map(drop))?;
        }
        Ok(run)
    }

    /// Deletes runs, with their sub-pipes and steps. Only a worker's scratch record ever loses a run.
    pub(crate) fn delete(self, ids: &[String]) -> Result<()> {
        self.0.write(|db| {
            ids.iter().try_for_each(|id| {
                db.execute(&format!("{FAMILY} DELETE FROM steps WHERE run IN family"), [id])?;
                db.execute(&format!("{FAMILY} DELETE FROM runs WHERE id IN family"), [id]).map(drop)
            })
        })
    }

    /// The run that an id, a prefix of one or `last` names.
    pub fn get(self, name: &str) -> Result<StoredRun> {
        self.find(name)?.ok_or_else(|| match name {
            "last" => Error::input("nothing has run here yet: start with `pipe run SIGNAL`"),
            _ => Error::input(format!("there is no run `{name}` here: `pipe runs` lists them")),
        })
    }

    /// The same for a name that a person has typed, which may also be a task's id: then its latest real run.
    pub fn named(self, name: &str) -> Result<StoredRun> {
        let is_an_id = name == "last" || self.seq(name)?.is_some();
        let condition = "seq IN (SELECT seq FROM runs WHERE kind = 'real' ORDER BY seq DESC LIMIT ?)
                         AND report ->> 'task' = ? ORDER BY seq DESC LIMIT 1";
        let of_task = if is_an_id { None } else { self.select(condition, (NAMED_BY_TASK, name))?.pop() };
        of_task.map_or_else(|| self.get(name), Ok)
    }

    /// The real runs of the tasks with these ids, newest first.
    pub fn of_tasks(self, ids: &[&str]) -> Result<Vec<StoredRun>> {
        let condition = "kind = 'real' AND report ->> 'task' IN (SELECT value FROM json_each(?)) ORDER BY seq DESC";
        self.select(condition, [to_json(&ids)?])
    }

    /// The id of the run that has gone on from this one.
    pub fn replacement_of(self, id: &str) -> Result<Option<String>> {
        self.0.entries(REPLACEMENTS).get(id)
    }

    pub fn find(self, name: &str) -> Result<Option<StoredRun>> {
        match name {
            "" => Ok(None),
            "last" => Ok(self.latest(Kind::Real, 1)?.pop()),
            _ => only("run", name, self.starting_with(name, 2)?),
        }
    }

    /// Those whose id starts with `prefix`.
    pub fn starting_with(self, prefix: &str, limit: u32) -> Result<Vec<StoredRun>> {
        self.select("id >= ?1 AND id < ?1 || 'g' LIMIT ?2", (prefix.to_lowercase(), limit))
    }

    /// Newest first.
    pub fn latest(self, kind: Kind, limit: u32) -> Result<Vec<StoredRun>> {
        self.select("kind = ? ORDER BY seq DESC LIMIT ?", params![variant_name(kind), limit])
    }

    /// The latest real runs that started before `time`, newest first.
    pub fn before(self, time: Moment, limit: u32) -> Result<Vec<StoredRun>> {
        // By bisection, since any number of runs may have come after them.
        let mut high: i64 =
            self.0.read(|db| db.query_row("SELECT coalesce(max(seq), 0) FROM runs", [], |row| row.get(0)))?;
        let mut low = 0;
        while low < high {
            let middle = (low + high + 1) / 2;
            let sql = "SELECT started_ms FROM runs WHERE kind = 'real' AND seq <= ? ORDER BY seq DESC LIMIT 1";
            let started = self.0.rows(sql, [middle], |row| row.get(0).map(Moment))?.pop();
            if started.is_none_or(|started| started < time) { low = middle } else { high = middle - 1 }
        }
        self.select("kind = 'real' AND seq <= ? ORDER BY seq DESC LIMIT ?", (low, limit))
    }

    /// The runs that a job or a run started, oldest first.
    pub fn children(self, parent: &str) -> Result<Vec<StoredRun>> {
        self.first_children(parent, u32::MAX)
    }

    pub fn first_children(self, parent: &str, limit: u32) -> Result<Vec<StoredRun>> {
        self.select("parent = ? ORDER BY seq LIMIT ?", (parent, limit))
    }

    pub fn child(self, parent: &Parent) -> Result<Option<StoredRun>> {
        Ok(self.select("parent = ? AND name = ?", [&parent.id, &parent.name])?.pop())
    }

    /// The run that a sub-pipe is a part of. Any other run is its own.
    pub fn root_of(self, run: StoredRun) -> Result<StoredRun> {
        match &run.parent {
            Some(parent) if run.kind == Kind::Child => self.root_of(self.get(&parent.id)?),
            _ => Ok(run),
        }
    }

    /// The real runs that are running, interrupted or waiting, newest first.
    pub fn unfinished(self, limit: u32) -> Result<Vec<StoredRun>> {
        self.select(&format!("{UNFINISHED} LIMIT ?"), [limit])
    }

    /// The ids of all verified real runs, oldest first.
    pub fn verified_ids(self) -> Result<Vec<String>> {
        self.0
            .rows("SELECT id FROM runs WHERE kind = 'real' AND status = 'verified' ORDER BY seq", [], |row| row.get(0))
    }

    /// Every run, oldest first, read one at a time.
    pub(crate) fn all(self) -> Result<impl Iterator<Item = Result<StoredRun>>> {
        let all = self.0.rows("SELECT seq FROM runs ORDER BY seq", [], |row| row.get(0))?;
        Ok(all.into_iter().filter_map(move |seq| self.at(seq).transpose()))
    }

    /// A run's position among all runs.
    pub fn seq(self, id: &str) -> Result<Option<i64>> {
        Ok(self.0.rows("SELECT seq FROM runs WHERE id = ?", [id], |row| row.get(0))?.pop())
    }

    /// The positions of the latest real runs that come after `seq`, newest first.
    pub(crate) fn seqs_after(self, seq: i64, limit: u32) -> Result<Vec<i64>> {
        let sql = "SELECT seq FROM runs WHERE kind = 'real' AND seq > ? ORDER BY seq DESC LIMIT ?";
        self.0.rows(sql, (seq, limit), |row| row.get(0))
    }

    pub(crate) fn at(self, seq: i64) -> Result<Option<StoredRun>> {
        Ok(self.select("seq = ?", [seq])?.pop())
    }

    /// When `pipe gc` trimmed the run, if it has.
    pub fn trimmed(self, run: &str) -> Result<Option<Moment>> {
        Ok(self.0.entries(TRIMMED).latest(run)?.map(|entry| entry.at))
    }

    /// For what cannot be done with a trimmed run.
    pub fn require_whole(self, run: &str) -> Result<()> {
        self.trimmed(run)?.map_or(Ok(()), |at| {
            let lost = "its prompts, tool calls and starting files are gone; `show`, `diff` and `apply` still work";
            Err(Error::input(format!("`pipe gc` trimmed run {run} on {}: {lost}", at.local())))
        })
    }

    /// `condition` never holds a user's text.
    pub(super) fn select(self, condition: &str, values: impl rusqlite::Params) -> Result<Vec<StoredRun>> {
        let mut runs = self.0.rows(&format!("SELECT * FROM runs WHERE {condition}"), values, |row| {
            let (parent, name): (Option<String>, Option<String>) = (row.get("parent")?, row.get("name")?);
            Ok(StoredRun {
                kind: variant_column(row, "kind")?,
                parent: parent.zip(name).map(|(id, name)| Parent { id, name }),
                started: Moment(row.get("started_ms")?),
                ended: row.get::<_, Option<i64>>("ended_ms")?.map(Moment),
                inputs: json_column(row, "terms")?,
                artifact: json_column(row, "artifact")?,
                report: Report { status: variant_column(row, "status")?, ..json_column(row, "report")? },
                owner: row.get("owner")?,
            })
        })?;
        for run in runs.iter_mut().filter(|run| run.report.status == Status::Running) {
            let totals = self.0.steps().totals(&run.report.id)?;
            (run.report.attempts, run.report.usage, run.report.reason) = (totals.attempts, totals.usage, None);
            if !self.0.owners.is_alive(&run.owner) {
                run.report.status = Status::Interrupted;
            }
        }
        Ok(runs)
    }
}

/// False unless the run is still as it was read, and no process has it.
fn claim(db: &Connection, run: &StoredRun, owner: &str) -> rusqlite::Result<bool> {
    let sql = "UPDATE runs SET owner = ?1, status = 'running'
               WHERE id = ?2 AND owner = ?3 AND (status = ?4 OR (status = 'running' AND ?4 = 'interrupted'))";
    let Report { id, status, .. } = &run.report;
    if *status == Status::Running
        || db.prepare_cached(sql)?.execute([owner, id, &run.owner, &variant_name(status)])? == 0
    {
        return Ok(false);
    }
    db.prepare_cached("DELETE FROM stops WHERE id = ?")?.execute([id]).map(|_| true)
}

fn update(db: &Connection, run: &StoredRun) -> rusqlite::Result<()> {
    let sql = "UPDATE runs SET status = ?, ended_ms = ?, artifact = ?, report = ? WHERE id = ?";
    let (ended, artifact, report) =
        (run.ended.map(|ended| ended.0), json_text(&run.artifact)?, json_text(&run.report)?);
    db.prepare_cached(sql)?
        .execute(params![variant_name(run.report.status), ended, artifact, report, run.report.id])
        .map(drop)
}
