//! Work side by side, with no barrier: each worker that comes free takes whatever is best by then.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, mpsc};
use std::thread;

use pipe_host::{Context, Error, lock};

/// Keeps up to `width` pieces of `work` going, on as many threads.
///
/// `next` hands them out and `done` takes in their results, both on the calling thread, where they share `state`.
/// The pool ends when `next` has nothing and nothing is in flight. After an error it starts no more, and lets the rest
/// finish.
pub fn run<S, W: Send, D: Send, E: Send + From<Error>>(
    width: usize,
    state: &mut S,
    mut next: impl FnMut(&mut S) -> Result<Option<W>, E>,
    work: impl Fn(W) -> Result<D, E> + Sync,
    mut done: impl FnMut(&mut S, D) -> Result<(), E>,
) -> Result<(), E> {
    let (sender, results) = mpsc::channel();
    let work = |item| {
        let result = catch_unwind(AssertUnwindSafe(|| work(item)));
        sender.send(result.unwrap_or_else(|_| Err(Error::machine("cannot finish a run: it panicked").into())))
    };
    let (orders, queue) = mpsc::channel();
    let queue = Mutex::new(queue);
    let serve = || std::iter::from_fn(|| lock(&queue).recv().ok()).try_for_each(work);
    thread::scope(|threads| {
        // The threads end when this is dropped.
        let orders = orders;
        let mut started = 0;
        let mut in_flight = 0;
        let mut outcome = Ok(());
        loop {
            while outcome.is_ok() && in_flight < width.max(1) {
                let Some(item) = next(state).transpose() else { break };
                outcome = item.and_then(|item| {
                    if in_flight == started {
                        thread::Builder::new().spawn_scoped(threads, serve).doing("start a thread")?;
                        started += 1;
                    }
                    orders.send(item).doing("start a run")?;
                    in_flight += 1;
                    Ok(())
                });
            }
            if in_flight == 0 {
                return outcome;
            }
            let result = results.recv().doing("finish a run")?;
            in_flight -= 1;
            outcome = outcome.and(result.and_then(|result| done(state, result)));
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_failure_or_a_panic_nothing_starts_and_work_in_flight_is_still_taken_in() {
        let failures: [fn() -> Error; 2] = [|| Error::input("failed"), || panic!("on purpose")];
        for failure in failures {
            let mut items = 0..9;
            let mut taken = Vec::new();
            // Only a result that has been taken in frees a place, so the failure is never overtaken by a start.
            let next = |taken: &mut Vec<i32>| Ok(items.next().filter(|_| taken.is_empty()));
            let work = |item| if item == 0 { Err(failure()) } else { Ok(item) };
            let outcome = run(2, &mut taken, next, work, |taken, item| {
                taken.push(item);
                Ok(())
            });
            assert!(outcome.is_err());
            assert_eq!(taken, [1]);
        }
    }
}
