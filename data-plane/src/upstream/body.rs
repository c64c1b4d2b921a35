//! The bodies that go to a provider and come back from it.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::plain::Lease;

/// Chunks that have already arrived are joined up to about this size.
const MOST_JOINED: usize = 32 << 10;

/// A request body as slices of the client's own bytes and our edits, which go out in one vectored write.
pub struct Pieces(std::vec::IntoIter<Bytes>);

impl From<Vec<Bytes>> for Pieces {
    fn from(pieces: Vec<Bytes>) -> Self {
        Self(pieces.into_iter())
    }
}

impl Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.next().map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_slice().is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.as_slice().iter().map(|piece| piece.len() as u64).sum())
    }
}

/// A provider's answer as it arrives.
pub struct Download {
    body: Incoming,
    /// The connection, if this body has to drive it.
    lease: Option<Lease>,
    ended: bool,
}

impl Download {
    pub(super) fn new(body: Incoming, lease: Option<Lease>) -> Self {
        Self { body, lease, ended: false }
    }

    /// Waits for the next chunk, and adds those behind it that need no waiting. `None` is the end of the body, whether
    /// it closed or broke. Nothing is lost if the wait is cancelled.
    pub async fn arrived(&mut self) -> Option<Bytes> {
        let first = self.chunk().await?;
        let Some(second) = self.chunk().now_or_never().flatten() else { return Some(first) };
        let mut joined = BytesMut::with_capacity(8 * (first.len() + second.len()).min(MOST_JOINED / 8));
        joined.extend_from_slice(&first);
        joined.extend_from_slice(&second);
        while joined.len() < MOST_JOINED
            && let Some(more) = self.chunk().now_or_never().flatten()
        {
            joined.extend_from_slice(&more);
        }
        Some(joined.freeze())
    }

    async fn chunk(&mut self) -> Option<Bytes> {
        let frame = if self.ended { None } else { self.frame().await.and_then(Result::ok) };
        self.ended = frame.is_none();
        frame.map(|frame| frame.into_data().unwrap_or_default())
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self { body, lease, .. } = self.get_mut();
        let mut next = |context: &mut Context<'_>| Pin::new(&mut *body).poll_frame(context);
        match lease {
            Some(lease) => lease.connection.drive(context, next),
            None => next(context),
        }
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        self.lease.take().into_iter().for_each(Lease::end);
    }
}
