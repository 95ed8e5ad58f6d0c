//! A task's `vault`, `secret` and `identity` blocks.

use super::{Validator, inner, is_off, is_set, items, known};
use crate::parse::job::Node;

const CHANGE_MODES: [&str; 3] = ["restart", "signal", "noop"];

impl Validator<'_> {
    pub(super) fn credentials(&mut self, task: &Node) {
        inner(task, "Vault").into_iter().for_each(|vault| self.vault(vault));
        self.distinct(task.blocks("Secrets"), "Name", "the secret name");
        task.blocks("Secrets").for_each(|secret| self.secret(secret, task));
        let identities = inner(task, "Identity").into_iter().chain(task.blocks("Identities"));
        identities.for_each(|identity| self.identity(identity));
    }

    fn vault(&mut self, vault: &Node) {
        self.one_of(vault, "ChangeMode", "change_mode", &CHANGE_MODES);
        self.signal(vault);
        if self.release < (1, 7, 0) {
            self.needs(vault, "before Nomad 1.7, a vault block", "Policies", "policies");
        }
        let has_root = items(vault, "Policies").iter().any(|name| name.as_text() == Some("root"));
        self.refuse_if(
            has_root && self.release < (1, 10, 0),
            vault.nearest("Policies"),
            "a task cannot have the Vault policy \"root\"",
            "name a policy that allows only what the task needs",
        );
    }

    fn signal(&mut self, block: &Node) {
        let is_empty = block.get("ChangeSignal").is_none_or(|name| name.as_text() == Some(""));
        self.refuse_if(
            block.text("ChangeMode") == "signal" && is_empty,
            block.nearest("ChangeSignal"),
            "change_signal is empty",
            "set change_signal to a signal such as \"SIGHUP\"",
        );
    }

    fn secret(&mut self, secret: &Node, task: &Node) {
        self.needs(secret, "a secret", "Name", "name");
        self.needs(secret, "a secret", "Provider", "provider");
        self.needs(secret, "a secret", "Path", "path");
        self.refuse_if(
            known(secret, "Name").is_some_and(|name| !is_name(name, "_")),
            secret,
            "this cannot be a secret's name",
            "write a name of at most 128 letters, digits and underscores",
        );
        let Some(provider) = known(secret, "Provider") else { return };
        let (what, field, key) = match provider {
            "nomad" | "vault" => ("a secret from Nomad or Vault", "Env", "env"),
            _ => ("a secret from a plugin", "Config", "config"),
        };
        if secret.get(field).is_some_and(|block| block.entries().next().is_some()) {
            self.forbids(secret, what, field, key);
        }
        if provider == "vault" {
            self.needs(task, "a task with a secret from Vault", "Vault", "vault");
        }
    }

    fn identity(&mut self, identity: &Node) {
        self.refuse_if(
            known(identity, "Name").is_some_and(|name| !is_name(name, "-_")),
            identity.nearest("Name"),
            "this cannot be an identity's name",
            "write a name of at most 128 letters, digits, dashes and underscores",
        );
        self.one_of(identity, "ChangeMode", "change_mode", &CHANGE_MODES);
        self.signal(identity);
        let takes_no_signal = identity.get("ChangeMode").is_none()
            || matches!(identity.text("ChangeMode"), "restart" | "noop");
        if takes_no_signal && !identity.text("ChangeSignal").is_empty() {
            let what = "an identity whose change_mode is not \"signal\"";
            self.forbids(identity, what, "ChangeSignal", "change_signal");
        }
        self.not_negative(identity, "TTL", "ttl");
        if !is_set(identity, "Name") && identity.is_known() || identity.text("Name") == "default" {
            self.forbids(identity, "the default identity", "TTL", "ttl");
        } else {
            self.refuse_if(
                items(identity, "Audience").iter().any(|name| name.as_text() == Some("")),
                identity.nearest("Audience"),
                "an audience is empty",
                "remove the empty string from aud",
            );
        }
        if is_off(identity, "File") {
            self.forbids(identity, "an identity without file = true", "Filepath", "filepath");
        }
    }
}

fn is_name(name: &str, marks: &str) -> bool {
    name.len() <= 128 && name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}
