//! What odd input has found, each with the right answer.

use std::time::Duration;

use pipe_blocks::context::skills::Skill;
use pipe_engine::tasks;
use pipe_engine::time::Span;

#[test]
fn whole_days_keep_their_fraction_of_a_second() {
    let stored = Span::parse("1d 500ms").unwrap().to_string();
    assert_eq!(Span::parse(&stored), Ok(Span(Duration::from_millis(86_400_500))));
}

#[test]
fn a_length_of_time_that_overflows_is_refused() {
    for length in ["18446744073709551615s 1000000000ns", "1 844 674 407 370 955 161 5s 999999999ns 1ns"] {
        assert!(Span::parse(length).unwrap_err().contains("within 10 years"));
    }
}

/// The YAML library takes quadratic time over them: minutes for this many.
#[test]
fn front_matter_of_open_brackets_is_refused_unread() {
    let (_, faults) = Skill::parse("a", "SKILL.md", &format!("---\nname: a\nx: {}\n---\n", "[".repeat(200_000)));
    assert_eq!(faults[0], "it has no valid front matter");
}

#[test]
fn short_rows_under_a_huge_header_are_refused_before_they_fill_the_memory() {
    let table = |columns| format!("signal{},,\na\n", String::from_iter((1..columns).map(|n| format!(",c{n}"))));
    assert!(tasks::parse(&table(501), "csv").unwrap_err().message.contains("501 columns"));
    assert_eq!(tasks::parse(&table(500), "csv").unwrap()[0].extra.len(), 499);
}
