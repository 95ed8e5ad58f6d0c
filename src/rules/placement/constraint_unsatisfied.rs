use crate::model::placement::{Actual, Need, Written};
use crate::parse::version::{Dialect, satisfies};
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};
use crate::snapshot::nomad::{Constraint, Job};

pub const RULE: Rule = Rule {
    id: "constraint-unsatisfied",
    title: "No node meets a job's constraints",
    fault: "A constraint has a wrong value, or names an attribute that no node has. Or no single \
        node meets all the constraints together. This rule also reports a device that no node has. \
        nclu shows the actual values of the nodes. For a constraint that Nomad adds, nclu names \
        the feature of the job that needs the constraint.",
    not_a_fault: "A system job that excludes some nodes. The constraints that Nomad adds for \
        Consul, Vault and the CNI plugins, which other rules report.",
    fix: "Correct the constraint, or the node's meta or class.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let written = match case.blame.need {
        Need::Constraint(written) => written,
        Need::Device(_) if !case.blame.is_temporary() => {
            let fault = case.fault(format!(
                "{} needs {}, which no suitable node has",
                case.group, case.blame.need
            ));
            let fault = fault.cause(match case.blame.nodes.iter().all(|(_, it)| it.by_design) {
                true => "no device matches the name and constraints of the device block",
                false => "the nodes have fewer healthy devices than count in the device block",
            });
            return Ok(Some(fault.fix(
                Risk::Safe,
                "correct the device block, or install the device's plugin on a node",
            )));
        }
        _ => return Ok(None),
    };
    if let Some(fault) = implicit_constraint_fault(case, written) {
        return Ok(Some(fault));
    }
    let (constraint, values) = (&written.constraint, case.blame.values());
    let target = constraint.l_target.trim_start_matches("${").trim_end_matches('}');
    let is_unset = values.iter().all(|(value, _)| **value == Actual::NotSet);
    let is_equality = ["=", "==", "is"].contains(&constraint.operand.as_str());
    let existing = values.iter().filter_map(|(has, _)| has.value());
    let existing: Vec<_> = existing.filter(|value| !value.is_empty()).collect();
    let (wrong, meant) = match target.split_once('.') {
        Some((kind, key)) if is_unset => {
            let keys = match kind {
                "meta" => case.on_any_node(|node| node.meta.keys().map(String::as_str)),
                _ => case.on_any_node(|node| node.attributes.keys().map(|key| key.as_str())),
            };
            (key, nearest(key, keys))
        }
        _ => {
            let closest = nearest(&constraint.r_target, existing.iter().copied());
            (constraint.r_target.as_str(), closest.filter(|_| is_equality))
        }
    };
    let key = match target {
        "node.class" => "client.node_class".to_owned(),
        "node.pool" => "client.node_pool".to_owned(),
        "node.datacenter" => "datacenter".to_owned(),
        "node.unique.name" => "name".to_owned(),
        _ => format!("client.{target}"),
    };
    let fault = case
        .fault(format!("no node for {} meets {constraint}", case.group))
        .merge(constraint, format!("no node for jobs {{names}} meets {constraint}"))
        .cause(match is_unset {
            true => format!("no node has {target}"),
            false => {
                format!("the nodes' {target} is {}", list(values.iter().map(|(value, _)| value)))
            }
        })
        .in_job_file(case.group.job, &written.path)
        .underlining(wrong, meant)
        .fix(
            Risk::Safe,
            meant.map_or(
                "change the constraint, or give a node the required value".to_owned(),
                |meant| format!("write \"{meant}\" instead of \"{wrong}\", and run the job again"),
            ),
        )
        .caused_by(case.setting_missing(&key));
    let fault = match is_equality && !existing.is_empty() {
        true => {
            fault.replacing_underlined_or(case.group.job, format!("one of {}", list(&existing)))
        }
        false => fault.replacing_underlined(case.group.job),
    };
    let fault = case.with_settings(fault, &[&key]);
    let mut rows = case.placement.rows.iter();
    Ok(Some(match rows.find(|row| row.unmet.iter().all(|unmet| unmet.need != *case.blame.need)) {
        Some(row) => Fault {
            summary: format!("{} together with the other requirements", fault.summary),
            ..fault
        }
        .cause(format!(
            "{} meets this constraint, but not these requirements: {}",
            row.name,
            list(row.unmet.iter().map(|unmet| &unmet.need))
        )),
        None => explain_misleading_constraint(fault, case.group.job, written, &existing),
    }))
}

