//! Work side by side, with no barrier: each worker that comes free takes whatever is best by then.

use std::sync::Arc;

use tokio::task::JoinSet;

use pipe_host::{Context, Result};

/// Hands out work and takes in results, all on the calling thread.
pub trait Feed {
    type Work: Send + 'static;
    type Done: Send + 'static;

    /// `None`: nothing for now. The pool ends when it hears that with nothing in flight.
    fn next(&mut self) -> Result<Option<Self::Work>>;
    fn done(&mut self, done: Self::Done) -> Result<()>;
}

/// Keeps up to `width` pieces of work going. After an error it starts no more, and lets the rest finish.
pub fn run<F: Feed>(
    width: usize,
    feed: &mut F,
    work: impl Fn(F::Work) -> F::Done + Send + Sync + 'static,
) -> Result<()> {
    let width = width.max(1);
    let runtime =
        tokio::runtime::Builder::new_current_thread().max_blocking_threads(width).build().doing("start workers")?;
    let (work, mut flying, mut outcome) = (Arc::new(work), JoinSet::new(), Ok(()));
    loop {
        while outcome.is_ok() && flying.len() < width {
            let work = work.clone();
            match feed.next() {
                Ok(Some(next)) => drop(flying.spawn_blocking_on(move || work(next), runtime.handle())),
                Ok(None) => break,
                Err(error) => outcome = Err(error),
            }
        }
        let Some(done) = runtime.block_on(flying.join_next()) else { return outcome };
        outcome = outcome.and(done.doing("finish a run").and_then(|done| feed.done(done)));
    }
}
