use super::{name_of, port_unreachable, read_log, sockets_fault};
use crate::model::address::{Listening, Suspect};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "service-not-listening",
    title: "Nothing listens at the port of a service that has no check",
    fault: "Without a check on its port, Nomad and Consul call a service healthy as soon as its \
        task runs. They give its address to every caller, and each connection is refused. nclu \
        sees this only when it runs as root on the allocation's node.",
    not_a_fault: "A UDP service, a service in the mesh, a service without a port or with an \
        explicit `address`, and a port that a process outside Nomad serves. The finding is a note \
        while the task starts, and for a task that only runs a program such as `sleep`.",
    fix: "Read the task's log for why it has not opened the port. Add a `check` to the service, so \
        that callers stop getting the address.",
    check: |cluster| {
        for_each::of(cluster.versioned_services(), |service| {
            Ok(Suspect::all(cluster, service)?.iter().filter_map(check).collect::<Vec<_>>())
        })
    },
};

fn check(suspect: &Suspect) -> Option<Fault> {
    if suspect.failed.is_some() || matches!(suspect.listening(), Listening::Yes(_)) {
        return None;
    }
    let (service, local) = (suspect.placed.service, suspect.destination.local);
    let (group, alloc, port) = (service.group, local.alloc, suspect.destination.port);
    let summary = format!(
        "service \"{}\" is advertised at {}, where nothing listens",
        name_of(service),
        suspect.placed.advertised()?
    );
    let severity = if local.is_idle() { Severity::Note } else { Severity::Warning };
    let fault = sockets_fault(severity, suspect, summary)
        .in_job_file(group.job, service.path())
        .caused_by([port_unreachable(service)])
        .caused_by([State::TasksCannotRun, State::NotRunning].map(|state| state(group.into())));
    if local.is_idle() {
        let cause = format!("the allocation runs only {}", list(local.programs()));
        let fix = "if the job only registers a name, remove `port` from the service. Otherwise, \
            find out why the task has not started its server";
        let path = format!("{}/PortLabel", service.path());
        let fault = fault.cause(cause).fix(Risk::Safe, fix);
        return Some(fault.edit_job(group.job, &path, Edit::remove()));
    }
    let ruled_out = match suspect.listening() {
        Listening::Nothing => &["a listener on loopback", "a listener on another port"][..],
        _ => &["a task that is not running"],
    };
    let fix = format!(
        "read the task's log for why the task has not opened port {port}. Also add a check to the \
         service, so that callers stop getting this address"
    );
    let task = suspect.destination.tasks().next()?;
    let fault = fault
        .cause_not_found(format!("the task runs, and has not opened port {port}"), ruled_out)
        .fix(Risk::Safe, fix)
        .step(read_log(group, alloc, &task.name));
    Some(fault)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::address::testing::{edit_listeners, without_sockets};
    use crate::rules::testing::Fixture;

    fn hung() -> Fixture {
        Fixture::recorded("service-failing-6").about("hung")
    }

    #[test]
    fn a_task_that_never_opens_its_port_is_a_problem_once_it_has_had_time() {
        let fault = hung().fires(&RULE, &["nothing listens", "python3", "alloc logs"]);
        assert!(fault.is_problem() && fault.ruled_out.is_some());
        let mut patient = hung();
        patient.scope.settle *= 100;
        assert!(patient.fires(&RULE, &[]).unsettled);
    }

    #[test]
    fn a_task_that_only_sleeps_is_a_note() {
        let idle = Fixture::recorded("task-listens-elsewhere-1").about("name-only");
        let fault = idle.fires(&RULE, &["runs only sleep"]);
        assert!(!fault.is_problem() && !fault.unsettled);
    }

    #[test]
    fn udp_wildcards_forwarded_ports_and_sidecars_are_healthy() {
        Fixture::recorded("healthy-docker-3").silent(&RULE);
    }

    /// Edited: the host has no sockets, as with `userland-proxy = false`.
    #[test]
    fn a_published_port_needs_no_socket_on_the_host() {
        let fixture = Fixture::recorded("healthy-docker-3");
        edit_listeners(fixture, |it| it["owner"]["name"] != "docker-proxy").silent(&RULE);
    }

    /// Edited: the task runs `docker run`, whose container is not one of its processes.
    #[test]
    fn a_server_behind_a_launcher_cannot_be_judged() {
        let launched = hung().edit("host sockets", |sockets| {
            let processes = sockets["networks"][0]["processes"].as_array_mut().unwrap();
            processes.iter_mut().for_each(|process| process["name"] = "docker".into());
        });
        launched.silent(&RULE);
    }

    #[test]
    fn sockets_that_are_out_of_reach_give_no_fault_and_no_gap() {
        without_sockets(hung()).silent(&RULE);
        hung().deny(crate::snapshot::endpoints::local::host()).silent(&RULE);
    }
}
