//! `nclu address`

#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {}

impl Args {
    pub fn run(self) -> anyhow::Result<u8> {
        anyhow::bail!("not built yet")
    }
}
