use super::*;
use crate::files::apply_journal::{Journal, Step};

const TEXT: &str = "1\n2\n3\n4\n5\n";

impl Scratch {
    fn apply(&self, start: &Tree, end: &Tree) -> Applied {
        apply(&start.diff(end), &self.project, &self.top, &self.blobs).unwrap()
    }

    /// Leaves the project as a kill after `taken` steps would.
    fn cut_short(&self, start: &Tree, end: &Tree, taken: usize) {
        let step = |(path, change): (RelPath, Change)| {
            let stamp = change.before.and_then(|_| disk::Stamp::of(&self.project.join(path.as_str())).unwrap());
            Step { path, change, stamp }
        };
        let mut steps: Vec<Step> = start.diff(end).0.into_iter().map(step).collect();
        steps.sort_by_key(|step| step.change.after.is_some());
        let journal = Journal::open(&self.top, &self.project).unwrap();
        journal.prepare(&steps, &self.blobs).unwrap();
        steps.iter().enumerate().take(taken).for_each(|(number, step)| journal.take(number, step).unwrap());
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_kill_at_any_step_is_undone_and_the_patch_then_applies_once(
        first in any_files(),
        second in any_files(),
        taken in 0..10usize,
    ) {
        let scratch = Scratch::new();
        let (start, end) = (scratch.tree_of(&first), scratch.tree_of(&second));
        scratch.write(&start, &scratch.project);
        scratch.cut_short(&start, &end, taken);
        prop_assert_eq!([(); 2].map(|()| recover_apply(&scratch.top).unwrap()), [true, false]);
        prop_assert_eq!(read(&scratch.project).diff(&start), Patch::default());
        scratch.apply(&start, &end);
        prop_assert_eq!(read(&scratch.project).diff(&end), Patch::default());
        prop_assert_eq!(scratch.apply(&start, &end), Applied::Already);
        prop_assert_eq!(sh(&scratch.project, "find . -mindepth 1 -type d -empty"), "");
    }
}

#[test]
fn recovery_keeps_the_edits_made_since_the_kill() {
    let scratch = Scratch::new();
    let start = scratch.tree(&[("done", TEXT), ("gone", TEXT), ("waiting", TEXT)]);
    let end = scratch.tree(&[("done", "one\n2\n3\n4\n5\n"), ("made", "new\n"), ("waiting", "")]);
    scratch.write(&start, &scratch.project);
    scratch.cut_short(&start, &end, 3);
    sh(&scratch.project, "for name in done gone made waiting; do echo mine >> $name; done");
    assert!(recover_apply(&scratch.top).unwrap());
    let mine = format!("{TEXT}mine\n");
    let expected = scratch.tree(&[("done", &mine), ("gone", "mine\n"), ("made", "new\nmine\n"), ("waiting", &mine)]);
    assert_eq!(read(&scratch.project), expected);
}

#[test]
fn later_edits_and_permissions_survive_an_apply() {
    let scratch = Scratch::new();
    let (start, end) = (scratch.tree(&[("a", TEXT)]), scratch.tree(&[("a", "one\n2\n3\n4\n5\n")]));
    scratch.write(&start, &scratch.project);
    sh(&scratch.project, "echo 6 >> a; chmod 750 a");
    assert_eq!(scratch.apply(&start, &end), Applied::Done(vec!["a".into()]));
    assert_eq!(sh(&scratch.project, "cat a; ls -l a | cut -c-10; ls -A"), "one\n2\n3\n4\n5\n6\n-rwxr-x---\na\n");
    assert_eq!(scratch.apply(&start, &end), Applied::Already);
}

#[test]
fn one_conflict_changes_nothing() {
    for (meanwhile, conflict) in [
        ("echo uno > sub/b", "sub/b"),
        ("rm sub/b", "sub/b"),
        ("mv sub ../out; ln -s ../out sub", "sub/b"),
        ("mv sub/b ../out; ln -s ../../out sub/b", "sub/b"),
        ("echo mine > new", "new"),
        ("mkdir new; touch new/mine", "new"),
        ("echo more >> old", "old"),
    ] {
        let scratch = Scratch::new();
        let start = scratch.tree(&[("a", "1\n"), ("old", "1\n"), ("sub/b", "1\n")]);
        let end = scratch.tree(&[("a", "2\n"), ("new", "2\n"), ("sub/b", "2\n")]);
        scratch.write(&start, &scratch.project);
        sh(&scratch.project, &format!("touch ../applying.lock; {meanwhile}"));
        let before = read(&scratch.top);
        assert_eq!(scratch.apply(&start, &end), Applied::Conflict(vec![conflict.into()]), "{meanwhile}");
        assert_eq!(read(&scratch.top), before, "{meanwhile}");
    }
}

#[test]
fn a_write_that_fails_midway_changes_nothing() {
    let scratch = Scratch::new();
    let start = scratch.tree(&[("a", "1"), ("b", "1")]);
    scratch.write(&start, &scratch.project);
    let unwritable = scratch.tree(&[("a", "2"), (&format!("new/{}", "x".repeat(300)), "")]);
    let failure = apply(&start.diff(&unwritable), &scratch.project, &scratch.top, &scratch.blobs).unwrap_err();
    assert!(failure.to_string().ends_with("nothing was changed"), "{failure}");
    assert_eq!(read(&scratch.project), start);
    assert!(!recover_apply(&scratch.top).unwrap());
}

#[test]
fn applies_side_by_side_all_arrive() {
    let scratch = Scratch::new();
    let start = scratch.tree(&[("a", TEXT)]);
    scratch.write(&start, &scratch.project);
    let ends = ["1", "3", "5"].map(|line| scratch.tree(&[("a", &TEXT.replace(line, "x"))]));
    std::thread::scope(|scope| ends.iter().for_each(|end| drop(scope.spawn(|| scratch.apply(&start, end)))));
    assert_eq!(read(&scratch.project), scratch.tree(&[("a", "x\n2\nx\n4\nx\n")]));
}

#[test]
fn a_killed_apply_is_undone_where_the_project_has_been_copied_or_moved() {
    let scratch = Scratch::new();
    let (start, end) = (scratch.tree(&[("a", "1"), ("b", "1")]), scratch.tree(&[("a", "2"), ("b", "2")]));
    scratch.write(&start, &scratch.project);
    scratch.cut_short(&start, &end, 1);
    let other = Scratch::new();
    sh(&scratch.top, &format!("cp -R . {}/copy", other.top.display()));
    assert!(recover_apply(&other.top.join("copy")).unwrap());
    assert_eq!(read(&other.top.join("copy/project")), start);
    assert_eq!(read(&scratch.project).get("a"), end.get("a"), "the original is not the copy's affair");
    sh(&scratch.top, &format!("mkdir {0}/moved; mv * {0}/moved", other.top.display()));
    assert!(recover_apply(&other.top.join("moved")).unwrap());
    assert_eq!(read(&other.top.join("moved/project")), start);
}
