use std::os::unix::fs::MetadataExt;

use super::*;

/// Each runs in the root, and may fail where an earlier one has taken its files away.
const MESSES: [&str; 14] = [
    "rm -rf a; ln -s ../../../../project a",
    "rm -rf b; mkdir -p b/new/empty; echo x > b/new/file",
    "find . -type f -exec sh -c 'cp -p \"$1\" ../tmp/was; printf X | dd conv=notrunc of=\"$1\"; touch -r ../tmp/was \"$1\"' _ {} \\;",
    "find . -type f -exec chmod 711 {} +",
    "find . -depth -type d -exec chmod 0 {} \\;",
    "mkfifo pipe a/pipe ../tmp/pipe",
    "touch \"$(printf 'bad\\377')\"",
    "mv a swap; mv b a; mv swap b",
    "git add -A; git commit -qm mine; mkdir .git/hooks; echo x > .git/hooks/pre-commit",
    "rm -rf .git; echo 'gitdir: /' > .git",
    "mkdir -p a/.git __pycache__; touch a/.git/x __pycache__/x ../in/x",
    "for n in $(seq 30); do mkdir -p $(printf '%0200d' 0); cd -P $(printf '%0200d' 0); done",
    "chmod 0 ../tmp ../in",
    "rm -rf \"$PWD\"",
];

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn after_any_mess_the_workspace_holds_exactly_the_tree(
        first in any_files(),
        second in any_files(),
        messes in prop::collection::vec(prop::sample::select(&MESSES[..]), 0..4),
    ) {
        let scratch = Scratch::new();
        fs::write(scratch.project.join("a"), "the user's").unwrap();
        let (start, changed) = (scratch.tree_of(&first), scratch.tree_of(&[first, second].concat()));
        let mut workspace = scratch.lease(&scratch.recipe(), &start);
        let script: String = messes.iter().map(|mess| format!("({mess}) || true\n")).collect();
        scratch.turn(&mut workspace, &start, Side::Agent, &script);
        workspace.checkout(&start, &start.diff(&changed), Side::Gate, &scratch.blobs).unwrap();
        prop_assert_eq!(read(workspace.root()).diff(&changed), Patch::default());
        prop_assert_eq!(sh(workspace.root(), "find . -name .git -prune -o -mindepth 1 -type d -empty -print; ls -A ../tmp; touch ../in/new"), "");
        drop(workspace);
        let mut workspace = scratch.lease(&scratch.recipe(), &start);
        let state = "git status --porcelain; git log --all --format=%s; test ! -e .git/hooks";
        prop_assert_eq!(scratch.turn(&mut workspace, &start, Side::Agent, state), "Start\n");
        prop_assert_eq!(fs::read_to_string(scratch.project.join("a")).unwrap(), "the user's");
    }

    #[test]
    fn a_scan_finds_exactly_the_edits(first in any_files(), second in any_files(), lost in 0..4usize) {
        let scratch = Scratch::new();
        let (start, edited) = (scratch.tree_of(&first), scratch.tree_of(&[&first[lost.min(first.len())..], &second].concat()));
        let mut workspace = scratch.lease(&scratch.recipe(), &start);
        workspace.checkout(&start, &Patch::default(), Side::Agent, &scratch.blobs).unwrap();
        apply(&start.diff(&edited), workspace.root(), &scratch.top, &scratch.blobs).unwrap();
        let store = MemoryBlobs::default();
        let patch = workspace.scan(&start, &store, &Secrets::default()).unwrap();
        prop_assert!(patch.0.values().filter_map(|change| change.after).all(|entry| store.has(entry.hash).unwrap()));
        prop_assert_eq!(patch, start.diff(&edited));
    }
}

