use crate::facts::JobKey;
use crate::model::placement::{CsiProblem, Need};
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};
use crate::snapshot::nomad::{Volume, short_id};

pub const RULE: Rule = Rule {
    id: "csi-claim-stale",
    title: "A CSI volume is claimed by an allocation that no longer uses it",
    fault: "An allocation that has ended, was lost or was garbage collected still holds its claim. \
        The next allocation is then blocked or stays pending. This rule also reports a conflict: a \
        job waits for a volume that another job really writes to.",
    not_a_fault: "An allocation that ended in the last ten minutes, because Nomad still releases \
        its claim automatically. Volumes that allow multiple writers.",
    fix: "Make sure that the old node no longer writes to the volume. Then run `nomad volume \
        detach`.",
    check,
};

/// The interval of the claim garbage collector plus its threshold.
const RELEASE_TIME: jiff::SignedDuration = jiff::SignedDuration::from_mins(10);

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let stale = for_each::whole_cluster(cluster, |cluster| {
        let is_exclusive = |volume: &&Volume| {
            volume.is_claimed() && volume.access_mode != "multi-node-multi-writer"
        };
        for_each::of(cluster.get_some(nomad::volumes())?.iter().filter(is_exclusive), |volume| {
            check_claims(cluster, volume)
        })
    });
    Ok([stale?, for_each_unmet_need(cluster, check_waiting_job)?].concat())
}

fn check_claims(cluster: &Cluster, listed: &Volume) -> Seen<Option<Fault>> {
    let read = || nomad::volume(&listed.id, &listed.namespace);
    let claims = all_seen(cluster.get(read())?.claims().map(|id| Ok((id, cluster.alloc(id)?))))?;
    let Some((id, holder)) =
        claims.into_iter().find(|(_, alloc)| alloc.is_none_or(|alloc| alloc.has_ended()))
    else {
        return Ok(None);
    };
    let state = holder.map_or("no longer exists".to_owned(), |alloc| {
        format!(
            "has been {} on {} since {}",
            alloc.client_status, alloc.node_name, alloc.modify_time
        )
    });
    let users = cluster.users_of(listed)?;
    let (volume, owner) = (&listed.id, JobKey::new(&listed.namespace, ""));
    let subject = Subject::new(Kind::Volume, volume).in_namespace(&owner.namespace);
    let status = Step::look(["nomad", "plugin", "status", &listed.plugin_id]);
    let node = holder.map_or("<NODE_ID>", |alloc| &alloc.node_id);
    let detach = Step::run(Risk::RisksData, owner.command(&["volume", "detach"], &[volume, node]));
    let detach = match holder {
        Some(_) => detach,
        None => detach.blank("<NODE_ID>", "the ID of the node that ran the allocation"),
    };
    let fault = Fault::warning(
        subject.clone(),
        format!("CSI volume \"{volume}\" is still claimed by allocation {}", short_id(id)),
    )
    .also([Subject::new(Kind::Plugin, &listed.plugin_id)])
    .cause(format!("the allocation {state}, and its claim was never released"))
    .seen(read(), format!("{id} holds a claim"))
    .fix(Risk::Safe, "detach the volume from the old node, once that node no longer writes to it")
    .step(status.to("check that the plugin is healthy"))
    .step(Step::by_hand(Risk::Safe, "make sure that the old node no longer writes to the volume"))
    .step(detach)
    .note_while(holder.is_some_and(|alloc| cluster.age(alloc.modify_time) < RELEASE_TIME))
    .caused_by(holder.map(|alloc| State::NodeDown(alloc.node_id.clone())))
    .explains([State::VolumeClaimed(subject)])
    .explains(users.into_iter().map(|group| State::TasksCannotRun(group.into())));
    Ok(Some(fault))
}

fn check_waiting_job(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let Need::CsiVolume { id, plugin, problem: CsiProblem::Claimed } = case.blame.need else {
        return Ok(None);
    };
    let fault = case
        .fault(format!("{} waits for CSI volume \"{id}\", which is claimed", case.group))
        .also([Subject::new(Kind::Plugin, plugin)])
        .cause(format!(
            "the volume's access_mode allows only one writer, and the volume is {}",
            case.blame.nodes[0].1.has
        ))
        .in_job_file(case.group.job, format!("{}/Volumes", case.group.path()))
        .underlining(id, None)
        .fix(
            Risk::RestartsTasks,
            "stop the job that holds the claim, or give the waiting job its own volume",
        )
        .caused_by([State::VolumeClaimed(
            Subject::new(Kind::Volume, id).in_namespace(&case.group.job_key().namespace),
        )]);
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::csi::testing::with_volume;
    use crate::rules::testing::Fixture;

    fn claimed_by(alloc: &str) -> Fixture {
        with_volume(|volume| {
            volume["AccessMode"] = "single-node-writer".into();
            volume["WriteAllocs"] = serde_json::json!({alloc: null});
        })
    }

    fn summaries(fixture: &Fixture) -> Vec<String> {
        fixture.faults(&RULE).into_iter().map(|fault| fault.summary + ": " + &fault.cause).collect()
    }

    #[test]
    fn a_collected_holder_is_stale_and_blocks_the_job() {
        let [stale, waiting] = &summaries(&claimed_by("0badc0de-0000"))[..] else { panic!() };
        assert!(stale.contains("0badc0de") && stale.contains("no longer exists"), "{stale}");
        assert!(waiting.contains("\"books\" waits"), "{waiting}");
    }

    #[test]
    fn a_live_holder_is_a_conflict_and_no_stale_claim() {
        let live = with_volume(|_| ()).ask(|cluster| {
            cluster.allocs().unwrap().iter().find(|alloc| alloc.is_running()).unwrap().id.clone()
        });
        claimed_by(&live).fires(&RULE, &["allows only one writer", "running allocation"]);
    }

    #[test]
    fn a_volume_without_claims_is_no_fault() {
        with_volume(|_| ()).silent(&RULE);
    }
}
