//! Reading the texts that `evolve.texts` names.

use std::path::Path;

use pipe_engine::harness::{Harness, Stage};
use pipe_host::files::RelPath;
use pipe_host::{Error, Result};

use super::{Form, Texts};
use crate::variants;

/// With more, a fit is slow, and no affordable study could tell them apart.
const MOST_UNITS: usize = 400;

impl Texts {
    pub fn read(harness: &Harness, names: &[String], most_growth: usize) -> Result<Self> {
        let mut texts = Self { most_growth, ..Self::default() };
        for name in names {
            for (path, form, original) in find(harness, name)? {
                if texts.texts.iter().all(|text| text.path != path) {
                    texts.add_text(path, form, original);
                }
            }
        }
        if texts.units.len() > MOST_UNITS {
            let count = texts.units.len();
            return Err(Error::input(format!(
                "the texts have {count} list items, paragraphs and skills, and a study takes up to {MOST_UNITS}: name fewer texts"
            )));
        }
        Ok(texts)
    }
}

fn find(harness: &Harness, name: &str) -> Result<Vec<(String, Form, Option<String>)>> {
    let stages = &harness.spec.stages;
    let prompts: [(&str, Option<&Stage>, Option<&String>); 2] = [
        ("stages.answer.prompt", Some(&harness.answer), stages.answer.prompt_file.as_ref()),
        (
            "stages.question.prompt",
            harness.question.as_ref(),
            stages.question.as_ref().and_then(|it| it.prompt_file.as_ref()),
        ),
    ];
    let file = |path: &Path, form: Form| {
        let path = variants::locate(harness, &path.to_string_lossy())?;
        if let Err(cause) = RelPath::new(&path) {
            return Err(Error::input(format!("a study can rewrite only files below the harness's folder: {cause}")));
        }
        Ok((path.clone(), form, variants::read_exactly(&harness.dir.join(path))?))
    };
    let place = harness.dir.join(name);
    for (key, stage, prompt_file) in prompts {
        match (stage, prompt_file.map(|path| harness.resolve(path))) {
            (_, Some(path)) if name == key || path == place => return Ok(vec![file(&path, Form::PromptFile)?]),
            (Some(stage), None) if name == key => {
                return Ok(vec![(key.into(), Form::Prompt, Some(stage.template.source()))]);
            }
            _ => {}
        }
    }
    if name.starts_with("stages.") {
        return Err(Error::input(format!(
            "{name} is no prompt of this harness: the prompt of its answer is stages.answer.prompt"
        )));
    }
    if place.is_dir() {
        return variants::skills(&place).iter().map(|skill| file(skill, Form::Skill)).collect();
    }
    Ok(vec![file(&place, if place.ends_with(variants::SKILL) { Form::Skill } else { Form::File })?])
}
