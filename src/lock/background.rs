//! Work that goes on when its caller has stopped waiting: releases, abandoned attempts, and the
//! slower servers of a Redlock vote.

use std::{sync::LazyLock, time::Duration};

use tokio::{task::JoinHandle, time::timeout};
use tokio_util::task::TaskTracker;

static TASKS: LazyLock<TaskTracker> = LazyLock::new(|| {
    let tasks = TaskTracker::new();
    // A closed tracker still takes tasks, and its `wait` returns whenever there are none.
    tasks.close();
    tasks
});

pub(super) fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<T> {
    TASKS.spawn(work)
}

/// Waits up to `limit` for the releases that are still under way in this process. Call it before
/// exiting, or those locks stay taken until they expire.
pub async fn finish_releases(limit: Duration) {
    timeout(limit, TASKS.wait()).await.ok();
}