#[test]
fn a_tree_large_enough_for_threads_is_put_right_in_every_folder() {
    let scratch = Scratch::new();
    let file = |number: u32| (format!("{}/{}/{number}", number % 20, number % 3), Mode::File, Vec::new());
    let start = scratch.tree_of(&(0..1200).map(file).collect());
    let mut workspace = scratch.lease(&scratch.recipe(), &start);
    let script = "for folder in $(find . -type d); do touch $folder/planted; done; rm 0/0/0; echo x > 19/2/1199";
    scratch.turn(&mut workspace, &start, Side::Agent, script);
    let left = scratch.turn(&mut workspace, &start, Side::Gate, "find . -name planted; git status --porcelain");
    assert_eq!((left.as_str(), read(workspace.root()).diff(&start)), ("", Patch::default()));
}

#[test]
fn work_in_parallel_keeps_its_order_and_gives_the_first_error() {
    let numbers = Vec::from_iter(0..1000);
    assert_eq!(disk::in_parallel(&numbers, 7, |number| Ok(*number)).unwrap(), numbers);
    let failing = |number: &i32| if *number < 500 { Ok(()) } else { Err(crate::Error::input(number.to_string())) };
    assert_eq!(disk::in_parallel(&numbers, 7, failing).unwrap_err().to_string(), "500");
}

#[test]
fn a_touched_file_gets_the_current_time_and_an_untouched_one_is_left_alone() {
    let scratch = Scratch::new();
    let start = scratch.tree(&[("touched", "1"), ("untouched", "2")]);
    let mut workspace = scratch.lease(&scratch.recipe(), &start);
    let stamp = |workspace: &Workspace, name| disk::Stamp::of(&workspace.root().join(name)).unwrap().unwrap();
    let folders = |workspace: &Workspace| {
        [workspace.root(), workspace.tmp(), workspace.inputs()].map(|folder| folder.metadata().unwrap().ino())
    };
    scratch.turn(&mut workspace, &start, Side::Agent, "touch -t 200101010000 touched");
    let (untouched, inodes) = (stamp(&workspace, "untouched"), folders(&workspace));
    drop(workspace);
    let mut workspace = scratch.lease(&scratch.recipe(), &start);
    scratch.turn(&mut workspace, &start, Side::Gate, "");
    assert!(stamp(&workspace, "touched").modified >= untouched.modified);
    assert_eq!((stamp(&workspace, "untouched"), folders(&workspace)), (untouched, inodes));
}

#[test]
fn a_file_that_is_written_over_keeps_nothing_of_the_old_and_follows_no_link() {
    let folder = tempfile::tempdir().unwrap();
    let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
    std::os::unix::fs::symlink(&file, &link).unwrap();
    for (path, text) in [(&file, "longer"), (&file, "short"), (&link, "other")] {
        disk::overwrite(path, text.as_bytes()).unwrap();
    }
    assert_eq!([file, link].map(|path| std::fs::read_to_string(path).unwrap()), ["short", "other"]);
}

#[test]
fn a_stamp_from_the_moment_of_the_check_proves_nothing() {
    let stamp = |changed| disk::Stamp { bits: 0, size: 0, inode: 0, modified: 0, changed };
    let index = stat_cache::Index { checked: 10_000_000_001, ..Default::default() };
    assert!(!index.trusts(&stamp(9_999_000_001)) && index.trusts(&stamp(9_500_000_001)));
    assert!(!index.trusts(&stamp(9_000_000_000)) && index.trusts(&stamp(7_000_000_000)), "whole seconds");
}

#[test]
fn a_new_file_that_git_would_ignore_is_left_out_and_named() {
    let scratch = Scratch::new();
    let files = [(".gitignore", "\u{feff}*.log\r\nlib/\r\n"), ("sub/.gitignore", "!wanted.log\n"), ("lib/forced", "1")];
    let start = scratch.tree(&files);
    let script = "printf 'hidden\\n!web/lib/\\nout\\n' >> .gitignore; echo 2 > lib/forced
        mkdir -p web/lib app/lib/__pycache__ out; echo '*.map' > web/lib/.gitignore; (cd out; touch 1 2 3 4)
        touch hidden a.log sub/wanted.log lib/new web/lib/a.js web/lib/a.map app/lib/b.py app/lib/__pycache__/b; commit x";
    let mut workspace = scratch.lease(&scratch.recipe(), &start);
    scratch.turn(&mut workspace, &start, Side::Agent, script);
    let patch = workspace.scan(&start, &scratch.blobs, &Secrets::default()).unwrap();
    assert_eq!(patch.paths(), [".gitignore", "lib/forced", "sub/wanted.log", "web/lib/.gitignore", "web/lib/a.js"]);
    let named = ": a.log, app/lib/b.py, hidden, lib/new, out/, web/lib/a.map";
    assert!(matches!(workspace.notes(), [note] if note.ends_with(named)), "{:?}", workspace.notes());
}

