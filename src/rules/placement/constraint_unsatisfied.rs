use crate::model::placement::Need;
use crate::rules::prelude::*;
use crate::rules::unplaced::{Case, each_case};

pub const RULE: Rule = Rule {
    id: "constraint-unsatisfied",
    title: "No node meets a job's constraints",
    fault: "A constraint has a wrong value, names an attribute that no node has, or cannot be met \
        together with the others on any one node. A device that no node has counts too. nclu shows \
        the nodes' real values.",
    not_a_fault: "A system job that leaves some nodes out. A constraint that Nomad adds by itself \
        belongs to the rule for what it stands for.",
    fix: "Correct the constraint, or the node's meta or class.",
    check: |cluster| each_case(cluster, check),
};

fn check(case: &Case) -> Seen<Option<Fault>> {
    let written = match case.blame.need {
        Need::Constraint(written) => written,
        Need::Device(_) if !case.blame.is_for_now() => {
            let fault = case.fault(format!(
                "{} needs {}, which no suitable node has",
                case.group, case.blame.need
            ));
            let fault = fault.cause(
                "no device matches the name and constraints, or too few of them are healthy",
            );
            return Ok(Some(fault.fix(
                Risk::Safe,
                "correct the device block, or install the device's plugin on a node",
            )));
        }
        _ => return Ok(None),
    };
    let (constraint, values) = (&written.constraint, case.blame.values());
    let target = constraint.l_target.trim_start_matches("${").trim_end_matches('}');
    let is_unset = values.iter().all(|(value, _)| *value == "not set");
    let (wrong, meant) = match target.split_once('.') {
        Some((kind, key)) if is_unset => {
            let keys = case.on_any_node(|node| {
                if kind == "meta" { &node.meta } else { &node.attributes }
                    .keys()
                    .map(String::as_str)
            });
            (key, nearest(key, keys))
        }
        _ => {
            let near = nearest(
                &constraint.r_target,
                values.iter().map(|(value, _)| value.trim_matches('"')),
            );
            (
                constraint.r_target.as_str(),
                near.filter(|_| ["=", "==", "is"].contains(&constraint.operand.as_str())),
            )
        }
    };
    let cause = match case
        .placement
        .rows
        .iter()
        .find(|row| row.unmet.iter().all(|unmet| unmet.need != *case.blame.need))
    {
        Some(row) => format!(
            "{} meets it, but not: {}",
            row.name,
            list(row.unmet.iter().map(|unmet| &unmet.need))
        ),
        None if is_unset => format!("no node has {target}"),
        None => format!("the nodes' {target} is {}", list(values.iter().map(|(value, _)| value))),
    };
    let fix = meant
        .map_or("correct the constraint, or give a node that value".to_owned(), |meant| {
            format!("write \"{meant}\" in place of \"{wrong}\", and run the job again")
        });
    let fault = case
        .fault(format!("no node for {} meets {constraint}", case.group))
        .alike(format!("no node for jobs {{names}} meets {constraint}"))
        .cause(cause)
        .in_job(case.group.job, &written.path)
        .underlining(wrong, meant)
        .fix(Risk::Safe, fix)
        .caused_by(case.lost(if target == "node.class" {
            "client.node_class".to_owned()
        } else {
            format!("client.{target}")
        }));
    Ok(Some(fault))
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
    fn suggests_a_key_where_no_node_has_the_one_named() {
        let typo = |group: &mut serde_json::Value| {
            group["Constraints"][0]["LTarget"] = "${meta.storge}".into()
        };
        Fixture::recorded("placement-basics-5")
            .edit_group("search-index", typo)
            .fires(&RULE, &["no node has meta.storge", "write \"storage\""]);
    }

    #[test]
    fn the_constraint_is_not_blamed_when_the_node_that_meets_it_is_down() {
        Fixture::recorded("nodes-3").silent(&RULE);
    }
}
