//! The steps that make Consul or Vault accept a login.

use serde_json::Value;

use super::attempt::Attempt;
use crate::model::login::{Permission, RoleSource, Setting, server_config};
use crate::model::query::Renderer;
use crate::rules::agent_setting::in_nomad_file;
use crate::rules::identity::consul_steps::{self, TASK_POLICY};
use crate::rules::identity::{nomad_steps, vault_steps};
use crate::rules::prelude::*;

pub const ROLE: &str = "<ROLE>";
const CLIENT_ROLE: &str = "vault.create_from_role";

impl Attempt<'_> {
    /// Changes a role in Vault, or else the auth method.
    pub fn edit(self, role: Option<&str>, edit: Edit) -> Vec<Step> {
        match self.is_vault() {
            true => vault_steps::change(self.method, role, edit),
            false => consul_steps::change_method(self.method, edit),
        }
    }

    pub fn set(self, setting: &Setting, value: impl Into<Value>) -> Vec<Step> {
        self.edit(setting.role.as_deref(), Edit::set(json!({setting.name: value.into()})))
    }

    /// Keeps the values that the list has, because other logins may need them.
    pub fn extend(self, setting: &Setting, values: &[impl AsRef<str>]) -> Vec<Step> {
        let kept = setting.values.iter().map(String::as_str);
        self.set(setting, Value::from_iter(kept.chain(values.iter().map(AsRef::as_ref))))
    }

    /// An auth method may have only one source of keys.
    pub fn fetch_keys_from_nomad(self, keys: &Setting) -> Vec<Step> {
        const OTHER_URL: &str = "<OTHER_URL>";
        let url = Some(nomad_steps::jwks_url(self.cluster)).filter(|it| !keys.values.contains(it));
        let unset = if keys.name.to_lowercase().ends_with("keys") { json!([]) } else { json!("") };
        let mut settings = json!({keys.name: unset});
        settings[if self.is_vault() { "jwks_url" } else { "JWKSURL" }] =
            url.as_deref().unwrap_or(OTHER_URL).into();
        let meaning = format!("a URL of Nomad's keys that {} can reach", self.login.product);
        let steps = self.edit(None, Edit::set(settings)).into_iter();
        steps
            .map(|it| nomad_steps::with_jwks_blank(it).blank_if_used(OTHER_URL, &meaning))
            .collect()
    }

    pub fn trust(self, ca_setting: &str) -> Vec<Step> {
        const CA: &str = "<CA_PEM>";
        let steps = self.edit(None, Edit::set(json!({ca_setting: CA}))).into_iter();
        let meaning = r"the CA's certificate, with \n for each line break";
        steps.map(|step| step.blank_if_used(CA, meaning)).collect()
    }

    /// An identity in the job replaces the servers' default, and needs no restart of the servers.
    pub fn give_ttl(self, fault: Fault) -> Fault {
        let (login, job) = (self.login, self.login.group.job);
        let block = |name| nomad_steps::identity(name, &login.identity.audience);
        let Some(task) = login.task else {
            return fault.edit_job(job, &login.path, Edit::set(block(None)));
        };
        let name = match &task.vault {
            Some(vault) if self.is_vault() => vault.identity_name(),
            _ if login.identity.name.is_empty() => "consul_default".to_owned(),
            _ => login.identity.name.clone(),
        };
        let servers = self.cluster.without_gaps(|| server_config(self.cluster));
        let default = servers.and_then(|config| match self.is_vault() {
            true => config.vault()?.default_identity.as_ref(),
            false => config.consul()?.task_identity.as_ref(),
        });
        if default.is_some_and(|it| it.ttl == Some(0) && it.audience == login.identity.audience) {
            return fault.edit_job(job, &login.path, Edit::add(block(Some(&name))));
        }
        let path = format!("{}/Identities/{name}", login.path);
        fault.edit_job(job, &path, Edit::set(json!({"ttl": "1h"})))
    }

    /// The rule that `nomad setup consul` creates, and the role that it names.
    pub fn bind(self) -> Vec<Step> {
        if self.login.is_service() {
            return vec![consul_steps::bind_services(self.method)];
        }
        let role = format!("nomad-{}-tasks", self.login.group.job_key().namespace).to_lowercase();
        let found = self.cluster.without_gaps(|| self.cluster.find(consul::role(&role)));
        let mut steps =
            if matches!(found, Some(None)) { self.create("role", &role) } else { vec![] };
        let (name, selector) =
            ("nomad-${value.nomad_namespace}-tasks", "\"nomad_service\" not in value");
        steps.push(consul_steps::bind(self.method, "role", name, selector));
        steps
    }

    /// Creates the role or the policy that a binding rule names.
    pub fn create(self, kind: &str, name: &str) -> Vec<Step> {
        let is_role = kind == "role";
        let usual = (!self.login.is_service()).then_some(TASK_POLICY);
        let mut candidates = [name].into_iter().chain(usual).filter(|_| is_role);
        let existing = candidates.find(|it| consul_steps::has_policy(self.cluster, it));
        let new = existing.is_none().then(|| consul_steps::create_policy(name, &self.needed()));
        let role = is_role.then(|| consul_steps::create_role(name, existing.unwrap_or(name)));
        new.into_iter().chain(role).collect()
    }

    /// The rules for what the job shows that the workload does in Consul.
    fn needed(self) -> String {
        let (cluster, group) = (self.cluster, self.login.group);
        let mut needed = vec![Permission::list("node", "")];
        match self.login.task {
            Some(task) => {
                let calls = Renderer { cluster, group, task }.calls(|_| true);
                needed.extend(calls.iter().flat_map(Permission::for_query));
            }
            None => needed.push(Permission::write("service", &self.login.name)),
        }
        consul_steps::rules(&needed)
    }

    /// Changes the setting that chooses the task's role. `role` may be the blank `ROLE`.
    pub fn choose_role(self, fault: Fault, by: RoleSource, role: &str, meaning: &str) -> Fault {
        let explain = |step: Step| step.blank_if_used(ROLE, meaning);
        let steps = match by {
            RoleSource::Job => {
                let (job, path) = (self.login.group.job, format!("{}/Vault", self.login.path));
                let edit = Step::edit_job(job, &path, Edit::set(json!({"role": role})));
                return fault.step_in_job(job, explain(edit));
            }
            RoleSource::Client => self.set_client_role(Some(role)),
            RoleSource::Method => self.edit(None, Edit::set(json!({"default_role": role}))),
        };
        fault.steps(steps.into_iter().map(explain))
    }

    pub fn set_client_role(self, role: Option<&str>) -> Vec<Step> {
        nomad_steps::set_on_client(self.cluster, self.client, &[CLIENT_ROLE], role)
    }

    /// Adds the line of the client's config, if that names the role.
    pub fn show_role_setting(self, fault: Fault, by: RoleSource) -> Fault {
        let node = self.client.node.filter(|_| by == RoleSource::Client);
        fault.with(node, |fault, node| in_nomad_file(fault, self.cluster, &node.id, CLIENT_ROLE))
    }
}
