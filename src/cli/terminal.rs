//! Standard output and standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::sync::{LazyLock, Once};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::render::defuse;
use crate::text::prose::plain;

/// A run that is quicker than this shows no progress.
const PROGRESS_DELAY: Duration = Duration::from_millis(800);

static PROGRESS: LazyLock<ProgressBar> = LazyLock::new(|| {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
    ProgressBar::hidden().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
});

/// The terminal's width, limited to a readable range. A pipe gets 80 columns.
pub fn width() -> usize {
    let size = terminal_size::terminal_size_of(io::stdout());
    size.map_or(80, |(width, _)| usize::from(width.0).clamp(40, 120))
}

/// With `auto`, colour depends on `NO_COLOR`, `CLICOLOR_FORCE`, `TERM` and the kind of stream.
pub fn set_colour(choice: clap::ColorChoice) {
    match choice {
        clap::ColorChoice::Auto => {}
        clap::ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
        clap::ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
    }
}

pub fn print(text: &str) -> Result<()> {
    stream(anstream::stdout(), |out| out.write_all(text.as_bytes()))
        .context("cannot write to standard output")
}

/// A closed pipe, such as `head` leaves, is not an error.
pub fn stream(
    to: impl Write,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    end_progress();
    let mut out = BufWriter::new(to);
    match content(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

pub fn log(line: impl Display) {
    let line = defuse(&plain(super::usage::without_secrets(&line.to_string())), r"\[");
    PROGRESS.suspend(|| writeln!(anstream::stderr().lock(), "{line}").ok());
}

/// Shows what nclu is doing on standard error, if that is a terminal and the run is slow.
pub fn progress(doing: impl Display) {
    static START: Once = Once::new();
    if !io::stderr().is_terminal() {
        return;
    }
    PROGRESS.set_message(plain(doing));
    START.call_once(|| {
        thread::spawn(|| {
            thread::sleep(PROGRESS_DELAY);
            PROGRESS.set_draw_target(ProgressDrawTarget::stderr());
            while !PROGRESS.is_finished() {
                PROGRESS.tick();
                thread::sleep(Duration::from_millis(100));
            }
        });
    });
}

pub fn end_progress() {
    PROGRESS.finish_and_clear();
}
