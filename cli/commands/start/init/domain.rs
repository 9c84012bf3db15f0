//! What a description says about the work.

use std::collections::BTreeMap;

use super::phrases::{self, Clause, Mention};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trait {
    Reviewed,
    Unattended,
    HighStakes,
    Urgent,
    Thrifty,
    Research,
    Recurring,
    Sprawling,
    Hard,
    Teaching,
}

const CUES: [(Trait, &str); 10] = [
    (
        Trait::Reviewed,
        "sign off, signs off, signed off, signoff, sign it off, sign them off, approval, approved, human in the loop, \
         oversight, supervision, manual review, manually review*, by a human",
    ),
    (
        Trait::Unattended,
        "unattended, autonomous*, unreviewed, overnight, nightly, fully automat*, hands off, lights out",
    ),
    (
        Trait::HighStakes,
        "clinical, medical, patient*, diagnos*, legal, contracts, regulat*, complian*, audit*, safety, security, \
         critical, high stakes, payment*, banking, financ*, trading, tax, production, irreversible",
    ),
    (
        Trait::Urgent,
        "seconds, millisecond*, real time, realtime, latency, urgent*, fast, quick*, speed, time sensitive",
    ),
    (Trait::Thrifty, "cheap*, budget*, cost, costs, inexpensive, high volume"),
    (Trait::Research, "research, literature, briefs, citation*, evidence, hypothes*, investigat*, due diligence"),
    (
        Trait::Recurring,
        "daily, nightly, weekly, hourly, every day, every night, every week, recurring, repetitive, routine, tickets, \
         triage, customer support, high volume",
    ),
    (Trait::Sprawling, "legacy, monorepo, large codebase, large code base, large repo*, migrat*, refactor*"),
    (Trait::Hard, "hard problem*, hard bug*, difficult, tricky, competiti*, optimis*, optimiz*, proofs"),
    (Trait::Teaching, "teach*, student*, onboard*, tutor*, understand*, learning to"),
];

/// These mean a person's review only with someone to do it, a duty or a denial: "a code review bot" does not.
const CHECKING: &str = "review*, approve, approves, watch*, supervis*, vet, vets, vetted, oversee*";
const WEAK_CHECKING: &str = "check, checks, checked, verif*, confirm*, looks at, involve*, intervention, input";
const PEOPLE: &str = "human, humans, person, people, someone, somebody, anyone, doctor*, physician*, clinician*, nurse*, \
    pharmacist*, lawyer*, attorney*, counsel, editor*, expert*, engineer*, developer*, maintainer*, manager*, analyst*, \
    officer*, operator*, accountant*, teacher*, lead, staff, i, me";
const DUTY: &str = "must, need*, requir*, mandatory, until, unless, before, without";

/// Each trait that the description gives the work, with the words that say so.
#[derive(Default)]
pub struct Domain(BTreeMap<Trait, String>);

impl Domain {
    pub fn of(description: &str) -> Self {
        let mut domain = Self::default();
        for clause in phrases::clauses(description) {
            let cued = CUES.iter().flat_map(|(kind, cues)| clause.mentions(cues).map(|mention| (*kind, mention)));
            cued.chain(reviews(&clause).map(|mention| (Trait::Reviewed, mention)))
                .for_each(|(kind, mention)| domain.note(kind, mention));
        }
        domain
    }

    fn note(&mut self, kind: Trait, mention: Mention) {
        let kind = match (kind, mention.affirmed) {
            (_, true) => kind,
            (Trait::Reviewed, false) => Trait::Unattended,
            (Trait::Unattended, false) => Trait::Reviewed,
            _ => return,
        };
        self.0.entry(kind).or_insert(mention.words);
    }

    pub fn says(&self, kind: Trait) -> Option<&str> {
        self.0.get(&kind).map(String::as_str)
    }

    pub fn is_blank(&self) -> bool {
        self.0.is_empty()
    }
}

fn reviews(clause: &Clause) -> impl Iterator<Item = Mention> {
    let has = |phrases| clause.mentions(phrases).next().is_some();
    let (has_person, has_duty) = (has(PEOPLE), has(DUTY));
    let checks = clause.mentions(CHECKING).filter(move |mention| has_person || has_duty || !mention.affirmed);
    let weak = clause.mentions(WEAK_CHECKING).filter(move |_| has_person);
    checks.chain(weak).chain(clause.mentions("human, humans").filter(|mention| !mention.affirmed))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn oversight(description: &str) -> (bool, bool) {
        let domain = Domain::of(description);
        (domain.says(Trait::Reviewed).is_some(), domain.says(Trait::Unattended).is_some())
    }

    #[test]
    fn a_review_is_heard_however_it_is_demanded() {
        for description in [
            "Clinical research briefs that a doctor must review and sign off",
            "Nothing ships without human review",
            "Don’t merge anything until I have approved it",
            "It must NOT run unattended",
            "No tests yet, but a lawyer checks each draft",
            "There are no tests and an editor reviews every piece",
            "Nothing merges that a person has not reviewed",
            "Never skip the sign-off",
            "Not only fast but reviewed by a person",
            "Human-in-the-loop labelling",
        ] {
            assert_eq!(oversight(description), (true, false), "{description}");
        }
    }

    #[test]
    fn a_denied_review_means_that_nobody_watches() {
        for description in [
            "Unattended trading signals, decided in seconds with nobody watching",
            "Clinical summaries, no human review",
            "Patches that merge without review or approval",
            "Human review is not required",
            "It doesn't need a doctor to sign off",
            "No one reviews these",
            "no human in the loop",
            "Changes are never reviewed by a human",
            "Runs without any humans",
            "Skip review and approval",
        ] {
            assert_eq!(oversight(description), (false, true), "{description}");
        }
    }

    #[test]
    fn words_that_only_look_like_oversight_say_nothing() {
        for description in ["", "A code review bot", "Human-readable logs", "Summarise product reviews", "Type checks"]
        {
            assert_eq!(oversight(description), (false, false), "{description}");
        }
    }

    #[test]
    fn other_traits_can_be_denied_too() {
        assert_eq!(Domain::of("Low-latency replies").says(Trait::Urgent), Some("latency"));
        assert!(Domain::of("Not urgent; cost is no object; non-critical; speed doesn't matter").is_blank());
    }
}
