//! A copy of this program that fills in templates, under limits on memory and processor time.
//!
//! minijinja's fuel does not cover every filter, and nothing in it stops a value that nests without end. Either would
//! abort the process that renders, so that is not the one with the runs in it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use pipe_host::{Context, OrRefused, Result, lock};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::jinja::{Failure, Job, Rendered};

const ROLE: &str = "PIPE_AS_RENDERER";
const MEMORY_BYTES: u64 = 512 << 20;
const STACK_BYTES: usize = 16 << 20;
const SECONDS: u64 = 5;

/// It is started once, and ends when its input closes.
static RENDERER: Mutex<Option<Child>> = Mutex::new(None);

// Before `main`, so that it works in every program that links the engine.
#[ctor::ctor(unsafe)]
fn take_over_if_asked() {
    if std::env::var_os(ROLE).is_some() {
        let served = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(serve).map(|thread| thread.join());
        std::process::exit(i32::from(!matches!(served, Ok(Ok(Ok(()))))));
    }
}

pub fn run(job: &Job) -> Result<Rendered, OrRefused<Failure>> {
    let request = serde_json::to_string(job).doing("encode a template")? + "\n";
    let mut renderer = lock(&RENDERER);
    let mut child = match renderer.take().and_then(|mut child| matches!(child.try_wait(), Ok(None)).then_some(child)) {
        Some(child) => child,
        None => start().doing("start the process that fills in templates")?,
    };
    if let Ok(line) = ask(&mut child, &request)
        && let Ok(answer) = serde_json::from_str(&line)
    {
        *renderer = Some(child);
        return Result::map_err(answer, OrRefused::Refused);
    }
    let _gone = (child.kill(), child.wait());
    let limits = format!("{} MiB of memory or {SECONDS} seconds", MEMORY_BYTES >> 20);
    Err(OrRefused::Refused((None, format!("it nests too deeply, or takes more than the limit of {limits}"))))
}

fn start() -> io::Result<Child> {
    // This path still holds when the binary has been replaced on disk.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    command.arg0("renderer").env_clear().envs(pipe_host::secrets::inherited(&[])).env(ROLE, "1").current_dir("/");
    // Out of Ctrl-C's reach, which would else pass for the template's fault.
    command.process_group(0).env("RUST_BACKTRACE", "0");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    // Its first byte tells a process that cannot start from a template that ends it.
    child.stdout.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.read_exact(&mut [0])?;
    Ok(child)
}

fn ask(child: &mut Child, request: &str) -> io::Result<String> {
    let (input, output) = child.stdin.as_mut().zip(child.stdout.as_mut()).ok_or(io::ErrorKind::BrokenPipe)?;
    input.write_all(request.as_bytes())?;
    let mut answer = String::new();
    BufReader::new(output).read_line(&mut answer)?;
    Ok(answer)
}

fn serve() -> io::Result<()> {
    limit(Resource::Core, 0);
    limit(Resource::Data, MEMORY_BYTES);
    let (mut output, mut busy) = (io::stdout().lock(), Duration::ZERO);
    output.write_all(b"\n")?;
    let mut requests = io::stdin().lock();
    while !requests.fill_buf()?.is_empty() {
        // The limit counts from the start of the process, which has used no more than the time it was busy.
        limit(Resource::Cpu, busy.as_secs() + SECONDS);
        let (began, mut request) = (Instant::now(), String::new());
        requests.read_line(&mut request)?;
        let answer = serde_json::from_str::<Job>(&request)?.run();
        output.write_all((serde_json::to_string(&answer)? + "\n").as_bytes())?;
        busy += began.elapsed();
    }
    Ok(())
}

/// Where the system takes no such limit, minijinja's fuel still holds.
fn limit(resource: Resource, most: u64) {
    let maximum = getrlimit(resource).maximum;
    let _unsupported = setrlimit(resource, Rlimit { current: Some(most.min(maximum.unwrap_or(most))), maximum });
}
