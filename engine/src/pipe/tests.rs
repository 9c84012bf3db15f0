use std::sync::Mutex;

use pipe_host::files::{Change, RelPath};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::gate::ChangedChecks;

/// What the world does at one attempt.
#[derive(Debug, Clone)]
struct Round {
    agent_fails: bool,
    checks: Vec<Check>,
    person: Option<bool>,
}

#[derive(Debug)]
struct Script {
    admit: Vec<Check>,
    questions: Vec<Round>,
    answers: Vec<Round>,
    last: Vec<Check>,
    sub_pipes_reply: Option<String>,
    seen: Mutex<Vec<Seen>>,
}

#[derive(Debug, Clone, PartialEq)]
enum Seen {
    TriedGates,
    Asked,
    Answered { attempt: u32, found: Vec<String>, feedback: Option<String> },
    Reviewed(Gate, u32),
}

impl Script {
    fn round(&self, review: &Review<'_>) -> Option<&Round> {
        let rounds = match review.gate {
            Gate::G1 => &self.questions,
            Gate::G2 => &self.answers,
            _ => return None,
        };
        Some(&rounds[review.attempt as usize - 1])
    }
}

impl World for Script {
    fn now(&self) -> Spent {
        Spent { work_s: self.seen.lock().unwrap().len() as f64, wait_s: 0.0 }
    }

    fn try_gates(&self) -> Result<(), Halt> {
        self.seen.lock().unwrap().push(Seen::TriedGates);
        Ok(())
    }

    fn ask(&self, attempt: u32, _: Option<&Objection>) -> Result<String, OrRefused<String, Halt>> {
        self.seen.lock().unwrap().push(Seen::Asked);
        if self.questions[attempt as usize - 1].agent_fails {
            Err(OrRefused::Refused("crashed".into()))
        } else {
            Ok("why?".into())
        }
    }

    fn run_baseline(&mut self) -> Result<(), Halt> {
        Ok(())
    }

    fn run_sub_pipes(&mut self, _: &str) -> Result<SubPipeWork, Halt> {
        Ok(SubPipeWork { reply: self.sub_pipes_reply.clone(), ..SubPipeWork::default() })
    }

    fn answer(&self, _: &str, attempt: u32, patch: &Patch, feedback: Option<&Objection>) -> Result<Answer, Halt> {
        self.seen.lock().unwrap().push(Seen::Answered {
            attempt,
            found: patch.paths(),
            feedback: feedback.map(|last| last.feedback.clone()),
        });
        let mut patch = patch.clone();
        patch.0.insert(RelPath::new(&attempt.to_string()).unwrap(), Change { before: None, after: None });
        let failure = self.answers[attempt as usize - 1].agent_fails.then(|| "crashed".into());
        Ok(Answer { reply: "All tests pass.".into(), patch, failure, ..Answer::default() })
    }

    fn race(&self, _: u32, candidate: &(dyn Fn(&Self) -> Result<Attempt, Halt> + Sync)) -> Result<Attempt, Halt> {
        candidate(self)
    }

    fn review(&self, review: &Review<'_>) -> Result<Vec<Check>, Halt> {
        self.seen.lock().unwrap().push(Seen::Reviewed(review.gate, review.attempt));
        let once = if review.gate == Gate::Admit { &self.admit } else { &self.last };
        Ok(self.round(review).map_or(once, |round| &round.checks).clone())
    }

    fn hear(&mut self, _: u32, _: &str) -> Result<(), Halt> {
        Ok(())
    }

    fn consult(&self, review: &Review<'_>, _: &[Check]) -> Result<Option<Decision>, Halt> {
        Ok(self.round(review).and_then(|round| round.person).map(|approved| Decision {
            approved,
            reason: None,
            by: String::new(),
        }))
    }
}

fn checks() -> impl Strategy<Value = Vec<Check>> {
    let check =
        (prop::bool::weighted(0.8), any::<[bool; 4]>()).prop_map(|(passed, [unsure, verifies, changed, breaks])| {
            let unsure = unsure && !passed;
            let changed = (unsure && changed).then(|| ChangedChecks { paths: Vec::new(), breaks_old_tests: breaks });
            Check {
                passed,
                unsure,
                verifies,
                changed,
                shows: Some("this".into()),
                ..Check::new("check", Ok(String::new()))
            }
        });
    prop::collection::vec(check, 0..3)
}

fn rounds() -> impl Strategy<Value = Vec<Round>> {
    let round = (prop::bool::weighted(0.2), checks(), any::<Option<bool>>());
    prop::collection::vec(round.prop_map(|(agent_fails, checks, person)| Round { agent_fails, checks, person }), 4)
}

