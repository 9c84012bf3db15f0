//! `pipe serve`, over HTTP.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod dashboard;
mod rig;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::{Value, json};

use dashboard::{FORM, Served};
use rig::{FIDDLE, FIX, Project, id, until};

fn held(agent: &str) -> (Project, Value) {
    let project = Project::new();
    project.harness(agent, json!({"blocks": {"human": {"at": ["g2"]}}}));
    let run = project.run(&[], 4);
    (project, run)
}

fn fingerprint(project: &Project, run: &Value) -> String {
    project.show(run)["fingerprint"].as_str().unwrap().to_owned()
}

fn runs(project: &Project) -> Vec<Value> {
    project.pipe(&["runs", "--json"]).exits(0).lines()
}

fn until_verified(project: &Project, count: usize) {
    until("the runs", || runs(project).iter().filter(|run| run["status"] == "verified").count() == count);
}

/// The ids that a list shows, in order.
fn listed(served: &Served, query: &str) -> Vec<String> {
    served.page(&format!("/runs?{query}")).split("<tr id=\"row-").skip(1).map(|row| row[..12].to_owned()).collect()
}

#[test]
fn a_request_without_the_token_or_from_elsewhere_changes_and_reveals_nothing() {
    let (project, run) = held(FIX);
    let served = Served::start(&project);
    let (id, form) = (id(&run), format!("verdict=approve&text=x&fingerprint={}", fingerprint(&project, &run)));
    let (bearer, cookie) = (served.bearer(), format!("Cookie: pipe_{}={}", served.port, served.token));
    let reads =
        ["/", "/?token=", "/runs", "/runs/ID", "/runs/ID/explanation", "/compare?run=ID&run=ID", "/studies", "/x"];
    let writes = ["/runs/ID/decision", "/runs/ID/explanation", "/signals"].map(|path| format!("POST {path}"));
    for request in reads.map(|path| format!("GET {path}")).iter().chain(&writes) {
        for (headers, status) in [
            (vec![], 401),
            (vec!["Authorization: Bearer 0123456789abcdef0123456789abcdef"], 401),
            (vec![cookie.as_str()], 401),
            (vec!["Accept: text/html"], 401),
            (vec![&bearer, "Host: dashboard.test"], 403),
            (vec![&bearer, "Origin: http://127.0.0.1:1"], 403),
            (vec![&bearer, "Origin: null"], 403),
        ] {
            let answer = served.send(&request.replace("ID", id), &[&headers[..], &[FORM]].concat(), &form);
            assert_eq!(answer.status, status, "{request} {headers:?}");
            let told = answer.head + &answer.body;
            assert!(
                [id, "add is wrong", "project", &served.token].iter().all(|secret| !told.contains(secret)),
                "{told}"
            );
        }
    }
    assert_eq!(runs(&project), [run]);
    assert!(!served.page("/").contains("in the queue"));
}

#[test]
fn connections_without_a_token_make_way_and_one_that_has_shown_it_stays() {
    let project = Project::new();
    let served = Served::start(project.harness(FIX, json!({})));
    let connect = || TcpStream::connect(("127.0.0.1", served.port)).unwrap();
    let mut trusted = BufReader::new(connect());
    let mut ask = || {
        write!(trusted.get_mut(), "HEAD /runs HTTP/1.1\r\nHost: localhost\r\n{}\r\n\r\n", served.bearer()).unwrap();
        Vec::from_iter((&mut trusted).lines().map(Result::unwrap).take_while(|line| !line.is_empty())).remove(0)
    };
    assert_eq!(ask(), "HTTP/1.1 200 OK");
    let idle = Vec::from_iter((0..100).map(|_| connect()));
    assert_eq!((served.get("/runs").status, ask().as_str()), (200, "HTTP/1.1 200 OK"));
    let is_closed = |mut stream: &TcpStream| stream.set_nonblocking(true).and_then(|()| stream.read(&mut [0])).is_ok();
    assert!(idle[..36].iter().all(is_closed));
}

#[test]
fn the_printed_address_opens_the_pages_and_leaves_no_cookie_for_other_ports() {
    let project = Project::new();
    let served = Served::start(project.harness(FIX, json!({})));
    let first = served.send(&format!("GET /?token={}", served.token), &[], "");
    assert!(first.status == 200 && !first.head.contains("set-cookie"), "{}", first.head);
    let policy = first.header("content-security-policy");
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    let statuses = ["/runs/abc", "/nowhere", "/runs?status=odd", "/compare"].map(|path| served.get(path).status);
    assert_eq!(statuses, [404, 404, 400, 400]);
    assert!(project.pipe(&["serve", "--port", &served.port.to_string()]).exits(2).err.contains("--port"));
    Project::empty().pipe(&["serve", "--port", "0"]).exits(2);
}

