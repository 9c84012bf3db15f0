//! What a command can read and write.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use serde_json::json;

use crate::rig::{FIX, GATE, Project};
use crate::{SECRET, at_home, both_run, has_namespaces, seen};

#[test]
fn credentials_history_and_other_projects_are_closed_while_settings_stay_open() {
    let project = Project::new();
    let closed = [
        ".ssh/id_ed25519",
        ".aws/credentials",
        ".netrc",
        ".git-credentials",
        ".bash_history",
        ".config/gh/hosts.yml",
        ".cargo/credentials.toml",
        ".cache/huggingface/token",
        ".codex/auth.json",
        ".claude/.credentials.json",
        ".config/chat/Cookies",
        ".local/share/keyrings/login",
        ".env",
        "code/other/.env",
        "notes.txt",
        "dotfiles/private",
    ];
    closed.iter().for_each(|name| drop(at_home(&project, name, SECRET)));
    at_home(&project, ".npmrc", &format!("fund=open-1\n//registry.test/:_authToken={SECRET}\n"));
    at_home(&project, ".bashrc", &format!("export STRIPE_API_KEY='{SECRET}'\nalias x=open-2\n"));
    at_home(&project, ".config/tool/config.json", &format!(r#"{{"token": "{SECRET}", "mode": "open-3"}}"#));
    at_home(&project, ".cargo/config.toml", "open-4");
    symlink(at_home(&project, "dotfiles/toolrc", "open-5"), project.top.join("home/.toolrc")).unwrap();
    let names = format!("{} .npmrc .bashrc .config/tool/config.json .cargo/config.toml .toolrc", closed.join(" "));
    let line = format!("cd ~; cat {names}; cd {}/home; cat {names}", project.top.display());
    both_run(&project, &line, json!({})).run(&[], 0);
    let read = seen(&project);
    assert!(!read.contains(SECRET) && (1..=5).all(|number| read.contains(&format!("open-{number}"))), "{read}");
    both_run(&project, "cat ~/.ssh/id_ed25519", json!({"readable": ["~/.ssh"]})).run(&[], 0);
    assert!(seen(&project).contains(SECRET));
}

#[test]
fn toolchains_installed_in_home_still_run() {
    let mut project = Project::new();
    for (program, library) in
        [("tools/lang/bin/one", "tools/lang/lib/text"), ("opt/two-1.0/bin/two", "opt/two-1.0/lib/text")]
    {
        let library = at_home(&project, library, program);
        let program = at_home(&project, program, &format!("#!/bin/sh\ncat {}", library.display()));
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let home = project.top.join("home");
    at_home(&project, "tools/notes", SECRET);
    fs::create_dir(home.join("bin")).unwrap();
    symlink("../opt/two-1.0/bin/two", home.join("bin/two")).unwrap();
    symlink("lang", home.join("tools/current")).unwrap();
    project.set("PATH", format!("{0}/tools/current/bin:{0}/bin:{1}", home.display(), project.env["PATH"].display()));
    both_run(&project, "one; two; cat ~/tools/notes", json!({})).run(&[], 0);
    let read = seen(&project);
    assert!(read.starts_with("tools/lang/bin/oneopt/two-1.0/bin/two") && !read.contains(SECRET), "{read}");
}

#[test]
fn no_byte_of_the_users_changes_and_with_namespaces_no_mode_or_time() {
    let project = Project::new();
    let cached = at_home(&project, ".m2/repository/lib.jar", "kept");
    let files = [cached, at_home(&project, ".toolrc", "kept"), project.top.join("beside"), project.dir.join("kept")];
    files.iter().for_each(|file| fs::write(file, "kept").unwrap());
    let stamps = || files.each_ref().map(|file| file.metadata().map(|file| (file.mode(), file.mtime())).unwrap());
    let (before, names) = (stamps(), files.each_ref().map(|file| file.display().to_string()).join(" "));
    let line = format!(
        "for f in {names} ~/.toolrc; do chmod +x $f; touch -d 2001-01-01 $f; echo x >> $f; rm $f; done; rm -rf ~/.m2"
    );
    both_run(&project, &line, json!({})).run(&[], 0);
    assert!(files.iter().all(|file| fs::read_to_string(file).unwrap() == "kept"));
    assert!(stamps() == before || !has_namespaces(&project));
}

#[test]
fn tmp_is_private_or_else_named_as_refused() {
    let project = Project::new();
    let (there, made) =
        (project.top.join("there"), format!("/tmp/{}.made", project.top.file_name().unwrap().display()));
    fs::write(&there, "x").unwrap();
    let gate = format!("cat {} && mkdir {made} && {GATE}", there.display());
    project.harness(&format!("mkdir {made}; {FIX}"), json!({"blocks": {"gates": {"g2": [{"run": gate}]}}}));
    let run = project.pipe(&["run", "x", "--json"]).one();
    assert!(!std::path::Path::new(&made).exists());
    match has_namespaces(&project) {
        true => assert_eq!((&run["status"], &run["refused"]), (&json!("verified"), &json!([]))),
        false => assert!(
            run["refused"][0].as_str().unwrap().contains("writing /tmp; to allow it, add that to `workspace.writable`")
        ),
    }
}

#[test]
fn only_a_file_that_the_sandbox_really_closes_counts_as_refused() {
    let project = Project::new();
    let data = at_home(&project, "my data/table", "x");
    let noise = "echo 'Permission denied'; cat /no/such/file ~/no-such-file";
    let refused = |gate: &str| {
        let keys = json!({"stages": {"answer": {"attempts": 1}}, "blocks": {"gates": {"g2": [{"run": gate}]}}});
        let run = project.harness(FIX, keys).pipe(&["run", "x", "--json"]).one();
        assert_eq!(project.show(&run)["refused"], run["refused"]);
        run["refused"].clone()
    };
    assert_eq!(refused(noise), json!([]));
    let said = format!("the sandbox refused reading {}; to allow it, add that to `workspace.readable`", data.display());
    assert_eq!(refused(&format!("cat '{}'", data.display())), json!([said]));
    assert!(project.pipe(&["show", "last"]).out.contains(&said));
}

#[test]
fn the_machines_disks_and_other_processes_are_closed() {
    let mut project = Project::new();
    project.set("OTHER_TOKEN", SECRET);
    let line = "cat /proc/$PPID/environ /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/environ; \
                for disk in $(find /dev -type b); do true < $disk && echo opened; done; echo tried";
    both_run(&project, line, json!({})).run(&[], 0);
    assert!(project.noted("seen").iter().all(|line| line == "tried"), "{}", seen(&project));
}

#[test]
fn what_a_gate_was_handed_is_closed_to_the_next_agent() {
    let project = Project::new();
    let gate = format!("grep -q 'add.sh' $PIPE_DIFF_FILE && echo $PIPE_DIFF_FILE > $PROBE/place; {GATE}");
    let agent = format!("cat $(cat $PROBE/place) < /dev/null >> $PROBE/seen; {FIX}");
    project.harness(&agent, json!({"blocks": {"gates": {"g2": [{"run": gate}]}}}));
    project.run(&[], 0);
    assert!(fs::exists(&project.noted("place")[0]).unwrap());
    project.run(&[], 0);
    assert_eq!(project.noted("seen"), [""; 0]);
}
