use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::RngExt;

use super::*;

const SPEND: Objective = Objective::Spend { failure_penalty: 100.0 };

fn switches(on: &[bool]) -> Vec<Factor> {
    on.iter().enumerate().map(|(index, &on)| Factor::switch(format!("s{index}"), on)).collect()
}

fn problem(factors: Vec<Factor>, objective: Objective) -> Problem {
    Problem::new(Space::new(factors).unwrap(), objective, 12).unwrap()
}

/// Spends the budget three trials at a time. The agent gives passed, attempts and spent for some levels.
fn run(search: &mut Search, mut agent: impl FnMut(&[usize]) -> (bool, u32, f64)) -> Vec<Observation> {
    let mut observations = Vec::new();
    while search.remaining() > 0 {
        let flying: Vec<Trial> = (0..3).filter_map(|_| search.ask()).collect();
        for Trial { candidate, task } in flying.into_iter().rev() {
            let (passed, attempts, spent) = agent(candidate.levels());
            observations.push(Observation { candidate, task, passed, attempts, spent });
            search.tell(observations[observations.len() - 1].clone()).unwrap();
        }
    }
    observations
}

fn best(problem: Problem, budget: usize, agent: impl FnMut(&[usize]) -> (bool, u32, f64)) -> Vec<usize> {
    let mut search = Search::new(problem, budget, 1);
    run(&mut search, agent);
    search.recommend().candidate.levels().to_vec()
}

/// The first switch quarters the cost, the second doubles it, and the others do nothing.
fn noiseless(levels: &[usize]) -> (bool, u32, f64) {
    (true, 1, [4.0, 1.0][levels[0]] * [1.0, 2.0][levels[1]])
}

#[test]
fn noiseless_effects_are_measured_and_idle_switches_stay_as_they_were() {
    for seed in 0..4 {
        let mut search =
            Search::new(problem(switches(&[false, true, true, false]), SPEND).with_attempts(|_| 3), 40, seed);
        run(&mut search, noiseless);
        let recommended = search.recommend();
        assert_eq!(recommended.candidate.levels(), [1, 0, 1, 0]);
        assert!((recommended.expected_gain - 0.875).abs() < 0.03, "{recommended:?}");
        let effects = search.effects();
        assert_eq!(effects.len(), 4);
        for (effect, truth) in effects.iter().zip([0.75, -1.0, 0.0, 0.0]) {
            let [low, high] = effect.interval;
            assert!(low < truth && truth < high && (effect.gain - truth).abs() < 0.15, "{effect:?}");
        }
    }
}

#[test]
fn the_incumbent_stays_where_every_trial_ends_alike() {
    for objective in [SPEND, Objective::Pass] {
        for (passed, spent) in [(true, 2.0), (true, 0.0), (true, 1e-6), (true, 1e-300), (false, 2.0), (false, 0.0)] {
            let found = best(problem(switches(&[true, false, true]), objective), 24, |_| (passed, 1, spent));
            assert_eq!(found, [1, 0, 1], "{objective:?} {passed} {spent:e}");
        }
    }
}

#[test]
fn a_lone_switch_is_found_at_any_scale_of_cost() {
    for costs in [[4.0, 1.0], [4e-12, 1e-12], [1.0, 0.0]] {
        assert_eq!(best(problem(switches(&[false]), SPEND), 12, |x| (true, 1, costs[x[0]])), [1]);
    }
}

#[test]
fn failing_fast_does_not_win() {
    let agent = |x: &[usize]| if x[0] == 1 { (true, 2, 2.0) } else { (false, 1, 0.1) };
    for on in [false, true] {
        assert_eq!(best(problem(switches(&[on, false]), SPEND).with_attempts(|_| 3), 30, agent)[0], 1);
    }
}

#[test]
fn the_pass_objective_ignores_cost() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let agent = |x: &[usize]| (rng.random_bool([0.2, 0.8][x[1]]), 1, [1.0, f64::NAN][x[1]]);
    assert_eq!(best(problem(switches(&[false; 3]), Objective::Pass), 60, agent)[1], 1);
}

#[test]
fn more_attempts_win_where_retries_pass() {
    const ATTEMPTS: [u32; 3] = [1, 2, 5];
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    let problem = problem(vec![Factor::ordered("attempts", 3, 0)], SPEND).with_attempts(|x| ATTEMPTS[x.levels()[0]]);
    let found = best(problem, 45, |x| {
        let passing = (1..=ATTEMPTS[x[0]]).find(|_| rng.random_bool(0.35));
        let used = passing.unwrap_or(ATTEMPTS[x[0]]);
        (passing.is_some(), used, f64::from(used))
    });
    assert_eq!(found, [2]);
}

#[test]
fn a_good_setting_is_found_behind_a_switch_that_is_off() {
    let factors = vec![Factor::unordered("style", 3, 1).when(1, [1]), Factor::switch("examples", false)];
    let found = best(problem(factors, SPEND), 30, |x| {
        assert!(x[1] == 1 || x[0] == 1, "an inactive setting left the incumbent's level");
        (true, 1, if x[1] == 1 { [8.0, 8.0, 1.0][x[0]] } else { 4.0 })
    });
    assert_eq!(found, [2, 1]);
}

#[test]
fn a_penalty_outweighs_only_a_smaller_gain() {
    for (penalty, level) in [(0.7, 1), (2.0, 0)] {
        let problem = problem(switches(&[false; 2]), SPEND).with_penalty(move |x| penalty * x.levels()[0] as f64);
        assert_eq!(best(problem, 24, noiseless), [level, 0]);
    }
}

