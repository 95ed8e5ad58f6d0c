//! The flags and variables that say how to reach each product, as its own CLI reads them.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use super::files;
use crate::collect::{ApiConfig, TlsConfig};
use crate::snapshot::Product;
use crate::text::secret;

pub const NOT_SHOWN: &str =
    "The value is not shown, because it may be a token, a key or a password";

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Nomad")]
pub struct NomadArgs {
    /// The agent's address [default: http://127.0.0.1:4646]
    #[arg(long, env = "NOMAD_ADDR", hide_env_values = true, value_name = "URL")]
    nomad_addr: Option<String>,
    /// The region to query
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
    /// A file that contains the ACL token
    #[arg(long, hide_short_help = true, value_name = "FILE")]
    nomad_token_file: Option<String>,
    /// The credentials for HTTP basic authentication
    #[arg(
        long,
        env = "NOMAD_HTTP_AUTH",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "USER:PASSWORD"
    )]
    nomad_http_auth: Option<String>,
    /// The CA certificate file
    #[arg(
        long,
        env = "NOMAD_CACERT",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "FILE"
    )]
    nomad_ca_cert: Option<String>,
    /// A directory of CA certificates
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
    /// The private key of the client certificate
    #[arg(
        long,
        env = "NOMAD_CLIENT_KEY",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "FILE"
    )]
    nomad_client_key: Option<String>,
    /// The server name that the agent's certificate must have
    #[arg(
        long,
        env = "NOMAD_TLS_SERVER_NAME",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "NAME"
    )]
    nomad_tls_server_name: Option<String>,
    /// Do not verify the agent's certificate [env: NOMAD_SKIP_VERIFY]
    #[arg(long, hide_short_help = true)]
    nomad_skip_verify: bool,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Consul")]
pub struct ConsulArgs {
    /// The agent's address [default: 127.0.0.1:8500]
    #[arg(long, env = "CONSUL_HTTP_ADDR", hide_env_values = true, value_name = "ADDRESS")]
    consul_addr: Option<String>,
    /// Do not contact Consul. Checks that need Consul are listed as not checked
    #[arg(long)]
    pub no_consul: bool,
    /// The datacenter to query
    #[arg(long, hide_short_help = true, value_name = "NAME")]
    consul_datacenter: Option<String>,
    /// The namespace to query (Enterprise)
    #[arg(
        long,
        env = "CONSUL_NAMESPACE",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "NAME"
    )]
    consul_namespace: Option<String>,
    /// The admin partition to query (Enterprise)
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
    /// A file that contains the ACL token [env: CONSUL_HTTP_TOKEN_FILE]
    #[arg(long, hide_short_help = true, value_name = "FILE")]
    consul_token_file: Option<String>,
    /// The credentials for HTTP basic authentication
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
    /// The CA certificate file
    #[arg(
        long,
        env = "CONSUL_CACERT",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "FILE"
    )]
    consul_ca_cert: Option<String>,
    /// A directory of CA certificates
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
    /// The private key of the client certificate
    #[arg(
        long,
        env = "CONSUL_CLIENT_KEY",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "FILE"
    )]
    consul_client_key: Option<String>,
    /// The server name that the agent's certificate must have
    #[arg(
        long,
        env = "CONSUL_TLS_SERVER_NAME",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "NAME"
    )]
    consul_tls_server_name: Option<String>,
    /// Do not verify the agent's certificate [env: CONSUL_HTTP_SSL_VERIFY=false]
    #[arg(long, hide_short_help = true)]
    consul_skip_verify: bool,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Vault")]
