//! The flags and variables that say how to reach Nomad and Consul, as their own CLIs read them.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use super::files;
use crate::collect::{ApiConfig, TlsConfig};
use crate::snapshot::Product;
use crate::text::secret;

pub const NOT_SHOWN: &str = "Its value may be a token, a key or a password, and is not shown";

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Nomad")]
pub struct NomadArgs {
    /// The agent's address [default: http://127.0.0.1:4646]
    #[arg(long, env = "NOMAD_ADDR", hide_env_values = true, value_name = "URL")]
    nomad_addr: Option<String>,
    /// The region to ask about
    #[arg(
        long,
        env = "NOMAD_REGION",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "NAME"
    )]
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
    #[arg(
        long,
        env = "NOMAD_CACERT",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "FILE"
    )]
    nomad_ca_cert: Option<String>,
    /// A folder of CA certificates
    #[arg(
        long,
        env = "NOMAD_CAPATH",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "DIR"
    )]
    nomad_ca_path: Option<String>,
    /// The client certificate
    #[arg(
        long,
        env = "NOMAD_CLIENT_CERT",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "FILE"
    )]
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
    #[arg(
        long,
        env = "NOMAD_TLS_SERVER_NAME",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "NAME"
    )]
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
    #[arg(
        long,
        env = "CONSUL_NAMESPACE",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "NAME"
    )]
    consul_namespace: Option<String>,
    /// The admin partition to ask about (Enterprise)
    #[arg(
        long,
        env = "CONSUL_PARTITION",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "NAME"
    )]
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
    #[arg(
        long,
        env = "CONSUL_CACERT",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "FILE"
    )]
    consul_ca_cert: Option<String>,
    /// A folder of CA certificates
    #[arg(
        long,
        env = "CONSUL_CAPATH",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "DIR"
    )]
    consul_ca_path: Option<String>,
    /// The client certificate
    #[arg(
        long,
        env = "CONSUL_CLIENT_CERT",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "FILE"
    )]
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
    #[arg(
        long,
        env = "CONSUL_TLS_SERVER_NAME",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "NAME"
    )]
    consul_tls_server_name: Option<String>,
    /// Accept any certificate [env: CONSUL_HTTP_SSL_VERIFY=false]
    #[arg(long, hide_short_help = true)]
    consul_skip_verify: bool,
}

impl NomadArgs {
    pub fn config(&self) -> Result<ApiConfig> {
        let address = address(Product::Nomad, &self.nomad_addr)?;
        let config = ApiConfig::new(Product::Nomad, address.as_deref(), false)?;
        Ok(ApiConfig {
            token: token_in("--nomad-token-file", &self.nomad_token_file)?
                .or(given(&self.nomad_token)),
            basic_auth: config.basic_auth.clone().or(given(&self.nomad_http_auth)),
            tls: TlsConfig {
                ca_cert: path("NOMAD_CACERT", &self.nomad_ca_cert)?,
                ca_path: path("NOMAD_CAPATH", &self.nomad_ca_path)?,
                client_cert: path("NOMAD_CLIENT_CERT", &self.nomad_client_cert)?,
                client_key: path("NOMAD_CLIENT_KEY", &self.nomad_client_key)?,
                server_name: name("NOMAD_TLS_SERVER_NAME", &self.nomad_tls_server_name)?,
                skip_verify: self.nomad_skip_verify || switch("NOMAD_SKIP_VERIFY") == Some(true),
            },
            parameters: parameters([("region", name("NOMAD_REGION", &self.nomad_region)?)]),
            ..config
        })
    }
}