#[test]
fn a_page_is_sent_again_once_another_process_has_written() {
    let project = Project::new();
    let served = Served::start(project.harness(FIX, json!({})));
    let ask = |version: &str| served.send("GET /runs", &[&served.bearer(), &format!("If-None-Match: {version}")], "");
    until("a page that is current", || ask(served.get("/runs").header("etag")).status == 304);
    let before = served.get("/runs");
    let run = project.run(&[], 0);
    assert!(ask(before.header("etag")).body.contains(id(&run)));
}

#[test]
fn runs_are_filtered_searched_and_compared() {
    let project = Project::new();
    project.harness(&format!("if grep -q mend; then {FIX}; else {FIDDLE}; fi"), json!({"vars": {"tone": "dry"}}));
    let failed = project.run(&[], 1);
    let signal = format!("mend the Café {} zebras", "and so on ".repeat(40));
    let passed = project.pipe(&["run", &signal, "--set", "vars.tone=merry", "--json"]).exits(0).one();
    let (served, failed, passed) = (Served::start(&project), id(&failed), id(&passed));
    for (query, found) in [
        ("q=&status=&kind=", vec![passed, failed]),
        ("status=rejected", vec![failed]),
        ("q=ZEBRA+cafe", vec![passed]),
        ("q=sum-is-wrong", vec![failed]),
        ("q=add.sh&status=verified", vec![passed]),
        (&format!("q={}", &failed[..8]), vec![failed]),
        (&format!("before={passed}"), vec![failed]),
        (&format!("q=add.sh&before={passed}"), vec![failed]),
        ("q=%22mend+OR+NEAR(%00*", vec![]),
        ("kind=trial", vec![]),
    ] {
        assert_eq!(listed(&served, query), found, "{query}");
    }
    let both = served.page(&format!("/compare?run={failed}&run={passed}"));
    assert!(["vars.tone", ">dry<", ">merry<", "sum-is-wrong", "# looked"].iter().all(|part| both.contains(part)));
}

#[test]
fn what_comes_from_outside_stays_text_on_every_page() {
    let project = Project::new();
    let agent = r"printf '<img src=r> \033]0;x\007'; echo '<img src=d>' > '<img src=f>'";
    let gate = json!({"name": "<img src=n>", "run": r"printf 'error <img src=g> \033[2J'; false"});
    project.harness(agent, json!({"blocks": {"gates": {"g2": [gate]}}}));
    let run = project.pipe(&["run", "\"><img src=s> {{ 7 * 7 }}", "--json"]).exits(1).one();
    let (served, id) = (Served::start(&project), id(&run));
    for path in ["/", "/runs?q=%22%3E%3Cimg", "/runs/ID", "/compare?run=ID&run=ID"] {
        let page = served.page(&path.replace("ID", id));
        assert!(page.contains("&lt;img src=s&gt; {{ 7 * 7 }}"), "{path}");
        assert!(!page.contains("<img") && !page.contains(['\x1b', '\x07']), "{path}");
    }
    let page = served.page(&format!("/runs/{id}"));
    assert!("rdfng".chars().all(|source| page.contains(&format!("&lt;img src={source}&gt;"))));
}

#[test]
fn a_decision_lands_only_on_what_was_shown() {
    let (project, run) = held(&format!("{FIX}; echo attempt $PIPE_ATTEMPT"));
    let (served, first) = (Served::start(&project), fingerprint(&project, &run));
    let decide = |form: String| served.submit(&format!("/runs/{}/decision", id(&run)), &form).status;
    assert!(served.page(&format!("/runs/{}", id(&run))).contains(&first));
    assert_eq!(decide(format!("verdict=reject&reason=+&fingerprint={first}")), 400);
    assert_eq!(decide(format!("verdict=reject&reason=too%0D%0Aterse&fingerprint={first}")), 303);
    until("the second attempt", || project.show(&run)["fingerprint"].as_str().is_some_and(|now| now != first));
    assert!(project.prompts(&run, "answer")[1].contains("too\nterse"));
    assert_eq!(decide(format!("verdict=approve&fingerprint={first}")), 409);
    assert_eq!(decide(format!("verdict=approve&fingerprint={}", fingerprint(&project, &run))), 303);
    until_verified(&project, 1);
}

#[test]
fn an_explanation_is_given_without_the_artifact_and_sets_ttu() {
    let project = Project::new();
    project.harness(&format!("{FIX}; echo reply-31"), json!({"blocks": {"gates": {"g3": [{"matches": "plus"}]}}}));
    let run = project.run(&[], 0);
    let (served, path) = (Served::start(&project), format!("/runs/{}/explanation", id(&run)));
    assert_eq!(served.submit(&path, "text=no+idea").header("location"), path);
    let page = served.page(&path);
    assert!(page.contains("no idea") && !page.contains("reply-31") && !page.contains("add.sh"));
    assert!(project.show(&run)["ttu_s"].is_null());
    let passed = served.submit(&path, "text=minus+became+plus&block=context&note=mind+the+signs");
    assert!(served.page(passed.header("location")).contains("minus became plus"));
    assert!(project.show(&run)["ttu_s"].is_number());
}

