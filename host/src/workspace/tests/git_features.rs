//! What makes a workspace like a checkout: history, tags, the artifact's commit, filters, and what is missing.

use super::*;

/// Three commits with two tags, and a later one with a tag on another branch.
const PAST: &str = "git init -q -b trunk; for n in 1 2; do echo $n > a; commit $n; git tag v$n; done
    git -c user.name=t -c user.email=t@example.com tag -fam two v2 > /dev/null; echo 3 > a; commit 3; git tag nightly
    git checkout -qb later; echo the-answer > a; commit later; git tag v9; git checkout -q trunk";
const STATE: &str = "git fsck --strict --no-progress --no-dangling 2>&1; git status --porcelain
    git cat-file --batch-all-objects --batch | grep -a the-answer || true; git log --all --topo-order --format=%s; git tag";

impl Scratch {
    /// A workspace for the files of `from`, as a run would get it.
    fn checkout(&self, from: &Path, history: bool) -> (Workspace, Tree) {
        let base = Base::find(from, None).unwrap().map(|base| if history { base } else { base.without_history() });
        let start = self.snapshot(from);
        (self.lease(&Recipe { base, from: Some(from.into()), ..self.recipe() }, &start), start)
    }

    fn in_checkout(&self, from: &Path, history: bool, script: &str) -> String {
        let (mut workspace, start) = self.checkout(from, history);
        self.turn(&mut workspace, &start, Side::Agent, script).replace('\n', " ")
    }
}

#[test]
fn a_workspace_has_the_history_and_tags_up_to_its_start_and_nothing_later() {
    let scratch = Scratch::new();
    sh(&scratch.project, PAST);
    let before = sh(&scratch.project, "find .git -type f | sort | xargs cksum");
    let head = sh(&scratch.project, "git rev-parse HEAD; git describe").replace('\n', " ");
    assert_eq!(scratch.in_checkout(&scratch.project, true, "git rev-parse HEAD; git describe"), head);
    assert_eq!(scratch.in_checkout(&scratch.project, true, STATE), "3 2 1 nightly v1 v2 ");
    assert_eq!(sh(&scratch.project, "find .git -type f | sort | xargs cksum"), before);
    sh(&scratch.project, "echo 4 > a; commit 4; git tag v4; echo edited > a");
    assert_eq!(scratch.in_checkout(&scratch.project, true, STATE), "Uncommitted changes 4 3 2 1 nightly v1 v2 v4 ");
    sh(&scratch.project, "git checkout -qf v1");
    assert_eq!(scratch.in_checkout(&scratch.project, true, STATE), "1 v1 ");
}

#[test]
fn shallow_and_partial_clones_and_linked_work_trees_give_the_history_that_they_have() {
    let scratch = Scratch::new();
    sh(&scratch.project, &format!("{PAST}; git config uploadpack.allowFilter true"));
    for (making, log) in [
        ("git clone -q --depth 2 file://$PWD ../copy", "3 2 "),
        ("git clone -q --filter=blob:none file://$PWD ../copy; git -C ../copy remote set-url origin /gone", "3 2 1 "),
        ("git worktree add -q --detach ../copy v2", "2 1 "),
    ] {
        sh(&scratch.project, &format!("rm -rf ../copy ../cache; {making}"));
        assert_eq!(scratch.in_checkout(&scratch.top.join("copy"), true, "git status -s; git log --format=%s"), log);
    }
}

#[test]
fn where_anything_is_withheld_one_commit_carries_the_nearest_version() {
    let scratch = Scratch::new();
    sh(&scratch.project, &format!("{PAST}; mkdir in out; touch in/b out/c; commit 4"));
    let (state, one) = (format!("{STATE}; git describe"), "Start v2 v2 ");
    assert_eq!(scratch.in_checkout(&scratch.project, false, &state), one);
    assert_eq!(scratch.in_checkout(&scratch.project.join("in"), true, &state), one);
    sh(&scratch.project, "git sparse-checkout set in");
    assert_eq!(scratch.in_checkout(&scratch.project, true, &state), one);
}

