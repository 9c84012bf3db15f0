use super::*;
use crate::Error;

#[test]
fn a_snapshot_holds_what_git_would_commit() {
    let scratch = Scratch::new();
    let script = "git init -q; mkdir -p linked .pipe real env; printf '*.log\\n' > .gitignore
        touch edited deleted forced.log linked/a real/a; git add -f forced.log; commit start
        echo new > edited; rm -r deleted linked; ln -s real linked; touch new a.log .pipe/db tasks.jsonl env/pyvenv.cfg
        git init -q nested; echo out > nested/.gitignore; touch nested/in nested/out";
    sh(&scratch.project, script);
    let tree =
        snapshot(&scratch.project, &[scratch.project.join("tasks.jsonl")], &scratch.cache, &scratch.blobs).unwrap();
    let expected = [".gitignore", "edited", "forced.log", "linked", "nested/.gitignore", "nested/in", "new", "real/a"];
    assert_eq!(paths(&tree), expected);
    assert_eq!(scratch.blobs.get(tree.get("edited").unwrap().hash).unwrap(), b"new\n");
    assert_eq!(Tree::load(tree.hash(), &scratch.blobs).unwrap().diff(&tree), Patch::default());
}

#[test]
fn a_subfolder_obeys_its_repository_unless_that_ignores_it_whole() {
    let scratch = Scratch::new();
    sh(
        &scratch.project,
        "git init -q; mkdir sub tmp; printf '*.log\\ntmp\\n' > .gitignore; touch sub/a sub/b.log tmp/c",
    );
    assert_eq!(paths(&scratch.snapshot(&scratch.project.join("sub"))), ["a"]);
    assert_eq!(paths(&scratch.snapshot(&scratch.project.join("tmp"))), ["c"]);
}

#[test]
fn a_folder_that_is_no_repository_obeys_its_ignore_files_and_leaves_out_the_cache() {
    let scratch = Scratch::new();
    sh(&scratch.project, "mkdir .pipe ../cache; echo '*.log' > .gitignore; touch a b.log .pipe/db ../cache/x");
    assert_eq!(paths(&scratch.snapshot(&scratch.top)), ["project/.gitignore", "project/a"]);
}

#[test]
fn a_warm_snapshot_reads_only_what_changed_unless_the_store_is_gone() {
    let scratch = Scratch::new();
    sh(&scratch.project, "echo 1 > a; echo 2 > b; sleep 0.1");
    let stores = |blobs: &Counting| {
        assert_eq!(snapshot(&scratch.project, &[], &scratch.cache, blobs).unwrap(), read(&scratch.project));
        blobs.stored.swap(0, Ordering::Relaxed)
    };
    let blobs = Counting::default();
    assert_eq!([stores(&blobs), stores(&blobs)], [3, 0], "two files and their list, then nothing");
    sh(&scratch.project, "cp -p a ../was; echo 3 > a; touch -r ../was a");
    assert_eq!([stores(&blobs), stores(&Counting::default())], [2, 3]);
}

#[test]
fn an_index_that_is_left_out_of_date_hides_no_change() {
    let scratch = Scratch::new();
    sh(&scratch.project, "git init -q; seq 2000 | xargs touch; sleep 0.1");
    scratch.snapshot(&scratch.project);
    let index = || fs::read(storage::snapshot_index(&scratch.cache, &scratch.project)).unwrap();
    let first = index();
    for script in ["echo 1 > 7; rm 8", "cp -p 7 ../was; echo 2 > 7; touch -r ../was 7", "mkdir 8; mv 7 8", "mv 8/7 ."] {
        sh(&scratch.project, script);
        assert_eq!(scratch.snapshot(&scratch.project), read(&scratch.project), "{script}");
    }
    assert!(index() == first, "a few small edits are not worth writing it again");
}

#[test]
fn a_file_with_a_conflict_is_taken_as_it_lies() {
    let scratch = Scratch::new();
    let script = "git init -q -b one; touch a z; commit start; git branch two; echo 1 > a; commit one
        git checkout -q two; echo 2 > a; commit two; git -c user.name=t -c user.email=t@example.com merge one || true
        test $(git ls-files | wc -l) = 4; sleep 0.1";
    sh(&scratch.project, script);
    for _cold_and_warm in 0..2 {
        assert_eq!(scratch.snapshot(&scratch.project), read(&scratch.project));
    }
}

#[test]
fn a_commit_gives_its_files_with_submodules_and_from_a_subfolder() {
    let scratch = Scratch::new();
    let script = "git init -q ../lib; (cd ../lib; echo lib > l; commit lib); git init -q; mkdir sub
        git -c protocol.file.allow=always submodule -q add ../lib sub/lib
        head -c 200000 /dev/urandom > sub/big; touch sub/run sub/tasks; chmod +x sub/run; ln -s run sub/link; commit one";
    sh(&scratch.project, script);
    let (sub, tasks) = (scratch.project.join("sub"), [scratch.project.join("sub/tasks")]);
    let then = snapshot(&sub, &tasks, &scratch.cache, &scratch.blobs).unwrap();
    assert_eq!(paths(&then), ["big", "lib/l", "link", "run"]);
    sh(&sub, "(cd lib; echo later > l; commit later); rm big; commit two");
    for blobs in [MemoryBlobs::default(), MemoryBlobs::default()] {
        assert_eq!(snapshot_at(&sub, "HEAD~", &tasks, &blobs).unwrap(), then);
        assert!(then.iter().all(|(_, entry)| blobs.has(entry.hash).unwrap()));
    }
    for unknown in ["nothing", "--all", "", "0123456789012345678901234567890123456789", "HEAD:sub"] {
        assert!(matches!(snapshot_at(&sub, unknown, &[], &scratch.blobs), Err(Error::Input(_))), "{unknown}");
    }
}

#[test]
fn the_stored_form_of_a_tree_is_fixed() {
    let scratch = Scratch::new();
    let tree = scratch.tree(&[("a/b", "x")]);
    let stored = [&b"pipe tree 1\nf"[..], &Hash::of(b"x").0, b"a/b\0"].concat();
    assert_eq!(scratch.blobs.get(tree.store(&scratch.blobs).unwrap()).unwrap(), stored);
    assert!(Tree::load(scratch.blobs.put(&stored[..stored.len() - 1]).unwrap(), &scratch.blobs).is_err());
}

#[test]
fn a_file_displaces_a_folder_and_a_folder_a_file() {
    let scratch = Scratch::new();
    let tree = scratch.tree(&[("a/b", ""), ("a.b", ""), ("a0", ""), ("c", "")]);
    assert!(tree.contains("a") && tree.contains("a/b") && !tree.contains("a."));
    assert_eq!(paths(&scratch.over(&tree, &[("a", ""), ("c/d", "")])), ["a", "a.b", "a0", "c/d"]);
}
