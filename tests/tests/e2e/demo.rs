//! `penstock demo`, as someone who has just installed it would use it.

use std::{
    collections::BTreeSet,
    fs,
    net::{TcpListener, TcpStream},
    path::Path,
    process::Command,
};

use penstock_protocol::api::Proxy;
use penstock_tests::*;
use tempfile::TempDir;

pub struct Demo {
    process: Process,
    dashboard: Port,
    proxies: [Port; 2],
    temporary: TempDir,
}

impl Demo {
    fn spawn(program: &Path, args: &[&str], dashboard: Port, proxies: [Port; 2]) -> Self {
        let temporary = TempDir::new().unwrap();
        let process = Process::spawn(
            Command::new(program)
                .args(["demo", &format!("--dashboard-port={dashboard}")])
                .arg(format!("--envoy-ports={},{}", proxies[0], proxies[1]))
                .args(args)
                .env("TMPDIR", temporary.path())
                .current_dir(&temporary),
        );
        Self { process, dashboard, proxies, temporary }
    }

    fn spawn_on_free_ports(program: &Path, args: &[&str]) -> Self {
        Self::spawn(program, args, Port::reserve(), [Port::reserve(), Port::reserve()])
    }

    pub async fn start(program: &Path, args: &[&str]) -> Self {
        let mut demo = Self::spawn_on_free_ports(program, args);
        demo.process.wait_for_log("Ctrl-C").await;
        demo
    }

    fn printed(&self, start: &str) -> String {
        let log = self.process.log();
        log.lines().map(str::trim).find(|line| line.starts_with(start)).unwrap().to_owned()
    }

    async fn get(&self, path: &str) -> Reply {
        let link = self.printed("Dashboard: ");
        let token = link.split_once("#token=").unwrap().1;
        client().get(self.dashboard.url(path)).bearer_auth(token).reply().await.success()
    }

    /// Everything that it tells the user to try works.
    pub async fn try_out(&self) {
        let statuses =
            output_of(Command::new("sh").args(["-c", &self.printed("curl")]).env("no_proxy", "*"));
        assert_eq!(statuses, "200\n200\n200\n200\n200\n429\n429\n");
        assert!(self.printed("Dashboard: ").contains(&self.dashboard.url("/#token=")));
        for file in ["/", "/dashboard.js", "/dashboard_bg.wasm"] {
            self.get(file).await;
        }
        let proxies: Vec<Proxy> = self.get("/api/v1/proxies").await.json();
        let nodes: BTreeSet<_> = proxies.iter().map(|proxy| &*proxy.node).collect();
        assert_eq!(nodes, ["envoy-1", "envoy-2"].into());
    }

    fn open_ports(&self) -> usize {
        let ports = self.proxies.iter().chain([&self.dashboard]);
        ports.filter(|port| TcpStream::connect(port.address()).is_ok()).count()
    }

    async fn failure(mut self) -> String {
        assert!(!self.process.wait().await.success());
        self.process.log()
    }
}

#[tokio::test]
async fn it_limits_its_own_traffic_and_yours_and_then_leaves_nothing() {
    let mut demo = Demo::start(&penstock_program(), &[]).await;
    demo.try_out().await;
    wait_until("the scraper to be refused, and every rule to match", async || {
        let metrics = demo.get("/metrics").await.body;
        let counted = |rule: &str, outcome: &str| {
            let labels = format!(r#"{{rule="{rule}",outcome="{outcome}"}}"#);
            metrics.lines().any(|line| line.contains(&labels) && !line.ends_with(" 0"))
        };
        counted("per-client", "denied")
            && ["api-plans", "search-trial", "protect-checkout"]
                .iter()
                .all(|rule| counted(rule, "allowed"))
    })
    .await;

    demo.process.signal(libc::SIGINT);
    assert!(demo.process.wait().await.success());
    assert_eq!(demo.open_ports(), 0);
    assert_eq!(fs::read_dir(&demo.temporary).unwrap().count(), 0);
}

#[tokio::test]
async fn its_envoys_stop_however_it_ends() {
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        let demo = Demo::start(&penstock_program(), &["--no-traffic"]).await;
        assert_eq!(demo.open_ports(), 3);
        demo.process.signal(signal);
        wait_until_equal(0, async || demo.open_ports()).await;
    }
}

#[tokio::test]
async fn a_busy_port_is_named_with_the_flag_that_changes_it() {
    for (busy, flag) in [(0, "--dashboard-port"), (2, "--envoy-ports")] {
        let ports = [(); 3].map(|()| Port::reserve());
        let _other = TcpListener::bind(ports[busy].address()).unwrap();
        let number = ports[busy].to_string();
        let [dashboard, proxies @ ..] = ports;
        let error = Demo::spawn(&penstock_program(), &[], dashboard, proxies).failure().await;
        assert!(error.contains(&number) && error.contains(flag), "{error}");
    }
}

#[tokio::test]
async fn a_missing_or_failing_envoy_is_explained() {
    for (program, cause) in [("no-such-envoy", "--envoy FILE"), ("false", "Envoy stopped")] {
        let demo = Demo::spawn_on_free_ports(&penstock_program(), &["--envoy", program]);
        let error = demo.failure().await;
        assert!(error.contains(cause), "{error}");
    }
}
