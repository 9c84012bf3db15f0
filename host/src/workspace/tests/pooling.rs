use super::*;

#[test]
fn a_leased_workspace_is_neither_shared_nor_collected() {
    let scratch = Scratch::new();
    let start = scratch.tree(&[("a", "1")]);
    let [mut first, mut second] = [(); 2].map(|()| scratch.lease(&scratch.recipe(), &start));
    scratch.turn(&mut first, &start, Side::Agent, "");
    scratch.turn(&mut second, &start, Side::Agent, "head -c 5000 /dev/zero > b");
    let returned = second.root().to_owned();
    assert_ne!(first.root(), returned);
    drop(second);
    assert_eq!(scratch.lease(&scratch.recipe(), &start).root(), returned);
    assert!(collect_garbage(&scratch.cache).unwrap() >= 5000);
    assert!(!returned.exists());
    assert_eq!(scratch.turn(&mut first, &start, Side::Gate, "rm -rf .git; cat a"), "1");
    assert_eq!(scratch.turn(&mut first, &start, Side::Gate, "git show HEAD:a"), "1");
}

#[test]
fn each_side_has_its_own_cache_and_a_rebuild_has_none() {
    let scratch = Scratch::new();
    let start = scratch.tree(&[("app/Cargo.toml", "")]);
    let build = |name| format!("mkdir -p app/target; echo {name} >> app/target/log; cat app/target/log");
    for (isolated, agent, gate) in
        [(false, "a\n", "g\n"), (false, "a\na\n", "g\ng\n"), (true, "a\n", "g\n"), (true, "a\n", "g\n")]
    {
        let mut workspace = scratch.lease(&Recipe { isolated, ..scratch.recipe() }, &start);
        assert_eq!(scratch.turn(&mut workspace, &start, Side::Agent, &build("a")), agent);
        assert!(workspace.scan(&start, &scratch.blobs, &Secrets::default()).unwrap().is_empty());
        assert_eq!(scratch.turn(&mut workspace, &start, Side::Gate, &build("g")), gate);
        workspace.keep_caches().unwrap();
    }
}

#[test]
fn a_cache_inside_an_ignored_folder_carries_over_but_never_through_a_link() {
    let scratch = Scratch::new();
    let (start, recipe) = (Tree::default(), Recipe { cache: Some(vec![".next/cache".into()]), ..scratch.recipe() });
    let mut workspace = scratch.lease(&recipe, &start);
    scratch.turn(&mut workspace, &start, Side::Gate, "mkdir -p .next/cache; touch .next/cache/a .next/b");
    workspace.keep_caches().unwrap();
    sh(&scratch.project, "mkdir cache");
    scratch.turn(&mut workspace, &start, Side::Agent, &format!("ln -s {} .next", scratch.project.display()));
    assert_eq!(scratch.turn(&mut workspace, &start, Side::Gate, "find .next -type f"), ".next/cache/a\n");
    assert!(scratch.project.join("cache").exists());
}

/// What a gate can do to a cache. Each may fail where an earlier one has taken its files away.
const SPOILERS: [&str; 7] = [
    "echo planted > target/new",
    "cp -p target/out/a ../tmp/was; echo 2 > target/out/a; touch -r ../tmp/was target/out/a",
    "rm -r target/out; ln -s ../../../../../project target/out",
    "rmdir target/empty; touch target/empty",
    "rm target/link; mkdir -p target/link/deep",
    "chmod -R 0 target/out",
    "rm -rf target",
];

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn every_gate_finds_the_caches_as_the_baseline_left_them(
        rounds in prop::collection::vec(prop::sample::subsequence(&SPOILERS[..], 0..4), 1..4),
    ) {
        const STATE: &str = "cd target; find . | sort; cat out/a; readlink link; find out/a -mtime -9";
        let scratch = Scratch::new();
        let start = scratch.tree(&[("Cargo.toml", "")]);
        let mut workspace = scratch.lease(&scratch.recipe(), &start);
        prop_assert!(workspace.is_cold());
        let build = "mkdir -p target/out target/empty; echo 1 > target/out/a; ln -s out/a target/link
            touch -t 200101010000 target/out/a";
        let built = scratch.turn(&mut workspace, &start, Side::Gate, &format!("{build}; {STATE}"));
        workspace.keep_caches().unwrap();
        for (round, spoilers) in rounds.iter().enumerate() {
            let script: String = spoilers.iter().map(|spoiler| format!("({spoiler}) || true\n")).collect();
            scratch.gate(&mut workspace, &start, &[("new", "")], &script);
            if round == 1 {
                drop(workspace);
                workspace = scratch.lease(&scratch.recipe(), &start);
            }
            prop_assert_eq!(&scratch.turn(&mut workspace, &start, Side::Gate, STATE), &built);
        }
        prop_assert!(!workspace.is_cold() && scratch.project.read_dir().unwrap().next().is_none());
    }
}

