//! What another process has used, from Linux's own accounts.

use std::{fs, mem, time::Duration};

/// User and system time of all its threads, to the nanosecond.
pub fn cpu(pid: u32) -> Duration {
    // SAFETY: all zeros is a valid `timespec`, and both calls write only to the locals given.
    unsafe {
        let (mut clock, mut time) = (0, mem::zeroed());
        let is_read = libc::clock_getcpuclockid(pid.cast_signed(), &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0;
        assert!(is_read, "the process {pid} has exited");
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}

/// Its resident memory in bytes, less what it shares with files.
pub fn memory(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("a live process");
    let line = status.lines().find_map(|line| line.strip_circumfix("RssAnon:", "kB"));
    line.and_then(|size| size.trim().parse::<u64>().ok()).expect("a size") * 1_024
}