#[test]
fn trials_overrule_a_wrong_prior() {
    let factors =
        vec![Factor::switch("a", false).with_prior([0.0, 0.3]), Factor::switch("b", true).with_prior([0.0, -0.3])];
    assert_eq!(best(problem(factors, SPEND), 30, noiseless), [1, 0]);
}

#[test]
fn a_small_budget_searches_only_the_likeliest_factors() {
    let mut factors = switches(&[false; 5]);
    factors[0] = factors[0].clone().with_prior([0.0, 0.4]);
    factors[4] = factors[4].clone().with_prior([0.0, -0.4]);
    factors.push(Factor::ordered("behind s0", 3, 0).when(0, [1]).with_prior([0.0, -1.0, -1.0]));
    let mut search = Search::new(problem(factors, SPEND), 10, 0);
    assert_eq!(search.narrow(), [0, 2, 3, 5]);
    for observation in run(&mut search, noiseless) {
        assert!([0, 2, 3, 5].iter().all(|&held| observation.candidate.levels()[held] == 0));
    }
}

#[test]
fn stored_observations_resume_a_search_or_warm_a_new_one() {
    let fresh = |budget| Search::new(problem(switches(&[false, true, false]), SPEND), budget, 7);
    let (mut first, mut resumed, mut warmed) = (fresh(21), fresh(21), fresh(5));
    let observations = run(&mut first, noiseless);
    assert_eq!(observations, run(&mut fresh(21), noiseless));
    for observation in observations {
        resumed.tell(observation.clone()).unwrap();
        warmed.warm(observation).unwrap();
    }
    assert_eq!((resumed.ask(), resumed.recommend(), resumed.effects()), (None, first.recommend(), first.effects()));
    assert_eq!((warmed.remaining(), warmed.recommend()), (5, first.recommend()));
}

#[test]
fn the_first_lap_visits_every_task() {
    let mut search = Search::new(problem(switches(&[false; 2]), SPEND), 100, 0);
    let tasks: BTreeSet<usize> = (0..12).map(|_| search.ask().unwrap().task).collect();
    assert_eq!(tasks.len(), 12);
}

#[test]
fn eleven_switches_and_their_55_pairs_can_be_searched() {
    let found = best(problem(switches(&[false; 11]), SPEND), 24, |x| (true, 1, [4.0, 1.0][x[3]] * [4.0, 1.0][x[9]]));
    assert_eq!((found[3], found[9]), (1, 1));
}

#[test]
fn malformed_input_is_refused() {
    let refusal = |factors| Space::new(factors).unwrap_err().to_string();
    assert!(refusal(vec![]).contains("nothing to search"));
    assert!(refusal(vec![Factor::ordered("a", 1, 0)]).contains("nothing to search"));
    assert!(refusal(vec![Factor::ordered("a", 0, 0)]).contains("`a`: its present value"));
    assert!(refusal(vec![Factor::switch("a", true).when(1, [1])]).contains("does not exist"));
    assert!(refusal(vec![Factor::switch("a", true).when(0, [1])]).contains("cycle"));
    assert!(refusal(vec![Factor::switch("a", true).with_prior([f64::NAN, 0.0])]).contains("prior"));
    let space = Space::new(switches(&[true])).unwrap();
    assert!(space.candidate(vec![2]).is_err() && space.candidate(vec![0, 0]).is_err());
    assert!(Problem::new(space.clone(), SPEND, 0).is_err());
    assert!(Problem::new(space.clone(), Objective::Spend { failure_penalty: 0.0 }, 1).is_err());
    let mut search = Search::new(problem(switches(&[true]), SPEND), 1, 0);
    for (task, spent) in [(12, 1.0), (0, -1.0), (0, f64::NAN)] {
        assert!(
            search.tell(Observation { candidate: space.incumbent(), task, passed: true, attempts: 1, spent }).is_err()
        );
    }
    assert_eq!(search.remaining(), 1);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_outcomes_in_any_order_spend_the_budget_exactly(
        levels in prop::collection::vec(1..4usize, 0..3), tasks in 1..40usize, budget in 0..20usize, seed: u64,
    ) {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let settings = levels.iter().enumerate().map(|(above, &count)| Factor::ordered("x", count, count - 1).when(above, [0]));
        let space = Space::new(switches(&[true]).into_iter().chain(settings).collect()).unwrap();
        let objective = if rng.random() { SPEND } else { Objective::Pass };
        let mut search = Search::new(Problem::new(space, objective, tasks).unwrap().with_attempts(|_| 3), budget, seed);
        search.narrow();
        let (mut flying, mut told) = (Vec::new(), 0);
        loop {
            flying.extend((0..rng.random_range(1..4)).filter_map(|_| search.ask()));
            if flying.is_empty() {
                break;
            }
            let trial = flying.swap_remove(rng.random_range(0..flying.len()));
            if rng.random_bool(0.2) {
                search.abandon(&trial);
                continue;
            }
            let (Trial { candidate, task }, spent) = (trial, [0.0, 1e-200, 1.0, 3.0, 1e200][rng.random_range(0..5)]);
            let attempts = [0, 1, 2, 3, u32::MAX][rng.random_range(0..5)];
            search.tell(Observation { candidate, task, passed: rng.random(), attempts, spent }).unwrap();
            told += 1;
        }
        prop_assert_eq!(told, budget);
        prop_assert!((0.0..=1.0).contains(&search.recommend().expected_gain));
        for Effect { gain, interval: [low, high], .. } in search.effects() {
            prop_assert!(low.is_finite() && low <= gain && gain <= high && high <= 1.0);
        }
    }
}
