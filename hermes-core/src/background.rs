//! Tasks that outlive the call that started them, and can be waited for.

use tokio::sync::watch;
use tokio::task::JoinHandle;

/// Counts running tasks.
#[derive(Default)]
pub(crate) struct Background(watch::Sender<usize>);

struct Running(watch::Sender<usize>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Background {
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.0.send_modify(|count| *count += 1);
        let running = Running(self.0.clone());
        tokio::spawn(async move {
            let _running = running;
            work.await
        })
    }

    pub(crate) async fn idle(&self) {
        // The sender is `self.0`, so the channel cannot close meanwhile.
        drop(self.0.subscribe().wait_for(|count| *count == 0).await);
    }
}
