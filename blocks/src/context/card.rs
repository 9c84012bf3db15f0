//! The state card: a few lines that the agent rewrites, which only a verified run hands on to the next.

use pipe_engine::block::{Briefing, FinishedRun, Section};
use pipe_engine::memory::Draft;
use pipe_engine::run::{RunContext, memory_writer};
use pipe_host::{Result, text};

use super::NAME;

const KEY: &str = "card";
const FILE: &str = "card.md";
const CARD_BYTES: usize = 2400;

/// The card's file, with the text that a run starts with.
pub fn carried(context: &RunContext<'_>) -> Result<(String, String)> {
    let card = context.memory().get(NAME, KEY)?;
    Ok((FILE.to_owned(), card.map(|card| format!("{}\n", card.body())).unwrap_or_default()))
}

fn current(context: &RunContext<'_>) -> Option<String> {
    context.note(FILE).map(|card| card.trim().to_owned())
}

pub fn tell(context: &RunContext<'_>, briefing: &Briefing<'_>) -> Section {
    let card = current(context).unwrap_or_default();
    let invitation = briefing.agent.has_tools().then(|| {
        let path = RunContext::note_path(FILE);
        format!(
            "Rewrite {path} if later work should know something: what is done, open or learned, in under 300 words."
        )
    });
    let parts = [text::excerpt(&card, CARD_BYTES).into_owned(), invitation.unwrap_or_default()];
    Section::new("State card", parts.join("\n\n").trim())
}

pub fn keep(context: &RunContext<'_>, finished: &FinishedRun<'_>) -> Result<()> {
    let Some(card) = current(context) else { return Ok(()) };
    // A card that the agent left as it found it must not undo what another run or a person has written since.
    let (started, versions) =
        (context.record().runs().get(context.id())?.started, context.memory().versions(NAME, KEY, 32)?);
    let since = versions.iter().take_while(|version| version.at > started).count();
    let found: Vec<&str> = (0..=since).map(|age| versions.get(age).map_or("", |version| version.body())).collect();
    if found.contains(&card.as_str()) {
        return Ok(());
    }
    let Some(writer) = memory_writer(context, finished)? else { return Ok(()) };
    if card.is_empty() {
        return versions.first().map_or(Ok(()), |latest| writer.retire(latest).map(drop));
    }
    let lineage = versions.iter().take(since + 1).flat_map(|version| version.lineage.clone()).collect();
    writer.put(Draft { lineage, ..Draft::new(NAME, KEY, KEY, card) }).map(drop)
}
