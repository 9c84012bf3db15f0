use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn record() -> Record {
    Record::open_existing(std::path::Path::new("/nowhere")).unwrap()
}

fn person(record: &Record) -> Writer<'_> {
    Writer::person(record, "tester", "wrote it")
}

fn page(key: &str, text: &str) -> Draft {
    Draft { cue: text.into(), ..Draft::new("block", "page", key, text) }
}

fn learn(record: &Record, signal: &str, draft: Draft) -> Version {
    person(record).about("run", &Task::from_signal(signal)).put(draft).unwrap()
}

fn recalled(record: &Record, view: &View, text: &str) -> Vec<String> {
    let found = recall(Memory::new(record, view), "block", "page", text).unwrap();
    found.iter().map(|found| found.version.body().to_owned()).collect()
}

#[test]
fn recall_ranks_rare_words_first_and_wants_a_word_of_substance() {
    let record = record();
    for (key, text) in
        [("a", "fix the parseDate call"), ("b", "fix the invoice"), ("c", "fix a typo"), ("d", "the end")]
    {
        person(&record).put(page(key, text)).unwrap();
    }
    let found = recalled(&record, &View::Live, "Fixing the parsed dates");
    assert_eq!((found[0].as_str(), found.len()), ("fix the parseDate call", 3));
    assert!(recalled(&record, &View::Live, "order the pizza").is_empty());
    assert!(recall(Memory::live(&record), "block", "note", "fix").unwrap().is_empty());
}

#[test]
fn text_without_spaces_is_recalled() {
    let record = record();
    person(&record).put(page("a", "修复发票的舍入")).unwrap();
    assert_eq!(recalled(&record, &View::Live, "发票错误").len(), 1);
}

#[test]
fn an_old_page_is_found_among_many_that_share_each_of_its_words() {
    let record = record();
    person(&record).put(page("old", "invoice rounding")).unwrap();
    for number in 0..150 {
        person(&record).put(page(&format!("new{number}"), &format!("rounding {number} invoice"))).unwrap();
    }
    assert_eq!(recalled(&record, &View::Live, "invoice rounding")[0], "invoice rounding");
}

#[test]
fn a_frozen_view_ends_at_its_mark_and_a_wiped_one_is_empty() {
    let record = record();
    let first = learn(&record, "one", page("a", "rounding first"));
    let frozen = freeze(&record, []).unwrap();
    learn(&record, "two", page("b", "rounding later"));
    person(&record).retire(&first).unwrap();
    assert_eq!(recalled(&record, &frozen, "rounding"), ["rounding first"]);
    assert_eq!(recalled(&record, &View::Live, "rounding"), ["rounding later"]);
    assert!(recalled(&record, &View::Wiped, "rounding").is_empty());
    assert!(Memory::new(&record, &View::Wiped).latest("block", "page", 9).unwrap().is_empty());
}

#[test]
fn a_barred_task_is_as_if_it_had_never_run() {
    let record = record();
    learn(&record, "open", page("a", "rounding open"));
    learn(&record, "held", page("a", "rounding held"));
    let edited = person(&record).put(page("a", "rounding held, edited")).unwrap();
    learn(&record, "other", Draft { lineage: edited.lineage, ..page("b", "rounding merged") });
    let mut frozen = freeze(&record, [&Task::from_signal("held")]).unwrap();
    assert_eq!(recalled(&record, &frozen, "rounding"), ["rounding open"]);
    bar_task(&mut frozen, &Task::from_signal("open"));
    assert!(recalled(&record, &frozen, "rounding").is_empty());
}

#[test]
fn a_lineage_too_long_to_keep_is_barred_from_every_trial() {
    let record = record();
    let lineage = (0..300).map(|number| format!("group:{number}")).collect();
    assert_eq!(person(&record).put(Draft { lineage, ..page("a", "rounding") }).unwrap().lineage.len(), 1);
    assert!(recalled(&record, &freeze(&record, []).unwrap(), "rounding").is_empty());
}

#[test]
fn each_rollback_goes_one_further_back() {
    let (record, mut texts) = (record(), Vec::new());
    let mut latest = ["one", "two", "three"].map(|text| person(&record).put(page("a", text)).unwrap())[2].clone();
    for _ in 0..3 {
        latest = person(&record).roll_back(&latest, None).unwrap();
        texts.push(latest.text.clone());
    }
    assert_eq!(texts, [Some("two".into()), Some("one".into()), None]);
    assert!(person(&record).roll_back(&latest, None).is_err() && person(&record).roll_back(&latest, Some(9)).is_err());
    assert_eq!(person(&record).roll_back(&latest, Some(3)).unwrap().number, 7);
    assert_eq!(recalled(&record, &View::Live, "one two three"), ["three"]);
}

#[test]
fn of_many_notes_the_newest_and_the_most_alike_are_given() {
    let record = record();
    person(&record).note("block", "mind the rounding", "").unwrap();
    (0..30).for_each(|number| drop(person(&record).note("block", &format!("remark {number}"), "").unwrap()));
    let notes = Memory::live(&record).notes("block", "rounding is off").unwrap();
    assert_eq!((notes.len(), notes[0].body(), notes[11].body()), (12, "mind the rounding", "remark 29"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_is_plain_text_and_recalls_itself(text in r#"(NEAR\(|OR |NOT |["*^:(){}+\x00·-]|\PC){0,30}"#) {
        let (record, text) = (record(), format!("{text} rounding"));
        person(&record).put(page("a", &text)).unwrap();
        prop_assert_eq!(recalled(&record, &View::Live, &text), [text]);
    }
}
