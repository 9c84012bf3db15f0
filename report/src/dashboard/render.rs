//! The templates, and how values are written into them. Every value is escaped and stripped of control characters.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, HtmlEscape, UndefinedBehavior, Value};
use pipe_engine::time::Moment;
use pipe_host::text::{self, dollars, gain, interval, percent};
use pipe_host::{Context, Result};
use regex::Regex;
use serde::Serialize;

/// The most of one text that a page shows: its head and tail.
const SHOWN_BYTES: usize = 64 << 10;

macro_rules! built_in {
    ($($name:literal)*) => { &[$((concat!($name, ".html"), include_str!(concat!("templates/", $name, ".html")))),*] };
}

const SOURCES: &[(&str, &str)] = built_in!(
    "overview" "runs" "run" "compare" "studies" "explain" "report" "problem" "signed-out"
    "base" "parts" "figures" "steps" "evidence" "inbox"
);

static TEMPLATES: LazyLock<Result<Environment<'static>, minijinja::Error>> = LazyLock::new(|| {
    let mut templates = Environment::new();
    templates.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.set_auto_escape_callback(|_| AutoEscape::Html);
    templates.set_formatter(|out, state, value| match value.as_str() {
        Some(text) if !value.is_safe() => minijinja::escape_formatter(out, state, &plain(text).into()),
        _ if value.is_none() => Ok(()),
        _ => minijinja::escape_formatter(out, state, value),
    });
    add_filters(&mut templates);
    templates.add_global("style", Value::from_safe_string(include_str!("assets/style.css").into()));
    templates.add_global("script", Value::from_safe_string(include_str!("assets/live.js").into()));
    for (name, source) in SOURCES {
        templates.add_template(name, source)?;
    }
    Ok(templates)
});

pub fn page(name: &str, context: &impl Serialize) -> Result<String> {
    let templates = TEMPLATES.as_ref().doing("read the templates")?;
    templates.get_template(name).and_then(|page| page.render(Value::from(Serde(context)))).doing("draw the page")
}

fn add_filters(templates: &mut Environment<'_>) {
    let seconds: fn(f64) -> String = text::seconds;
    for (name, show) in [("seconds", seconds), ("dollars", dollars), ("percent", percent), ("gain", gain)] {
        templates.add_filter(name, move |number: Option<f64>| number.map_or("–".into(), show));
    }
    templates.add_filter("interval", |ends: Vec<f64>| <[f64; 2]>::try_from(ends).map(interval).unwrap_or_default());
    templates.add_filter("at", |place: f64| format!("{place:.2}%"));
    templates.add_filter("when", when);
    templates.add_filter("counted", |number: usize, noun: &str| text::count(number, noun));
    templates.add_filter("cut", |text: &str| text::excerpt(text.trim_end(), SHOWN_BYTES).into_owned());
    templates.add_filter("log", log);
    templates.add_filter("prose", prose);
}

/// A moment as the record keeps it, or in RFC 3339.
fn when(time: Value) -> Option<String> {
    time.as_i64().map(Moment).or_else(|| Moment::parse(time.as_str()?)).map(Moment::local)
}

/// Without a terminal's colours, and with any other control character shown as a mark.
fn plain(text: &str) -> String {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*m").expect("a valid pattern"));
    let text = if text.contains('\x1b') { COLOUR.replace_all(text, "") } else { text.into() };
    text::printable(&text).into_owned()
}

/// A command's output, with the lines that speak of a failure marked.
fn log(output: &str) -> Value {
    let is_alarming = |line: &str| {
        let lower = line.to_lowercase();
        line.starts_with("E  ") || ["error", "fail", "panicked", "exception"].iter().any(|sign| lower.contains(sign))
    };
    let line = |line: &str| match is_alarming(line) {
        true => format!("<mark>{}</mark>", HtmlEscape(line)),
        false => HtmlEscape(line).to_string(),
    };
    let output = text::plain(output);
    let lines: Vec<String> = plain(&text::excerpt(output.trim_end(), SHOWN_BYTES)).lines().map(line).collect();
    Value::from_safe_string(lines.join("\n"))
}

/// A sentence whose backticks mark code.
fn prose(sentence: &str) -> Value {
    static CODE: LazyLock<Regex> = LazyLock::new(|| Regex::new("`([^`]+)`").expect("a valid pattern"));
    Value::from_safe_string(CODE.replace_all(&HtmlEscape(&plain(sentence)).to_string(), "<code>$1</code>").into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_text_with_its_failures_marked() {
        let marked = log("ok <b>\r\n\x1b[31mFAILED\x1b[0m <i> \x1b[2J\n");
        assert_eq!(marked.as_str(), Some("ok &lt;b&gt;\n<mark>FAILED &lt;i&gt;</mark>"));
        assert_eq!(prose("`<b>` failed: <i> `").as_str(), Some("<code>&lt;b&gt;</code> failed: &lt;i&gt; `"));
    }
}
