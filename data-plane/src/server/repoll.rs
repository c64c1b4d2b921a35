//! Polls a future again at once when it wakes itself.
//!
//! hyper does that for every chunk of a request's body. The scheduler would queue the task anew and wake another thread
//! to steal it, which costs more than reading the chunk.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
};

use futures_util::task::AtomicWaker;

/// After so many polls in a row, other tasks get their turn.
const MOST_POLLS: usize = 32;

const WAITING: u8 = 0;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;

#[derive(Default)]
struct Alarm {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, SeqCst) == WAITING {
            self.task.wake();
        }
    }
}

pub async fn repoll<F: Future>(mut future: Pin<&mut F>) -> F::Output {
    let alarm = Arc::<Alarm>::default();
    let waker = Waker::from(alarm.clone());
    poll_fn(|context| {
        alarm.task.register(context.waker());
        for _ in 0..MOST_POLLS {
            alarm.state.store(POLLING, SeqCst);
            let polled = future.as_mut().poll(&mut Context::from_waker(&waker));
            if polled.is_ready() || alarm.state.compare_exchange(POLLING, WAITING, SeqCst, SeqCst).is_ok() {
                return polled;
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}
