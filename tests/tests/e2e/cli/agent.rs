use std::fs;

use super::*;

#[tokio::test]
async fn the_agent_reports_a_cgroup_against_its_limits_and_stops_when_asked() {
    let (server, cgroup) = (Server::start().await, tempfile::tempdir().unwrap());
    let agent = || {
        let mut command = server.cli();
        command.args(["agent", "api", "--every=250ms", "--cgroup"]).arg(cgroup.path());
        command
    };
    agent().run("--once").fails(1, "is not a cgroup v2 folder");

    // Renamed into place, as the kernel's files are never seen half written.
    let write = |file: &str, text: &str| {
        fs::write(cgroup.path().join("draft"), text).unwrap();
        fs::rename(cgroup.path().join("draft"), cgroup.path().join(file)).unwrap();
    };
    write("cpu.stat", "usage_usec 0\nuser_usec 0\nsystem_usec 0\n");
    write("cpu.max", "50000 100000\n");
    write("memory.current", "7340032\n");
    write("memory.stat", "anon 1048576\ninactive_anon 4096\ninactive_file 3145728\n");
    write("memory.max", "16777216\n");
    let mut agent = Process::spawn(&mut agent());
    agent.wait_for_log("CPU 0%, memory 25%").await;

    write("memory.max", "8388608\n");
    let mut used = 0_u64;
    wait_until_equal((Some(1.0), Some(0.5)), async || {
        used += 1_000_000_000;
        write("cpu.stat", &format!("usage_usec {used}\n"));
        let load = &server.get::<Value>("/loads").await["api"];
        (load["cpu"].as_f64(), load["memory"].as_f64())
    })
    .await;
    // Only a process that handles the signal exits with 0, or hears it as a container's first.
    assert!(agent.terminate().await.success());
}
