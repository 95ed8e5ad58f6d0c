//! The flags and variables that say how to reach Nomad and Consul, as their own CLIs read them.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::files;
use crate::collect::{Link, TlsFiles};
use crate::snapshot::Product;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Nomad")]
pub struct NomadArgs {
    /// The agent's address [default: http://127.0.0.1:4646]
    #[arg(long, env = "NOMAD_ADDR", hide_env_values = true, value_name = "URL")]
    nomad_addr: Option<String>,
    /// The region to ask about
    #[arg(long, env = "NOMAD_REGION", hide_short_help = true, value_name = "NAME")]
    nomad_region: Option<String>,
    /// The ACL token
    #[arg(
        long,
        env = "NOMAD_TOKEN",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "TOKEN"
    )]
    nomad_token: Option<String>,
    /// A file that holds the ACL token
    #[arg(long, hide_short_help = true, value_name = "FILE")]
    nomad_token_file: Option<String>,
    /// Basic auth
    #[arg(
        long,
        env = "NOMAD_HTTP_AUTH",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "USER:PASSWORD"
    )]
    nomad_http_auth: Option<String>,
    /// The CA's certificate
    #[arg(long, env = "NOMAD_CACERT", hide_short_help = true, value_name = "FILE")]
    nomad_ca_cert: Option<String>,
    /// A folder of CA certificates
    #[arg(long, env = "NOMAD_CAPATH", hide_short_help = true, value_name = "DIR")]
    nomad_ca_path: Option<String>,
    /// The client certificate
    #[arg(long, env = "NOMAD_CLIENT_CERT", hide_short_help = true, value_name = "FILE")]
    nomad_client_cert: Option<String>,
    /// The client certificate's key
    #[arg(
        long,
        env = "NOMAD_CLIENT_KEY",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "FILE"
    )]
    nomad_client_key: Option<String>,
    /// The name that the agent's certificate must have
    #[arg(long, env = "NOMAD_TLS_SERVER_NAME", hide_short_help = true, value_name = "NAME")]
    nomad_tls_server_name: Option<String>,
    /// Accept any certificate [env: NOMAD_SKIP_VERIFY]
    #[arg(long, hide_short_help = true)]
    nomad_skip_verify: bool,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Consul")]
pub struct ConsulArgs {
    /// The agent's address [default: 127.0.0.1:8500]
    #[arg(long, env = "CONSUL_HTTP_ADDR", hide_env_values = true, value_name = "ADDRESS")]
    consul_addr: Option<String>,
    /// Do not ask Consul; what needs it is listed as not checked
    #[arg(long)]
    pub no_consul: bool,
    /// The datacenter to ask about
    #[arg(long, hide_short_help = true, value_name = "NAME")]
    consul_datacenter: Option<String>,
    /// The namespace to ask about (Enterprise)
    #[arg(long, env = "CONSUL_NAMESPACE", hide_short_help = true, value_name = "NAME")]
    consul_namespace: Option<String>,
    /// The admin partition to ask about (Enterprise)
    #[arg(long, env = "CONSUL_PARTITION", hide_short_help = true, value_name = "NAME")]
    consul_partition: Option<String>,
    /// The ACL token [env: CONSUL_HTTP_TOKEN]
    #[arg(long, hide_short_help = true, value_name = "TOKEN")]
    consul_token: Option<String>,
    /// A file that holds the ACL token [env: CONSUL_HTTP_TOKEN_FILE]
    #[arg(long, hide_short_help = true, value_name = "FILE")]
    consul_token_file: Option<String>,
    /// Basic auth
    #[arg(
        long,
        env = "CONSUL_HTTP_AUTH",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "USER:PASSWORD"
    )]
    consul_http_auth: Option<String>,
    /// Use HTTPS [env: CONSUL_HTTP_SSL]
    #[arg(long, hide_short_help = true)]
    consul_ssl: bool,
    /// The CA's certificate
    #[arg(long, env = "CONSUL_CACERT", hide_short_help = true, value_name = "FILE")]
    consul_ca_cert: Option<String>,
    /// A folder of CA certificates
    #[arg(long, env = "CONSUL_CAPATH", hide_short_help = true, value_name = "DIR")]
    consul_ca_path: Option<String>,
    /// The client certificate
    #[arg(long, env = "CONSUL_CLIENT_CERT", hide_short_help = true, value_name = "FILE")]
    consul_client_cert: Option<String>,
    /// The client certificate's key
    #[arg(
        long,
        env = "CONSUL_CLIENT_KEY",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "FILE"
    )]
    consul_client_key: Option<String>,
    /// The name that the agent's certificate must have
    #[arg(long, env = "CONSUL_TLS_SERVER_NAME", hide_short_help = true, value_name = "NAME")]
    consul_tls_server_name: Option<String>,
    /// Accept any certificate [env: CONSUL_HTTP_SSL_VERIFY=false]
    #[arg(long, hide_short_help = true)]
    consul_skip_verify: bool,
}