pub struct VaultArgs {
    /// The address at which to read Vault's mounts, roles and policies
    #[arg(long, env = "VAULT_ADDR", hide_env_values = true, value_name = "URL")]
    vault_addr: Option<String>,
    /// Do not contact Vault. Checks that need Vault are listed as not checked
    #[arg(long)]
    pub no_vault: bool,
    /// The token. nclu sends the token only to --vault-addr, and never asks for a secret
    #[arg(
        long,
        env = "VAULT_TOKEN",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "TOKEN"
    )]
    vault_token: Option<String>,
    /// A file that contains the token, such as ~/.vault-token
    #[arg(long, hide_short_help = true, value_name = "FILE")]
    vault_token_file: Option<String>,
    /// The CA certificate file
    #[arg(
        long,
        env = "VAULT_CACERT",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "FILE"
    )]
    vault_ca_cert: Option<String>,
    /// A directory of CA certificates
    #[arg(
        long,
        env = "VAULT_CAPATH",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "DIR"
    )]
    vault_ca_path: Option<String>,
    /// The client certificate
    #[arg(
        long,
        env = "VAULT_CLIENT_CERT",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "FILE"
    )]
    vault_client_cert: Option<String>,
    /// The private key of the client certificate
    #[arg(
        long,
        env = "VAULT_CLIENT_KEY",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "FILE"
    )]
    vault_client_key: Option<String>,
    /// The server name that Vault's certificate must have
    #[arg(
        long,
        env = "VAULT_TLS_SERVER_NAME",
        hide_env_values = true,
        hide_short_help = true,
        value_name = "NAME"
    )]
    vault_tls_server_name: Option<String>,
    /// Do not verify Vault's certificate [env: VAULT_SKIP_VERIFY]
    #[arg(long, hide_short_help = true)]
    vault_skip_verify: bool,
}

impl NomadArgs {
    pub fn config(&self) -> Result<ApiConfig> {
        let address = address(Product::Nomad, &self.nomad_addr)?;
        let config = ApiConfig::new(Product::Nomad, address.as_deref(), false)?;
        Ok(ApiConfig {
            token: read_token_file("--nomad-token-file", &self.nomad_token_file)?
                .or(non_empty(&self.nomad_token)),
            basic_auth: config.basic_auth.clone().or(non_empty(&self.nomad_http_auth)),
            tls: TlsConfig {
                ca_cert: path("NOMAD_CACERT", &self.nomad_ca_cert)?,
                ca_path: path("NOMAD_CAPATH", &self.nomad_ca_path)?,
                client_cert: path("NOMAD_CLIENT_CERT", &self.nomad_client_cert)?,
                client_key: path("NOMAD_CLIENT_KEY", &self.nomad_client_key)?,
                server_name: name("NOMAD_TLS_SERVER_NAME", &self.nomad_tls_server_name)?,
                skip_verify: self.nomad_skip_verify
                    || bool_variable("NOMAD_SKIP_VERIFY") == Some(true),
            },
            parameters: parameters([("region", name("NOMAD_REGION", &self.nomad_region)?)]),
            ..config
        })
    }
}

