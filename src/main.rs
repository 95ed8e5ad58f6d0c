mod model;
mod snapshot;
mod syntax;

fn main() {}
