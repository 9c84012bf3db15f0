//! Values marked SciPy were computed with SciPy 1.17.1: `permutation_test` over all sign flips (inverted by `bisect`
//! for intervals), `gmean`, `binomtest`, and `nct` for the power of a paired t-test.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::search::Objective;

const SPEND: Objective = Objective::Spend { failure_penalty: 100.0 };
const FAILED: f64 = 100.0;
const COSTS: [(f64, f64); 10] = [
    (12.0, 8.0),
    (30.0, 33.0),
    (7.5, 5.0),
    (FAILED, 22.0),
    (41.0, 29.0),
    (9.0, 9.5),
    (FAILED, FAILED),
    (18.0, 11.0),
    (25.0, FAILED),
    (60.0, 14.0),
];

fn pairs(costs: impl IntoIterator<Item = (f64, f64)>) -> Vec<Pair> {
    let score =
        |cost| if cost < FAILED { Score { passed: true, spent: cost } } else { Score { passed: false, spent: 1.0 } };
    let pair = |(group, (before, after))| Pair { group, incumbent: score(before), challenger: score(after) };
    costs.into_iter().enumerate().map(pair).collect()
}

fn compared(pairs: &[Pair], objective: Objective) -> Comparison {
    compare(pairs, objective, ALPHA, 1).unwrap()
}

#[track_caller]
fn assert_near(value: f64, expected: f64, within: f64) {
    assert!((value - expected).abs() <= within, "{value} is not within {within} of {expected}");
}

#[test]
fn a_challenger_that_never_fails_is_not_certain_to_save_everything() {
    let [low, high] = compared(&pairs(vec![(FAILED, 1.0); 10]), Objective::Pass).interval;
    // SciPy: binomtest(10, 10, alternative="greater").proportion_ci().low
    assert!((low - 0.741134).abs() < 1e-6 && high == 1.0, "{low}");
}

#[test]
fn the_exact_test_its_gain_and_its_interval_agree_with_scipy() {
    let result = compared(&pairs(COSTS), SPEND);
    assert_eq!((result.p, result.p_worse), (0.130859375, 0.87109375));
    assert_near(result.gain, 0.26533643121775, 1e-12);
    assert_near(result.interval[0], -0.176782779, 1e-8);
    assert_near(result.interval[1], 0.533574918, 1e-8);
    assert_eq!((result.incumbent_pass_rate, result.challenger_pass_rate), (0.8, 0.8));
}

#[test]
fn repeats_are_averaged_as_in_scipy_on_group_means() {
    let mut pairs = pairs(COSTS);
    (pairs[1].group, pairs[2].group, pairs[4].group) = (0, 0, 3);
    let result = compared(&pairs, SPEND);
    assert_eq!((result.pairs, result.groups, result.p), (10, 7, 0.234375));
}

#[test]
fn the_sampled_test_is_near_scipys_exact_one_and_repeatable() {
    let pairs = pairs((0..18).map(|i| (f64::from(10 + i * 7 % 11), f64::from(9 + i * 5 % 9))));
    let result = compared(&pairs, SPEND);
    assert_near(result.p, 0.016632080078125, 0.002);
    assert_eq!(result, compared(&pairs, SPEND));
}

#[test]
fn on_passes_alone_it_is_scipys_sign_test() {
    let costs = [vec![(FAILED, 1.0); 8], vec![(1.0, FAILED); 2], vec![(FAILED, FAILED); 2], vec![(1.0, 5.0)]];
    let result = compared(&pairs(costs.concat()), Objective::Pass);
    assert_eq!(result.p, 0.0546875);
    assert_near(result.gain, 1.0 - 4.0 / 10.0, 1e-12);
}

#[test]
fn pairs_needed_is_within_one_of_scipys_t_test() {
    for (gain, expected) in [(0.5, 27), (0.3, 97), (0.1, 1093)] {
        assert!(Noise::typical(SPEND).pairs_needed(gain, ALPHA).unwrap().abs_diff(expected) <= 1, "{gain}");
    }
    assert_eq!(Noise::typical(SPEND).pairs_needed(0.0, ALPHA), None);
    assert_eq!(Noise::typical(SPEND).smallest_provable_gain(4, ALPHA), None);
}

