use super::bind_fault;
use super::job_edits::change_listener;
use crate::model::address::{BindFailure, TaskNetwork};
use crate::parse::error::ErrorKind;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "task-binds-host-address",
    title: "A task in a network of its own tries to listen on the host's address",
    fault: "`NOMAD_IP_<label>` and `NOMAD_ADDR_<label>` hold the host's address, which callers \
        use. That address does not exist in a container or in a bridge network, so the task exits \
        with \"cannot assign requested address\".",
    not_a_fault: "A task in the host's network. The same error from an outgoing connection, or for \
        an address that is not the port's.",
    fix: "Make the task listen on 0.0.0.0 at `NOMAD_PORT_<label>`.",
    check: |cluster| {
        for_each::group(cluster, |cluster, group| {
            let failures = BindFailure::all(cluster, group)?;
            for_each::of(&failures, |failure| check(cluster, failure))
        })
    },
};

fn check(cluster: &Cluster, bind: &BindFailure) -> Seen<Option<Fault>> {
    let (group, task) = (bind.group, &bind.task.name);
    let network = match TaskNetwork::of(group, bind.task) {
        TaskNetwork::Group => format!("the group's {} network", group.network_mode()),
        TaskNetwork::Container => "the container's network".to_owned(),
        _ => return Ok(None),
    };
    let is_suspect = bind.is(ErrorKind::AddressNotAvailable) && !bind.is(ErrorKind::DialFailed);
    let Some(error) = bind.error.filter(|_| is_suspect && bind.log.is_some()) else {
        return Ok(None);
    };
    let reservation = cluster.addresses_of(group, bind.failure.alloc)?;
    let named = error.socket().map(|(host, _)| host);
    let mut ports =
        group.ports().filter_map(|it| Some((&it.label, reservation.host_port(&it.label)?.0)));
    let Some((label, host)) = ports.find(|(_, host)| named.is_none_or(|named| named == *host))
    else {
        return Ok(None);
    };
    let summary =
        format!("task \"{task}\" of {group} cannot listen on the address that it asks for");
    let fix = format!(
        "make the task listen on 0.0.0.0:${{NOMAD_PORT_{label}}}, not on ${{NOMAD_IP_{label}}} or \
         ${{NOMAD_ADDR_{label}}}"
    );
    let edit = change_listener(group, task, &format!("${{NOMAD_IP_{label}}}"), "0.0.0.0");
    let fault = bind_fault(cluster, bind, summary)
        .cause(format!(
            "the task binds the host's address {host}, which does not exist in {network}"
        ))
        .fix(Risk::RestartsTasks, fix)
        .step_in_job(group.job, edit);
    Ok(Some(if named.is_some() { fault } else { fault.likely() }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn failing() -> Fixture {
        Fixture::recorded("port-in-use-1").about("inside")
    }

    #[test]
    fn the_hosts_address_does_not_exist_in_a_bridge() {
        failing().fires(&RULE, &["10.0.0.2", "bridge network", "0.0.0.0:${NOMAD_PORT_http}"]);
        assert_eq!(failing().findings()[0].rule, RULE.id);
    }

    /// Edited: the group uses host networking.
    #[test]
    fn a_task_on_the_host_and_another_error_are_silent() {
        let on_host = |group: &mut serde_json::Value| group["Networks"][0]["Mode"] = "host".into();
        failing().edit_group("inside", on_host).silent(&RULE);
        Fixture::recorded("port-in-use-1").about("wiki").silent(&RULE);
    }
}
