use super::{each_member, job_source};
use crate::model::mesh::Member;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Task;

pub const RULE: Rule = Rule {
    id: "connect-env-override",
    title: "A job tries to configure its proxy with environment variables",
    fault: "Nomad writes Envoy's bootstrap file from the client's consul block, and Envoy reads \
        nothing else. So CONSUL_HTTP_TOKEN, CONSUL_HTTP_ADDR and the TLS variables in a job have \
        no effect. Everyone who may read the job can also read the token. CONSUL_GRPC_ADDR does \
        have an effect: the proxy bypasses Nomad's socket. In bridge mode, 127.0.0.1 is then the \
        allocation's own loopback address.",
    not_a_fault: "An application that calls Consul itself, and a native service. CONSUL_GRPC_ADDR \
        on a gateway in host networking. While the proxy works, the finding is a note.",
    fix: "Remove the variables, and put the settings in the client's consul block. Rotate a token \
        that was in the job.",
    check: |cluster| each_member(cluster, check),
};

const TOKEN: &str = "CONSUL_HTTP_TOKEN";
const GRPC_ADDRESS: &str = "CONSUL_GRPC_ADDR";
const IGNORED: [&str; 9] = [
    TOKEN,
    "CONSUL_HTTP_TOKEN_FILE",
    "CONSUL_HTTP_ADDR",
    "CONSUL_HTTP_SSL",
    "CONSUL_HTTP_SSL_VERIFY",
    "CONSUL_CACERT",
    "CONSUL_GRPC_CACERT",
    "CONSUL_CLIENT_CERT",
    "CONSUL_CLIENT_KEY",
];

fn check(cluster: &Cluster, member: &Member) -> Seen<Vec<Fault>> {
    let Some(proxy) = member.proxy_task() else { return Ok(Vec::new()) };
    let group = member.group();
    let redirects = member.overrides_grpc_address() && group.network_mode() != "host";
    let ignored: Vec<_> =
        IGNORED.into_iter().filter(|name| proxy.env.contains_key(*name)).collect();
    let app_with_token =
        group.spec.tasks.iter().find(|task| task.kind.is_empty() && task.env.contains_key(TOKEN));
    if !redirects && ignored.is_empty() && app_with_token.is_none() {
        return Ok(Vec::new());
    }
    let suspects = if member.is_proposed() {
        Vec::new()
    } else {
        member.suspects(cluster).unwrap_or_default()
    };
    let is_not_listening =
        suspects.iter().any(|proxy| proxy.is_not_listening() && !proxy.is_fresh());
    let mut faults = Vec::from_iter(redirects.then(|| redirected(member, proxy, is_not_listening)));
    let fault = match app_with_token {
        _ if !ignored.is_empty() => {
            let is_problem = is_not_listening || member.is_proposed() && ignored.contains(&TOKEN);
            Some(ignored_variables(member, proxy, &ignored, is_problem))
        }
        // The application may use the token itself. Report it only where it may be a failed attempt
        // to fix the proxy.
        Some(task) if is_not_listening || member.is_proposed() => {
            Some(ignored_variables(member, task, &[TOKEN], is_not_listening).likely())
        }
        _ => None,
    };
    faults.extend(fault.map(|fault| {
        fault.caused_by(is_not_listening.then(|| State::ChecksCannotPass(group.into())))
    }));
    Ok(faults)
}

fn ignored_variables(member: &Member, task: &Task, names: &[&str], is_problem: bool) -> Fault {
    let severity = if is_problem { Severity::Warning } else { Severity::Note };
    let rotate_advice = if names.contains(&TOKEN) {
        ". Rotate the token, because everyone who may read the job can see it"
    } else {
        ""
    };
    let job = member.group().job;
    let fault = Fault::new(
        severity,
        member,
        format!("setting {} in the job has no effect on {member}", list(names)),
    )
    .cause(
        "Envoy reads only its bootstrap file. Nomad writes that file from the client's consul \
         block, not from the task's environment",
    )
    .seen(job_source(member), format!("task \"{}\" has {} in its env", task.name, list(names)))
    .fix(
        Risk::Safe,
        format!(
            "unless the task itself calls Consul, remove the setting from the job. It belongs in \
             the Nomad client's consul block{rotate_advice}"
        ),
    )
    .in_job_file(job, env_path(member, task, names[0]));
    let paths = names.iter().map(|name| written_path(member, task, name));
    paths.fold(fault, |fault, path| fault.edit_job(job, &path, Edit::remove()))
}

