//! How to reach one product: its address, credentials and TLS settings.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::snapshot::Product;

/// Does not implement `Debug`, because it holds secrets.
#[derive(Clone)]
pub struct ApiConfig {
    pub product: Product,
    /// Without a user or password.
    pub url: Url,
    pub socket: Option<PathBuf>,
    /// False when the address is the default.
    pub named: bool,
    pub token: Option<String>,
    /// `user[:password]`.
    pub basic_auth: Option<String>,
    pub tls: TlsConfig,
    /// Added to every request that does not set its own: region, datacenter, namespace, partition.
    pub parameters: Vec<(&'static str, String)>,
}

#[derive(Clone, Default)]
pub struct TlsConfig {
    pub ca_cert: Option<PathBuf>,
    pub ca_path: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub server_name: Option<String>,
    pub skip_verify: bool,
}

impl TlsConfig {
    /// Whether certificates are verified with the cluster's own CA. A public CA proves nothing
    /// here, because anyone can get a public certificate.
    pub(super) fn uses_private_ca(&self) -> bool {
        !self.skip_verify && (self.ca_cert.is_some() || self.ca_path.is_some())
    }
}

impl ApiConfig {
    /// Reads an address as the product's own CLI does. `https` is Consul's `CONSUL_HTTP_SSL`.
    pub fn new(product: Product, address: Option<&str>, https: bool) -> Result<Self> {
        let (description, variable) = (product.description(), product.variables().address);
        let text = address.unwrap_or(description.default_address).trim();
        let socket = text.strip_prefix("unix://").map(PathBuf::from);
        let (scheme, rest) = match text.split_once("://") {
            _ if socket.is_some() => ("http", "localhost"),
            Some(parts @ ("http" | "https", _)) => parts,
            None if description.scheme_is_optional => ("http", text),
            _ => bail!("{variable} must start with http://, https:// or unix://"),
        };
        let scheme = if https { "https" } else { scheme };
        let mut url = Url::parse(&format!("{scheme}://{rest}"))
            .with_context(|| format!("{variable} is not a valid address"))?;
        // With an unescaped `/`, `?` or `#`, the rest of a password would be shown as the address.
        ensure!(
            rest.matches('@').count()
                == rest.split(['/', '?', '#']).next().unwrap_or_default().matches('@').count(),
            "{variable} is not a valid address. \
             In a password, write / as %2F, ? as %3F and # as %23"
        );
        let userinfo = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let basic_auth = (userinfo != ":")
            .then(|| percent_decode_str(&userinfo).decode_utf8_lossy().into_owned());
        url.set_username("").and(url.set_password(None)).ok();
        url.set_query(None);
        url.set_fragment(None);
        if !description.keeps_address_path {
            url.set_path("");
        }
        let (named, tls) = (address.is_some(), TlsConfig::default());
        Ok(Self {
            product,
            url,
            socket,
            named,
            token: None,
            basic_auth,
            tls,
            parameters: Vec::new(),
        })
    }

    /// Whether the operator has set nothing that is needed to reach the product.
    pub(super) fn is_default(&self) -> bool {
        let TlsConfig { ca_cert, ca_path, client_cert, client_key, server_name, .. } = &self.tls;
        !self.named
            && self.parameters.is_empty()
            && [&self.token, &self.basic_auth, server_name].iter().all(|it| it.is_none())
            && [ca_cert, ca_path, client_cert, client_key].iter().all(|it| it.is_none())
    }

    pub(super) fn is_on_this_host(&self) -> bool {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    }
}

impl fmt::Display for ApiConfig {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.socket {
            Some(socket) => write!(f, "unix://{}", socket.display()),
            None => f.write_str(self.url.as_str().trim_end_matches('/')),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(product: Product, address: &str, https: bool) -> String {
        ApiConfig::new(product, Some(address), https)
            .map_or_else(|error| error.to_string(), |config| config.to_string())
    }

    #[test]
    fn addresses_are_read_as_the_official_clis_read_them() {
        assert_eq!(
            shown(Product::Nomad, "https://n.example:4646/ui/", false),
            "https://n.example:4646"
        );
        assert_eq!(shown(Product::Nomad, "unix:///run/n.sock", false), "unix:///run/n.sock");
        assert!(shown(Product::Nomad, "n.example:4646", false).contains("must start with http://"));
        assert_eq!(shown(Product::Consul, "c.example:8501", true), "https://c.example:8501");
        assert_eq!(
            shown(Product::Consul, "http://c.example/consul/", false),
            "http://c.example/consul"
        );
    }

    #[test]
    fn a_password_in_the_address_is_used_and_not_shown() {
        let config =
            ApiConfig::new(Product::Nomad, Some("http://ops:p%40ss@n.example"), false).unwrap();
        assert_eq!(
            (config.to_string().as_str(), config.basic_auth.as_deref()),
            ("http://n.example", Some("ops:p@ss"))
        );
        assert!(shown(Product::Consul, "http://ops:12/ss@c.example", false).contains("%2F"));
    }
}
