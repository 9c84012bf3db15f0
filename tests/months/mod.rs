//! Months of daily ticks, with real studies whose clock and agent are the test's.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::sync::Arc;

use pipe_engine::agent::{Agent, AgentKind, Call, Failure, Usage};
use pipe_engine::harness::{Harness, Overrides, Registry};
use pipe_engine::progress::Silent;
use pipe_engine::record::{Kind, Record};
use pipe_engine::run::Runner;
use pipe_engine::time::Moment;
use pipe_evolve::scheduler::status::ScheduleStatus;
use pipe_evolve::scheduler::{self, ExecutionStatus, JobResult, Tick, TickContext};
use pipe_evolve::trials::JobEvent;
use pipe_host::cancel::Cancel;
use pipe_host::{Halt, Result};
use serde_json::json;

use crate::rig::Project;

const HOUR: i64 = 3_600_000;
/// The file that names the style which is cheap now. Without it, the provider is down.
const PROVIDER: &str = "provider";

struct World {
    project: Project,
    file: PathBuf,
    registry: Arc<Registry>,
    record: Arc<Record>,
    hour: Cell<i64>,

    /// The day and the trials of each study.
    studies: RefCell<Vec<(i64, usize)>>,
}

impl World {
    fn new() -> Self {
        let project = Project::empty();
        let evolve = json!({
            "tasks": "tasks.jsonl", "objective": "cost", "trials": 12, "confirm": 6, "max_pass_drop": 0.7, "max_cost": 9000, "promote": "auto",
            "settings": {"vars.style": ["a", "b"]},
        });
        let schedules = json!([{"do": "evolve", "every": "14d", "between": ["3d", "40d"], "trials_between": [6, 24]}]);
        project.harness(
            "true",
            json!({
                "agent": {"kind": "priced"},
                "vars": {"style": "a"},
                "stages": {"answer": {"prompt": "{{ question }} in style {{ vars.style }}", "output": "answer.txt"}},
                "blocks": {"gates": {"g2": [{"name": "tests", "run": "test -s answer.txt"}]}},
                "workspace": {"from": "none", "sandbox": "off"},
                "evolve": evolve,
                "schedules": schedules,
            }),
        );
        let (blocks, agents, sections) =
            (pipe_blocks::kinds(), [pipe_agents::kinds(), vec![PRICED]].concat(), pipe_evolve::sections());
        let world = Self {
            file: project.dir.join("harness.yaml"),
            registry: Arc::new(Registry { blocks, agents, sections, ..Registry::default() }),
            record: Arc::new(Record::open(&project.dir).unwrap()),
            hour: Cell::new(0),

            studies: RefCell::default(),
            project,
        };
        world.set_best(Some("a"));
        world.new_tasks();
        world
    }

    fn set_best(&self, style: Option<&str>) {
        let file = self.project.dir.join(PROVIDER);
        style.map_or_else(|| std::fs::remove_file(&file), |style| std::fs::write(&file, style)).unwrap();
    }

    fn new_tasks(&self) {
        let (hour, split) = (self.hour.get(), |number: usize| if number < 6 { "holdout" } else { "search" });
        self.project
            .tasks((0..9).map(|number| json!({"signal": format!("task {hour} {number}"), "split": split(number)})));
    }

    fn tick(&self, hour: i64) -> Option<ExecutionStatus> {
        self.hour.set(hour);
        let tick = Tick { file: &self.file, registry: &self.registry, record: &self.record, context: self, jobs: 1 };
        tick.run().unwrap().unwrap().pop().map(|turn| turn.outcome)
    }

    fn schedule(&self) -> ScheduleStatus {
        let harness = Harness::load(&self.file, &Overrides::default(), &self.registry).unwrap();
        scheduler::HarnessStatus::read(&self.record, &harness, self.now()).unwrap().schedules.remove(0)
    }

    fn days(&self) -> Vec<i64> {
        self.studies.borrow().iter().map(|(day, _)| *day).collect()
    }
}

impl TickContext for World {
    fn now(&self) -> Moment {
        Moment(self.hour.get() * HOUR)
    }

