//! Keeps the work that takes milliseconds off the threads that serve calls.

use std::sync::LazyLock;

use tokio::sync::Semaphore;

/// Runs blocking work, a core's worth at a time. Work whose caller leaves while it waits never starts.
pub(crate) async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static CORES: LazyLock<Semaphore> =
        LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from) + 1));
    let permit = CORES.acquire().await;
    let work = move || (work(), permit).0;
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(outcome) => outcome,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}
