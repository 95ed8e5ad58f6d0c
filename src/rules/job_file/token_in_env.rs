use crate::parse::job::Node;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "job-token-in-env",
    title: "A job holds a token in clear text",
    fault: "A task's `env` sets a token of Consul, Nomad or Vault. The servers store it with every \
        version of the job, and show it to all who may read that job.",
    not_a_fault: "A value that is empty, or filled in on the node. A Consul token beside a sidecar is \
        judged by `connect-env-override`.",
    fix: "Give the task a workload identity, or render the token from a Nomad variable with a \
        `template` that has `env = true`. Then rotate the token.",
    check: |cluster| super::each_group(cluster, check),
};

const TOKENS: [&str; 4] = ["CONSUL_HTTP_TOKEN", "CONSUL_TOKEN", "NOMAD_TOKEN", "VAULT_TOKEN"];

fn check(group: Group, written: &Node) -> Vec<Fault> {
    let is_proxy = |kind: &str| kind.starts_with("connect-") && !kind.starts_with("connect-native");
    let has_proxy = group.tasks.iter().any(|task| is_proxy(&task.kind));
    let holds = |task: &Node, name: &str| {
        let value = task.get("Env").map_or("", |env| env.text(name));
        let is_literal = !value.is_empty() && !value.contains("${");
        is_literal && (!has_proxy || name != "CONSUL_HTTP_TOKEN")
    };
    let tasks = written.blocks("Tasks");
    let held = tasks.flat_map(|task| {
        TOKENS.iter().filter(move |name| holds(task, name)).map(|name| (task.text("Name"), name))
    });
    let fault = |(task, name)| {
        let subject = Subject::from(group).part(task).part(name);
        Fault::note(subject, format!("task \"{task}\" of {group} has {name} in its env"))
            .cause("the servers store it in clear text, and show it to all who may read the job")
            .in_job_file(group.job, format!("{}/Tasks/{task}/Env/{name}", group.path()))
            .fix(Risk::Safe, "use a workload identity, or a template that reads a Nomad variable, and rotate the token")
    };
    held.map(fault).collect()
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
    fn one_that_is_not_in_the_job_is_no_fault() {
        for variable in ["NOMAD_TOKEN = \"\"", "VAULT_TOKEN = meta.token", "VAULT_ADDR = \"a\""] {
            assert!(lint([&RULE], &job(variable)).is_empty());
        }
    }
}
