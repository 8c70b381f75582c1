//! The demo's Envoy processes.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Error, Result, anyhow};
use tokio::process::{Child, ChildStdin, Command};

/// Becomes the program in its arguments, and stops it when standard input closes. So Envoy stops
/// even if the demo is killed outright.
const TETHER: &str = r#"exec 3<&0; (read -r _ <&3; kill $$) & exec "$@""#;

pub struct Envoy {
    child: Child,
    tether: Option<ChildStdin>,
    log: PathBuf,
}

pub async fn require(program: &Path) -> Result<()> {
    let version = Command::new(program).arg("--version").output().await;
    version.map(drop).with_context(|| {
        format!(
            "the demo needs Envoy 1.36 or later. Put `envoy` on PATH, or name it with --envoy FILE \
             (in Penstock's source folder, `make demo` installs one). Cannot run {}",
            program.display()
        )
    })
}

impl Envoy {
    pub fn start(
        program: &Path,
        folder: &Path,
        name: &str,
        config: &str,
        token: &str,
    ) -> Result<Self> {
        let (config_path, log) =
            (folder.join(format!("{name}.yaml")), folder.join(format!("{name}.log")));
        fs::write(&config_path, config)?;
        let mut child = Command::new("sh")
            .args(["-c", TETHER, "sh"])
            .arg(program)
            .args(["--service-node", name, "--concurrency", "2", "--log-level", "warn"])
            .args(["--disable-hot-restart", "--config-path"])
            .arg(config_path)
            .env("PENSTOCK_PROXY_TOKEN", token)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(File::create(&log)?)
            // Ctrl-C is for the demo, which then stops things in order.
            .process_group(0)
            .spawn()?;
        Ok(Self { tether: child.stdin.take(), child, log })
    }

    /// Finishes only if Envoy stops by itself.
    pub async fn failure(&mut self) -> Error {
        match self.child.wait().await {
            Ok(status) => {
                let log = fs::read_to_string(&self.log).unwrap_or_default();
                anyhow!("Envoy stopped ({status}). The demo needs 1.36 or later, with Wasm.\n{log}")
            }
            Err(error) => error.into(),
        }
    }

    pub async fn stop(mut self) -> Result<()> {
        drop(self.tether);
        self.child.wait().await?;
        Ok(())
    }
}
