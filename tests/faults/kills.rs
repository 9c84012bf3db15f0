//! SIGKILL at seeded moments, each followed by `pipe resume`.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::rig::{FIX, Project, until};
use crate::scenes::{self, Scene, Script};
use crate::state::Wreck;
use crate::tracer;

/// How often each command is killed.
const SHARES: [(Script, usize); 13] = [
    (scenes::RUN, 30),
    (scenes::PIPES, 15),
    (scenes::RACE, 8),
    (scenes::BATCH, 15),
    (scenes::WIDE_BATCH, 18),
    (scenes::APPLIED_BATCH, 12),
    (scenes::STUDY, 24),
    (scenes::ABLATE, 6),
    (scenes::APPLY, 28),
    (scenes::PROMOTE, 20),
    (scenes::ROLLBACK, 8),
    (scenes::APPROVE, 10),
    (scenes::REJECT, 6),
];

#[derive(Debug, Default)]
struct Tally {
    /// Kills that ended the command before it could exit.
    landed: usize,
    /// Of those, the ones that cut off an agent's or a gate's step.
    in_a_call: usize,
    /// Further kills, of the `resume` that followed.
    in_resume: usize,
}

/// Kills the command at `moment`, and its `resume` at `again` if that lasts so long. False if the command exits first.
fn kill_and_resume(scene: &Scene, moment: usize, again: Option<usize>, tally: &mut Tally) -> bool {
    println!("killing pipe {:?} at moment {moment} of {}, and resume at {again:?}", scene.command, scene.moments);
    let project = &scene.project;
    scene.reset();
    if tracer::run(project, scene.command, moment, tracer::kill).ran.code != -1 {
        return false;
    }
    let mut wrecks = vec![Wreck::of(project, None)];
    tally.landed += 1;
    tally.in_a_call += usize::from(wrecks[0].cut_a_call);
    if again.is_some_and(|again| tracer::run(project, &["resume"], again, tracer::kill).ran.code == -1) {
        wrecks.push(Wreck::of(project, wrecks.last()));
        tally.in_resume += 1;
    }
    scene.must_recover(&["resume"], &wrecks);
    true
}

/// One kill in each of a command's equal stretches, so that chance leaves out no part of it.
fn kill_each(shares: &[(Script, usize)], seed: u64) -> Tally {
    let (mut random, mut tally) = (ChaCha8Rng::seed_from_u64(seed), Tally::default());
    for (script, kills) in shares {
        let scene = script.rehearse();
        for stretch in 0..*kills {
            let mut moment =
                1 + ((stretch as f64 + random.random::<f64>()) / *kills as f64 * scene.moments as f64) as usize;
            let again = random.random_ratio(1, 3).then(|| random.random_range(1..=scene.moments / 3));
            // A warm workspace, or threads in another order, can make for fewer moments than in the rehearsal.
            while !kill_and_resume(&scene, moment, again, &mut tally) {
                moment = moment * 19 / 20;
                assert!(moment > 0, "{} could not be killed", script.name);
            }
        }
    }
    println!("{tally:?}");
    tally
}

#[test]
#[ignore = "takes minutes: .ci/faults.sh runs it"]
fn two_hundred_kills_lose_and_repeat_nothing() {
    let tally = kill_each(&SHARES, std::env::var("FAULTS_SEED").map_or(1, |seed| seed.parse().unwrap()));
    assert!(tally.landed == 200 && tally.in_a_call >= 20 && tally.in_resume >= 20, "{tally:?}");
}

#[test]
fn a_few_kills_lose_and_repeat_nothing() {
    assert_eq!(kill_each(&[(scenes::RUN, 3), (scenes::WIDE_BATCH, 3), (scenes::APPLY, 4)], 2).landed, 10);
}

#[test]
#[ignore = "takes a minute: .ci/faults.sh runs it"]
fn the_short_commands_are_whole_or_undone_at_every_moment() {
    for script in [scenes::APPLY, scenes::PROMOTE, scenes::ROLLBACK, scenes::APPROVE_EXPLANATION] {
        let (scene, mut tally) = (script.rehearse(), Tally::default());
        // With a warm workspace for its gates, `apply` has fewer moments than in the rehearsal.
        let landed = (1..).take_while(|moment| kill_and_resume(&scene, *moment, None, &mut tally)).count();
        assert!(landed > scene.moments / 2, "{landed} of {}", scene.moments);
        println!("{}: {tally:?}", script.name);
    }
}

#[test]
fn a_kill_just_as_a_decision_is_recorded_leaves_no_run_stuck() {
    let is_decided = |scene: &Scene| {
        let record = rusqlite::Connection::open(scene.project.dir.join(".pipe/record.db")).unwrap();
        record.prepare("SELECT 1 FROM steps WHERE kind = 'decision'").unwrap().exists([]).unwrap()
    };
    for script in [scenes::APPROVE, scenes::REJECT, scenes::APPROVE_PIPE] {
        let (scene, mut tally) = (script.rehearse(), Tally::default());
        let first = scene.first_moment_when(is_decided);
        assert!(
            [first - 1, first, first + 3].into_iter().all(|moment| kill_and_resume(&scene, moment, None, &mut tally))
        );
    }
}

#[test]
fn an_agent_that_is_slow_to_die_cannot_reach_the_resumed_run() {
    let project = Project::new();
    let stubborn = "trap '' TERM; exec 2>&-; echo > $PROBE/begun; while :; do true > stale; sleep 0.01; done";
    let pipe = project
        .harness(&format!("test -e $PROBE/begun || {{ {stubborn}; }}; sleep 0.1; {FIX}"), json!({}))
        .start(&["run", "x"]);
    until("the agent to begin", || !project.noted("begun").is_empty());
    pipe.kill();
    assert_eq!(project.pipe(&["resume", "--json"]).exits(0).one()["changed"], json!(["add.sh"]));
}
