//! The README's picture is the program's own output. `NCLU_UPDATE=1 cargo test --test picture` draws it.

#![cfg(test)]

#[path = "../src/generated.rs"]
mod generated;

use std::process::Command;

#[test]
fn the_picture_is_current() {
    let mut nclu = Command::new(env!("CARGO_BIN_EXE_nclu"));
    let demo = nclu.args(["doctor", "--demo", "--color", "always"]).output().unwrap();
    let screen = format!("$ nclu doctor --demo\n{}", String::from_utf8(demo.stdout).unwrap());
    let terminal = anstyle_svg::Term::new().palette(anstyle_svg::WIN10_CONSOLE);
    generated::assert_current("docs/demo.svg", &terminal.render_svg(&screen));
}
