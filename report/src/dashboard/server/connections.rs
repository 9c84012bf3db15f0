//! Taking connections, so that those which never show a token cannot use up the server's files.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until};

/// The most connections that have not shown a token. One more ends the oldest.
const STRANGERS: usize = 64;
/// How long a connection has to show one, however many others wait.
const GRACE: Duration = Duration::from_millis(500);
/// How long any connection may take to send a request's head, or rest between two.
const IDLE: Duration = Duration::from_secs(30);

/// Whether a request on this connection has had a valid token.
#[derive(Clone, Default)]
pub struct Admitted(Arc<AtomicBool>);

impl Admitted {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

struct Unauthenticated {
    since: Instant,
    admitted: Admitted,
    task: JoinHandle<hyper::Result<()>>,
}

impl Unauthenticated {
    fn is_still_one(&self) -> bool {
        !self.admitted.0.load(Ordering::Relaxed) && !self.task.is_finished()
    }
}

/// Never returns.
pub async fn serve(listener: TcpListener, routes: Router) {
    let mut strangers = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The caller has gone, or this process is out of files for now.
            sleep(GRACE).await;
            continue;
        };
        let admitted = Admitted::default();
        let service = TowerToHyperService::new(routes.clone().layer(Extension(admitted.clone())));
        let mut http = http1::Builder::new();
        let connection =
            http.timer(TokioTimer::new()).header_read_timeout(IDLE).serve_connection(TokioIo::new(stream), service);
        strangers.retain(Unauthenticated::is_still_one);
        strangers.push_back(Unauthenticated { since: Instant::now(), admitted, task: tokio::spawn(connection) });
        if strangers.len() > STRANGERS
            && let Some(oldest) = strangers.pop_front()
        {
            sleep_until(oldest.since + GRACE).await;
            if oldest.is_still_one() {
                oldest.task.abort();
                let _closed = oldest.task.await;
            }
        }
    }
}