impl NomadArgs {
    pub fn link(&self) -> Result<Link> {
        let link = Link::new(Product::Nomad, given(&self.nomad_addr).as_deref(), false)?;
        Ok(Link {
            token: token_in(given(&self.nomad_token_file))?.or(given(&self.nomad_token)),
            basic_auth: link.basic_auth.clone().or(given(&self.nomad_http_auth)),
            tls: TlsFiles {
                ca_cert: path(&self.nomad_ca_cert),
                ca_path: path(&self.nomad_ca_path),
                client_cert: path(&self.nomad_client_cert),
                client_key: path(&self.nomad_client_key),
                server_name: given(&self.nomad_tls_server_name),
                skip_verify: self.nomad_skip_verify || switch("NOMAD_SKIP_VERIFY") == Some(true),
            },
            parameters: parameters([("region", &self.nomad_region)]),
            ..link
        })
    }
}

impl ConsulArgs {
    pub fn link(&self) -> Result<Link> {
        let https = self.consul_ssl || switch("CONSUL_HTTP_SSL") == Some(true);
        let link = Link::new(Product::Consul, given(&self.consul_addr).as_deref(), https)?;
        // A flag beats a variable, and between two of a kind the file wins.
        let token = match token_in(given(&self.consul_token_file))?.or(given(&self.consul_token)) {
            None => token_in(variable("CONSUL_HTTP_TOKEN_FILE"))?.or(variable("CONSUL_HTTP_TOKEN")),
            flag => flag,
        };
        Ok(Link {
            token,
            basic_auth: link.basic_auth.clone().or(given(&self.consul_http_auth)),
            tls: TlsFiles {
                ca_cert: path(&self.consul_ca_cert),
                ca_path: path(&self.consul_ca_path),
                client_cert: path(&self.consul_client_cert),
                client_key: path(&self.consul_client_key),
                server_name: given(&self.consul_tls_server_name),
                skip_verify: self.consul_skip_verify
                    || switch("CONSUL_HTTP_SSL_VERIFY") == Some(false),
            },
            parameters: parameters([
                ("dc", &self.consul_datacenter),
                ("ns", &self.consul_namespace),
                ("partition", &self.consul_partition),
            ]),
            ..link
        })
    }
}

/// An empty variable is an unset one.
fn given(value: &Option<String>) -> Option<String> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty()).map(str::to_owned)
}

fn path(value: &Option<String>) -> Option<PathBuf> {
    given(value).map(PathBuf::from).inspect(|path| files::note_input(path))
}

pub fn variable(name: &str) -> Option<String> {
    given(&std::env::var(name).ok())
}

/// A variable as Go reads a boolean.
fn switch(name: &str) -> Option<bool> {
    variable(name).map(|value| matches!(value.to_lowercase().as_str(), "1" | "t" | "true"))
}

fn token_in(file: Option<String>) -> Result<Option<String>> {
    let text = file.map(|file| files::read(file.as_ref(), 1)).transpose()?;
    Ok(given(&text.map(|text| text.replace('\u{feff}', ""))))
}

fn parameters<const N: usize>(
    all: [(&'static str, &Option<String>); N],
) -> Vec<(&'static str, String)> {
    all.into_iter().filter_map(|(name, value)| Some((name, given(value)?))).collect()
}
