//! The error of a step that may refuse its input, such as a merge that conflicts or a `setup` that exits 1.

use crate::{Error, Halt};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OrRefused<R, E = Error> {
    /// The step worked, and its answer is no. The caller deals with that.
    Refused(R),
    /// The step did not work. The caller passes that on.
    Failed(E),
}

impl<R, E: From<Error>> From<Error> for OrRefused<R, E> {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

impl<R> From<Halt> for OrRefused<R, Halt> {
    fn from(halt: Halt) -> Self {
        Self::Failed(halt)
    }
}

/// Ways to deal with a refusal, and to pass a failure on.
pub trait Refusable<T, R, E>: Sized {
    /// Puts what `handle` makes of a refusal in its place.
    fn on_refusal<F: From<E>>(self, handle: impl FnOnce(R) -> Result<T, F>) -> Result<T, F>;
    /// The value, or `None` after a refusal.
    fn unless_refused(self) -> Result<Option<T>, E>;
    /// The refusal, or `None` after a success.
    fn refusal(self) -> Result<Option<R>, E>;
}

impl<T, R, E> Refusable<T, R, E> for Result<T, OrRefused<R, E>> {
    fn on_refusal<F: From<E>>(self, handle: impl FnOnce(R) -> Result<T, F>) -> Result<T, F> {
        self.or_else(|error| match error {
            OrRefused::Refused(refusal) => handle(refusal),
            OrRefused::Failed(error) => Err(error.into()),
        })
    }

    fn unless_refused(self) -> Result<Option<T>, E> {
        self.map(Some).on_refusal(|_| Ok(None))
    }

    fn refusal(self) -> Result<Option<R>, E> {
        self.map(|_| None).on_refusal(|refusal| Ok(Some(refusal)))
    }
}
