//! The full-screen view, redrawn each second.

use std::{
    io::{self, BufReader, Read},
    pin::pin,
    thread,
    time::Duration,
};

use crossterm::{
    cursor::{Hide, MoveTo, Show},
    execute,
    terminal::{
        self, Clear, ClearType, DisableLineWrap, EnableLineWrap, EnterAlternateScreen,
        LeaveAlternateScreen,
    },
};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    time::sleep,
};

use super::{Selection, Snapshot, Sort, view};
use crate::cli::{
    client::Client,
    stop_signal,
    terminal::{FAINT, Safe, WARNING, styled},
};

const REFRESH: Duration = Duration::from_secs(1);
const CTRL_C: u8 = 3;
const CTRL_D: u8 = 4;

/// Gives the terminal back when dropped.
struct Screen;

/// Outlasts the server: the last figures stay, marked as old, until it answers again.
pub async fn watch(
    client: &Client,
    mut selection: Selection,
    mut snapshot: Snapshot,
) -> anyhow::Result<()> {
    let mut stop = pin!(stop_signal()?);
    let mut resized = signal(SignalKind::window_change())?;
    let screen = Screen::enter()?;
    let mut keys = keystrokes();
    let (mut paused, mut trouble, mut delay) = (false, None, REFRESH);
    loop {
        let footer = match (&trouble, paused) {
            (_, true) => styled(WARNING, "Paused. Space resumes."),
            (Some(error), _) => styled(WARNING, Safe(&format!("These figures are old: {error}"))),
            (None, _) => styled(FAINT, "q quit   s sort   space pause"),
        };
        screen.draw(|height| view::render(&snapshot, &selection, Some(height)), &footer)?;
        let asked = selection.clone();
        let refresh = async move {
            sleep(delay).await;
            Snapshot::fetch(client, &asked).await
        };
        delay = REFRESH;
        tokio::select! {
            fetched = refresh, if !paused => match fetched {
                Ok(fresh) => (snapshot, trouble) = (fresh, None),
                Err(error) => trouble = error.to_string().lines().next().map(str::to_owned),
            },
            key = keys.recv() => match key {
                None | Some(b'q' | CTRL_C | CTRL_D) => return Ok(()),
                Some(b' ') => (paused, delay) = (!paused, Duration::ZERO),
                Some(b's') => {
                    selection.sort = next(selection.sort);
                    (paused, delay) = (false, Duration::ZERO);
                }
                Some(_) => {}
            },
            _ = resized.recv() => {}
            () = &mut stop => return Ok(()),
        }
    }
}

fn next(sort: Sort) -> Sort {
    match sort {
        Sort::Requests => Sort::Refused,
        Sort::Refused => Sort::Peak,
        Sort::Peak => Sort::Requests,
    }
}

/// On a thread of its own, because the runtime would wait for a read that never ends.
fn keystrokes() -> mpsc::UnboundedReceiver<u8> {
    let (sender, receiver) = mpsc::unbounded_channel();
    let keys = BufReader::new(io::stdin()).bytes().map_while(Result::ok);
    thread::spawn(move || keys.into_iter().try_for_each(|key| sender.send(key)));
    receiver
}

impl Screen {
    fn enter() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self;
        execute!(io::stdout(), EnterAlternateScreen, DisableLineWrap, Hide)?;
        Ok(screen)
    }

    /// `body` is given the number of lines that it may use.
    fn draw(&self, body: impl FnOnce(usize) -> String, footer: &str) -> io::Result<()> {
        let last_row = terminal::size()?.1.saturating_sub(1);
        let body = body(last_row.into());
        let mut lines = body.lines();
        let mut frame = String::new();
        for row in 0..=last_row {
            let line = if row == last_row { footer } else { lines.next().unwrap_or_default() };
            let line = match anstream::stdout().current_choice() {
                anstream::ColorChoice::Never => anstream::adapter::strip_str(line).to_string(),
                _ => line.to_owned(),
            };
            frame += &format!("{}{}{line}", MoveTo(0, row), Clear(ClearType::CurrentLine));
        }
        execute!(io::stdout(), crossterm::style::Print(frame))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), Show, EnableLineWrap, LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}
