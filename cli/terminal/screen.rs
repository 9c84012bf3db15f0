//! Progress, on standard error: live at a terminal, plain lines elsewhere.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use console::style;
use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressStyle};
use pipe_engine::agent::Event;
use pipe_engine::progress::{Activity, Progress};
use pipe_host::{lock, text};

const WIDTH: usize = 160;
const TICK: Duration = Duration::from_millis(120);

pub struct Screen {
    /// `None` where lines are plain.
    live: Option<MultiProgress>,
    /// By run and label.
    lanes: Mutex<HashMap<(String, String), Lane>>,
    count: Mutex<Option<Count>>,
}

#[derive(Default)]
struct Lane {
    bar: Option<ProgressBar>,
    doing: String,
    /// What the run has used so far, in words.
    used: Option<String>,
    tenths_downloaded: Option<u64>,
}

/// Progress through many runs.
struct Count {
    noun: String,
    bar: Option<ProgressBar>,
    total: usize,
    done: usize,
    done_before: usize,
    began: Instant,
    /// Whether the steps within each run go unmentioned.
    terse: bool,
}

impl Screen {
    pub fn new(verbose: bool) -> Self {
        let live =
            std::io::stderr().is_terminal() && !verbose && std::env::var("TERM").is_ok_and(|kind| kind != "dumb");
        Self { live: live.then(MultiProgress::new), lanes: Mutex::default(), count: Mutex::default() }
    }

    /// Lets `write` use the terminal, with the live lines out of its way.
    pub fn aside<T>(&self, write: impl FnOnce() -> T) -> T {
        match &self.live {
            Some(live) => live.suspend(write),
            None => write(),
        }
    }

    /// A line that stays. Text from outside must have been made printable.
    pub fn note(&self, line: &str) {
        self.aside(|| super::tell(line));
    }

    pub fn warn(&self, warning: &str) {
        self.note(&format!("{} {}", style("warning:").yellow().bold().for_stderr(), text::printable(warning)));
    }

    /// Starts counting toward `total` of `noun`, a plural. With `terse`, no line is kept for a step within a run.
    pub fn start_count(&self, noun: &str, done: usize, total: usize, terse: bool) {
        self.end_count();
        let bar = self
            .live
            .as_ref()
            .map(|live| live.insert(0, styled(ProgressBar::new(total as u64), "{bar:24.cyan/dim} {wide_msg}")));
        let count = Count { noun: noun.to_owned(), bar, total, done, done_before: done, began: Instant::now(), terse };
        self.draw(lock(&self.count).insert(count));
    }

    /// One more is done.
    pub fn count(&self) {
        if let Some(count) = lock(&self.count).as_mut() {
            count.done += 1;
            self.draw(count);
        }
    }

    pub fn end_count(&self) {
        lock(&self.count).take().and_then(|count| count.bar).inspect(|bar| bar.finish_and_clear());
    }

    fn draw(&self, count: &Count) {
        let (made, left) = (count.done - count.done_before, count.total.saturating_sub(count.done));
        let mut line = format!("{} of {} {} done", count.done, count.total, count.noun);
        if made > 0 && left > 0 {
            line += &format!(
                ", about {} left",
                text::seconds(count.began.elapsed().as_secs_f64() / made as f64 * left as f64)
            );
        }
        match &count.bar {
            Some(bar) => {
                bar.set_position(count.done as u64);
                bar.set_message(line);
            }
            None if count.terse && left > 0 && !count.done.is_multiple_of(count.total.div_ceil(20).max(1)) => {}
            None => super::tell(&line),
        }
    }

    /// Says what a lane is doing: in its live line, or in a plain one if `lasting`.
    fn status(&self, lane: &mut Lane, line: String, lasting: bool) {
        match &self.live {
            Some(live) => {
                let spinner = || {
                    let bar = live.add(styled(
                        ProgressBar::new_spinner(),
                        "{spinner:.cyan} {elapsed:>3.dim} {prefix:.dim}{wide_msg}",
                    ));
                    bar.enable_steady_tick(TICK);
                    bar
                };
                let bar = lane.bar.get_or_insert_with(spinner);
                bar.set_prefix(lane.used.as_ref().map(|used| format!("{used} ")).unwrap_or_default());
                bar.set_message(line);
            }
            None if lasting => super::tell(&line),
            None => {}
        }
    }

