use super::*;

fn numbered(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

/// Applies the diff with git, to a copy of `start`.
fn through_git(scratch: &Scratch, start: &Tree, end: &Tree) -> Tree {
    scratch.write(start, &scratch.project);
    fs::write(scratch.top.join("patch"), diff(&start.diff(end), &scratch.blobs).unwrap()).unwrap();
    sh(&scratch.project, "test ! -s ../patch || git apply ../patch || { cat ../patch >&2; false; }");
    read(&scratch.project)
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn git_applies_every_diff(first in any_files(), second in any_files()) {
        let scratch = Scratch::new();
        let (start, end) = (scratch.tree_of(&first), scratch.tree_of(&second));
        prop_assert_eq!(start.patched(&start.diff(&end)), end.clone());
        prop_assert_eq!(through_git(&scratch, &start, &end).diff(&end), Patch::default());
    }

    #[test]
    fn git_applies_every_edit_of_a_text(old in "([a-e]\n){0,60}z?", new in "([a-e]\n){0,60}z?") {
        let scratch = Scratch::new();
        let (start, end) = (scratch.tree(&[("a", &old)]), scratch.tree(&[("a", &new)]));
        prop_assert_eq!(through_git(&scratch, &start, &end), end);
    }

    #[test]
    fn a_merge_is_the_same_in_either_order_and_loses_nothing(files in [any_files(), any_files(), any_files()]) {
        let scratch = Scratch::new();
        let start = scratch.tree_of(&files[0]);
        let [one, other] = [1, 2].map(|side| start.diff(&scratch.tree_of(&[&files[0][..], &files[side]].concat())));
        let merged = merge(&[&one, &other], &scratch.blobs).map_err(refusal);
        prop_assert_eq!(&merged, &merge(&[&other, &one], &scratch.blobs).map_err(refusal));
        if let Ok(merged) = merged {
            prop_assert_eq!(&start.diff(&start.patched(&merged)), &merged);
            prop_assert!(one.0.keys().chain(other.0.keys()).all(|path| merged.0.contains_key(path)));
        }
    }
}

#[test]
fn a_diff_reads_as_gits_own() {
    let scratch = Scratch::new();
    let start = scratch.tree(&[("calc.py", "a\nb\nc\nd\ne"), ("old", "moved\n")]);
    let patch = start.diff(&scratch.tree(&[("calc.py", "a\nb\nc\nd\nE\n"), ("new", "moved\n")]));
    scratch.write(&start, &scratch.project);
    let script =
        "git init -q; commit x; mv old new; printf 'a\\nb\\nc\\nd\\nE\\n' > calc.py; git add -A; git diff --cached";
    let gits = sh(&scratch.project, script).replace("@@ a\n", "@@\n");
    assert_eq!(String::from_utf8(diff(&patch, &scratch.blobs).unwrap()).unwrap(), gits);
    assert_eq!(changed_lines(&patch, &scratch.blobs).unwrap(), 2);
}

#[test]
fn huge_files_are_compared_whether_rewritten_or_barely_touched() {
    let old = numbered(20_000, |number| format!("line {}", number % 5000));
    let touched = old.replace("line 7\n", "edited\n");
    for (new, lines) in [(touched, 8), (numbered(20_000, |number| format!("other {number}")), 40_000)] {
        let scratch = Scratch::new();
        let (start, end) = (scratch.tree(&[("a", &old)]), scratch.tree(&[("a", &new)]));
        assert_eq!(changed_lines(&start.diff(&end), &scratch.blobs).unwrap(), lines);
        assert_eq!(through_git(&scratch, &start, &end), end);
    }
}

#[test]
fn edits_merge_where_they_are_apart_and_conflict_where_they_meet() {
    let scratch = Scratch::new();
    let start = scratch.tree(&[("a", "1\n2\n3\n4\n5\n")]);
    let patch = |files: &[(&str, &str)]| start.diff(&scratch.over(&start, files));
    let first = patch(&[("a", "one\n2\n3\n4\n5\n"), ("b", "")]);
    let with = |other: Patch| merge(&[&first, &other], &scratch.blobs).map_err(refusal);
    assert_eq!(with(patch(&[("a", "1\n2\n3\n5\n6\n")])), Ok(patch(&[("a", "one\n2\n3\n5\n6\n"), ("b", "")])));
    assert_eq!(with(first.clone()), Ok(first.clone()));
    assert_eq!(with(patch(&[("a", "uno\n2\n3\n4\n5\n"), ("b/c", "")])), Err(vec!["a".into(), "b".into()]));
    assert_eq!(with(start.diff(&Tree::default())), Err(vec!["a".into()]));
}

#[test]
fn large_removals_are_counted_and_applied_but_not_shown() {
    let scratch = Scratch::new();
    let [one, other] = ["a", "b"].map(|letter| (letter.repeat(999) + "\n").repeat(9000));
    let start = scratch.tree(&[("one", &one), ("other", &other), ("small", "x\n")]);
    let patch = start.diff(&Tree::default());
    assert!(diff(&patch, &scratch.blobs).unwrap().len() < one.len() + 10_000);
    assert_eq!(changed_lines(&patch, &scratch.blobs).unwrap(), 18_001);
    assert_eq!(through_git(&scratch, &start, &Tree::default()), Tree::default());
}
