use crate::parse::job::Node;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "job-token-in-env",
    title: "A job contains a token in plain text",
    fault: "A task's `env` sets a Consul, Nomad or Vault token. The servers store the token with \
        every version of the job. Anyone who can read the job can read the token.",
    not_a_fault: "A value that is empty, or that is interpolated on the node. \
        `connect-env-override` checks a Consul token in a group that has a sidecar.",
    fix: "Give the task a workload identity, or render the token from a Nomad variable with a \
        `template` that has `env = true`. Then rotate the token.",
    check: |cluster| super::each_group(cluster, check),
};

const TOKENS: [&str; 4] = ["CONSUL_HTTP_TOKEN", "CONSUL_TOKEN", "NOMAD_TOKEN", "VAULT_TOKEN"];

fn check(group: Group, written: &Node) -> Vec<Fault> {
    let is_proxy = |kind: &str| kind.starts_with("connect-") && !kind.starts_with("connect-native");
    let has_proxy = group.tasks.iter().any(|task| is_proxy(&task.kind));
    let sets_token = |task: &Node, name: &str| {
        let value = task.get("Env").map_or("", |env| env.text(name));
        let is_literal = !value.is_empty() && !value.contains("${");
        is_literal && (!has_proxy || name != "CONSUL_HTTP_TOKEN")
    };
    let tasks = written.blocks("Tasks");
    let tokens = tasks.flat_map(|task| {
        TOKENS
            .iter()
            .filter(move |name| sets_token(task, name))
            .map(|name| (task.text("Name"), name))
    });
    let fault = |(task, name)| {
        let subject = Subject::from(group).part(task).part(name);
        Fault::note(subject, format!("task \"{task}\" of {group} has {name} in its env"))
            .cause(
                "the servers store the token in plain text. Anyone who can read the job can read \
                    the token",
            )
            .in_job_file(group.job, format!("{}/Tasks/{task}/Env/{name}", group.path()))
            .fix(
                Risk::Safe,
                "use a workload identity, or a template that reads a Nomad variable. Then rotate \
                    the token",
            )
    };
    tokens.map(fault).collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::{in_group, lint, only};
    use super::*;

    fn job(variable: &str) -> String {
        in_group(&format!("task \"u\" {{\ndriver = \"exec\"\nenv {{ {variable} }}\n}}"))
    }

    #[test]
    fn a_token_is_named_and_not_shown() {
        for name in TOKENS {
            let text = job(&format!("{name} = \"hunter2\""));
            assert_eq!(only(&RULE, &text).0, 5);
            assert!(!format!("{:?}", lint([&RULE], &text)).contains("hunter2"));
        }
    }

    #[test]
    fn an_empty_or_interpolated_token_is_no_fault() {
        for variable in ["NOMAD_TOKEN = \"\"", "VAULT_TOKEN = meta.token", "VAULT_ADDR = \"a\""] {
            assert!(lint([&RULE], &job(variable)).is_empty());
        }
    }
}
