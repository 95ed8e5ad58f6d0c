//! `nclu policy`

use anyhow::{Context, Result};

use crate::cli::terminal;
use crate::render::policy;
use crate::snapshot::Product;
use crate::snapshot::nomad::DEFAULT_AUTH_PATH;

const EXAMPLES: &str = "\
Examples:
  nclu policy nomad | nomad acl policy apply nclu -
  nomad acl token create -name nclu -policy nclu

  nclu policy consul | consul acl policy create -name nclu -rules -
  consul acl token create -description nclu -policy-name nclu

  nclu policy vault | vault policy write nclu -
  vault token create -policy nclu";

/// Print the smallest read-only ACL policy that nclu needs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The product to print the policy for
    #[arg(value_parser = Product::APIS.map(Product::program))]
    product: String,
    /// Add the permissions that can expose secrets: allocation files and logs, Consul keys and
    /// Consul's ACL configuration
    #[arg(long)]
    deep: bool,
    /// For Vault: the clients' vault.jwt_auth_backend_path
    #[arg(long, value_name = "PATH", default_value = DEFAULT_AUTH_PATH)]
    auth_path: String,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let product = Product::APIS.into_iter().find(|product| product.program() == self.product);
        let product = product.context("unknown product")?;
        terminal::print(&policy::render(product, self.deep, self.auth_path.trim_matches('/')))
            .map(|()| 0)
    }
}
