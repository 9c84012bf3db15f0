//! Telling work to end early.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::Halt;

/// How long blocking work may go without looking at its [`Cancel`].
pub const PATIENCE: Duration = Duration::from_millis(50);

/// A request to end, shared by its clones and inherited by its children.
#[derive(Debug, Clone, Default)]
pub struct Cancel(Arc<Node>);

#[derive(Debug, Default)]
struct Node {
    reason: OnceLock<Halt>,
    parent: Option<Cancel>,
}

impl Cancel {
    /// A token that ends with this one, and can also be ended alone.
    pub fn child(&self) -> Self {
        Self(Arc::new(Node { reason: OnceLock::new(), parent: Some(self.clone()) }))
    }

    /// The first reason given stands.
    pub fn end(&self, reason: Halt) {
        self.0.reason.get_or_init(|| reason);
    }

    pub fn check(&self) -> Result<(), Halt> {
        match (self.0.reason.get(), &self.0.parent) {
            (Some(reason), _) => Err(reason.clone()),
            (None, Some(parent)) => parent.check(),
            (None, None) => Ok(()),
        }
    }

    pub fn sleep(&self, length: Duration) -> Result<(), Halt> {
        let began = Instant::now();
        while let Some(left) = length.checked_sub(began.elapsed()) {
            self.check()?;
            std::thread::sleep(left.min(PATIENCE));
        }
        self.check()
    }

    /// Resolves when the token has been ended.
    pub async fn ended(&self) -> Halt {
        loop {
            if let Err(reason) = self.check() {
                return reason;
            }
            tokio::time::sleep(PATIENCE).await;
        }
    }
}