impl ConsulArgs {
    pub fn config(&self) -> Result<ApiConfig> {
        let https = self.consul_ssl || switch("CONSUL_HTTP_SSL") == Some(true);
        let address = address(Product::Consul, &self.consul_addr)?;
        let config = ApiConfig::new(Product::Consul, address.as_deref(), https)?;
        // A flag beats a variable, and between two of a kind the file wins.
        let in_file = token_in("--consul-token-file", &self.consul_token_file)?;
        let token = match in_file.or(given(&self.consul_token)) {
            None => token_in("CONSUL_HTTP_TOKEN_FILE", &variable("CONSUL_HTTP_TOKEN_FILE"))?
                .or(variable("CONSUL_HTTP_TOKEN")),
            flag => flag,
        };
        Ok(ApiConfig {
            token,
            basic_auth: config.basic_auth.clone().or(given(&self.consul_http_auth)),
            tls: TlsConfig {
                ca_cert: path("CONSUL_CACERT", &self.consul_ca_cert)?,
                ca_path: path("CONSUL_CAPATH", &self.consul_ca_path)?,
                client_cert: path("CONSUL_CLIENT_CERT", &self.consul_client_cert)?,
                client_key: path("CONSUL_CLIENT_KEY", &self.consul_client_key)?,
                server_name: name("CONSUL_TLS_SERVER_NAME", &self.consul_tls_server_name)?,
                skip_verify: self.consul_skip_verify
                    || switch("CONSUL_HTTP_SSL_VERIFY") == Some(false),
            },
            parameters: parameters([
                ("dc", name("--consul-datacenter", &self.consul_datacenter)?),
                ("ns", name("CONSUL_NAMESPACE", &self.consul_namespace)?),
                ("partition", name("CONSUL_PARTITION", &self.consul_partition)?),
            ]),
            ..config
        })
    }
}

/// An empty variable is an unset one.
fn given(value: &Option<String>) -> Option<String> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty()).map(str::to_owned)
}

/// Later messages quote a path, so one that leads nowhere must at least look like a path.
fn path(setting: &str, value: &Option<String>) -> Result<Option<PathBuf>> {
    let Some(text) = given(value) else { return Ok(None) };
    let path = Path::new(&text);
    let is_spelt_as_one = || {
        let has_ending = path.extension().and_then(|it| it.to_str()).is_some_and(|ending| {
            ending.len() <= 5 && ending.starts_with(|c: char| c.is_ascii_lowercase())
        });
        (has_ending || text.contains('/'))
            && !text.contains(['\n', ':', '='])
            && secret::tokens_in(&text).is_empty()
    };
    ensure!(
        path.exists() || is_spelt_as_one(),
        "{setting} takes a path, and there is no such file or folder. {NOT_SHOWN}"
    );
    files::note_input(path);
    Ok(Some(path.to_owned()))
}

/// A name is sent in URLs, and reports and snapshots repeat it.
fn name(setting: &str, value: &Option<String>) -> Result<Option<String>> {
    let name = given(value);
    ensure!(name.as_deref().is_none_or(is_name), "{setting} takes a name. {NOT_SHOWN}");
    Ok(name)
}

/// A host may have its port.
pub fn is_name(text: &str) -> bool {
    let with_port = text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let is_plain = |c: char| c.is_alphanumeric() || "._-* ".contains(c);
    text.parse::<IpAddr>().is_ok()
        || with_port.map_or(text, |(host, _)| host).chars().all(is_plain)
            && secret::tokens_in(text).is_empty()
}

/// The login and the query are never shown. The rest is, and the host goes to a DNS server.
fn address(product: Product, value: &Option<String>) -> Result<Option<String>> {
    let Some(text) = given(value) else { return Ok(None) };
    let rest = text.split_once("://").map_or(&*text, |(_, rest)| rest);
    let shown = rest.rsplit('@').next().and_then(|it| it.split(['?', '#']).next()).unwrap_or(rest);
    // Nomad's path is dropped, so that an address copied from its web UI works.
    let drops_path = !product.description().keeps_address_path && text.starts_with("http");
    let shown = if drops_path { shown.split('/').next().unwrap_or(shown) } else { shown };
    let setting = product.variables().address;
    ensure!(secret::tokens_in(shown).is_empty(), "{setting} takes an address. {NOT_SHOWN}");
    Ok(Some(text))
}

pub fn variable(name: &str) -> Option<String> {
    given(&std::env::var(name).ok())
}

/// A variable as Go reads a boolean.
fn switch(name: &str) -> Option<bool> {
    variable(name).map(|value| matches!(value.to_lowercase().as_str(), "1" | "t" | "true"))
}

fn token_in(setting: &str, file: &Option<String>) -> Result<Option<String>> {
    let text = path(setting, file)?.map(|file| files::read(&file, 1)).transpose()?;
    Ok(given(&text.map(|text| text.replace('\u{feff}', ""))))
}

fn parameters<const N: usize>(
    all: [(&'static str, Option<String>); N],
) -> Vec<(&'static str, String)> {
    all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}
