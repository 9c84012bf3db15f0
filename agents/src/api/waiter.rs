//! Waiting for asynchronous work from a synchronous call, within its deadline and until it is cancelled.

use pipe_engine::agent::{Call, Failure};
use pipe_host::Context;
use tokio::runtime::{Builder, Runtime};

pub struct Waiter<'a> {
    call: &'a Call<'a>,
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
}

impl<'a> Waiter<'a> {
    pub fn new(call: &'a Call<'a>) -> Result<Self, Failure> {
        let runtime = Builder::new_current_thread().enable_all().build().doing("start the api agent")?;
        Ok(Self { call, runtime: Some(runtime) })
    }

    pub fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let runtime = self.runtime.as_ref().expect("a waiter keeps its runtime until it is dropped");
        runtime.block_on(async {
            tokio::select! {
                biased;
                halt = self.call.shell.cancel.ended() => Err(halt.into()),
                () = tokio::time::sleep_until(self.call.deadline().into()) => Err(self.call.out_of_time()),
                done = work => Ok(done),
            }
        })
    }
}

impl Drop for Waiter<'_> {
    /// A plain drop would wait for a name lookup that hangs.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
