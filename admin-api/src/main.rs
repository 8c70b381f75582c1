//! The `penstock` binary: the admin API, and the commands around it.

mod access;
mod agent;
mod assets;
mod bans;
mod cli;
mod db;
mod demo;
mod generate;
mod http;
mod loads;
mod lookups;
mod metrics;
mod quota;
mod rulebook;
mod server;
mod traffic;

fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    share_one_heap();
    cli::main()
}

/// By itself glibc gives each thread a heap, and keeps it at the most that it ever held. Blocking
/// work runs on any thread, so every heap would creep up to the size of the largest edit or query.
/// Small blocks still come from a cache of each thread's own.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn share_one_heap() {
    if std::env::var_os("MALLOC_ARENA_MAX").is_none() {
        // SAFETY: it only sets a parameter, and no other thread has started.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}
