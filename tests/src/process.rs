//! A child process that cannot outlive its test.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
};

use tempfile::NamedTempFile;

use crate::wait_for;

/// Runs in a process group of its own, which is killed when this is dropped. If the test has
/// failed by then, the end of the log is printed.
pub struct Process {
    name: String,
    child: Child,
    /// Reads a pipe from this program, and kills the group when it closes. That covers a test
    /// program that is itself killed.
    watchdog: Child,
    log: NamedTempFile,
}

impl Process {
    /// Standard output and standard error both go to [`Self::log`].
    pub fn spawn(command: &mut Command) -> Self {
        let name = Path::new(command.get_program()).display().to_string();
        let log = NamedTempFile::new().expect("a log file");
        let append = || File::options().append(true).open(&log).expect("the log file");
        let child = command
            .stdin(Stdio::null())
            .stdout(append())
            .stderr(append())
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| {
                panic!("cannot start {name} (`make test` installs it): {error}")
            });
        let watchdog = Command::new("sh")
            .args(["-c", r#"read -r _; kill -s KILL -- "-$0""#, &child.id().to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .expect("a shell");
        Self { name, child, watchdog, log }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy_owned(fs::read(&self.log).expect("the log file"))
    }

    pub fn freeze(&self) {
        self.signal(libc::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.signal(libc::SIGCONT);
    }

    /// Sends one of `libc::SIG*` to the process alone.
    pub fn signal(&self, signal: i32) {
        send(self.pid().cast_signed(), signal);
    }

    /// `kill -9`, of the process and whatever it started.
    pub fn kill(&mut self) {
        // Once the watchdog has been waited for, the group's number may be someone else's.
        if self.watchdog.stdin.is_some() {
            send(-self.pid().cast_signed(), libc::SIGKILL);
            self.watchdog.kill().expect("the watchdog stops");
            self.watchdog.wait().expect("the watchdog's status");
            self.child.wait().expect("the child's status");
        }
    }

    /// Asks with SIGTERM, and waits.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal(libc::SIGTERM);
        self.wait().await
    }

    pub async fn wait(&mut self) -> ExitStatus {
        wait_for(&format!("{} to exit", self.name), async || self.exit_status()).await
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the child's status")
    }

    /// Waits until `is_ready`, and fails at once if the process exits first.
    pub async fn wait_until_ready(&mut self, mut is_ready: impl AsyncFnMut(&Self) -> bool) {
        wait_for(&format!("{} to be ready", self.name), async || {
            let status = self.exit_status();
            let is_ready = is_ready(self).await;
            assert!(is_ready || status.is_none(), "{} stopped with {status:?}", self.name);
            is_ready.then_some(())
        })
        .await;
    }

    pub async fn wait_for_log(&mut self, text: &str) {
        self.wait_until_ready(async |process| process.log().contains(text)).await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = self.log();
            // Envoy's own account of its start-up is long, and never the cause.
            let lines: Vec<_> =
                log.lines().filter(|line| !line.contains("][info][main]")).collect();
            let tail = lines[lines.len().saturating_sub(25)..].join("\n");
            eprintln!("---- the end of the log of {} ----\n{tail}", self.name);
        }
    }
}

fn send(target: i32, signal: i32) {
    // SAFETY: `kill` touches no memory. It fails only if the target has gone, which is harmless.
    unsafe { libc::kill(target, signal) };
}
