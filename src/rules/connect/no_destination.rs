//! Why a call finds no destination, in the same words for an upstream and for a gateway.

use itertools::Itertools;

use crate::facts::DeclaredService;
use crate::model::mesh::{Call, EmptySubset, Member, Reach};
use crate::rules::identity::consul_steps::{ENTRY_FILE, read_entry, write_entry};
use crate::rules::prelude::*;

/// `caller` is the start of the summary, up to the destination's name.
pub fn fault(
    cluster: &Cluster,
    subject: Subject,
    caller: &str,
    to: &str,
    reach: &Reach,
) -> Option<Fault> {
    let error = |which: &str| {
        Fault::error(subject, format!("{caller} \"{to}\", {which}")).also([Subject::service(to)])
    };
    let source = consul::mesh_instances(to, "");
    Some(match reach {
        Reach::Passing { .. } | Reach::Planned | Reach::Redirected(_) => return None,
        Reach::Unknown(near) => error("which Consul does not know")
            .cause(match near {
                Some(near) => {
                    format!("no service has that name. The most similar name is \"{near}\"")
                }
                None => "no service has that name, and no job declares a mesh service with that \
                    name"
                    .into(),
            })
            .seen(source, "no instances")
            .fix(
                Risk::Safe,
                near.as_ref()
                    .map_or(format!("correct the name, or run service \"{to}\""), |near| {
                        format!("change the name to \"{near}\"")
                    }),
            )
            .caused_by([State::ServiceDown(Subject::service(to))]),
        Reach::ProxyOf(service) => error("which is a sidecar")
            .permanent()
            .cause(
                "a destination must be the name of the service. The mesh finds the service's \
                 sidecar automatically",
            )
            .seen(source, "no instances")
            .fix(Risk::Safe, format!("change the name to \"{service}\"")),
        Reach::OutsideMesh(instances) => error("which is not in the mesh")
            .cause(
                "the mesh reaches a service only through a sidecar, a native instance or a \
                 terminating gateway. This service has none of them",
            )
            .seen(
                source,
                format!(
                    "no mesh instances, but the catalog has {} without a sidecar",
                    instances.len()
                ),
            )
            .fix(
                Risk::RestartsTasks,
                format!(
                    "add a connect block with a sidecar_service to service \"{to}\", or link the \
                     service to a terminating gateway"
                ),
            )
            .with(declared_in_bridge(cluster, to), |fault, service| {
                let sidecar = Edit::set(json!({"connect": {"sidecar_service": {}}}));
                fault.edit_job(service.group.job, &service.path(), sidecar)
            }),
        Reach::NotRunning => {
            let fault = error("which is not running").cause_not_found(
                "a job declares the service in the mesh, but no proxy of that job is registered",
                ["a wrong name"],
            );
            blame_destination(cluster, fault.seen(source, "no instances"), to)
        }
        Reach::Failing(instances) => {
            let checks = instances.iter().flat_map(|instance| &instance.checks);
            let names =
                checks.map(|check| check.name.split(" _nomad-task-").next().unwrap_or_default());
            let fault = error("which has no passing instance")
                .cause_not_found(
                    "each instance has a critical check, so the mesh sends it no requests",
                    ["a wrong name", "a missing sidecar"],
                )
                .seen(
                    source,
                    format!(
                        "{}, failing {}",
                        count(instances.len(), "instance"),
                        list(names.unique().map(|name| format!("\"{name}\"")))
                    ),
                );
            blame_destination(cluster, fault, to)
        }
        Reach::EmptySubset(subset) => {
            let fault = error(&format!("whose subset \"{}\" has no passing instance", subset.name));
            empty_subset(fault, to, subset).note_while(is_starting(cluster, to))
        }
        Reach::NoDatacenter(known) => error("in a datacenter that Consul does not have")
            .cause(
                "an upstream names a Consul datacenter. Consul's datacenter names can differ from \
                 Nomad's",
            )
            .seen(consul::datacenters(), list(*known))
            .fix(
                Risk::Safe,
                "set the upstream's datacenter to one that Consul has, or remove the setting",
            ),
    })
}

/// The service in a job, if it can get a sidecar without another change.
fn declared_in_bridge<'a>(cluster: &Cluster<'a>, name: &str) -> Option<DeclaredService<'a>> {
    let groups = cluster.without_gaps(|| cluster.all_jobs())?.into_iter().flat_map(Group::all_of);
    let bridged = groups.filter(|group| group.network_mode() == "bridge");
    bridged.flat_map(Group::all_services).find(|service| {
        service.task.is_none()
            && service.connect.is_none()
            && service.is_in_consul()
            && service.registered_name().is_some_and(|own| own == name)
    })
}

