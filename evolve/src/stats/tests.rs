use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::ComparisonVerdict::{Better, Same, Unknown, Worse};
use super::*;

const STUDY: Design = Design {
    pairs: 100,
    alpha: ALPHA,
    max_pass_drop: 0.1,
    passes_only: false,
    both_ways: false,
    measures_only: false,
    seed: 1,
};
const BOTH_WAYS: Design = Design { both_ways: true, ..STUDY };
const STUDIES: u64 = 200;

/// The verdict, the pairs that it took, and the test as it then stood.
fn run(design: Design, pairs: &[Pair]) -> (ComparisonVerdict, usize, SequentialTest) {
    let (mut test, mut seen) = (SequentialTest::new(design), 0);
    loop {
        let next = design.look_after(seen);
        pairs[seen..next].iter().for_each(|pair| test.add(*pair));
        seen = next;
        if let Some(verdict) = test.look(seen as f64 / design.pairs as f64) {
            return (verdict, seen, test);
        }
    }
}

fn steady(groups: usize, passed: [bool; 2], spent: [f64; 2]) -> Vec<Pair> {
    (0..100).map(|place| Pair { group: place % groups, passed, spent }).collect()
}

/// An agent of typical noise, whose challenger saves a share of the spend and passes `points` more.
fn noisy(saving: f64, points: f64, seed: u64) -> Vec<Pair> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let pair = |group| {
        let draw: f64 = rng.random();
        let (incumbent, challenger) = (draw < 0.75, (0.05..0.8).contains(&draw));
        let is_turned = rng.random_bool(if points > 0.0 { points / 0.25 } else { -points / 0.75 });
        let spent = (1.0 - saving) * (Noise::TYPICAL.spend * rng.sample::<f64, _>(StandardNormal)).exp();
        Pair { group, passed: [incumbent, if is_turned { points > 0.0 } else { challenger }], spent: [1.0, spent] }
    };
    (0..100).map(pair).collect()
}

fn share_proven(design: Design, saving: f64, points: f64) -> f64 {
    let is_proven = |seed: &u64| run(Design { seed: *seed, ..design }, &noisy(saving, points, *seed)).0 == Better;
    (0..STUDIES).filter(is_proven).count() as f64 / STUDIES as f64
}

#[test]
fn a_steady_difference_gets_its_verdict_and_its_real_size_before_the_last_pair() {
    for (spent, verdict, gain) in [([4.0, 3.0], Better, 0.25), ([4.0, 8.0], Worse, -1.0), ([4.0, 4.0], Same, 0.0)] {
        let (found, pairs, test) = run(BOTH_WAYS, &steady(100, [true; 2], spent));
        assert_eq!((found, pairs), (verdict, 60));
        assert!((test.saving().gain - gain).abs() < 1e-9);
    }
}

#[test]
fn more_passes_are_no_saving_of_spend() {
    let (verdict, pairs, test) = run(STUDY, &steady(100, [false, true], [2.0, 2.0]));
    assert_eq!((verdict, pairs <= 20, test.saving().gain), (Better, true, 0.0));
}

#[test]
fn five_groups_can_prove_a_gain_and_four_cannot() {
    let verdict = |pairs| run(Design { pairs, ..STUDY }, &steady(100, [false, true], [1.0; 2])).0;
    assert_eq!((verdict(fewest_groups(ALPHA)), verdict(fewest_groups(ALPHA) - 1)), (Better, Unknown));
}

#[test]
fn repeats_of_few_tasks_cannot_show_that_others_are_safe() {
    let verdict = |groups| {
        run(Design { pairs: most_pairs(100, groups, groups), ..STUDY }, &steady(groups, [true; 2], [4.0, 1.0])).0
    };
    assert_eq!([verdict(30), verdict(40)], [Unknown, Better]);
}

#[test]
fn useless_and_harmful_challengers_are_seldom_proven() {
    assert!(share_proven(STUDY, 0.0, 0.0) <= 0.07);
    assert!(share_proven(STUDY, 0.75, -0.1) <= 0.07);
}

#[test]
fn the_gains_that_a_plan_names_are_proven_about_four_times_in_five() {
    let lenient = Design { pairs: 50, max_pass_drop: 0.2, ..STUDY };
    for design in [STUDY, lenient] {
        let saving = Noise::TYPICAL.smallest_saving(&design, 100).unwrap();
        let points = Noise::TYPICAL.smallest_pass_gain(&design, 100).unwrap();
        for found in [share_proven(design, saving, 0.0), share_proven(design, 0.0, points)] {
            assert!((0.72..=0.9).contains(&found), "{found} for {saving} and {points}");
        }
    }
}

#[test]
fn intervals_hold_the_truth_wherever_the_test_stops() {
    let holds = |seed: u64| {
        let test = run(BOTH_WAYS, &noisy(0.15, 0.05, seed)).2;
        [(test.saving().interval, 0.15), (test.pass_interval(), 0.05)]
            .map(|([low, high], truth)| low <= truth && truth <= high)
    };
    let all = Vec::from_iter((0..STUDIES).map(holds));
    assert!((0..2).all(|which| all.iter().filter(|holds| holds[which]).count() as f64 >= 0.9 * STUDIES as f64));
}

fn any_pairs() -> impl Strategy<Value = Vec<Pair>> {
    let pair = (0..20usize, any::<[bool; 2]>(), prop::array::uniform2(prop_oneof![Just(0.0), 0.01..100.0]));
    prop::collection::vec(pair.prop_map(|(group, passed, spent)| Pair { group, passed, spent }), 1..25)
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn swapping_the_sides_mirrors_the_verdict(pairs in any_pairs(), passes_only: bool) {
        let design = Design { pairs: pairs.len(), passes_only, max_pass_drop: 0.5, ..BOTH_WAYS };
        let swap = |&Pair { group, passed: [a, b], spent: [c, d] }: &Pair| Pair { group, passed: [b, a], spent: [d, c] };
        let ((verdict, _, test), (mirrored, _, other)) = (run(design, &pairs), run(design, &Vec::from_iter(pairs.iter().map(swap))));
        prop_assert_eq!(mirrored, match verdict { Better => Worse, Worse => Better, other => other });
        prop_assert_eq!(test.p_values()[0], other.p_values()[1]);
        prop_assert!(verdict != Better || test.p_values()[0] <= ALPHA && test.pass_interval()[0] > -0.5);
        let Saving { gain, interval: [low, high] } = test.saving();
        prop_assert!(GAIN_FLOOR <= low && low <= gain && gain <= high && high <= 1.0);
    }
}