fn redirected(member: &Member, proxy: &Task, is_not_listening: bool) -> Fault {
    let severity = match member.is_proposed() {
        _ if is_not_listening => Severity::Error,
        true => Severity::Warning,
        false => Severity::Note,
    };
    Fault::new(
        severity,
        Subject::from(member).part(GRPC_ADDRESS),
        format!("{GRPC_ADDRESS} makes {member} bypass Nomad's socket to Consul"),
    )
    .cause(
        "the proxy connects from inside the allocation's network. In that network, 127.0.0.1 is \
         not the host, and Consul's port may be unreachable",
    )
    .seen(job_source(member), format!("task \"{}\" has {GRPC_ADDRESS} in its env", proxy.name))
    .fix(
        Risk::Safe,
        "remove CONSUL_GRPC_ADDR from the job. If Consul's gRPC port has another address, set \
         consul.grpc_address on the Nomad client",
    )
    .in_job_file(member.group().job, env_path(member, proxy, GRPC_ADDRESS))
    .edit_job(member.group().job, &written_path(member, proxy, GRPC_ADDRESS), Edit::remove())
    .explains(is_not_listening.then(|| State::ChecksCannotPass(member.group().into())))
    .explains(is_not_listening.then(|| State::ProxyUnconfigured(member.into())))
    .likely()
}

fn env_path(member: &Member, task: &Task, name: &str) -> String {
    format!("{}/Tasks/{}/Env/{name}", member.group().path(), task.name)
}

/// Nomad builds a proxy's task from the `sidecar_task` block.
fn written_path(member: &Member, task: &Task, name: &str) -> String {
    match task.kind.is_empty() {
        true => env_path(member, task, name),
        false => member.path(&format!("/SidecarTask/Env/{name}")),
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;
    use crate::rules::testing::Fixture;

    fn with_env(task: usize, name: &str) -> Fixture {
        working_mesh().edit_group("payments", |group| group["Tasks"][task]["Env"][name] = "".into())
    }

    #[test]
    fn a_token_in_env_is_listed_as_an_effect_of_the_missing_token() {
        let denied = settled("connect-token-missing-1");
        denied.fires(&RULE, &["CONSUL_HTTP_TOKEN", "Rotate"]);
        let findings = denied.findings();
        let cause =
            findings.iter().find(|finding| finding.rule == "connect-token-missing").unwrap();
        assert!(cause.effects.iter().any(|effect| effect.rule == RULE.id));
    }

    #[test]
    fn it_is_a_note_while_the_sidecar_listens_and_a_warning_in_a_file() {
        let running = with_env(1, TOKEN);
        assert_eq!(running.fires(&RULE, &[]).severity, Severity::Note);
        assert_eq!(
            running.linting("payments").offline().fires(&RULE, &[]).severity,
            Severity::Warning
        );
    }

    #[test]
    fn an_application_may_call_consul_itself() {
        with_env(0, TOKEN).silent(&RULE);
        with_env(0, "CONSUL_HTTP_ADDR").linting("payments").silent(&RULE);
    }

    #[test]
    fn a_grpc_address_belongs_only_in_host_networking() {
        let bridged = with_env(1, GRPC_ADDRESS);
        bridged.clone().linting("payments").fires(&RULE, &["bypass Nomad's socket"]);
        bridged
            .edit_group("payments", |group| group["Networks"][0]["Mode"] = "host".into())
            .silent(&RULE);
    }
}
