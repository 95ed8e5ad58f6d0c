//! The man pages, which a test generates from the command line's declaration.

use clap::{Command, CommandFactory};
use clap_mangen::Man;

use super::Cli;

#[test]
fn the_man_pages_are_current() {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    for command in cli.get_subcommands().chain([&cli]) {
        let name = command.get_display_name().unwrap_or(command.get_name());
        crate::generated::assert_current(&format!("man/{name}.1"), &page(command));
    }
}

fn page(command: &Command) -> String {
    let bare = command.clone().after_help(None);
    let mut page = Vec::new();
    Man::new(bare).source("nclu").manual("nclu manual").render(&mut page).unwrap();
    let epilogue = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    String::from_utf8(page).unwrap() + &epilogue.split("\n\n").map(section).collect::<String>()
}

/// Examples keep their columns. A first line that ends with a colon is a heading.
fn section(paragraph: &str) -> String {
    let (start, body) = match paragraph.split_once(":\n") {
        Some((heading, body)) if !heading.contains('\n') => {
            (format!(".SH \"{}\"", heading.to_uppercase()), body)
        }
        _ => (".PP".to_owned(), paragraph),
    };
    let line = |line: &str| {
        format!(
            "\\&{}\n",
            line.strip_prefix("  ").unwrap_or(line).replace('\\', r"\e").replace('-', r"\-")
        )
    };
    format!("{start}\n.nf\n{}.fi\n", body.lines().map(line).collect::<String>())
}