#[test]
fn a_noiseless_gain_is_proven_by_five_groups_and_not_by_four() {
    let five = compared(&pairs([(8.0, 1.0); 5]), SPEND);
    assert!(five.p <= ALPHA);
    five.interval.iter().for_each(|&end| assert_near(end, 0.875, 1e-12));
    assert_eq!(five.noise.pairs_needed(0.1, ALPHA), Some(5));
    let four = compared(&pairs([(8.0, 1.0); 4]), SPEND);
    assert_eq!((four.p, four.interval), (0.0625, [GAIN_FLOOR, 1.0]));
}

#[test]
fn equal_free_or_always_failing_sides_show_nothing() {
    for objective in [SPEND, Objective::Pass] {
        for cost in [0.0, 1e-300, 2.0, FAILED] {
            let result = compared(&pairs([(cost, cost); 8]), objective);
            assert_eq!((result.gain, result.p, result.p_worse), (0.0, 1.0, 1.0));
        }
    }
    assert_near(compared(&pairs([(4.0, 0.0); 8]), SPEND).gain, 0.99, 1e-12);
    assert_eq!(compare(&[], SPEND, ALPHA, 0), None);
}

#[test]
fn false_proofs_stay_within_alpha() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    let mut proves = || {
        let costs = [(); 8].map(|()| (rng.random_range(1.0..130.0), rng.random_range(1.0..130.0)));
        compared(&pairs(costs), SPEND).p <= ALPHA
    };
    let proofs = (0..1000).filter(|_| proves()).count();
    assert!((25..=66).contains(&proofs), "{proofs}");
}

#[test]
fn later_looks_and_more_questions_need_more_evidence() {
    assert_eq!([1, 2, 10].map(alpha_for_look), [0.05, 0.0125, 0.0005]);
    for (adjusted, expected) in holm(&[0.01, 0.04, 0.03, 0.005, 0.9]).into_iter().zip([0.04, 0.09, 0.09, 0.025, 0.9]) {
        assert_near(adjusted, expected, 1e-12);
    }
}

fn any_objective() -> impl Strategy<Value = Objective> {
    prop_oneof![Just(SPEND), Just(Objective::Pass)]
}

fn any_costs() -> impl Strategy<Value = Vec<(f64, f64)>> {
    let cost = |most: f64| prop_oneof![1 => Just(0.0), 1 => Just(5.0), 1 => Just(FAILED), 8 => 0.1..most];
    prop::collection::vec((cost(300.0), cost(60.0)), 1..10)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_interval_holds_the_gain_and_agrees_with_the_test(
        costs in any_costs(), objective in any_objective(), alpha in 0.001..0.25,
    ) {
        let Comparison { gain, interval: [low, high], p, p_worse, .. } = compare(&pairs(costs), objective, alpha, 0).unwrap();
        prop_assert!(GAIN_FLOOR <= low && low <= gain + 1e-9 && gain <= high + 1e-9 && high <= 1.0);
        prop_assert_eq!((low > 0.0, high < 0.0), (p <= alpha, p_worse <= alpha));
    }

    #[test]
    fn swapping_sides_swaps_the_p_values(costs in any_costs(), objective in any_objective()) {
        let swapped = compared(&pairs(costs.iter().map(|&(before, after)| (after, before))), objective);
        let result = compared(&pairs(costs), objective);
        prop_assert_eq!((result.p, result.p_worse), (swapped.p_worse, swapped.p));
    }

    #[test]
    fn copying_pairs_within_their_groups_adds_no_evidence(costs in any_costs(), objective in any_objective()) {
        let once = pairs(costs);
        prop_assert_eq!(compared(&once.repeat(4), objective).p, compared(&once, objective).p);
    }

    #[test]
    fn the_pairs_needed_for_a_gain_can_just_prove_it(gain in 0.02..0.9, objective in any_objective(), look in 1..6u32) {
        let (noise, alpha) = (Noise::typical(objective), alpha_for_look(look));
        let needed = noise.pairs_needed(gain, alpha).unwrap();
        prop_assert!(noise.smallest_provable_gain(needed, alpha).unwrap() <= gain);
        prop_assert!(noise.smallest_provable_gain(needed - 1, alpha).is_none_or(|smallest| smallest > gain));
    }
}