proptest! {
    #![proptest_config(seeded(25))]

    #[test]
    fn a_gate_finds_the_artifact_committed_and_the_next_agent_does_not(first in any_files(), second in any_files()) {
        let scratch = Scratch::new();
        let (start, end) = (scratch.tree_of(&first), scratch.tree_of(&[&first[first.len() / 2..], &second].concat()));
        let (patch, mut workspace) = (start.diff(&end), scratch.lease(&scratch.recipe(), &start));
        for _first_and_again in 0..2 {
            workspace.checkout(&start, &patch, Side::Gate, &scratch.blobs).unwrap();
            let said = sh(workspace.root(), &format!("{STATE}; rm -rf ../copy; git clone -q . ../copy 2> /dev/null"));
            prop_assert_eq!(said, if patch.is_empty() { "Start\n" } else { "The artifact\nStart\n" });
            prop_assert_eq!(read(&workspace.root().join("../copy")).diff(&end), Patch::default());
        }
        workspace.checkout(&start, &patch, Side::Agent, &scratch.blobs).unwrap();
        prop_assert_eq!(sh(workspace.root(), "git log --all --format=%s"), "Start\n");
    }
}

#[test]
fn between_criteria_tracked_files_come_back_and_what_was_built_stays() {
    let scratch = Scratch::new();
    let files = [("edited", "1"), ("gone/a", "1"), ("linked/a", "1"), ("mode", "1"), ("same", "1")];
    let start = scratch.tree(&files);
    let mut workspace = scratch.lease(&scratch.recipe(), &start);
    let script = "echo 2 | tee edited new; rm -r gone linked; ln -s ../../../../project linked; chmod +x mode
        touch -t 200101010000 same; printf built > out";
    scratch.gate(&mut workspace, &start, &[("new", "1")], script);
    workspace.restore_tracked(&scratch.blobs).unwrap();
    assert_eq!(read(workspace.root()).diff(&scratch.over(&start, &[("new", "1"), ("out", "built")])), Patch::default());
    assert_eq!(sh(workspace.root(), "find same -mtime +9; ls -A ../../../../project"), "same\n");
}

const FILTERED: &str = "git init -q; git config filter.strip.clean 'grep -v output'; git config filter.strip.smudge cat
    git config filter.store.clean 'tr a-y b-z'; git config filter.store.smudge 'tr b-z a-y'; mkdir sub; cd sub
    printf 'old\\r\\n' > legacy.txt; commit legacy
    printf '*.txt text=auto\\n*.bat eol=crlf\\n*.nb filter=strip\\n*.dat filter=store\\n' > .gitattributes
    echo real > a.dat; printf 'a\\r\\n' > a.bat; commit filters 2> /dev/null";

#[test]
fn an_artifact_is_what_a_commit_and_a_checkout_make_of_it_and_that_is_said() {
    let scratch = Scratch::new();
    sh(&scratch.project, FILTERED);
    let (mut workspace, start) = scratch.checkout(&scratch.project.join("sub"), true);
    let script = "printf 'b\\r\\n' | tee -a new.txt legacy.txt plain; echo b | tee -a a.bat a.dat; printf 'in\\noutput\\n' > a.nb";
    scratch.turn(&mut workspace, &start, Side::Agent, script);
    let patch = workspace.scan(&start, &scratch.blobs, &Secrets::default()).unwrap();
    let converted = [("a.bat", "a\r\nb\r\n"), ("a.nb", "in\n"), ("new.txt", "b\n")];
    let as_written = [("a.dat", "real\nb\n"), ("legacy.txt", "old\r\nb\r\n"), ("plain", "b\r\n")];
    assert_eq!(start.patched(&patch).diff(&scratch.over(&start, &[converted, as_written].concat())), Patch::default());
    assert!(matches!(workspace.notes(), [note] if note.ends_with(": a.bat, a.nb, new.txt")), "{:?}", workspace.notes());
}

#[test]
fn a_commit_is_checked_out_through_its_own_filters() {
    let scratch = Scratch::new();
    sh(&scratch.project, &format!("{FILTERED}; head -c 17000000 /dev/zero > large; commit large"));
    for from in [scratch.project.clone(), scratch.project.join("sub")] {
        assert_eq!(snapshot_at(&from, "HEAD", &[], &MemoryBlobs::default()).unwrap(), read(&from));
    }
}