impl ConsulArgs {
    pub fn config(&self) -> Result<ApiConfig> {
        let https = self.consul_ssl || bool_variable("CONSUL_HTTP_SSL") == Some(true);
        let address = address(Product::Consul, &self.consul_addr)?;
        let config = ApiConfig::new(Product::Consul, address.as_deref(), https)?;
        // Flags take precedence over variables. Within each, a token file takes precedence over a
        // token.
        let in_file = read_token_file("--consul-token-file", &self.consul_token_file)?;
        let token = match in_file.or(non_empty(&self.consul_token)) {
            None => read_token_file("CONSUL_HTTP_TOKEN_FILE", &variable("CONSUL_HTTP_TOKEN_FILE"))?
                .or(variable("CONSUL_HTTP_TOKEN")),
            flag => flag,
        };
        Ok(ApiConfig {
            token,
            basic_auth: config.basic_auth.clone().or(non_empty(&self.consul_http_auth)),
            tls: TlsConfig {
                ca_cert: path("CONSUL_CACERT", &self.consul_ca_cert)?,
                ca_path: path("CONSUL_CAPATH", &self.consul_ca_path)?,
                client_cert: path("CONSUL_CLIENT_CERT", &self.consul_client_cert)?,
                client_key: path("CONSUL_CLIENT_KEY", &self.consul_client_key)?,
                server_name: name("CONSUL_TLS_SERVER_NAME", &self.consul_tls_server_name)?,
                skip_verify: self.consul_skip_verify
                    || bool_variable("CONSUL_HTTP_SSL_VERIFY") == Some(false),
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

impl VaultArgs {
    pub fn config(&self) -> Result<ApiConfig> {
        let address = address(Product::Vault, &self.vault_addr)?;
        let config = ApiConfig::new(Product::Vault, address.as_deref(), false)?;
        let token = read_token_file("--vault-token-file", &self.vault_token_file)?
            .or(non_empty(&self.vault_token));
        Ok(ApiConfig {
            token: token.filter(|_| config.named),
            tls: TlsConfig {
                ca_cert: path("VAULT_CACERT", &self.vault_ca_cert)?,
                ca_path: path("VAULT_CAPATH", &self.vault_ca_path)?,
                client_cert: path("VAULT_CLIENT_CERT", &self.vault_client_cert)?,
                client_key: path("VAULT_CLIENT_KEY", &self.vault_client_key)?,
                server_name: name("VAULT_TLS_SERVER_NAME", &self.vault_tls_server_name)?,
                skip_verify: self.vault_skip_verify
                    || bool_variable("VAULT_SKIP_VERIFY") == Some(true),
            },
            ..config
        })
    }
}

/// An empty value counts as unset.
fn non_empty(value: &Option<String>) -> Option<String> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty()).map(str::to_owned)
}

/// Later messages quote the path, so a path that does not exist must not look like a secret.
fn path(setting: &str, value: &Option<String>) -> Result<Option<PathBuf>> {
    let Some(text) = non_empty(value) else { return Ok(None) };
    let path = Path::new(&text);
    let looks_like_path = || {
        let has_extension = path.extension().and_then(|it| it.to_str()).is_some_and(|extension| {
            extension.len() <= 5 && extension.starts_with(|c: char| c.is_ascii_lowercase())
        });
        (has_extension || text.contains('/'))
            && !text.contains(['\n', ':', '='])
            && secret::tokens_in(&text).is_empty()
    };
    ensure!(
        path.exists() || looks_like_path(),
        "{setting} must be a path, but no such file or directory exists. {NOT_SHOWN}"
    );
    files::record_input(path);
    Ok(Some(path.to_owned()))
}

/// A name must not be a secret: it is sent in URLs, and written to reports and snapshots.
fn name(setting: &str, value: &Option<String>) -> Result<Option<String>> {
    let name = non_empty(value);
    ensure!(name.as_deref().is_none_or(is_name), "{setting} must be a name. {NOT_SHOWN}");
    Ok(name)
}

/// Whether the text looks like a name, or a host with an optional port, and not like a secret.
pub fn is_name(text: &str) -> bool {
    let with_port = text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let is_plain = |c: char| c.is_alphanumeric() || "._-* ".contains(c);
    text.parse::<IpAddr>().is_ok()
        || with_port.map_or(text, |(host, _)| host).chars().all(is_plain)
            && secret::tokens_in(text).is_empty()
}

/// Rejects an address with a token in a part that is shown, or that is sent to a DNS server. The
/// credentials and the query are never shown.
fn address(product: Product, value: &Option<String>) -> Result<Option<String>> {
    let Some(text) = non_empty(value) else { return Ok(None) };
    let rest = text.split_once("://").map_or(&*text, |(_, rest)| rest);
    let shown = rest.rsplit('@').next().and_then(|it| it.split(['?', '#']).next()).unwrap_or(rest);
    // Nomad's path is dropped, so that an address copied from its web UI works.
    let drops_path = !product.description().keeps_address_path && text.starts_with("http");
    let shown = if drops_path { shown.split('/').next().unwrap_or(shown) } else { shown };
    let setting = product.variables().address;
    ensure!(secret::tokens_in(shown).is_empty(), "{setting} must be an address. {NOT_SHOWN}");
    Ok(Some(text))
}

pub fn variable(name: &str) -> Option<String> {
    non_empty(&std::env::var(name).ok())
}

/// Parses an environment variable as Go parses a boolean.
fn bool_variable(name: &str) -> Option<bool> {
    variable(name).map(|value| matches!(value.to_lowercase().as_str(), "1" | "t" | "true"))
}

fn read_token_file(setting: &str, file: &Option<String>) -> Result<Option<String>> {
    let text = path(setting, file)?.map(|file| files::read(&file, 1)).transpose()?;
    Ok(non_empty(&text.map(|text| text.replace('\u{feff}', ""))))
}

fn parameters<const N: usize>(
    all: [(&'static str, Option<String>); N],
) -> Vec<(&'static str, String)> {
    all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}
