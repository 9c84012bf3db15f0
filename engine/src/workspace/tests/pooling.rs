use super::*;
use crate::error::{Error, Halt};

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
        assert!(workspace.scan(&start, &scratch.blobs, &Secrets::default()).unwrap().unwrap().is_empty());
        assert_eq!(scratch.turn(&mut workspace, &start, Side::Gate, &build("g")), gate);
    }
}

#[test]
fn a_cache_inside_an_ignored_folder_carries_over_but_never_through_a_link() {
    let scratch = Scratch::new();
    let (start, recipe) = (Tree::default(), Recipe { cache: Some(vec![".next/cache".into()]), ..scratch.recipe() });
    let mut workspace = scratch.lease(&recipe, &start);
    scratch.turn(&mut workspace, &start, Side::Gate, "mkdir -p .next/cache; touch .next/cache/a .next/b");
    sh(&scratch.project, "mkdir cache");
    scratch.turn(&mut workspace, &start, Side::Agent, &format!("ln -s {} .next", scratch.project.display()));
    assert_eq!(scratch.turn(&mut workspace, &start, Side::Gate, "find .next -type f"), ".next/cache/a\n");
    assert!(scratch.project.join("cache").exists());
}

#[test]
fn setup_runs_again_only_for_new_manifests_and_gates_see_what_it_left() {
    let scratch = Scratch::new();
    let setup =
        "echo ran >> ../../../../count; mkdir deps; cp uv.lock deps/a; ln -s a deps/b; touch -t 200101010000 deps/a";
    let recipe = Recipe { setup: Some(setup.into()), ..scratch.recipe() };
    for (lock, code, runs) in [("1", "x", 1), ("1", "y", 1), ("2", "y", 2)] {
        let start = scratch.tree(&[("uv.lock", lock), ("code", code)]);
        let mut workspace = scratch.lease(&recipe, &start);
        scratch.turn(&mut workspace, &start, Side::Agent, "echo spoilt > deps/a; rm deps/b; touch deps/c");
        assert!(workspace.scan(&start, &scratch.blobs, &Secrets::default()).unwrap().unwrap().is_empty());
        let seen = scratch.turn(&mut workspace, &start, Side::Gate, "ls deps; cat deps/b; find deps/a -mtime -9");
        assert_eq!(seen, format!("a\nb\n{lock}"));
        assert_eq!(fs::read_to_string(scratch.top.join("count")).unwrap().lines().count(), runs);
    }
}

#[test]
fn a_setup_that_failed_starts_afresh() {
    let scratch = Scratch::new();
    let (start, recipe) = (Tree::default(), Recipe { setup: Some("mkdir deps".into()), ..scratch.recipe() });
    let mut failing = |workspace: &Workspace| {
        sh(workspace.root(), "mkdir deps half");
        Err(Halt::Error(Error::machine("no network")))
    };
    assert!(Pool::new(scratch.cache.clone()).acquire(&recipe, &start, &scratch.blobs, &mut failing).is_err());
    assert_eq!(scratch.turn(&mut scratch.lease(&recipe, &start), &start, Side::Gate, "ls"), "deps\n");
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
fn keep_takes_patterns_and_nothing_else_that_is_ignored() {
    let scratch = Scratch::new();
    sh(&scratch.project, "mkdir -p src data/big; touch src/a.so src/a.o data/big/x data/other");
    let start = scratch.tree(&[("src/a.c", "")]);
    let recipe = Recipe { keep: Some(vec!["*.so".into(), "data/big".into()]), ..scratch.recipe() };
    let mut workspace = scratch.lease(&recipe, &start);
    scratch.turn(&mut workspace, &start, Side::Gate, "");
    assert_eq!(paths(&read(workspace.root())), ["data/big/x", "src/a.c", "src/a.so"]);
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