#[test]
fn an_env_file_is_there_only_as_it_was_committed() {
    let scratch = Scratch::new();
    let script =
        "git init -q; mkdir app; echo MODE=test > app/.env; commit one; echo KEY=mine | tee -a app/.env .env .env.local
        git add .env.local; touch .env.example";
    sh(&scratch.project, script);
    let expected = scratch.tree(&[(".env.example", ""), ("app/.env", "MODE=test\n")]);
    for _cold_and_warm in 0..2 {
        assert_eq!(scratch.snapshot(&scratch.project).diff(&expected), Patch::default());
    }
    assert!(!scratch.blobs.has(Hash::of(b"KEY=mine\n")).unwrap());
}

const INCOMPLETE: &str =
    "git init -q ../lib; (cd ../lib; touch l; commit lib); git init -q; mkdir -p pkg other data build
    git -c protocol.file.allow=always submodule -q add ../lib vendor; git submodule -q deinit -f vendor
    printf 'data\\nbuild\\n*.so\\nout\\n' > .gitignore; touch pkg/a.py other/util.py; commit one
    git sparse-checkout set pkg; mkdir -p data build; touch .env data/big.csv pkg/_fast.abi3.so out pkg/newer.py";

#[test]
fn a_file_that_a_command_missed_is_named_with_its_remedy_and_no_other_is() {
    let scratch = Scratch::new();
    sh(&scratch.project, INCOMPLETE);
    let (mut workspace, start) = scratch.checkout(&scratch.project, true);
    let start = start.edit([(RelPath::new("pkg/newer.py").unwrap(), None)]);
    scratch.turn(&mut workspace, &start, Side::Gate, "touch out");
    let absolute = format!(
        "FileNotFoundError: [Errno 2] No such file or directory: '{}/data/big.csv'",
        workspace.root().display()
    );
    for (output, named) in [
        ("sh: 1: .: cannot open ./.env: No such file", Some("has .env,")),
        (&absolute, Some("has data,")),
        ("ModuleNotFoundError: No module named 'pkg._fast'", Some("has pkg/_fast.abi3.so,")),
        ("ImportError: cannot import name '_fast' from 'pkg'", Some("`workspace.keep`")),
        ("Error: Cannot find module '../other/util'", Some("sparse-checkout add")),
        ("cat: vendor/l: No such file or directory", Some("git submodule update")),
        ("cat: .env: No such file or directory\nthe sum is wrong", None),
        ("cat: .env: No such file or directory\n[the command exited with code 1]", Some("has .env,")),
        ("[WARN] .env not found", None),
        ("no such file: .env, using defaults", None),
        ("reading .env and data/big.csv", None),
        ("the build could not find its data", None),
        ("cat: data/other.csv: No such file or directory", None),
        ("cannot open './out'", None),
        ("No module named 'pkg.newer'", None),
    ] {
        let said = workspace.missing_file(&start, output, &scratch.blobs).unwrap();
        assert!(
            named.map_or(said.is_none(), |named| said.as_ref().is_some_and(|it| it.contains(named))),
            "{output}: {said:?}"
        );
    }
}

#[test]
fn nothing_takes_the_place_of_what_the_checkout_lacks() {
    let scratch = Scratch::new();
    sh(&scratch.project, INCOMPLETE);
    let (workspace, start) = scratch.checkout(&scratch.project, true);
    assert!(
        matches!(&workspace.warnings(&start, &scratch.blobs).unwrap()[..], [only] if only.contains("submodule vendor"))
    );
    assert!(scratch.changes(&start, "mkdir other; touch other/util.py").unwrap_err().contains("sparse checkout"));
    assert!(scratch.changes(&start, "mkdir vendor; touch vendor/l").unwrap_err().contains("submodule"));
    assert_eq!(scratch.changes(&start, "mkdir other; touch other/new.py").unwrap().paths(), ["other/new.py"]);
    let patch = start.diff(&scratch.over(&start, &[("other/util.py", "mine")]));
    let applied = apply(&patch, &scratch.project, &scratch.top, &scratch.blobs).unwrap();
    assert_eq!(applied, Applied::Conflict(vec!["other/util.py".into()]));
}