#[test]
fn a_delivery_makes_one_run_though_it_is_repeated_and_the_server_is_killed() {
    let project = Project::new();
    project.harness(&format!("echo >> $PROBE/calls; until test -e $PROBE/go; do sleep 0.05; done; {FIX}"), json!({}));
    let served = Served::start(&project);
    let sent = [("a", "first"), ("a", "first"), ("b", "second"), ("b", "other")];
    assert_eq!(sent.map(|(id, signal)| served.deliver(id, signal).status), [202, 200, 202, 409]);
    until("the first run", || project.noted("calls").len() == 1);
    served.process.kill();
    std::fs::write(project.probe.join("go"), "").unwrap();
    let served = Served::start(&project);
    assert_eq!(served.deliver("b", "second").status, 200);
    until_verified(&project, 2);
    let runs = runs(&project);
    assert_eq!(Vec::from_iter(runs.iter().map(|run| &run["title"])), ["second", "first"]);
    assert!(served.deliver("a", "first").body.contains(id(&runs[1])));
}

#[test]
fn a_signal_waits_out_a_broken_harness_and_runs_on_the_files_of_its_day() {
    let mut project = Project::new();
    project.set("PIPE_WEBHOOK_TOKEN", "only-for-the-webhook").harness(FIX, json!({}));
    let (served, bearer) = (Served::start(&project), "Authorization: Bearer only-for-the-webhook");
    assert_eq!(served.send("GET /runs", &[bearer], "").status, 401);
    assert_eq!(served.send("POST /signals", &[bearer], r#"{"signal": "first"}"#).status, 202);
    until_verified(&project, 1);
    project.write("harness.yaml", "agnet: claude");
    assert_eq!(served.deliver("b", "second").status, 202);
    until("the warning", || served.page("/").contains("agnet"));
    project.write("new.txt", "made-later").harness(&format!("{FIX}; cat new.txt"), json!({}));
    until_verified(&project, 2);
    assert_eq!(runs(&project)[0]["output"], "made-later");
    assert_eq!([served.deliver("c", " ").status, served.deliver("d", &"x".repeat((1 << 20) + 1)).status], [400, 413]);
}

#[test]
fn ctrl_c_ends_the_work_in_hand_and_leaves_it_to_be_resumed() {
    let project = Project::new();
    let served = Served::start(project.harness("echo $$ > $PROBE/pid; sleep 600", json!({})));
    served.deliver("a", "slow");
    until("the agent", || !project.noted("pid").is_empty());
    served.process.signal(Signal::INT);
    assert_eq!(served.process.code(), Some(0));
    assert!(!rig::is_alive(&project.noted("pid")[0]));
    assert_eq!(runs(&project)[0]["status"], "interrupted");
}

#[test]
fn it_keeps_the_schedules() {
    let project = Project::new();
    project.harness(FIX, json!({"schedules": [{"do": "run", "every": "1d", "signal": "the daily chore"}]}));
    let served = Served::start(&project);
    until_verified(&project, 1);
    assert!(served.page("/").contains("run: the daily chore"));
}

#[test]
fn a_long_list_comes_in_pages_that_miss_no_run() {
    let project = Project::empty();
    let keys = json!({"workspace": {"from": "none"}, "blocks": {"gates": {"g2": [{"matches": "even"}]}}});
    project
        .harness("cat", keys)
        .tasks((0..56).map(|n| json!({"signal": if n % 2 == 0 { "sum even" } else { "sum odd" }})));
    project.pipe(&["run", "--tasks", "tasks.jsonl", "--set", "stages.answer.attempts=1"]).exits(1);
    let all = project.pipe(&["runs", "--limit", "99", "--json"]).exits(0).lines();
    let (served, all) = (Served::start(&project), Vec::from_iter(all.iter().map(id)));
    for query in ["", "q=sum"] {
        let first = listed(&served, query);
        assert!(served.page(&format!("/runs?{query}")).contains(&format!("name=\"before\" value=\"{}\"", first[49])));
        assert_eq!([first.clone(), listed(&served, &format!("{query}&before={}", first[49]))].concat(), all);
    }
    assert_eq!(listed(&served, "q=sum&status=rejected"), Vec::from_iter(all.into_iter().step_by(2)));
}

#[test]
fn a_held_text_is_called_what_it_is() {
    for (gate, subject) in [("admit", "Signal"), ("g1", "Question"), ("g2", "Reply")] {
        let project = Project::new();
        let keys = json!({"stages": {"question": true}, "blocks": {"human": {"at": [gate]}}});
        let run = project.harness(&format!("{FIX}; echo words"), keys).run(&[], 4);
        let page = Served::start(&project).page(&format!("/runs/{}", id(&run)));
        assert!(page.contains(&format!("<h4>{subject}</h4>")), "{gate}");
    }
}
