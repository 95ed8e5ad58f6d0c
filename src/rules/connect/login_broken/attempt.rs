//! A login, with the client and the auth method that it uses.

use crate::facts::Cluster;
use crate::model::login::{Client, Login};
use crate::snapshot::Product;

/// A login with one auth method.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub cluster: &'a Cluster<'a>,
    pub client: Client<'a>,
    pub login: &'a Login<'a>,
    pub method: &'a str,
}

impl<'a> Attempt<'a> {
    pub fn by(cluster: &'a Cluster<'a>, login: &'a Login<'a>, client: Client<'a>) -> Self {
        let method = match login.product {
            Product::Vault => client.vault_method(),
            _ => client.consul_method(login.is_service()),
        };
        Self { cluster, client, login, method }
    }

    pub fn is_vault(self) -> bool {
        self.login.product == Product::Vault
    }

    /// The setting of a Nomad client that names the auth method.
    pub fn client_setting(self) -> String {
        match self.is_vault() {
            true => "vault.jwt_auth_backend_path".to_owned(),
            false => format!("consul.{}_auth_method", self.login.noun()),
        }
    }
}
