use super::cleaning::{Cleaning, proxy_in};
use super::hosts::registries_in;

const ALL: Cleaning = Cleaning { logins: true, proxies: true };

#[test]
fn logins_go_and_a_file_keeps_its_shape() {
    for (text, cleaned) in [
        ("a=1\r\n//r.test/:_authToken=abcd\r\nb=2", "a=1\r\n\nb=2"),
        ("index-url = https://me:p@ss@r.test/simple\n", "index-url = https://r.test/simple\n"),
        ("<server><password>hunter2</password></server>", "<server><password></password></server>"),
        (r#"{"apiKey": "abcd", "n": 1, "auth":"efgh"}"#, r#"{"apiKey": "", "n": 1, "auth":""}"#),
        ("if x; then\n  export GH_TOKEN='abcd'\nfi\n", "if x; then\n:\nfi\n"),
        ("npmAuthToken: abcd\nhttpsProxy: \"http://p.test:1\"\n", "\n\n"),
        ("<a><proxies><proxy/></proxies></a>", "<a></a>"),
    ] {
        assert_eq!(ALL.apply(text).as_deref(), Some(cleaned));
    }
    let harmless =
        "url = ssh://git@a.test/x\n_authToken=${NPM_TOKEN}\nalways-auth=true\nexport KEY=$(pass x)\nno_proxy=a\né=é>";
    assert_eq!(ALL.apply(harmless), None);
}

#[test]
fn a_tools_own_proxy_is_found_in_each_form() {
    let maven = "<s><proxies><proxy><host>p.test</host><port>1</port></proxy></proxies></s>";
    let gradle = "systemProp.https.proxyHost=p.test\nsystemProp.https.proxyPort=1\n";
    for text in ["https-proxy=http://p.test:1", "[http]\nproxy = \"http://p.test:1\"", maven, gradle] {
        assert_eq!(proxy_in(text).as_deref(), Some("http://p.test:1"), "{text}");
    }
    assert_eq!(proxy_in("# proxy=http://p.test:1\nGOPROXY=http://g.test"), None);
}

#[test]
fn a_manifest_opens_its_registries_and_no_other_address() {
    let pyproject = "\u{feff}[project.urls]\r\nSource = 'https://no.test'\r\n[[tool.uv.index]]\r\nurl = 'https://yes.test/simple'\r\n";
    let pom = "<project><url>https://no.test</url><repositories><repository><url>https://yes.test</url></repository></repositories></project>";
    let requirements =
        "# see https://no.test\n--extra-index-url https://me:pw@yes.test/simple\nx @ https://no.test/index.zip\n";
    for text in [pyproject, pom, requirements, "source 'https://yes.test'", "distributionUrl=https\\://yes.test/g.zip"]
    {
        assert_eq!(registries_in(text, true), ["yes.test:443"], "{text}");
    }
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_settings_file_upsets_the_readers(text in r#"(token|proxy|https?://|[=:<>"'@ \n/é]|abcd){0,24}"#) {
        let cleaned = ALL.apply(&text).unwrap_or_else(|| text.clone());
        proptest::prop_assert!(cleaned.len() <= text.len() + 1);
        let _ = (proxy_in(&text), registries_in(&text, true));
    }
}