    fn download(&self, lane: &mut Lane, file: &str, bytes: u64, total: Option<u64>) {
        let tenths = total.filter(|total| *total > 0).map_or(0, |total| bytes.min(total) * 10 / total);
        let bar = format!("[{:10}]", "=".repeat(tenths as usize));
        let whole = total.map(|total| format!(" of {}", HumanBytes(total))).unwrap_or_default();
        let lasting = lane.tenths_downloaded.replace(tenths) != Some(tenths);
        self.status(
            lane,
            format!("downloading {} {bar} {}{whole}", text::headline(file, 80), HumanBytes(bytes)),
            lasting,
        );
    }
}

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    bar.with_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()))
}

/// The events that are worth a line.
fn describe(event: &Event) -> Option<String> {
    match event {
        Event::ToolCall { name, input, .. } => {
            let first = input.as_object().and_then(|fields| fields.values().find_map(|value| value.as_str()));
            Some(format!("{name} {}", first.or(input.as_str()).unwrap_or_default()))
        }
        Event::Message { text } | Event::Notice { text } => Some(text.clone()),
        _ => None,
    }
}

impl Progress for Screen {
    fn show(&self, run: &str, label: &str, activity: Activity<'_>) {
        match activity {
            Activity::Warning(warning) => return self.warn(warning),
            Activity::Note(note) => return self.note(&text::printable(note)),
            _ => {}
        }
        let (counting, lasting) = lock(&self.count).as_ref().map_or((false, true), |count| (true, !count.terse));
        let prefix = if label.is_empty() { String::new() } else { format!("[{}] ", text::headline(label, 40)) };
        let (mut lanes, key) = (lock(&self.lanes), (run.to_owned(), label.to_owned()));
        let lane = lanes.entry(key.clone()).or_default();
        let detail = |lane: &Lane, what: &str| {
            let lead = if self.live.is_some() { format!("{}: ", lane.doing) } else { "  ".to_owned() };
            format!("{prefix}{lead}{}", text::headline(what, WIDTH))
        };
        match activity {
            Activity::Doing(doing) => {
                lane.doing = text::headline(doing, WIDTH);
                let used = lane.used.as_ref().filter(|_| self.live.is_none()).map(|used| format!(" ({used} so far)"));
                self.status(lane, format!("{prefix}{}{}", lane.doing, used.unwrap_or_default()), lasting);
            }
            Activity::Used { cost_usd, tokens } => {
                lane.used = cost_usd.map(text::dollars).or(tokens.map(|tokens| format!("{tokens} tokens")));
                lane.bar.iter().zip(&lane.used).for_each(|(bar, used)| bar.set_prefix(format!("{used} ")));
            }
            Activity::Agent(event) => {
                describe(event).into_iter().for_each(|what| self.status(lane, detail(lane, &what), lasting))
            }
            Activity::Writing(reply) => self.status(
                lane,
                detail(lane, &reply[reply.ceil_char_boundary(reply.len().saturating_sub(80))..]),
                false,
            ),
            Activity::Download { file, bytes, total } => self.download(lane, file, bytes, total),
            Activity::Checked { name, passed, output } if lasting && !(counting && self.live.is_some()) => {
                let word = if passed { style("passed").green() } else { style("failed").red() };
                let last = text::headline(output.trim().lines().last().unwrap_or_default(), WIDTH);
                let why = if passed || last.is_empty() { String::new() } else { format!(": {last}") };
                self.note(&format!("{prefix}  {} {}{why}", word.for_stderr(), text::headline(name, 80)));
            }
            Activity::Checked { .. } | Activity::Warning(_) | Activity::Note(_) => {}
            Activity::Done => drop(lanes.remove(&key).and_then(|lane| lane.bar).inspect(|bar| bar.finish_and_clear())),
        }
    }
}
