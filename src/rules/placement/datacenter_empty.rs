use crate::model::placement::Need;
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};

pub const RULE: Rule = Rule {
    id: "datacenter-empty",
    title: "No node is in a job's datacenters or node pool",
    fault: "The job names datacenters or a node pool that have no nodes, usually because of a \
        typo. The scheduler then evaluates no nodes.",
    not_a_fault: "One empty datacenter among several. Wildcards that match a datacenter. The node \
        pool `all`. Other rules report nodes that exist but are down or ineligible.",
    fix: "Correct the name in the job, or the `datacenter` or `node_pool` of the clients.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let (wanted, path, key) = match case.blame.need {
        Need::Datacenter(patterns) => {
            (patterns.first().map_or("", String::as_str), "Datacenters", "datacenter")
        }
        Need::Pool(pool) => (pool.as_str(), "NodePool", "client.node_pool"),
        _ => return Ok(None),
    };
    let existing: Vec<_> =
        case.blame.values().into_iter().filter_map(|(has, _)| has.value()).collect();
    let meant = nearest(wanted, existing.iter().copied());
    let fix = meant.map_or(
        "change the job to a datacenter and node pool that have nodes, or start a client in the \
         job's datacenter and node pool"
            .to_owned(),
        |meant| format!("write \"{meant}\" in the job, and run the job again"),
    );
    let fault = case
        .fault(format!(
            "{} asks for {}, which has no node for the job",
            case.group, case.blame.need
        ))
        .merge(
            case.blame.need,
            format!("jobs {{names}} ask for {}, which has no node for these jobs", case.blame.need),
        )
        .cause(format!("the nodes are in {}", list(&existing)))
        .in_job_file(case.group.job, path)
        .underlining(wanted, meant)
        .fix(Risk::Safe, fix)
        .replacing_underlined_or(case.group.job, format!("one of {}", list(&existing)))
        .caused_by(case.setting_missing(key));
    Ok(Some(case.with_settings(fault, &[key])))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn suggests_the_datacenter_that_was_meant() {
        Fixture::recorded("placement-basics-1").fires(&RULE, &["eu-west1", "write \"eu-west-1\""]);
    }

    #[test]
    fn an_empty_pool_is_the_same_fault() {
        let job = |job: &mut serde_json::Value| {
            (job["Datacenters"][0], job["NodePool"]) = ("*".into(), "gpu".into())
        };
        Fixture::recorded("placement-basics-1")
            .edit("nomad /v1/job/invoice-api?", job)
            .fires(&RULE, &["node pool gpu"]);
    }

    #[test]
    fn a_glob_that_matches_is_no_fault() {
        Fixture::recorded("placement-basics-1")
            .edit("nomad /v1/job/invoice-api?", |job| job["Datacenters"][0] = "eu-*".into())
            .silent(&RULE);
    }
}
