use super::for_each_agent;
use crate::model::agent::Suspect;
use crate::parse::error::ErrorKind;
use crate::rules::prelude::*;
use crate::snapshot::host::usage::OpenFiles;

pub const RULE: Rule = Rule {
    id: "agent-open-files",
    title: "An agent on this host has reached its limit of open files",
    fault: "Each connection is an open file. At the limit, the agent logs \"too many open files\", \
        accepts no connection and starts no task. systemd ignores /etc/security/limits.conf, so a \
        service has only the limit that its unit sets.",
    not_a_fault: "A low limit that the agent does not come close to. An agent that uses 90% of the \
        limit is a warning.",
    fix: "Raise `LimitNOFILE` in the agent's unit. `prlimit` raises the limit of a running agent.",
    check: |cluster| Ok(for_each_agent(cluster, check)),
};

const USUAL_LIMIT: u64 = 65536;

fn check<'s>(cluster: &Cluster<'s>, agent: Suspect<'s>) -> Option<Fault> {
    let usage = agent.usage(cluster)?;
    let OpenFiles { count, limit, hard_limit } = usage.open_files?;
    // Without that much in use, the error comes from the limit of the whole system.
    let logged = agent.ongoing(cluster, &[ErrorKind::TooManyOpenFiles]);
    let logged = logged.filter(|_| count.saturating_mul(2) >= limit);
    // Files that are open for a moment come and go.
    let is_reached = count + 2 >= limit || logged.is_some();
    if !is_reached && count.saturating_mul(10) < limit.saturating_mul(9) {
        return None;
    }
    let fault = match is_reached {
        true => agent
            .fault(Severity::Error, "cannot open more files or connections")
            .explains(agent.unusable(cluster))
            .explains(agent.absence()),
        false => agent.fault(Severity::Warning, "is close to its limit of open files"),
    };
    let busiest = usage.callers.first().filter(|it| it.connections * 4 >= count);
    let share = busiest.map(|caller| {
        let of = agent.holders(cluster, caller).map(|it| format!(", and belong to {it}"));
        let (ip, port, of) = (caller.ip, caller.port, of.unwrap_or_default());
        format!(". {} are connections from {ip} to port {port}{of}", caller.connections)
    });
    let (pid, wanted) = (agent.pid(), USUAL_LIMIT.max(limit.saturating_mul(4)));
    let unit = agent.agent.process.as_ref()?.unit.as_deref();
    let other_ways = match unit {
        Some(_) => "",
        None => ". Without systemd, use `--ulimit nofile` in Docker, or `ulimit -n` in a script",
    };
    let folder =
        format!("/etc/systemd/system/{}.service.d", unit.unwrap_or(agent.product().program()));
    let drop_in = format!("[Service]\nLimitNOFILE={wanted}");
    // Raising the hard limit needs a capability that even root may not have.
    let now = match hard_limit / 2 >= limit {
        true => format!("--nofile={}:", wanted.min(hard_limit)),
        false => format!("--nofile={wanted}:{wanted}"),
    };
    let steps = [
        agent.run(Risk::Safe, ["prlimit", "--pid", &pid, &now]).to("raise the limit at once"),
        agent.run(Risk::Safe, ["mkdir", "-p", &folder]),
        Step::edit(Edit::write(&format!("{folder}/open-files.conf"), &drop_in))
            .on(agent.steps().place)
            .to("for the next start"),
        agent.run(Risk::Safe, ["systemctl", "daemon-reload"]),
    ];
    let fault = fault
        .cause(format!(
            "the agent has {count} open files, and its limit (RLIMIT_NOFILE) is {limit}{}",
            share.unwrap_or_default()
        ))
        .seen(format!("/proc/{pid}/limits"), format!("Max open files is {limit}"))
        .with(logged, |fault, logged| fault.logged_by(&agent, logged))
        .fix(Risk::Safe, format!("set LimitNOFILE={wanted} in the agent's unit{other_ways}"))
        .steps(steps);
    Some(fault)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the healthy Consul agent has this many of 1024 files open.
    fn with_open(count: u64) -> Fixture {
        let files = serde_json::json!({"count": count, "limit": 1024, "hard_limit": 4096});
        Fixture::recorded("limits-connections-7")
            .edit("agent usage?of=consul", |it| it["open_files"] = files.clone())
    }

    #[test]
    fn the_limit_is_a_warning_when_near_and_an_error_when_reached() {
        assert_eq!(with_open(1024).fires(&RULE, &["--nofile=4096:"]).severity, Severity::Error);
        assert_eq!(with_open(950).fires(&RULE, &["950 open files"]).severity, Severity::Warning);
        with_open(800).silent(&RULE);
    }
}
