//! The README's picture is the program's own output. To redraw it, run `NCLU_UPDATE=1 cargo test
//! --test picture`.

#![cfg(test)]

#[path = "../src/generated.rs"]
mod generated;

use std::process::Command;

/// Two of the demo's findings, so that the picture fits the README's first screen.
const ARGUMENTS: &str = "doctor --demo --select config,template";

#[test]
fn the_picture_is_current() {
    let mut nclu = Command::new(env!("CARGO_BIN_EXE_nclu"));
    let demo = nclu.args(ARGUMENTS.split(' ')).arg("--color=always").output().unwrap();
    let screen = format!("$ nclu {ARGUMENTS}\n{}", String::from_utf8(demo.stdout).unwrap());
    let terminal = anstyle_svg::Term::new().palette(anstyle_svg::WIN10_CONSOLE);
    generated::assert_current("docs/demo.svg", &terminal.render_svg(&screen));
}
