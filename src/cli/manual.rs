//! The man pages, which a test generates from the command line's declaration.

use clap::{Command, CommandFactory};
use clap_mangen::Man;

use super::Cli;

#[test]
fn the_man_pages_are_current() {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let verbs = cli.get_subcommands().flat_map(Command::get_subcommands);
    for command in cli.get_subcommands().chain(verbs).chain([&cli]) {
        let name = command.get_display_name().unwrap_or(command.get_name());
        crate::generated::assert_current(&format!("man/{name}.1"), &page(command));
    }
}

/// Built by section, because clap_mangen would list every flag in the synopsis, and would not keep
/// the columns of the examples.
fn page(command: &Command) -> String {
    let man = Man::new(command.clone()).source("nclu").manual("nclu manual");
    let usage = command.clone().render_usage().to_string().replacen("Usage: ", "Synopsis:\n", 1);
    let mut page = Vec::new();
    man.render_title(&mut page).unwrap();
    page.extend(b".nh\n");
    man.render_name_section(&mut page).unwrap();
    page.extend(section(&usage).bytes());
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page).unwrap();
    }
    man.render_options_section(&mut page).unwrap();
    let epilogue = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    page.extend(epilogue.split("\n\n").flat_map(|paragraph| section(paragraph).into_bytes()));
    String::from_utf8(page).unwrap()
}

/// A first line that ends with a colon is a heading.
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