/// For a constraint that the servers add, so that the job's author cannot change it.
fn implicit_constraint_fault(case: &UnmetNeed, written: &Written) -> Option<Fault> {
    let constraint @ Constraint { l_target, operand, r_target } = &written.constraint;
    let attribute = l_target.strip_prefix("${attr.")?.strip_suffix('}')?;
    let provider = attribute.strip_prefix("plugins.secrets.").and_then(|it| it.split('.').next());
    let has_nomad_checks =
        || case.group.all_services().any(|it| !it.is_in_consul() && !it.checks.is_empty());
    let upgrade = |feature: &str| {
        let steps = case.by_hand_on_clients(format!("install a version of Nomad {r_target}"));
        (feature.to_owned(), "upgrade Nomad on a client", steps)
    };
    let (feature, fix, steps) = match (attribute, operand.as_str(), r_target.as_str()) {
        ("os.signals", "set_contains", _) => (
            "a task's kill_signal or change_signal".to_owned(),
            "use a signal that the nodes have, such as SIGHUP or SIGTERM",
            replacing_signal(case, r_target).unwrap_or_default(),
        ),
        ("nomad.service_discovery", "=", "true") => (
            "a service with provider = \"nomad\"".to_owned(),
            "run a client of Nomad 1.3 or later with client.nomad_service_discovery = true",
            case.on_clients(|agent, _| [agent.set("client.nomad_service_discovery", true)]),
        ),
        ("nomad.version", "semver", ">= 1.4.0") if has_nomad_checks() => {
            upgrade("a check in a Nomad service")
        }
        ("nomad.version", "semver", ">= 1.6.3-dev") => upgrade("a numa block"),
        ("nomad.version", "semver", ">= 1.8.0-dev") => {
            upgrade("a transparent_proxy or schedule block")
        }
        (_, "is_set", _) => (
            format!("a secret block with provider = \"{}\"", provider?),
            "correct the provider's name. Or install the provider in the client's \
             common_plugin_dir, and restart the client",
            case.by_hand_on_clients("install the provider in secrets/ under common_plugin_dir"),
        ),
        _ => return None,
    };
    let fault = case
        .fault(format!("no node for {} meets {constraint}", case.group))
        .merge(constraint, format!("no node for jobs {{names}} meets {constraint}"))
        .cause(format!("Nomad adds this constraint for {feature}"))
        .in_job_file(case.group.job, &written.path)
        .fix(Risk::Safe, fix)
        .steps(steps);
    Some(match attribute {
        "nomad.service_discovery" => case.with_settings(fault, &["client.nomad_service_discovery"]),
        _ => fault.with(provider, |it, _| case.with_settings(it, &["client.common_plugin_dir"])),
    })
}

/// The stored job does not say which of its settings names the signal.
fn replacing_signal(case: &UnmetNeed, signals: &str) -> Option<Vec<Step>> {
    let known = case.blame.nodes[0].1.has.value()?.split(',');
    let wrong = signals.split(',').find(|signal| known.clone().all(|it| it != *signal))?;
    let with_prefix = known.clone().find(|it| it.strip_prefix("SIG") == Some(wrong));
    let edit = Edit::replace(wrong, with_prefix.or_else(|| nearest(wrong, known))?);
    let job = case.group.job;
    Some(vec![Step::edit_job(job, &case.group.path(), edit), Step::run_job(job)])
}

