use crate::model::placement::{CsiProblem, Need};
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};

pub const RULE: Rule = Rule {
    id: "csi-volume-not-found",
    title: "A job names a CSI volume that its namespace does not have",
    fault: "The volume is in another namespace, or the job uses the volume's name instead of its \
        ID. Or `per_alloc` asks for `ID[0]`, `ID[1]` and so on.",
    not_a_fault: "A volume in a namespace that the token cannot read. nclu lists that case as not \
        checked.",
    fix: "Register a volume with the requested ID, or correct `source`. Before Nomad 2.0.5, you \
        must then evaluate the job again.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let Need::CsiVolume { id, problem: CsiProblem::NotFound, .. } = case.blame.need else {
        return Ok(None);
    };
    let (job, all) = (case.group.job_key(), case.cluster.get(nomad::volumes())?);
    let own = || all.iter().filter(|volume| volume.namespace == job.namespace);
    let by_name = own().find(|volume| volume.name == *id).map(|volume| volume.id.as_str());
    let meant = by_name
        .or(nearest(id, own().map(|volume| volume.id.as_str())))
        .filter(|_| !id.ends_with(']'));
    let cause = match (all.iter().find(|volume| volume.id == *id), meant) {
        (Some(elsewhere), _) => format!(
            "the volume is in namespace {}, but the job is in namespace {}",
            elsewhere.namespace, job.namespace
        ),
        _ if id.ends_with(']') => "with per_alloc, each allocation needs a volume whose ID ends \
                                   with the allocation's index"
            .to_owned(),
        (_, Some(meant)) if by_name.is_some() => {
            format!("\"{id}\" is the volume's name, but source needs the volume's ID, \"{meant}\"")
        }
        (_, Some(meant)) => format!("no volume has this ID. The most similar ID is \"{meant}\""),
        _ => "no volume has been registered with this ID".to_owned(),
    };
    let change_source = meant.map_or("correct source in the job".to_owned(), |meant| {
        format!("write source = \"{meant}\" in the job")
    });
    let request = case.group.volumes.iter().find(|(_, request)| id.starts_with(&request.source));
    let label = request.map_or("", |(label, _)| label);
    let fault = case
        .fault(format!("{} needs CSI volume \"{id}\", which does not exist", case.group))
        .cause(cause)
        .in_job_file(case.group.job, format!("{}/Volumes/{label}/Source", case.group.path()))
        .underlining(id.split('[').next().unwrap_or(id), meant)
        .fix(
            Risk::Safe,
            format!(
                "{change_source}. Or register the volume in the job's namespace, and evaluate the \
                 job again"
            ),
        )
        .replacing_underlined(case.group.job);
    let volume = format!("the volume's specification, with id = \"{id}\"");
    let register = Step::run(Risk::Safe, job.command(&["volume", "register"], &["<VOLUME_FILE>"]))
        .to(format!("register the volume in namespace {}", job.namespace))
        .blank("<VOLUME_FILE>", volume);
    let fault = match meant {
        Some(_) => fault,
        None => fault.step(register).steps(case.evaluating(None)),
    };
    let seen = format!("namespace {} has {}", job.namespace, list(own().map(|volume| &volume.id)));
    Ok(Some(Fault { evidence: Vec::new(), ..fault }.seen(nomad::volumes(), seen)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::csi::testing::with_volume;
    use crate::rules::testing::Fixture;

    #[test]
    fn distinguishes_a_wrong_namespace_from_a_name_used_as_id() {
        with_volume(|volume| volume["Namespace"] = "ops".into())
            .fires(&RULE, &["is in namespace ops"]);
        with_volume(|volume| volume["ID"] = "vol-17".into())
            .fires(&RULE, &["needs the volume's ID, \"vol-17\""]);
    }

    #[test]
    fn per_alloc_needs_an_index() {
        with_volume(|_| ())
            .edit_group("books", |group| group["Volumes"]["data"]["PerAlloc"] = true.into())
            .fires(&RULE, &["ledger-data[0]"]);
    }

    #[test]
    fn a_volume_that_is_there_or_cannot_be_seen_is_not_missing() {
        Fixture::recorded("csi-controller-down-1").silent(&RULE);
        with_volume(|_| ()).deny(nomad::volumes()).not_checked(&RULE);
    }
}