#[test]
fn no_cache_is_kept_of_a_start_that_holds_an_agents_work() {
    let scratch = Scratch::new();
    let start = scratch.tree(&[("Cargo.toml", "")]);
    let mut workspace = scratch.lease(&Recipe { users_files: Some(Tree::default()), ..scratch.recipe() }, &start);
    scratch.turn(&mut workspace, &start, Side::Gate, "mkdir target");
    workspace.keep_caches().unwrap();
    assert_eq!(scratch.turn(&mut workspace, &start, Side::Gate, "ls"), "Cargo.toml\n");
}

#[test]
fn a_deleted_workspace_is_an_error_and_its_path_goes_to_nobody_else() {
    for removal in ["rm -rf \"$PWD\"; mkdir \"$PWD\"", "rm -rf ../../../../cache", "rm -rf .git a"] {
        let scratch = Scratch::new();
        let start = scratch.tree(&[("a", "1")]);
        let mut workspace = scratch.lease(&scratch.recipe(), &start);
        scratch.turn(&mut workspace, &start, Side::Agent, removal);
        assert_ne!(scratch.lease(&scratch.recipe(), &start).root(), workspace.root());
        let failure = workspace.scan(&start, &scratch.blobs, &Secrets::default()).refusal().unwrap_err();
        assert!(failure.to_string().contains("was deleted"), "{removal}: {failure}");
    }
}

#[test]
fn the_projects_packages_are_copied_with_their_links_turned_to_the_workspace() {
    let scratch = Scratch::new();
    let install =
        "mkdir -p lib node_modules ../shared; echo project > lib/a; echo shared > ../shared/a; cd node_modules
        ln -s ../lib near; ln -s \"${PWD%/*}/lib\" absolute; ln -s ../../shared outside";
    sh(&scratch.project, install);
    let start = scratch.tree(&[("package.json", "{}"), ("lib/a", "workspace\n")]);
    for version in ["1\n", "2\n"] {
        fs::write(scratch.project.join("node_modules/version"), version).unwrap();
        let mut workspace = scratch.lease(&scratch.recipe(), &start);
        let seen =
            scratch.turn(&mut workspace, &start, Side::Gate, "cd node_modules; cat */a version; echo x > version");
        assert_eq!(seen, format!("workspace\nworkspace\nshared\n{version}"));
        assert_eq!(fs::read_to_string(scratch.project.join("node_modules/version")).unwrap(), version);
    }
}

#[test]
fn keep_adds_its_patterns_to_the_default_and_takes_nothing_else_that_is_ignored() {
    let scratch = Scratch::new();
    sh(&scratch.project, "mkdir -p src data/big; touch src/a.so src/a.o data/big/x data/big/tasks data/other");
    sh(&scratch.project, "mkdir node_modules; touch node_modules/x src/_version.py src/local.py");
    let manifest = "[tool.hatch]\nbuild.hooks.vcs.version-file = 'src/_version.py'";
    let start = scratch.tree(&[("src/a.c", ""), ("pyproject.toml", manifest)]);
    let withheld = vec![scratch.project.join("data/big/tasks")];
    let recipe = Recipe { keep: Some(vec!["*.so".into(), "data/big".into()]), withheld, ..scratch.recipe() };
    let mut workspace = scratch.lease(&recipe, &start);
    scratch.turn(&mut workspace, &start, Side::Gate, "");
    assert_eq!(
        paths(&read(workspace.root())),
        ["data/big/x", "node_modules/x", "pyproject.toml", "src/_version.py", "src/a.c", "src/a.so"]
    );
}

#[test]
fn a_shell_is_turned_from_the_project_to_the_workspace() {
    let scratch = Scratch::new();
    sh(&scratch.project, "mkdir -p scripts .venv/bin; touch .venv/pyvenv.cfg");
    let workspace = scratch.lease(&scratch.recipe(), &scratch.tree(&[("scripts/a", ""), ("Cargo.toml", "")]));
    let (project, root) = (scratch.project.display(), workspace.root().display());
    let mut shell =
        Shell { env: Default::default(), sandbox: Some(Default::default()), ..Shell::trusted(workspace.root()) };
    shell.set("PATH", format!("{project}/.venv/bin:{project}/scripts:/bin"));
    shell.set("VIRTUAL_ENV", &scratch.project);
    shell.set("CARGO_TARGET_DIR", "/elsewhere");
    shell.set("GIT_DIR", "/elsewhere");
    workspace.adapt(&mut shell);
    assert_eq!(shell.get("PATH").unwrap(), &*format!("{project}/.venv/bin:{root}/scripts:/bin"));
    assert_eq!(shell.get("CARGO_TARGET_DIR").unwrap(), &*format!("{root}/target"));
    assert_eq!(shell.get("GIT_DIR"), None);
    let mut readable = shell.sandbox.unwrap().readable;
    readable.dedup();
    assert_eq!(readable, [scratch.project.join(".venv")]);
}
