mod docker;

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::parse::job::{Node, Value};
use crate::rules::prelude::*;
use crate::text::secret::pattern;

pub const RULE: Rule = Rule {
    id: "job-port-undefined",
    title: "A job uses a port that its group does not have",
    fault: "Nomad sets `NOMAD_PORT_<label>`, `NOMAD_ADDR_<label>` and similar variables only for \
        the ports of the task's own group. The label is case-sensitive. The servers accept a job \
        that uses any other label. In `env`, the variable then stays as literal text. In a \
        template, the variable is empty. In `config`, the variable makes the task fail. \
        A Docker task also fails to start if its `ports` has such a label.",
    not_a_fault: "A variable that the job sets itself. A variable that a template tests before \
        using it. The `ports` of a Docker task that joins its group's bridge or CNI network, \
        because the driver ignores them.",
    fix: "Fix the label, or add the port to the group's `network` block.",
    check: |cluster| {
        let of_docker = for_each::group(cluster, docker::check).unwrap_or_default();
        Ok([super::each_group(cluster, check)?, of_docker].concat())
    },
};

const VARIABLE: &str = r"(NOMAD_(?:HOST_|ALLOC_)?(?:PORT|ADDR|IP)_)([\w-]+)";

fn check(group: Group, written: &Node) -> Vec<Fault> {
    static IN_VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"\$\{{{VARIABLE}\}}")));
    static IN_TEMPLATE: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r#"\{{\{{-?\s*env\s+"{VARIABLE}"\s*-?\}}\}}"#)));
    let all = leaves(written, &group.path());
    // A `dynamic` block that could not be expanded may define the port.
    let is_unexpanded = |(path, node): &(String, &Node)| {
        let is_block = path.rsplit('/').next().is_some_and(|step| step.parse::<usize>().is_ok());
        node.value == Value::Unknown && path.contains("/Networks/") && is_block
    };
    if all.iter().any(is_unexpanded) || group.ports().any(|port| port.label.contains("${")) {
        return Vec::new();
    }
    let texts = all.iter().filter_map(|(path, node)| Some((path, node.as_text()?)));
    let uses = texts.clone().flat_map(|(path, text)| {
        let form = if path.ends_with("/EmbeddedTmpl") { &IN_TEMPLATE } else { &IN_VALUE };
        form.captures_iter(text).map(move |found| (path, found.extract().1))
    });
    let labels = labels(group, &all);
    let is_set = |prefix: &str, label: &str| {
        labels.iter().any(|known| as_variable(known) == as_variable(label))
            || group.tasks.iter().any(|task| task.env.contains_key(&format!("{prefix}{label}")))
            || texts.clone().any(|(_, text)| text.contains(&format!("{prefix}{label}=")))
    };
    let unset =
        uses.unique_by(|(_, name)| *name).filter(|(_, [prefix, label])| !is_set(prefix, label));
    unset.map(|(path, [prefix, label])| fault(group, path, prefix, label)).collect()
}

fn fault(group: Group, path: &str, prefix: &str, label: &str) -> Fault {
    let (name, ports) =
        (format!("{prefix}{label}"), || group.ports().map(|port| port.label.as_str()));
    let meant = nearest(label, ports()).map(|meant| format!("{prefix}{}", as_variable(meant)));
    let fix = meant
        .as_ref()
        .map_or(format!("add port \"{label}\" to the group's network block"), |meant| {
            format!("change {name} to {meant}")
        });
    let fault = Fault::warning(
        Subject::from(group).part(&name),
        format!("{group} uses {name}, but has no port \"{label}\""),
    )
    .cause(format!(
        "Nomad sets port variables only for the group's ports. The group's ports are: {}",
        list(ports())
    ))
    .in_job_file(group.job, path)
    .underlining(&name, meant.as_deref())
    .fix(Risk::Safe, fix);
    with_port(fault, group, label)
}

