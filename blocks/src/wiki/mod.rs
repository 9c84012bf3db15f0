//! `wiki`: linked Markdown pages from verified runs, recalled by their match and by how often they have helped.

mod distil;
mod folder;
pub mod page;

use std::sync::Arc;

use pipe_engine::block::{Block, BlockKind, Briefing, FinishedRun, Offer, Preparation, Role, Section};
use pipe_engine::config::{ConfigError, settings};
use pipe_engine::gate::{Check, Gate, Review};
use pipe_engine::harness::{BuildContext, Harness};
use pipe_engine::memory::{Memory, Version, recall};
use pipe_engine::record::Record;
use pipe_engine::run::RunContext;
use pipe_host::files::RelPath;
use pipe_host::{Halt, Result, text};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use folder::Folder;
pub(crate) use page::{changes, front_matter};

const NAME: &str = "wiki";
const PAGE: &str = "page";
/// The most that having helped can add to a page's score. It decides between near matches, and lifts no poor one.
const HELP_BONUS: f64 = 0.3;

pub fn kind() -> BlockKind {
    BlockKind { name: NAME, role: Role::Persist, family: false, schema: Wiki::json_schema, build: Arc::new(build) }
}

/// What is kept of verified runs, and how much of it a prompt gets.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "WikiSettings")]
struct Wiki {
    /// How many pages a prompt gets.
    recall: u8,
    /// The most tokens that they take.
    budget: u32,
    /// Whether an agent with tools writes the pages, in one more call for each verified run.
    distil: bool,
    /// The folder of the pages, such as one that is committed. Absent: .pipe/wiki.
    dir: Option<String>,
    /// Past this many, the pages that have helped least are retired. People's pages never are.
    max_pages: std::num::NonZeroU32,
}

impl Default for Wiki {
    fn default() -> Self {
        const MAX_PAGES: std::num::NonZeroU32 = std::num::NonZeroU32::new(500).expect("it is not 0");
        Self { recall: 3, budget: 3000, distil: true, dir: None, max_pages: MAX_PAGES }
    }
}

fn build(settings: &Value, context: &BuildContext<'_>) -> Result<Arc<dyn Block>, ConfigError> {
    let mut wiki: Wiki = settings::read(settings)?;
    wiki.dir = wiki.dir.map(|dir| context.resolve(&dir));
    if let Some(dir) = &wiki.dir {
        let place = context.dir().join(dir);
        let holds = |inner: &str| {
            let real = place.canonicalize().ok().zip(context.dir().join(inner).canonicalize().ok());
            real.is_some_and(|(place, inner)| inner.starts_with(place))
        };
        if place.is_file() || holds(".") || holds(&context.spec().workspace.from) {
            return Err(ConfigError::at("dir", "the pages need a folder of their own, such as docs/wiki"));
        }
    }
    Ok(Arc::new(wiki))
}

fn help_key(page: &str) -> String {
    format!("helped:{page}")
}

/// The pages for a question, best first.
fn ranked(memory: Memory<'_>, question: &str) -> Result<Vec<Version>> {
    let mut pages = Vec::new();
    for found in recall(memory, NAME, PAGE, question)? {
        let helped = memory.tally(NAME, &help_key(&found.version.key))? as f64;
        pages.push((found.score * (1.0 + HELP_BONUS * helped / (helped + 4.0)), found.version));
    }
    pages.sort_by(|left, right| right.0.total_cmp(&left.0));
    Ok(pages.into_iter().map(|(_, page)| page).collect())
}

impl Wiki {
    fn folder<'a>(&self, record: &'a Record, harness: &'a Harness) -> Result<Folder<'a>> {
        let default = || record.dir().join(NAME);
        Folder::open(record, harness, self.dir.as_ref().map_or_else(default, |dir| harness.dir.join(dir)))
    }

    /// The best matches, then the pages that those link to while there is room.
    fn recalled(&self, memory: Memory<'_>, question: &str) -> Result<Vec<Version>> {
        let mut pages = ranked(memory, question)?;
        pages.truncate(self.recall.into());
        for key in pages.iter().flat_map(|page| page::links(page.body())).collect::<Vec<_>>() {
            if pages.len() < self.recall.into() && pages.iter().all(|page| page.key != key) {
                pages.extend(memory.get(NAME, &key)?.filter(|linked| linked.kind == PAGE));
            }
        }
        Ok(pages)
    }

    fn is_page(folder: Option<&RelPath>, path: &RelPath) -> bool {
        let name = folder.and_then(|folder| path.as_str().strip_prefix(folder.as_str())?.strip_prefix('/'));
        name.and_then(folder::key_of).is_some()
    }
}

impl Block for Wiki {
    /// Pages reach an agent only by recall. As files they would show a trial all that is barred to it.
    fn prepare(&self, files: &mut Preparation<'_>) -> Result<()> {
        let (folder, source) = (self.dir.as_ref().and_then(|dir| files.locate(dir)), files.source);
        if folder.is_some() {
            let pages = source.iter().map(|(path, _)| path).filter(|path| Self::is_page(folder.as_ref(), path));
            pages.for_each(|page| files.remove(page));
        }
        Ok(())
    }

    fn withdraw(&self, files: &mut Preparation<'_>) -> Result<()> {
        self.prepare(files)
    }

    fn brief(&self, context: &RunContext<'_>, briefing: &Briefing<'_>) -> Result<Vec<Section>, Halt> {
        let (mut left, mut told) = (self.budget as usize, Vec::new());
        for page in self.recalled(context.memory(), briefing.question)? {
            let text = page::told(page.body());
            if text::tokens(&text) <= left || told.is_empty() && left > 0 {
                told.push((page.key, text::excerpt(&text, left.saturating_mul(4)).into_owned()));
                left = left.saturating_sub(text::tokens(&text));
            }
        }
        let mut title = "What earlier verified work has shown";
        if !briefing.agent.has_tools() {
            // A small model follows the example that is nearest to the task.
            told.reverse();
            title = "Examples";
        }
        let (sources, texts): (Vec<String>, Vec<String>) = told.into_iter().unzip();
        Ok(vec![Section { sources, ..Section::new(title, texts.join("\n\n")) }])
    }

    /// A page in an artifact would come back as a person's, so a signal could dictate it.
    fn check(&self, context: &RunContext<'_>, review: &Review<'_>) -> Result<Vec<Check>, Halt> {
        let harness = context.harness();
        let folder = self.dir.as_ref().and_then(|dir| harness.in_workspace(&harness.dir.join(dir)));
        let page = review.patch.0.keys().find(|path| review.gate == Gate::G2 && Self::is_page(folder.as_ref(), path));
        let refusal = |page| format!("{page} lies among the wiki's pages, which an answer cannot write: remove it");
        Ok(page.map(|page| Check::new(NAME, Err(refusal(page)))).into_iter().collect())
    }

    fn learns(&self) -> bool {
        true
    }

    fn reflect(&self, context: &RunContext<'_>, finished: &FinishedRun<'_>) -> Result<(), Halt> {
        distil::reflect(self, context, finished)
    }

    fn learn(&self, context: &RunContext<'_>, finished: &FinishedRun<'_>) -> Result<(), Halt> {
        distil::learn(self, context, finished)
    }

    fn gather(&self, record: &Record, harness: &Harness) -> Result<()> {
        self.folder(record, harness)?.sync()
    }

    fn offers(&self) -> Vec<Offer> {
        vec![Offer::beside("recall", self.recall, [1, 3, 5])]
    }
}
