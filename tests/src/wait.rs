//! Waiting for conditions, since no fixed pause is long enough on a busy machine.

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

/// How long anything may take before a test gives up.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `probe` gives a value. `what` completes "gave up waiting for ...".
pub async fn wait_for<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    poll(&mut probe).await.unwrap_or_else(|| panic!("gave up waiting for {what}"))
}

pub async fn wait_until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    wait_for(what, async || holds().await.then_some(())).await;
}

/// Like [`wait_until`], but a failure shows the last value seen.
pub async fn wait_until_equal<T: PartialEq + Debug>(expected: T, mut read: impl AsyncFnMut() -> T) {
    if poll(&mut async || (read().await == expected).then_some(())).await.is_none() {
        assert_eq!(read().await, expected, "gave up waiting");
    }
}

async fn poll<T>(probe: &mut impl AsyncFnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(value) = probe().await {
            return Some(value);
        }
        let pause = start.elapsed() / 10;
        tokio::time::sleep(pause.clamp(Duration::from_millis(5), Duration::from_millis(250))).await;
    }
    None
}
