use std::fs;

use super::*;

const AMPLE: Duration = Duration::from_secs(60);

fn run(shell: &Shell, line: &str) -> Finished {
    shell.run(Command::shell(line), AMPLE).unwrap()
}

fn alive(pid: &str) -> bool {
    rustix::process::test_kill_process(rustix::process::Pid::from_raw(pid.trim().parse().unwrap()).unwrap()).is_ok()
}

#[test]
fn input_larger_than_a_pipe_comes_back_whole_beside_errors() {
    let text = "é".repeat(300_000);
    let command = Command::shell("cat; echo oops >&2; exit 7").stdin(text.clone());
    let done = Shell::trusted(Path::new("/")).run(command, AMPLE).unwrap();
    assert_eq!((done.exit, done.stdout == text, done.stderr.as_str()), (Exit::Code(7), true, "oops\n"));
}

#[test]
fn a_flood_is_kept_as_head_and_tail() {
    let done = run(&Shell::trusted(Path::new("/")), "echo first; yes filler | head -c 9000000; printf '\\377\\nlast'");
    assert!(done.stdout.starts_with("first\n") && done.stdout.ends_with("\u{fffd}\nlast"));
    assert!(done.stdout.len() < 2_200_000 && done.stdout.contains("bytes left out"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_detached_child_is_gone_when_the_command_returns() {
    let done = run(&Shell::trusted(Path::new("/")), "(setsid sh -c 'echo $$; exec sleep 300' &) | head -n 1");
    assert!(done.exit.succeeded() && !alive(&done.stdout));
}

#[test]
fn a_command_that_ignores_sigterm_still_ends_when_dropped() {
    let mut running =
        Shell::trusted(Path::new("/")).stream(Command::shell("trap '' TERM; echo $$; sleep 300")).unwrap();
    let Ok(Output::Stdout(pid)) = running.next(Instant::now() + AMPLE) else { panic!("no pid") };
    let pid = String::from_utf8(pid.to_vec()).unwrap();
    assert!(matches!(running.next(Instant::now()), Ok(Output::Deadline)));
    drop(running);
    assert!(!alive(&pid));
}

#[test]
fn a_deadline_holds_though_the_command_never_stops_printing() {
    let limit = Duration::from_millis(100);
    assert_eq!(Shell::trusted(Path::new("/")).run(Command::shell("yes"), limit).unwrap().exit, Exit::TimedOut(limit));
}

#[test]
fn a_missing_program_is_reported() {
    let done = Shell::trusted(Path::new("/")).run(Command::new("/no/such/program"), AMPLE).unwrap();
    assert!(matches!(done.exit, Exit::NotStarted(_)));
}

#[cfg(target_os = "linux")]
#[test]
fn the_sandbox_closes_a_folder_inside_an_open_one() {
    let top = tempfile::tempdir().unwrap();
    let top = top.path();
    for folder in ["project/tools", "work"] {
        fs::create_dir_all(top.join(folder)).unwrap();
    }
    for file in ["open", "project/closed", "project/tools/tool"] {
        fs::write(top.join(file), file).unwrap();
    }
    std::os::unix::fs::symlink(top.join("project"), top.join("link")).unwrap();
    let mut shell = Shell::trusted(top);
    shell.sandbox = Some(crate::sandbox::Policy {
        closed: vec![top.join("project")],
        readable: vec![top.join("project/tools")],
        writable: vec![top.join("work")],
        ..Default::default()
    });
    for line in ["cat open", "cat project/tools/tool", "echo x > work/new", "echo x > /dev/null"] {
        assert!(run(&shell, line).exit.succeeded(), "{line}");
    }
    for line in
        ["cat project/closed", "cat link/closed", "echo x > open", "rm project/closed", "ln project/closed work/x"]
    {
        assert!(!run(&shell, line).exit.succeeded(), "{line}");
    }
}
