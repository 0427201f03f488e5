//! Keeping the event loop free. It serves the socket, the relay, the proxy and the chat services,
//! so whatever waits for the disk runs on another thread, and may block there: one of these,
//! or for a single call `lnk_agent::sync::unblock`.

use std::thread;

use futures::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

/// As for a main thread. Only what is used counts as memory.
const STACK_BYTES: usize = 8 << 20;

/// Runs `work` on a thread of its own, which ends with it. Not on the runtime's pool: that has a
/// limit, and `work` may wait for something that needs the pool.
pub fn spawn(work: impl Future<Output = ()> + Send + 'static) {
    spawn_boxed(Box::pin(work));
}

fn spawn_boxed(work: BoxFuture<'static, ()>) {
    let runtime = Handle::current();
    let (give, take) = oneshot::channel();
    let builder = thread::Builder::new().stack_size(STACK_BYTES);
    match builder.spawn(move || take.blocking_recv().map(|work| runtime.block_on(work))) {
        Ok(_) => drop(give.send(work)),
        // Better slow than lost.
        Err(_) => drop(tokio::spawn(work)),
    }
}

#[derive(Debug)]
pub struct Panicked;

/// [`spawn`], with the result.
pub fn run<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = Result<T, Panicked>> {
    let (work, (done, result)) = (Box::pin(work), oneshot::channel());
    spawn(async { drop(done.send(work.await)) });
    async { result.await.map_err(|_| Panicked) }
}