    fn runner(&self) -> Result<Runner> {
        Runner::new(&self.file, self.registry.clone(), self.record.clone(), Arc::new(Silent), Cancel::default())
    }

    fn on_event(&self, _: JobEvent<'_>) {}

    fn on_result(&self, made: &JobResult) {
        let JobResult::Study(study) = made else { panic!("only studies are scheduled") };
        self.studies.borrow_mut().push((self.hour.get() / 24, study.trials));
    }

    fn on_failure(&self, _: &str, halt: &Halt) {
        assert!(!self.project.dir.join(PROVIDER).exists(), "{halt}");
    }
}

/// Answers at a quarter of the cost where the prompt asks for the style that its provider's file names.
struct Priced(PathBuf);

impl Agent for Priced {
    fn call(&self, call: &Call<'_>) -> Result<String, Failure> {
        let best = std::fs::read_to_string(&self.0).map_err(|_| Failure::Hard("the provider is down".into()))?;
        let cost = if call.prompt.contains(&format!("style {best}")) { 1.0 } else { 4.0 };
        call.used(Usage { cost_usd: Some(cost), ..Usage::default() });
        Ok("done".into())
    }
}

const PRICED: AgentKind = AgentKind {
    name: "priced",
    schema: |_| true.into(),
    build: |_, folder| Ok(Arc::new(Priced(folder.join(PROVIDER)))),
};

#[test]
fn where_the_work_drifts_a_14_day_cadence_shortens_and_where_it_then_rests_it_lengthens() {
    let world = World::new();
    for day in 0..150 {
        // For five weeks, whatever was best at a study is no longer so two days later.
        if day < 35 && world.days().last().is_none_or(|last| day == last + 2) {
            world.set_best(Some(["b", "a"][world.days().len() % 2]));
        }
        world.new_tasks();
        world.tick(day * 24);
        if day == 35 {
            let ScheduleStatus { when, retuned, .. } = world.schedule();
            assert_eq!(when, "every 3d", "{:?}", world.days());
            assert!(retuned[0].contains("went stale"), "{retuned:?}");
        }
    }
    assert_eq!((&world.days()[..4], world.schedule().when.as_str()), (&[0, 14, 21, 25][..], "every 40d"));
    assert_eq!(world.record.runs().latest(Kind::Study, 100).unwrap().len(), world.days().len());
}

#[test]
fn where_no_study_finds_anything_they_grow_rarer_and_smaller_within_the_bounds() {
    let world = World::new();
    for day in 0..150 {
        world.new_tasks();
        world.tick(day * 24);
    }
    assert_eq!(*world.studies.borrow(), [(0, 12), (14, 12), (35, 9), (67, 7), (107, 6), (147, 6)]);
    assert!(world.schedule().retuned.iter().all(|reason| reason.contains("found nothing better")));
}

#[test]
fn where_nothing_changes_at_all_no_second_study_is_paid_for_and_the_cadence_lengthens() {
    let world = World::new();
    let turns = Vec::from_iter((0..120).filter_map(|day| Some((day, world.tick(day * 24)?))));
    assert_eq!(
        turns[..3],
        [(0, ExecutionStatus::Done), (14, ExecutionStatus::Skipped), (35, ExecutionStatus::Skipped)]
    );
    assert_eq!((world.days(), world.schedule().when.as_str()), (vec![0], "every 40d"));
}

#[test]
fn a_study_that_an_outage_paused_is_taken_up_again_at_growing_distances() {
    let world = World::new();
    world.set_best(None);
    let tried = Vec::from_iter((0..10).filter(|hour| world.tick(*hour) == Some(ExecutionStatus::Failed)));
    world.set_best(Some("b"));
    let mended = Vec::from_iter((10..48).filter_map(|hour| Some((hour, world.tick(hour)?))));
    assert_eq!((tried, mended), (vec![0, 1, 5], vec![(21, ExecutionStatus::Promoted)]));
    assert_eq!(world.record.jobs().latest("study", 9).unwrap().len(), 1);
}
