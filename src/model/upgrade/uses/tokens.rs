//! The workloads that get a Consul or Vault token in a way that a later release does not have.

use super::Use;
use super::group::{Found, InGroup};
use crate::model::mesh::TokenSource;
use crate::model::upgrade::{change, releases};
use crate::snapshot::endpoints::consul;
use crate::snapshot::nomad::{Task, Template};

impl<'a> InGroup<'a> {
    pub fn proxy_without_identity(self) -> Found<'a> {
        let found = self.services_with("is in the mesh and has no identity", |service| {
            service.connect.is_some() && service.identity.is_none()
        });
        let found = self.on_nodes(found, |client| {
            let source = TokenSource::on(&releases::dotted(client.agent.release), false);
            Ok(source == Some(TokenSource::FromServers))
        });
        self.if_consul_denies(found?)
    }

    pub fn template_with_client_token(self) -> Found<'a> {
        let found = self.if_consul_denies(self.consul_templates(false))?;
        // A client may also take its token from the environment, which only its API shows.
        self.on_nodes(found, |client| {
            let link = client.agent.api(self.cluster()).map(|agent| agent.config.consul());
            Ok(link.map_or(true, |link| link.is_some_and(|link| !link.token.is_empty())))
        })
    }

    pub fn template_without_token(self) -> Found<'a> {
        let found = self.consul_templates(false);
        if found.is_empty() || !self.cluster().get(consul::agent())?.debug_config.acls_enabled {
            return Ok(Vec::new());
        }
        // An upgrade that also takes away the client's token has a finding for that.
        let earlier = Self { change: change("template-token"), ..self };
        self.anywhere(if earlier.template_with_client_token()?.is_empty() {
            found
        } else {
            Vec::new()
        })
    }

    /// The older servers give every group a `consul` block, so only the submitted file shows
    /// whether the job asks for its identity.
    pub fn identity_from_template(self) -> Found<'a> {
        let mut found = self.consul_templates(true);
        let has_settings = self.group.consul.as_ref().is_some_and(|it| !it.namespace.is_empty());
        if found.is_empty() || has_settings {
            return Ok(Vec::new());
        }
        match self.written_here("consul") {
            Some(Some(_)) => found.clear(),
            Some(None) => {}
            None => found.iter_mut().for_each(|it| (it.is_certain, it.is_harmless) = (false, true)),
        }
        self.if_consul_denies(found)
    }

    pub fn vault_without_identity(self) -> Found<'a> {
        self.anywhere(self.tasks_with("Vault", |task| {
            let name = task.vault.as_ref()?.identity_name();
            let has_identity = task.identities.iter().any(|identity| identity.name == name);
            (!has_identity).then(|| format!("has a vault block, and no identity named {name}"))
        }))
    }

    /// The tasks whose templates query Consul. With `has_identity`, those that have an identity
    /// for Consul but no `consul` block. Otherwise those without an identity.
    fn consul_templates(self, has_identity: bool) -> Vec<Use<'a>> {
        let logs_in = |task: &Task| task.identities.iter().any(|it| it.name.starts_with("consul_"));
        let found = self.tasks().filter_map(|task| {
            let index = task.templates.iter().position(Template::uses_consul)?;
            let missing = match logs_in(task) {
                true => (has_identity && task.consul.is_none()).then_some("no consul block"),
                false => (!has_identity).then_some("no identity for Consul"),
            };
            let file = &task.templates[index].dest_path;
            let seen = format!("queries Consul in the template for {file}, and has {}", missing?);
            Some(self.at(Some(task), &format!("Templates/{index}"), seen))
        });
        found.collect()
    }

    /// Keeps the uses if Consul refuses a request without a token. If nclu cannot read Consul's
    /// settings, a token in the Nomad client's config suggests so.
    fn if_consul_denies(self, found: Vec<Use<'a>>) -> Found<'a> {
        if found.is_empty() {
            return Ok(found);
        }
        if let Ok(agent) = self.cluster().get(consul::agent()) {
            return Ok(if agent.debug_config.denies_by_default() { found } else { Vec::new() });
        }
        let found = self.on_nodes(found, |client| {
            let link = client.agent.api(self.cluster())?.config.consul();
            Ok(link.is_some_and(|link| !link.token.is_empty()))
        });
        Ok(found?.into_iter().map(|used| used.certain_if(false)).collect())
    }
}