fn empty_subset(fault: Fault, to: &str, subset: &EmptySubset) -> Fault {
    let EmptySubset { name, filter, chosen_by } = *subset;
    let choice = match chosen_by {
        "service-resolver" => format!("has \"{name}\" as its DefaultSubset"),
        _ => format!("sends requests to subset \"{name}\""),
    };
    let edit = match chosen_by {
        "service-resolver" => {
            Step::edit(Edit::set(json!({"DefaultSubset": "<SUBSET>"})).in_file(ENTRY_FILE))
                .blank("<SUBSET>", "the subset that should get the requests")
        }
        _ => Step::by_hand(Risk::Safe, format!("in {ENTRY_FILE}, replace the subset \"{name}\"")),
    };
    fault
        .cause(format!(
            "the {chosen_by} entry \"{to}\" {choice}, but no passing instance matches the \
             subset's filter"
        ))
        .seen(consul::config_entries("service-resolver", ""), format!("the filter is {filter}"))
        .seen(consul::mesh_instances(to, ""), "instances pass, but none that matches the filter")
        .fix(
            Risk::Safe,
            "choose another subset in the config entry, or run an instance whose sidecar matches \
             the filter",
        )
        .steps([read_entry(chosen_by, to).saved_as(ENTRY_FILE), edit, write_entry()])
}

/// Whether a job that puts the service in the mesh has only just started.
fn is_starting(cluster: &Cluster, to: &str) -> bool {
    Member::providing(cluster, to).unwrap_or_default().iter().map(Member::group).any(|group| {
        let allocs = cluster.allocs_of(group).unwrap_or_default();
        let live = allocs.iter().filter(|alloc| alloc.is_live());
        let mut tasks = live.flat_map(|alloc| alloc.task_states.values());
        cluster.is_fresh(group.job.submit_time)
            || tasks.any(|task| task.restarts < 2 && cluster.is_fresh(task.started_at))
    })
}

/// Points at the word in the job that is wrong, and corrects it.
pub fn in_job_file(fault: Fault, call: &Call, reach: &Reach) -> Fault {
    const SERVICE: &str = "<SERVICE>";
    let job = call.from.group().job;
    let meant = match reach {
        Reach::Unknown(near) => near.as_deref(),
        Reach::ProxyOf(service) => Some(*service),
        Reach::NoDatacenter(known) => {
            let (path, named) =
                (call.path.replace("DestinationName", "Datacenter"), call.datacenter());
            let meant = nearest(named, known.iter().map(String::as_str));
            let edit = meant.map_or_else(Edit::remove, |meant| Edit::replace(named, meant));
            return fault.in_job_file(job, &path).edit_job(job, &path, edit);
        }
        _ => return fault.in_job_file(job, &call.path),
    };
    let edit = Step::edit_job(job, &call.path, Edit::replace(&call.to, meant.unwrap_or(SERVICE)));
    fault
        .in_job_file(job, &call.path)
        .underlining(&call.to, meant)
        .step_in_job(job, edit.blank_if_used(SERVICE, "the name of a service in the mesh"))
}

/// Completes a fault in which the caller is correct and the destination needs the fix.
fn blame_destination(cluster: &Cluster, fault: Fault, to: &str) -> Fault {
    let providers = Member::providing(cluster, to).unwrap_or_default();
    let groups = providers.iter().map(Member::group).collect_vec();
    let states =
        [State::Unplaced, State::TasksCannotRun, State::NotRunning, State::ChecksCannotPass];
    let severity =
        if cluster.proposed_jobs().is_empty() { Severity::Error } else { Severity::Warning };
    Fault { severity, ..fault }
        .fix(Risk::Safe, format!("fix service \"{to}\". The caller needs no change"))
        .with(groups.first().map(|group| group.job_key()), |fault, job| {
            fault.nclu_command(
                "doctor",
                &[("--namespace", &job.namespace), ("--job", &job.id)],
                None,
            )
        })
        .caused_by(groups.iter().flat_map(|group| states.map(|state| state((*group).into()))))
        .caused_by([State::ServiceDown(Subject::service(to))])
        .note_while(is_starting(cluster, to))
}
