//! What needs a real terminal, which tmux provides.

use std::fs;

use tempfile::TempDir;

use super::*;

/// A shell in an 80 by 24 terminal, on a tmux server of its own.
struct Terminal {
    _tmux: Process,
    folder: TempDir,
}

impl Terminal {
    async fn open(server: &Server) -> Self {
        let folder = TempDir::new().unwrap();
        let mut tmux = Process::spawn(tmux(&folder).args(["-f", "/dev/null", "-D"]));
        tmux.wait_until_ready(async |_| folder.path().join("socket").exists()).await;
        let terminal = Self { _tmux: tmux, folder };
        let settings = [
            format!("PENSTOCK_URL={}", server.url("")),
            format!("PENSTOCK_TOKEN={ADMIN_TOKEN}"),
            format!("PATH={}", penstock_program().parent().unwrap().display()),
        ];
        let session = ["new-session", "-d", "-x", "80", "-y", "24", "env", "-i"];
        output_of(self::tmux(&terminal.folder).args(session).args(settings).arg("/bin/sh"));
        terminal
    }

    fn press(&self, keys: &[&str]) {
        output_of(tmux(&self.folder).arg("send-keys").args(keys));
    }

    fn screen(&self) -> String {
        output_of(tmux(&self.folder).args(["capture-pane", "-p"]))
    }

    async fn shows(&self, words: &str) {
        wait_until_equal(words.to_owned(), async || match self.screen() {
            screen if has_row(&screen, words) => words.to_owned(),
            screen => screen,
        })
        .await;
    }
}

fn tmux(folder: &TempDir) -> Command {
    let mut command = Command::new("tmux");
    command.args(["-u", "-S"]).arg(folder.path().join("socket")).current_dir(folder);
    command
}

#[tokio::test]
async fn top_follows_traffic_outlasts_the_server_and_gives_the_terminal_back() {
    let (mut server, envoy) = managed("rules: [{name: login, key: ip, limit: 3/hour}]").await;
    let terminal = Terminal::open(&server).await;
    terminal.press(&["penstock top --last 5m; echo ended with $?", "Enter"]);
    terminal.shows("No keys.").await;

    send_many(30, 1, |n| envoy.get("/").header("x-forwarded-for", format!("192.0.2.{n}"))).await;
    send_many(10, 1, |_| envoy.get("/").header("x-forwarded-for", "198.51.100.9")).await;
    terminal.shows("login 198.51.100.9 10 7").await;
    terminal.shows("q quit").await;
    terminal.press(&["s"]);
    terminal.shows("Keys by refusals,").await;
    wait_until("only refused keys", async || !terminal.screen().contains("192.0.2.")).await;

    server.process.kill();
    terminal.shows("These figures are old:").await;
    terminal.shows("login 198.51.100.9 10 7").await;
    server.restart().await;
    terminal.shows("q quit").await;

    terminal.press(&["C-c"]);
    terminal.shows("ended with 0").await;
    terminal.press(&["typing shows again"]);
    terminal.shows("typing shows again").await;
    assert!(!terminal.screen().contains("Keys by"));
}

#[tokio::test]
async fn apply_asks_before_a_loss_and_saves_only_the_diff_that_was_shown() {
    let server = Server::start().await;
    server.save_rules("rules: [{name: old, limit: 1/s}]").await;
    let terminal = Terminal::open(&server).await;
    fs::write(terminal.folder.path().join("rules.yaml"), "rules: []").unwrap();
    let ask = async |rule: &str| {
        terminal
            .press(&[r"printf '\033c'; penstock apply rules.yaml; echo ended with $?", "Enter"]);
        terminal.shows(rule).await;
        terminal.shows("Save it? [y/N]").await;
    };

    ask("- old:").await;
    server.save_rules("rules: [{name: meanwhile, limit: 1/s}]").await;
    terminal.press(&["y", "Enter"]);
    terminal.shows("ended with 4").await;

    ask("- meanwhile:").await;
    terminal.press(&["Enter"]);
    terminal.shows("ended with 1").await;

    server.save_rules("rules: [{name: last, limit: 1/s}]").await;
    ask("- last:").await;
    terminal.press(&["y", "Enter"]);
    terminal.shows("Saved as revision 4.").await;
}
