//! Whose writes to HOME and the caches reach whom.

use serde_json::json;

use crate::rig::{FIX, GATE, Project};
use crate::server::Server;
use crate::{SECRET, at_home, has_namespaces, seen};

const CACHED: &str = "~/.npm/package";

#[test]
fn what_the_agent_or_its_code_leaves_in_a_cache_reaches_no_gate() {
    let project = Project::new();
    let spoil = format!(
        "mkdir -p ~/.npm ~/.new; echo spoiled | tee {CACHED} ~/.new/x ~/.toolrc /tmp/spoiled /dev/null >/dev/null"
    );
    let look = format!("cat {CACHED} ~/.new/x ~/.toolrc /tmp/spoiled >> $PROBE/seen 2>/dev/null");
    let gate = format!("{look}; test -e {CACHED} || {{ mkdir -p ~/.npm; echo fetched > {CACHED}; }}; {GATE}");
    let agent = format!("{spoil}; case $PIPE_ATTEMPT in 1) echo '{spoil} 2>&1' > add.sh;; *) {FIX};; esac");
    project.harness(&agent, json!({"blocks": {"gates": {"g2": [{"run": gate}]}}}));
    assert_eq!(project.run(&[], 0)["attempts"], 2);
    project.run(&[], 0);
    assert!(seen(&project).contains("fetched") && !seen(&project).contains("spoiled"), "{}", seen(&project));
    assert!(!project.top.join("home/.npm").exists());
}

#[test]
fn what_setup_and_the_baseline_download_is_fetched_once() {
    let (mut project, registry) = (Project::new(), Server::start());
    registry.stand_in_for_all(&mut project);
    let fetch = |file: &str| format!("test -s ~/{file} || curl -sf --create-dirs -o ~/{file} http://pypi.org/{file}");
    let gate = format!("{}; {}; {GATE}", fetch(".tool/by-setup"), fetch(".cache/pip/by-gate"));
    let keys = json!({"workspace": {"setup": fetch(".tool/by-setup")}, "blocks": {"gates": {"g2": [{"run": gate}]}}});
    project.harness(&format!("echo '#' >> add.sh; test $PIPE_ATTEMPT = 1 || {FIX}"), keys);
    [0, 0].iter().for_each(|code| assert_eq!(project.run(&[], *code)["attempts"], 2));
    assert_eq!((registry.count("by-setup"), registry.count("by-gate")), (1, 1));
}

#[test]
fn the_users_cache_is_seen_through_an_overlay_also_with_workspaces_inside_it() {
    let mut project = Project::new();
    project.env.remove("PIPE_CACHE_DIR");
    at_home(&project, ".cache/pip/users", "users\n");
    at_home(&project, ".cache/browser/program", "program\n");
    let gate = format!("cd ~/.cache; echo new >> pip/new; cat pip/* browser/* > $PROBE/seen; cd - >/dev/null; {GATE}");
    project.harness(FIX, json!({"blocks": {"gates": {"g2": [{"run": gate}]}}})).run(&[], 0);
    let wanted = if has_namespaces(&project) { "new\nusers\nprogram" } else { "new\nprogram" };
    assert!(seen(&project).ends_with(&format!("new\n{wanted}")), "{}", seen(&project));
    project.pipe(&["gc"]).exits(0);
    assert_eq!(project.top.join("home/.cache/pipe/slots").read_dir().unwrap().count(), 0);
}

#[test]
fn only_setup_on_the_users_own_manifests_gets_the_logins_for_registries() {
    let mut project = Project::new();
    project.set("NPM_TOKEN", "from-env-0123456789").set("CLOUD_TOKEN", "cloud-0123456789");
    at_home(&project, ".npmrc", &format!("//registry.test/:_authToken={SECRET}\n"));
    project.write("package.json", "{}").commit("Add a manifest");
    let look = |who: &str| format!("echo {who} $(cat package.json ~/.npmrc) $NPM_TOKEN $CLOUD_TOKEN >> $PROBE/seen");
    let gates = json!({"gates": {"g2": [{"run": format!("{}; {GATE}", look("gate"))}]}});
    let agent = format!(r#"{}; echo '{{"dependencies":{{"x":"1"}}}}' > package.json; {FIX}"#, look("agent"));
    project.harness(&agent, json!({"workspace": {"setup": look("setup")}, "blocks": gates})).run(&[], 0);
    let (with, without): (Vec<_>, Vec<_>) =
        project.noted("seen").into_iter().partition(|line| line.contains("0123456789") || line.contains(SECRET));
    assert_eq!(with, [format!("setup {{}}//registry.test/:_authToken={SECRET} from-env-0123456789")]);
    assert!(
        ["setup", "gate", "agent"].iter().all(|who| without.iter().any(|line| line.starts_with(who))),
        "{without:?}"
    );
}

#[test]
fn a_link_that_the_agents_setup_leaves_in_home_opens_nothing() {
    let project = Project::new();
    let keys = at_home(&project, ".ssh/key", SECRET).parent().unwrap().to_owned();
    project.write("package.json", "{}").commit("Add a manifest");
    let setup = format!("grep -q x package.json || exit 0; ln -s {} ~/.tool", keys.display());
    let gate = format!("cat ~/.tool/key >> $PROBE/seen; readlink ~/.tool >> $PROBE/seen; {GATE}");
    let agent = format!(r#"echo '{{"dependencies":{{"x":"1"}}}}' > package.json; {FIX}"#);
    project
        .harness(&agent, json!({"workspace": {"setup": setup}, "blocks": {"gates": {"g2": [{"run": gate}]}}}))
        .run(&[], 0);
    assert!(seen(&project).contains(".ssh") && !seen(&project).contains(SECRET), "{}", seen(&project));
    assert!(keys.join("key").exists());
}
