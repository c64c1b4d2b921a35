//! HTTP/1.1 without TLS, as model servers inside a cluster speak it.
//!
//! The request that uses a connection also drives it. The library's pool gives each connection a task of its own, and
//! so pays for a task switch on every event of a stream.

use std::{
    future::poll_fn,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use http::{HeaderValue, Request, Response, Uri, header::HOST};
use hyper::client::conn::http1;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tower::{BoxError, ServiceExt};

use super::{
    body::{Download, Pieces},
    client::{Connector, IDLE, Stream},
};

const SWEEP_EVERY: Duration = Duration::from_secs(5);

/// Each with the time that it was last used.
type Idle = Mutex<Vec<(Box<Connection>, Instant)>>;

/// The connections to one server.
pub struct Pool {
    connector: Connector,
    host: HeaderValue,
    idle: Arc<Idle>,
    _sweeper: AbortOnDropHandle<()>,
}

impl Pool {
    pub fn new(connector: Connector, host: HeaderValue) -> Self {
        let idle = Arc::<Idle>::default();
        Self { connector, host, _sweeper: AbortOnDropHandle::new(tokio::spawn(sweep(idle.clone()))), idle }
    }

    pub async fn send(&self, mut request: Request<Pieces>) -> Result<Response<Download>, BoxError> {
        let mut connection = match self.reuse() {
            Some(connection) => connection,
            None => self.connect(request.uri().clone()).boxed().await?,
        };
        *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
        request.headers_mut().entry(HOST).or_insert_with(|| self.host.clone());
        let mut answer = pin!(connection.sender.send_request(request));
        let answer = poll_fn(|context| connection.drive(context, |context| answer.as_mut().poll(context))).await?;
        Ok(answer.map(|body| Download::new(body, Some(Lease { connection, home: self.idle.clone() }))))
    }

    /// The one that was used last, so that those left over from a peak expire.
    fn reuse(&self) -> Option<Box<Connection>> {
        loop {
            let (mut connection, _) = self.idle.lock().pop()?;
            if connection.is_free() {
                return Some(connection);
            }
        }
    }

    async fn connect(&self, uri: Uri) -> Result<Box<Connection>, BoxError> {
        let (sender, io) = http1::handshake(self.connector.clone().oneshot(uri).await?).await?;
        Ok(Box::new(Connection { sender, io: Some(io) }))
    }
}

async fn sweep(idle: Arc<Idle>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let expired: Vec<_> = idle.lock().extract_if(.., |(_, used)| used.elapsed() > IDLE - SWEEP_EVERY).collect();
        // Closing many takes a while, so it is done outside the lock.
        drop(expired);
    }
}

/// A connection that an answer is still arriving on.
pub struct Lease {
    pub connection: Box<Connection>,
    home: Arc<Idle>,
}

impl Lease {
    /// A connection with an answer half read is closed, which tells the provider to stop.
    pub fn end(mut self) {
        if self.connection.is_free() {
            self.home.lock().push((self.connection, Instant::now()));
        }
    }
}

pub struct Connection {
    sender: http1::SendRequest<Pieces>,
    /// `None` once it has closed. Its errors reach the request or the body that it was working on.
    io: Option<http1::Connection<Stream, Pieces>>,
}

impl Connection {
    /// Polls something that only this connection can make ready. The task's own waker is given out last, or each
    /// hand-over between the two would schedule the task once more.
    pub fn drive<T>(&mut self, context: &Context<'_>, mut wanted: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
        let mut attempt = |waker| {
            self.run(waker);
            wanted(&mut Context::from_waker(Waker::noop()))
        };
        match attempt(Waker::noop()) {
            Poll::Pending => attempt(context.waker()),
            ready => ready,
        }
    }

    fn run(&mut self, waker: &Waker) {
        self.io.take_if(|io| io.poll_unpin(&mut Context::from_waker(waker)).is_ready());
    }

    /// Whether it is open, and its last answer has been read to the end.
    fn is_free(&mut self) -> bool {
        self.run(Waker::noop());
        self.sender.is_ready()
    }
}