/// Corrects the underlined label if a port has a near one, and otherwise adds the port.
fn with_port(fault: Fault, group: Group, label: &str) -> Fault {
    let fault = fault.replacing_underlined(group.job);
    if !fault.fix.steps.is_empty() {
        return fault;
    }
    let port = json!({format!("port {label}"): {}});
    match group.networks.is_empty() {
        true => fault.edit_job(group.job, &group.path(), Edit::add(json!({"network": port}))),
        false => fault.edit_job(group.job, &(group.path() + "/Networks/0"), Edit::add(port)),
    }
}

/// The labels that have port variables. A task's own ports are also named `TASK_LABEL`, and Docker
/// sets a variable for each key of `port_map`.
fn labels(group: Group, leaves: &[(String, &Node)]) -> Vec<String> {
    let of_tasks = group.tasks.iter().cartesian_product(group.ports().collect_vec());
    let mapped = leaves.iter().filter(|(path, _)| path.contains("/Config/port_map/"));
    (group.ports().map(|port| port.label.clone()))
        .chain(of_tasks.map(|(task, port)| format!("{}_{}", task.name, port.label)))
        .chain(mapped.filter_map(|(path, _)| Some(path.rsplit_once('/')?.1.to_owned())))
        .collect()
}

fn as_variable(label: &str) -> String {
    label.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// Each plain value below a node, with its path.
fn leaves<'n>(node: &'n Node, path: &str) -> Vec<(String, &'n Node)> {
    if node.children().next().is_none() {
        return vec![(path.to_owned(), node)];
    }
    let keyed = node.entries().map(|(key, child)| (key.clone(), child));
    let listed = node.items().iter().enumerate();
    let listed = listed.map(|(at, item)| (item.name().map_or(at.to_string(), str::to_owned), item));
    keyed.chain(listed).flat_map(|(step, child)| leaves(child, &format!("{path}/{step}"))).collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::{in_group, lint, only};
    use super::*;

    fn job(body: &str) -> String {
        let network = "network {\nport \"http\" {}\nport \"my-db\" {}\n}";
        in_group(&format!("{network}\ntask \"u\" {{\ndriver = \"exec\"\n{body}\n}}"))
    }

    #[test]
    fn an_undefined_label_is_named_on_its_line() {
        for (body, fix) in [
            (
                r#"env { A = "hunter2:${NOMAD_PORT_htp}" }"#,
                "change NOMAD_PORT_htp to NOMAD_PORT_http",
            ),
            (r#"config { args = [NOMAD_ADDR_HTTP] }"#, "change NOMAD_ADDR_HTTP to NOMAD_ADDR_http"),
            (r#"template { data = "{{ env \"NOMAD_HOST_PORT_admin\" }}" }"#, "add port \"admin\""),
        ] {
            let (line, words) = only(&RULE, &job(body));
            assert!(line == 9 && words.contains(fix), "{body}: {line} {words}");
        }
    }

    #[test]
    fn a_variable_that_is_set_or_may_be_is_no_fault() {
        for body in [
            "env { A = \"${NOMAD_PORT_http} ${NOMAD_IP_my_db} ${NOMAD_ADDR_my-db} ${NOMAD_ADDR}\" \
                }",
            "env {\nNOMAD_PORT_own = 1\nA = NOMAD_PORT_own\n}",
            "config {\nport_map { web = 80 }\nargs = [NOMAD_PORT_web, \"$${NOMAD_PORT_a:-1}\"]\n}",
            "resources {\nnetwork {\nport \"old\" {}\n}\n}\nenv { A = NOMAD_PORT_u_old }",
            r#"template { data = "{{ or (env \"NOMAD_PORT_admin\") 80 }}" }"#,
        ] {
            assert!(lint([&RULE], &job(body)).is_empty(), "{body}");
        }
        let dynamic = "dynamic \"port\" {\nfor_each = uuidv4()\ncontent {}\n}";
        let text = job("env { A = NOMAD_PORT_x }").replace("port \"http\" {}", dynamic);
        assert!(lint([&RULE], &text).is_empty());
    }
}
