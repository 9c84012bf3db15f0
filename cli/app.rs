//! What every command is handed: the project, its record, and the way out to the user.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once, OnceLock};

use pipe_engine::harness::{Harness, Overrides, Registry};
use pipe_engine::record::Record;
use pipe_engine::run::Runner;
use pipe_host::cancel::Cancel;
use pipe_host::{Context, Error, Halt, Result};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use crate::terminal::{self, Screen};
use crate::{Global, exit, registry};

const FILE_NAMES: [&str; 2] = ["harness.yaml", "harness.yml"];

pub struct App {
    /// Absolute. It need not exist.
    pub file: PathBuf,
    pub json: bool,
    pub registry: Arc<Registry>,
    pub screen: Arc<Screen>,
    /// Ended by Ctrl-C, once a runner exists.
    pub cancel: Cancel,
    /// `pipe`, with the options that lead back to this project.
    program: String,
    record: OnceLock<Arc<Record>>,
    signals: Once,
}

impl App {
    pub fn new(global: &Global) -> Result<Self> {
        let mut program = "pipe".to_owned();
        for (flag, path) in [("-C", &global.dir), ("-f", &global.file)] {
            program.extend(path.iter().map(|path| format!(" {flag} {}", terminal::quoted(&path.to_string_lossy()))));
        }
        if let Some(dir) = &global.dir {
            std::env::set_current_dir(dir)
                .map_err(|cause| Error::input(format!("cannot enter {}: {cause}", dir.display())))?;
        }
        let found = FILE_NAMES.into_iter().find(|name| Path::new(name).exists()).unwrap_or(FILE_NAMES[0]);
        Ok(Self {
            file: absolute(global.file.as_deref().unwrap_or(Path::new(found)))?,
            json: global.json,
            registry: Arc::new(registry::standard()),
            screen: Arc::new(Screen::new(global.verbose)),
            cancel: Cancel::default(),
            program,
            record: OnceLock::new(),
            signals: Once::new(),
        })
    }

    /// The folder of the harness file.
    pub fn project(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// The harness in effect. Its warnings are shown.
    pub fn harness(&self, overrides: &Overrides) -> Result<Arc<Harness>> {
        let harness = Harness::load(&self.file, overrides, &self.registry)?;
        harness.warnings.iter().for_each(|warning| self.screen.warn(warning));
        Ok(Arc::new(harness))
    }

    /// The record, for reading. Where there is none, none is made.
    pub fn record(&self) -> Result<Arc<Record>> {
        self.record.get().cloned().map_or_else(|| Record::open_existing(self.project()).map(Arc::new), Ok)
    }

    /// The record, for writing.
    pub fn own_record(&self) -> Result<Arc<Record>> {
        if let Some(record) = self.record.get() {
            return Ok(record.clone());
        }
        let record = Arc::new(Record::open(self.project())?);
        Ok(self.record.get_or_init(|| record).clone())
    }

    /// A runner that sees the project's files as they are now. From here on Ctrl-C ends the work in good order.
    pub fn runner(&self) -> Result<Runner> {
        self.listen_for_signals()?;
        Runner::new(&self.file, self.registry.clone(), self.own_record()?, self.screen.clone(), self.cancel.clone())
            .map(|runner| runner.connect_with(pipe_remote::connect))
    }

    pub fn listen_for_signals(&self) -> Result<()> {
        let mut listening = Ok(());
        self.signals.call_once(|| listening = end_on_signal(self.cancel.clone()).doing("listen for Ctrl-C"));
        listening
    }

    /// A command for the user to type next.
    pub fn command(&self, words: &str) -> String {
        format!("{} {words}", self.program)
    }

    /// The commands that make sense now, a line each.
    pub fn next(&self, commands: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        let commands = Vec::from_iter(commands.into_iter().map(|words| self.command(words.as_ref())));
        format!("next: {}", commands.join("\n      "))
    }

    /// Prints a result: with `--json` as a line of this `kind`, else as `text` gives it.
    pub fn result(&self, kind: &str, value: &impl Serialize, text: impl FnOnce() -> String) {
        if self.json { self.emit(kind, value) } else { self.print(&text()) }
    }

    /// Prints one JSON line: the fields of `value`, after a `type`.
    pub fn emit(&self, kind: &str, value: &impl Serialize) {
        let mut line = json!({"type": kind});
        if let (Some(line), Ok(Value::Object(fields))) = (line.as_object_mut(), serde_json::to_value(value)) {
            line.extend(fields);
        }
        self.write(format!("{line}\n").as_bytes());
    }

    /// Prints lines for a person. Text from outside must have been through `text::printable` or `text::headline`.
    pub fn print(&self, text: &str) {
        self.write(format!("{}\n", text.trim_end()).as_bytes());
    }

    /// A reader that has gone, as `head` does, is no reason to abandon paid work.
    pub fn write(&self, bytes: &[u8]) {
        self.screen.aside(|| {
            let mut stdout = std::io::stdout().lock();
            if let Err(cause) = stdout.write_all(bytes).and_then(|()| stdout.flush())
                && cause.kind() != std::io::ErrorKind::BrokenPipe
            {
                terminal::complain(&format!("cannot write to standard output: {cause}"));
                std::process::exit(exit::ERROR.into());
            }
        });
    }
}

/// With its folder's links resolved, where that exists.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)
        .map_err(|cause| Error::input(format!("cannot use the path `{}`: {cause}", path.display())))?;
    let resolved = path.parent().and_then(|folder| folder.canonicalize().ok()).zip(path.file_name());
    Ok(resolved.map_or_else(|| path.clone(), |(folder, name)| folder.join(name)))
}

/// The first signal asks the work to end. The second ends this process, and the supervisors then end the rest.
fn end_on_signal(cancel: Cancel) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut interrupt, mut terminate) = {
        let _context = runtime.enter();
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    std::thread::spawn(move || {
        for _ in 0..2 {
            runtime.block_on(async { tokio::select!(_ = interrupt.recv() => {}, _ = terminate.recv() => {}) });
            cancel.end(Halt::Interrupted);
        }
        std::process::exit(exit::INTERRUPTED.into());
    });
    Ok(())
}
