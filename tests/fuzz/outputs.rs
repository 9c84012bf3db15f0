//! What other programs print.

use pipe_engine::criteria::results::{self, KnownFailures, junit};
use pipe_engine::criteria::{self, judge};
use pipe_evolve::mining::log;
use pipe_host::text;
use pipe_report::trace::{self, Format, Trace};

use crate::{Target, files_in, texts};

pub const JUNIT: Target = Target {
    samples: || {
        texts(&[
            r#"<?xml version="1.0"?><!-- a --><testsuites><testsuite name="s" errors="0" failures="0">
            <testcase classname="a" name="b &amp; c"/><testcase name="d"><skipped/></testcase>
            <testcase name="e.js" status="run"><system-out><![CDATA[<a>]]></system-out></testcase>
            </testsuite></testsuites>"#,
            r#"<a><testcase name="f"><failure message="collection failure"/></testcase></a>"#,
        ])
    },
    check: |input| {
        if let Ok(report) = junit::parse(&text::decode(input), junit::Dialect::Any) {
            let same = results::compare(Some(&report), &report, &KnownFailures::default());
            assert!(same.lost.is_empty() && same.fixed.is_empty() && same.new.is_empty());
        }
    },
};

pub const VERDICTS: Target = Target {
    samples: || texts(&["It holds.\n\n**PASS**\n", "UNSURE.", "took 1,234.5 ms, or -.5e-3; nan"]),
    check: |input| {
        let printed = String::from_utf8_lossy(input);
        assert_eq!(judge::ruling(&format!("{printed}\nnot PASS")), None);
        assert!(!results::cause(&printed).contains('\n'));
        assert_eq!(judge::ruling(&format!("{printed}\nFAIL\r\n")), Some(judge::Ruling::Fail));
        assert!(criteria::last_number(&printed).is_none_or(f64::is_finite));
        assert_eq!(criteria::last_number(&format!("{printed}\n-1.5")), Some(-1.5));
    },
};

pub const GIT_LOG: Target = Target {
    samples: || texts(&["\0abcdef0123456 b c\0Mend é\r\n\nWhy.\n\0\nsrc/a.rs\0b\0\0b \0Start\n\0"]),
    check: |input| {
        for commit in log::parse(&String::from_utf8_lossy(input)) {
            assert!(!commit.subject().contains(char::is_control) && commit.short().chars().count() <= 10);
        }
    },
};

fn streams() -> Vec<Vec<u8>> {
    files_in("agents/tests/presets/streams", ".jsonl")
}

pub const STREAMS: Target = Target {
    samples: streams,
    check: |input| {
        let Some(stream) = pipe_agents::read_stream(input) else { return };
        assert_ne!(stream.outcome.as_deref(), Ok(""));
        assert!(stream.usage.cost_usd.is_none_or(|cost| cost.is_finite() && cost >= 0.0), "{:?}", stream.usage);
        let _any = stream.usage.tokens();
    },
};

pub fn read_trace(text: &str) -> pipe_host::Result<Trace> {
    trace::parse("trace", text, pipe_agents::read_stream)
}

pub const TRACES: Target = Target {
    samples: || {
        let saved =
            [files_in("agents/tests/presets/streams", "success.jsonl"), files_in("tests/trace", ".json")].concat();
        let exports = |saved: &Vec<u8>| {
            let trace = read_trace(&text::decode(saved)).unwrap();
            [Format::Atif, Format::Atif2].map(|format| trace::export(&trace, format).unwrap().into_bytes())
        };
        [saved.iter().flat_map(exports).collect(), saved].concat()
    },
    check: |input| {
        let Ok(read) = read_trace(&text::decode(input)) else { return };
        let _any = trace::inspect(&read);
        let [atif, atif2, ..] =
            [Format::Atif, Format::Atif2, Format::Otlp, Format::Chat].map(|to| trace::export(&read, to).unwrap());
        assert_eq!(trace::export(&read_trace(&atif).unwrap(), Format::Atif).unwrap(), atif);
        read_trace(&atif2).unwrap();
    },
};