/// Explains a constraint that does not do what it appears to do.
fn explain_misleading_constraint(
    fault: Fault,
    job: &Job,
    Written { constraint, path }: &Written,
    values: &[&str],
) -> Fault {
    let Constraint { l_target, operand, r_target } = constraint;
    if let Some(meant) = constraint.unbraced_target() {
        return fault
            .cause(format!(
                "without ${{…}}, \"{l_target}\" is plain text, so Nomad does not look up the \
                 value on the node"
            ))
            .underlining(l_target, Some(&meant))
            .without_fix()
            .fix(Risk::Safe, format!("write attribute = \"{meant}\""))
            .replacing_underlined(job);
    }
    let as_version = format!("{operand} {r_target}");
    if operand.starts_with(['<', '>'])
        && values.iter().any(|value| satisfies(value, &as_version, Dialect::Version))
    {
        return fault
            .cause(format!(
                "{operand} does not compare versions. It compares these values as text or as \
                 decimal numbers"
            ))
            .without_fix()
            .fix(Risk::Safe, format!("write operator = \"version\" and value = \"{as_version}\""))
            .edit_job(job, path, Edit::set(json!({"operator": "version", "value": as_version})));
    }
    fault
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn shows_the_real_value_and_suggests_it() {
        Fixture::recorded("placement-basics-5").fires(&RULE, &["nvme_ssd", "write \"nvme-ssd\""]);
    }

    #[test]
    fn suggests_a_key_if_no_node_has_the_named_key() {
        let typo = |group: &mut serde_json::Value| {
            group["Constraints"][0]["LTarget"] = "${meta.storge}".into()
        };
        Fixture::recorded("placement-basics-5")
            .edit_group("search-index", typo)
            .fires(&RULE, &["no node has meta.storge", "write \"storage\""]);
    }

    #[test]
    fn explains_a_constraint_that_means_something_else() {
        let with = |target: &str, operand: &str, value: &str| {
            let constraint =
                serde_json::json!({"LTarget": target, "Operand": operand, "RTarget": value});
            Fixture::recorded("placement-basics-5")
                .edit_group("search-index", |group| group["Constraints"][0] = constraint.clone())
        };
        with("meta.storage", "=", "nvme-ssd")
            .fires(&RULE, &["plain text", "attribute = \"${meta.storage}\""]);
        with("${attr.nomad.version}", ">", "1.9.5").fires(&RULE, &["value = \"> 1.9.5\""]);
        with("${attr.nomad.version}", ">", "9.0.0").fires(&RULE, &["attr.nomad.version is"]);
    }

    #[test]
    fn the_constraint_is_not_blamed_when_the_node_that_meets_it_is_down() {
        Fixture::recorded("nodes-3").silent(&RULE);
    }

    /// Edited: the job has a constraint that the servers add, and the node does not meet it.
    #[test]
    fn a_constraint_that_nomad_adds_is_blamed_on_its_feature() {
        for (attribute, operand, value, cause) in [
            ("os.signals", "set_contains", "SIGRELOAD", "kill_signal or change_signal"),
            ("nomad.service_discovery", "=", "true", "provider = \"nomad\""),
            ("nomad.version", "semver", ">= 1.8.0-dev", "transparent_proxy"),
            ("plugins.secrets.aws.version", "is_set", "", "provider = \"aws\""),
            ("nomad.version", "semver", ">= 1.9.0", "the nodes' attr.nomad.version is"),
        ] {
            let target = format!("${{attr.{attribute}}}");
            let added =
                serde_json::json!({"LTarget": target, "Operand": operand, "RTarget": value});
            Fixture::recorded("placement-basics-5")
                .edit_group("search-index", |group| group["Constraints"][0] = added.clone())
                .edit("nomad /v1/node/", |node| {
                    node["Attributes"]["nomad.version"] = "1.7.7".into();
                    node["Attributes"]["nomad.service_discovery"] = "false".into();
                })
                .fires(&RULE, &[cause]);
        }
    }
}
