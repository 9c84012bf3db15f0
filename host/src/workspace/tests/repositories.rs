use super::*;

/// Git's strictest checks, and that a repository of git's own making has the same tree, index and objects.
const AS_GIT_MAKES_IT: &str = "
    git fsck --strict --full --unreachable --no-progress 2>&1
    for pack in .git/objects/pack/*.pack; do
        git index-pack -o ../tmp/a.idx $pack > /dev/null; cmp ${pack%pack}idx ../tmp/a.idx; rm -f ../tmp/a.*
    done
    all() { git write-tree; git ls-files -sz | cksum; git cat-file --batch-all-objects --batch-check | grep -v commit; }
    ours=$(all; git rev-parse HEAD^{tree}); git status --porcelain
    export GIT_DIR=../tmp/git GIT_WORK_TREE=.; git init -q --object-format=sha1; git add -Af
    test \"$ours\" = \"$(all; git write-tree)\"";

proptest! {
    #![proptest_config(seeded(25))]

    #[test]
    fn a_workspaces_repository_is_what_git_would_make(files in any_files()) {
        let scratch = Scratch::new();
        let start = scratch.tree_of(&files);
        let mut workspace = scratch.lease(&scratch.recipe(), &start);
        prop_assert_eq!(scratch.turn(&mut workspace, &start, Side::Agent, AS_GIT_MAKES_IT), "");
    }
}

#[test]
fn contents_of_every_length_reach_git_whole() {
    let scratch = Scratch::new();
    let lengths = [0, 15, 16, 2047, 2048, 65_534, 65_535, 65_536, 131_070, 300_000];
    let file = |length: usize| (length.to_string(), Mode::File, (0..length).map(|place| (place % 251) as u8).collect());
    let start = scratch.tree_of(&lengths.map(file).into());
    let mut workspace = scratch.lease(&scratch.recipe(), &start);
    assert_eq!(scratch.turn(&mut workspace, &start, Side::Agent, AS_GIT_MAKES_IT), "");
}

#[test]
fn an_edit_of_a_large_tree_rereads_a_small_part_of_it_and_leaves_nothing_of_the_old_content() {
    const FILES: usize = 4000;
    let (scratch, blobs) = (Scratch::new(), Counting::default());
    let file = |path: String, text: &str| {
        (RelPath::new(&path).unwrap(), Some(Entry { mode: Mode::File, hash: blobs.put(text.as_bytes()).unwrap() }))
    };
    let numbered = |number: usize| file(format!("{}/{number}", number % 20), &number.to_string());
    let first = Tree::default().edit((0..FILES).map(numbered));
    let edited = first.edit([file("7/7".into(), "edited")]);
    let grown = edited.edit([file("0/0a".into(), "added")]);
    let opened = [&first, &first, &edited, &grown].map(|start| {
        let mut workspace = scratch.lease(&scratch.recipe(), start);
        workspace.checkout(start, &Patch::default(), Side::Agent, &blobs).unwrap();
        blobs.opened.swap(0, Ordering::Relaxed)
    });
    assert!(opened[..2] == [2 * FILES, 0] && opened[2..].iter().all(|count| *count < FILES / 2), "{opened:?}");
    let mut workspace = scratch.lease(&scratch.recipe(), &grown);
    workspace.checkout(&grown, &Patch::default(), Side::Agent, &blobs).unwrap();
    assert_eq!(sh(workspace.root(), AS_GIT_MAKES_IT), "");
}

#[test]
fn a_template_that_a_power_cut_left_short_is_made_again() {
    let scratch = Scratch::new();
    let start = scratch.tree(&[("a", "1")]);
    scratch.turn(&mut scratch.lease(&scratch.recipe(), &start), &start, Side::Agent, "");
    sh(&scratch.cache, "for pack in templates/*/made/root/.git/objects/pack/*.pack; do test -s $pack; : > $pack; done");
    assert_eq!(
        scratch.turn(&mut scratch.lease(&scratch.recipe(), &start), &start, Side::Agent, "git show HEAD:a"),
        "1"
    );
}

#[test]
fn a_pack_that_templates_share_is_freed_once() {
    let scratch = Scratch::new();
    let mut files: Files = (0..2000).map(|number| (number.to_string(), Mode::File, Vec::new())).collect();
    files.push(("!large".into(), Mode::File, vec![1; 4 << 20]));
    let first = scratch.tree_of(&files);
    let templates = crate::git::template::Templates::new(scratch.cache.clone());
    for start in [&first, &scratch.over(&first, &[("last", "")])] {
        templates.of(start, None, &scratch.blobs).unwrap();
    }
    drop(templates);
    let foreseen = garbage(&scratch.cache).unwrap();
    assert_eq!((foreseen >> 20, collect_garbage(&scratch.cache).unwrap()), (4, foreseen));
}
