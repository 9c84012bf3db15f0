//! From the `pipes` of a harness file to a checked order of pipes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pipe_engine::config::{ConfigError, settings};
use pipe_engine::harness::{BuildContext, Harness, Template};
use serde_json::{Map, Value};

use super::PipeSettings;
use crate::dag::Dag;

/// What a template can ask of an earlier pipe.
const FIELDS: [&str; 3] = ["output", "status", "changed"];

pub struct Pipe {
    pub name: String,
    pub settings: PipeSettings,
    pub harness: Arc<Harness>,
    pub signal: Option<Template>,
    /// The places in the order of all that it needs, directly or through others.
    pub upstream: BTreeSet<usize>,
}

/// The pipes, each after all that it needs.
pub fn build(
    mut written: BTreeMap<String, PipeSettings>,
    context: &BuildContext<'_>,
) -> Result<Vec<Pipe>, ConfigError> {
    let dag = Dag::new(written.iter().map(|(name, pipe)| (name.as_str(), &pipe.needs[..])), "pipe", "needs")?;
    let order = dag.order();
    let mut pipes = Vec::new();
    for (name, settings) in order.iter().filter_map(|name| written.remove_entry(*name)) {
        let upstream = (0..pipes.len()).zip(&order).filter(|(_, earlier)| dag.reaches(&name, earlier));
        let (upstream, visible): (_, Vec<&str>) = upstream.map(|(place, earlier)| (place, *earlier)).unzip();
        let parts = || {
            check_name(&name)?;
            let signal = settings.signal.as_deref().map(|source| signal(source, &visible, &order, context));
            Ok((harness(&settings, context)?, signal.transpose().map_err(|error| error.under("signal"))?))
        };
        let (harness, signal) = parts().map_err(|error: ConfigError| error.under(&name))?;
        pipes.push(Pipe { name, settings, harness, signal, upstream });
    }
    Ok(pipes)
}

fn check_name(name: &str) -> Result<(), ConfigError> {
    let fits = !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter));
    if fits { Ok(()) } else { Err(ConfigError::at("", "a pipe's name is letters, digits, `-` and `_`")) }
}

fn harness(pipe: &PipeSettings, context: &BuildContext<'_>) -> Result<Arc<Harness>, ConfigError> {
    let mut keys = if pipe.harness.is_null() { Map::new().into() } else { pipe.harness.clone() };
    for (index, name) in pipe.inherit.iter().enumerate() {
        inherit(&mut keys, name, context).map_err(|cause| ConfigError::at("", cause).under(index).under("inherit"))?;
    }
    context.harness(&keys).map_err(|error| error.under("harness"))
}

/// A block that the parent does not mention is off there, and so it is here.
fn inherit(keys: &mut Value, name: &str, context: &BuildContext<'_>) -> Result<(), String> {
    let known: Vec<&str> = context.kinds().filter(|kind| *kind != context.name()).collect();
    if !known.contains(&name) {
        return Err(settings::unknown("block to inherit", name, known));
    }
    let keys = keys.as_object_mut().ok_or("only a harness in place inherits; write `harness: {extends: FILE}`")?;
    if let (Some(block), Value::Object(blocks)) =
        (context.spec().blocks.get(name), keys.entry("blocks").or_insert(Map::new().into()))
    {
        blocks.entry(name).or_insert_with(|| block.clone());
    }
    Ok(())
}

/// A template that names only pipes that will have ended, and only what they have.
fn signal(source: &str, visible: &[&str], all: &[&str], context: &BuildContext<'_>) -> Result<Template, ConfigError> {
    let template = context.template(source, &["pipes"])?;
    for rest in source.split("pipes.").skip(1) {
        let mut words = rest.split(|letter: char| !letter.is_alphanumeric() && !"_.".contains(letter));
        let mut keys = words.next().unwrap_or_default().split('.');
        let name = keys.next().unwrap_or_default();
        let message = match keys.next() {
            _ if !template.mentions(&format!("pipes.{name}")) => continue,
            _ if !all.contains(&name) => settings::unknown("pipe", name, all.iter().copied()),
            _ if !visible.contains(&name) => format!("the pipe `{name}` may not have ended by then; add it to `needs`"),
            Some(field) if !FIELDS.contains(&field) => settings::unknown("field of a pipe", field, FIELDS),
            _ => continue,
        };
        return Err(ConfigError::at("", message));
    }
    Ok(template)
}
