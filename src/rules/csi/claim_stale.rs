use crate::facts::JobKey;
use crate::model::placement::{CsiProblem, Need};
use crate::rules::prelude::*;
use crate::rules::unplaced::{Case, each_case};
use crate::snapshot::nomad::{Volume, short_id};

pub const RULE: Rule = Rule {
    id: "csi-claim-stale",
    title: "A CSI volume is claimed by an allocation that no longer uses it",
    fault: "An allocation that has ended, was lost or has been collected still holds its claim, so \
        the next one is blocked or stays pending. A job that waits for a volume which another job \
        really writes to is reported here too, as a conflict.",
    not_a_fault: "An allocation that ended in the last ten minutes, whose claim Nomad still \
        releases by itself, and volumes that take many writers.",
    fix: "Make sure that the old node no longer writes to the volume, then `nomad volume detach` \
        it.",
    check,
};

/// The claim collector's interval and threshold together.
const RELEASE: jiff::SignedDuration = jiff::SignedDuration::from_mins(10);

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let stale = for_each::cluster(cluster, |cluster| {
        let is_exclusive = |volume: &&Volume| {
            volume.is_claimed() && volume.access_mode != "multi-node-multi-writer"
        };
        for_each::of(cluster.get_some(nomad::volumes())?.iter().filter(is_exclusive), |volume| {
            stale(cluster, volume)
        })
    });
    Ok([stale?, each_case(cluster, waiting)?].concat())
}

fn stale(cluster: &Cluster, listed: &Volume) -> Seen<Option<Fault>> {
    let read = || nomad::volume(&listed.id, &listed.namespace);
    let claims = all_seen(cluster.get(read())?.claims().map(|id| Ok((id, cluster.alloc(id)?))))?;
    let Some((id, holder)) =
        claims.into_iter().find(|(_, alloc)| alloc.is_none_or(|alloc| alloc.has_ended()))
    else {
        return Ok(None);
    };
    let state = holder.map_or("no longer exists".to_owned(), |alloc| {
        format!("is {} on {}", alloc.client_status, alloc.node_name)
    });
    let users = cluster.users_of(listed)?;
    let (volume, owner) = (&listed.id, JobKey::new(&listed.namespace, ""));
    let subject = Subject::new(Kind::Volume, volume).in_namespace(&owner.namespace);
    let fault = Fault::warning(subject.clone(), format!("CSI volume \"{volume}\" is still claimed by allocation {}", short_id(id)))
        .also([Subject::new(Kind::Plugin, &listed.plugin_id)])
        .cause(format!("that allocation {state}, and its claim was never released"))
        .seen(read(), format!("{id} holds a claim"))
        .fix(Risk::RisksData, "with the plugins healthy and the old node known not to be writing, detach the volume from that node")
        .with(holder, |fault, alloc| fault.command(owner.command(&["volume", "detach"], &[volume, &alloc.node_id])))
        .note_while(holder.is_some_and(|alloc| cluster.age(alloc.modify_time) < RELEASE))
        .caused_by(holder.map(|alloc| State::NodeDown(alloc.node_id.clone())))
        .explains([State::VolumeClaimed(subject)])
        .explains(users.into_iter().map(|group| State::TasksCannotRun(group.into())));
    Ok(Some(fault))
}

fn waiting(case: &Case) -> Seen<Option<Fault>> {
    let Need::CsiVolume { id, plugin, problem: CsiProblem::Claimed } = case.blame.need else {
        return Ok(None);
    };
    let fault = case
        .fault(format!("{} waits for CSI volume \"{id}\", which is claimed", case.group))
        .also([Subject::new(Kind::Plugin, plugin)])
        .cause(format!("the volume takes one writer, and is {}", case.blame.nodes[0].1.has))
        .in_job_file(case.group.job, format!("{}/Volumes", case.group.path()))
        .underlining(id, None)
        .fix(
            Risk::RestartsTasks,
            "stop the job that holds it, or give this one a volume of its own",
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
        claimed_by(&live).fires(&RULE, &["takes one writer", "running allocation"]);
    }

    #[test]
    fn a_volume_without_claims_is_no_fault() {
        with_volume(|_| ()).silent(&RULE);
    }
}