#[test]
fn rules_from_above_a_subfolder_count() {
    let scratch = Scratch::new();
    sh(&scratch.top, "git init -q; echo /project/out > .gitignore; echo '*.mine' > .git/info/exclude");
    let patch = scratch.changes(&Tree::default(), "mkdir out sub; touch out/a sub/out a.mine").unwrap();
    assert_eq!(patch.paths(), ["sub/out"]);
}

#[test]
fn what_tools_leave_is_no_part_of_a_patch() {
    let script = "mkdir -p a/__pycache__ a/.git .pipe node_modules env x.egg-info; mkfifo pipe
        touch a/__pycache__/m.pyc a/.git/x .pipe/x node_modules/x env/pyvenv.cfg x.egg-info/x .coverage a/real";
    assert_eq!(Scratch::new().changes(&Tree::default(), script).unwrap().paths(), ["a/real"]);
}

#[test]
fn an_artifact_that_cannot_stand_is_explained_to_the_agent() {
    let scratch = Scratch::new();
    let start = scratch.tree(&[("Cargo.toml", ""), ("sub/file", "")]);
    for (script, said) in [
        ("ln -s /etc/hosts link", "leads out"),
        ("ln -s ../../tmp/x sub/link", "leads out"),
        ("ln -s .. sub/top; ln -s sub/top/.. link", "leads out"),
        ("ln -s .git/config link", "leads out"),
        ("ln -s target/x link", "leads out"),
        ("dd if=/dev/null of=sub/file bs=1048576 seek=900000", "`sub/file`"),
        ("seq 10001 | xargs touch", "10001 files"),
        ("mkdir -p $(seq -s / 300)", "longer than"),
        #[cfg(target_os = "linux")]
        ("touch \"$(printf 'bad\\377')\"", "not UTF-8"),
    ] {
        let objection = scratch.changes(&start, script).unwrap_err();
        assert!(objection.contains(said), "{script}: {objection}");
    }
    assert_eq!(scratch.changes(&start, "ln -s ../Cargo.toml sub/link").unwrap().paths(), ["sub/link"]);
}

#[test]
fn an_artifact_with_a_new_secret_is_refused_and_never_stored_or_altered() {
    const KEY: &str = "made-up-7f3a9c1e5b2d4086";
    let scratch = Scratch::new();
    let start = scratch.tree(&[("had", KEY)]);
    let mut secrets = Secrets::default();
    secrets.add("KEY", KEY);
    let mut workspace = scratch.lease(&scratch.recipe(), &start);
    for script in ["(printf '\\377'; cat had) > new", "touch $(cat had)", "ln -s $(cat had) new"] {
        let store = Counting::default();
        scratch.turn(&mut workspace, &start, Side::Agent, &format!("touch other; {script}"));
        let objection = workspace.scan(&start, &store, &secrets).map_err(refusal).unwrap_err();
        assert!(objection.contains("secret") && !objection.contains(KEY), "{objection}");
        assert_eq!(store.stored.into_inner(), 0);
    }
    scratch.turn(&mut workspace, &start, Side::Agent, "echo more >> had");
    let patch = workspace.scan(&start, &scratch.blobs, &secrets).unwrap();
    assert_eq!(start.patched(&patch), scratch.tree(&[("had", &format!("{KEY}more\n"))]));
}