fn cases() -> impl Strategy<Value = (Script, Rules)> {
    let script = (checks(), rounds(), rounds(), checks()).prop_map(|(admit, questions, answers, last)| Script {
        admit,
        questions,
        answers,
        last,
        sub_pipes_reply: None,
        seen: Mutex::default(),
    });
    let rules = (prop::option::of(1..=4u32), 1..=4u32, any::<[bool; 3]>()).prop_map(
        |(question_attempts, answer_attempts, [restart, feedback, asks_for_test])| Rules {
            question_attempts,
            answer_attempts,
            retry: if restart { Retry::Restart } else { Retry::Continue },
            feedback,
            asks_for_test,
        },
    );
    (script, rules)
}

fn play(script: &mut Script, rules: Rules) -> (Verdict, Vec<Seen>) {
    let verdict = run(script, rules, "signal", &mut RunProgress::default()).unwrap();
    (verdict, script.seen.lock().unwrap().clone())
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_run_is_verified_exactly_when_evidence_passed_its_last_answer((mut script, rules) in cases()) {
        let (verdict, seen) = play(&mut script, rules);
        let made = seen.iter().filter(|seen| matches!(seen, Seen::Answered { .. })).count();
        let concluded = seen.iter().find_map(|seen| match seen {
            Seen::Reviewed(Gate::Final, attempt) => Some(*attempt as usize),
            _ => None,
        });
        // Only an attempt that left nothing to judge gives way to the one before it.
        let last = concluded.unwrap_or(made);
        prop_assert!(last == made || last + 1 == made && script.answers[last].agent_fails);
        let earned = script.answers[..last].last().is_some_and(|round| {
            let approved = round.person == Some(true);
            let stands = round.checks.iter().all(|check| check.passed || check.unsure && approved);
            let evidence = approved || round.checks.iter().chain(&script.last).any(|check| check.verifies);
            !round.agent_fails && stands && round.person != Some(false) && evidence && script.last.iter().all(|check| check.passed)
        });
        prop_assert_eq!(matches!(verdict, Verdict::Verified(_)), earned);
    }

    #[test]
    fn no_gate_sees_a_failed_agent_and_nothing_follows_the_final_check((mut script, rules) in cases()) {
        let (_, seen) = play(&mut script, rules);
        for (index, step) in seen.iter().enumerate() {
            match step {
                Seen::Reviewed(Gate::G2, attempt) => prop_assert!(!script.answers[*attempt as usize - 1].agent_fails),
                Seen::Reviewed(Gate::Final, _) => prop_assert_eq!(index, seen.len() - 1),
                _ => {}
            }
        }
    }

    #[test]
    fn each_follow_up_is_asked_once_and_the_gates_are_tried_before_any_agent((mut script, rules) in cases()) {
        let (_, seen) = play(&mut script, rules);
        let told = |words: &str| {
            seen.iter().filter(|seen| matches!(seen, Seen::Answered { feedback: Some(it), .. } if it.contains(words))).count()
        };
        prop_assert!(told("Add a test") <= usize::from(rules.asks_for_test) && told("put the tests back") <= 1);
        prop_assert!(seen.get(1).is_none_or(|second| *second == Seen::TriedGates));
    }

    #[test]
    fn the_sub_pipes_reply_takes_the_place_of_the_first_call_alone((mut script, rules) in cases()) {
        script.sub_pipes_reply = Some("done".into());
        let (_, seen) = play(&mut script, rules);
        for (index, step) in seen.iter().enumerate() {
            if let Seen::Answered { attempt, .. } = step {
                prop_assert!(*attempt > 1 && seen[..index].contains(&Seen::Reviewed(Gate::G2, 1)));
            }
        }
    }

    #[test]
    fn retries_keep_to_the_rules((mut script, rules) in cases()) {
        let (verdict, seen) = play(&mut script, rules);
        prop_assert!(seen.iter().filter(|seen| **seen == Seen::Asked).count() as u32 <= rules.question_attempts.unwrap_or(0));
        prop_assert_eq!(matches!(verdict, Verdict::Skipped(_)), seen.len() == 1);
        for step in seen {
            if let Seen::Answered { attempt, found, feedback } = step {
                prop_assert!(attempt <= rules.answer_attempts);
                prop_assert_eq!(feedback.is_some(), rules.feedback && attempt > 1);
                let judged = (1..attempt).filter(|earlier| !script.answers[*earlier as usize - 1].agent_fails);
                let kept = Vec::from_iter(judged.filter(|_| rules.retry == Retry::Continue).map(|it| it.to_string()));
                prop_assert!(kept.iter().all(|path| found.contains(path)) && found.len() < attempt as usize);
                prop_assert!(rules.retry == Retry::Continue || found.is_empty());
            }
        }
    }
}
