//! Runs the target that `NCLU_FUZZ_TARGET` names. `src/fuzzing.rs` has the targets.

#![no_main]
#![allow(dead_code, unused_imports, reason = "only the readers of these modules are used")]

#[path = "../../src/fuzzing.rs"]
mod fuzzing;
mod growth;
#[path = "../../src/parse/mod.rs"]
mod parse;
#[path = "../../src/snapshot/mod.rs"]
mod snapshot;
#[path = "../../src/text/mod.rs"]
mod text;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use fuzzing::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = env::var("NCLU_FUZZ_TARGET").unwrap_or_default();
    TARGETS.into_iter().find(|target| target.name == name).expect("the target is not known")
});

fn write_seeds() {
    let Some(corpus) = env::var_os("NCLU_FUZZ_CORPUS") else { return };
    for (index, seed) in (TARGET.seeds)().into_iter().enumerate() {
        fs::write(Path::new(&corpus).join(format!("seed-{index}")), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    (TARGET.check)(input);
    growth::check_now_and_then(TARGET.check, input);
});
