//! The sample service behind the demo's Envoys.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{Router, extract::State, routing::post};
use tokio::{net::TcpListener, sync::Semaphore, time::sleep};

/// Checkout is slow for the last part of each cycle, as its rule's description says.
const CYCLE_SECONDS: u64 = 90;
const SLOW_SECONDS: u64 = 30;

/// Two at a time, so it can take about 130 requests a second when well, and 25 when slow.
struct Checkout {
    tills: Semaphore,
    opened: Instant,
}

pub async fn serve(listener: TcpListener) -> io::Result<()> {
    let state = Arc::new(Checkout { tills: Semaphore::new(2), opened: Instant::now() });
    let app = Router::new().route("/checkout", post(checkout)).fallback(page).with_state(state);
    axum::serve(listener, app).await
}

async fn page() -> &'static str {
    sleep(Duration::from_millis(fastrand::u64(2..20))).await;
    "Hello from the sample service.\n"
}

async fn checkout(State(checkout): State<Arc<Checkout>>) -> &'static str {
    let _till = checkout.tills.acquire().await;
    let is_slow =
        checkout.opened.elapsed().as_secs() % CYCLE_SECONDS >= CYCLE_SECONDS - SLOW_SECONDS;
    sleep(Duration::from_millis(if is_slow { 80 } else { 15 })).await;
    "Thank you for your order.\n"
}
