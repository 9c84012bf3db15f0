use std::fs;

use super::rules::{Access, Rules};
use super::*;

#[test]
fn the_longest_path_decides_and_an_open_folder_is_not_narrowed() {
    let top = tempfile::tempdir().unwrap();
    let at = |path: &str| top.path().canonicalize().unwrap().join(path);
    ["closed/open/shut", "work/in"].iter().for_each(|folder| fs::create_dir_all(at(folder)).unwrap());
    let rules = Rules::of(&Policy {
        closed: vec![at("closed"), at("closed/open/shut")],
        readable: vec![at("closed/open"), at("work/in")],
        writable: vec![at("work")],
        ..Policy::default()
    });
    let found = ["x", "closed/x", "closed/open/x", "closed/open/shut/x", "work/in/x"].map(|path| rules.at(&at(path)));
    assert_eq!(found, [Access::Shared, Access::Closed, Access::Read, Access::Closed, Access::Write]);
}

#[test]
fn a_host_is_a_name_or_an_address_and_nothing_more() {
    for host in ["Example.com.", "*.example.com", "localhost:5432", "10.0.0.1", "[::1]", "[fd00::1]:80"] {
        assert!(host.parse::<Host>().is_ok(), "{host}");
    }
    for host in ["", "*", "a..b", "https://a", "a/b", "a:0", "a:99999", "a b", "me@a", "a#.b", "a.*.b", "::1"] {
        assert!(host.parse::<Host>().is_err(), "{host}");
    }
}

#[test]
fn a_refusal_counts_only_where_the_output_complains_of_it() {
    let (host, service) = (Refusal::new(Refused::Host, "a.test"), Refusal::new(Refused::Host, "localhost:5432"));
    assert!(
        host.shows_in("curl: (56) CONNECT tunnel failed, response 403") && host.shows_in("ProxyError: host='a.test'")
    );
    assert!(service.shows_in("ConnectionRefusedError: [Errno 111]"));
    for output in
        ["AssertionError: 4 != 5", "assert 403 == 200", "FAILED test_proxy.py::test_tunnel", "Permission denied"]
    {
        assert!(!host.shows_in(output) && !service.shows_in(output), "{output}");
    }
}

#[test]
fn a_seatbelt_profile_opens_after_it_closes_and_quotes_its_paths() {
    let top = tempfile::tempdir().unwrap();
    let work = top.path().join("a\"b");
    fs::create_dir(&work).unwrap();
    let rules = Rules::of(&Policy { closed: vec![top.path().to_owned()], writable: vec![work], ..Policy::default() });
    let network = Network::Shared(vec![([127, 0, 0, 1], 5432).into()]);
    let table = "tcp4 0 0 *.22 *.* LISTEN\ntcp6 0 0 ::1.5432 *.* LISTEN\ntcp4 0 0 10.0.0.1.99 10.0.0.2.1 ESTABLISHED";
    let confinement = Confinement { rules, private: Vec::new(), namespaces: Namespaces::None, network };
    let profile = seatbelt::profile(&confinement, &seatbelt::listening_ports(table));
    let place = |rule: &str| profile.rfind(rule).unwrap();
    assert!(profile.contains("/a\\\"b\"))"));
    assert!(profile.find("(deny file-read* file-write* (subpath").unwrap() < place("(allow file-read* file-write*"));
    assert!(profile.contains("localhost:22\"") && !profile.contains(":5432\"") && !profile.contains(":99\""));
}
