mod attempt;
mod causes;
mod events;
mod steps;
#[cfg(test)]
mod tests;

use attempt::Attempt;

use super::proxy_fault::{lasting, not_started};
use crate::model::login::{Client, Login, LostToken, Refusal};
use crate::model::mesh::{FailedStart, Member};
use crate::model::vault;
use crate::parse::error::{Error, ErrorKind, Part};
use crate::rules::consul_outage;
use crate::rules::identity::{consul_steps, nomad_steps};
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::nomad::Complaint;

pub const RULE: Rule = Rule {
    id: "identity-login-broken",
    title: "A workload identity cannot log in to Consul or Vault",
    fault: "From Nomad 1.7, a client exchanges the identity of each service and task for a token \
        before it starts them. If this login fails, the task does not start. nclu compares the \
        identity's claims with the auth method: its keys, issuer, audience, algorithm and leeways. \
        In Consul, a binding rule must match, and its role or policy must exist. In Vault, the \
        role must exist, and its bound claims must match. A job that runs, but whose next login \
        would fail, is a warning. So is a Consul auth method with a MaxTokenTTL, because Nomad \
        never renews a Consul token.",
    not_a_fault: "A failed login that has succeeded since. A Consul auth method whose type is not \
        jwt. A missing role, if another binding rule applies.",
    fix: "Change the setting that the finding names. `nomad setup consul` and `nomad setup vault` \
        create a working auth method.",
    check: |cluster| {
        let checks = [check_consul, check_expiry, check_vault];
        Ok(all_seen(checks.map(|check| for_each::group(cluster, check)))?.concat())
    },
};

fn check_consul(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    check(cluster, group, &Login::to_consul(cluster, group), ErrorKind::ConsulLoginFailed)
}

fn check_vault(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    cluster.optionally(|| {
        check(cluster, group, &Login::to_vault(cluster, group), ErrorKind::VaultLoginFailed)
    })
}

fn check(
    cluster: &Cluster,
    group: Group,
    logins: &[Login],
    kind: ErrorKind,
) -> Seen<Option<Fault>> {
    if logins.is_empty() {
        return Ok(None);
    }
    let mut failures = FailedStart::all(cluster, group, kind)?;
    // Vault refuses a login with one of these. Any other error is about Vault itself.
    failures.retain(|failure| {
        let status = failure.event.message.error().status();
        kind == ErrorKind::ConsulLoginFailed || matches!(status, Some(400 | 403))
    });
    let faults = match () {
        _ if !failures.is_empty() => {
            let fault = failed(cluster, logins, &failures);
            let retry = fault.ruled_out.is_none().then(|| nomad_steps::retry(cluster, group));
            let state = fault.is_permanent.then(|| State::cannot_start(group));
            return Ok(Some(fault.steps(retry.into_iter().flatten()).explains(state)));
        }
        _ if group.job.proposed => for_each::of(logins, |login| of_proposed(cluster, login)),
        _ => cluster.optionally(|| for_each::of(logins, |login| of_running(cluster, login))),
    };
    Ok(faults?.into_iter().next())
}

fn failed(cluster: &Cluster, logins: &[Login], failures: &[FailedStart]) -> Fault {
    let (first, error) = (&failures[0], failures[0].event.message.error());
    let is_named = |login: &&Login| match login.product {
        Product::Vault => login.name == first.task,
        _ if login.is_service() => error.parts(Part::Service).any(|name| name == login.name),
        _ => error.parts(Part::Task).any(|name| name == login.name),
    };
    let login = logins.iter().find(is_named).unwrap_or(&logins[0]);
    let client = Client::on(cluster, &first.alloc.node_id);
    let attempt = Attempt::by(cluster, login, client);
    let fault = not_started(cluster, login.group, failures, login_fault(login, "cannot log in"));
    let fault = fault.caused_by(consul_outage::behind_login(cluster, first.alloc, error));
    if consul_outage::got_no_response(error) {
        // An agent that waits for a server does not answer in time either.
        let server = error.is(ErrorKind::Timeout).then(|| consul_outage::leader(cluster)).flatten();
        return fault
            .cause("the Nomad client's login request does not reach its Consul agent")
            .fix(
                Risk::RestartsClient,
                "start the Consul agent, or correct consul.address and the TLS settings in the \
             client's consul block",
            )
            .or_firewall_of_node(cluster, &first.alloc.node_id, server)
            .or_firewall_of_node(cluster, &first.alloc.node_id, error.unreachable());
    }
    if login.product == Product::Consul && consul_outage::reached_no_server(error) {
        let node = &first.alloc.node_name;
        let fix = "start Consul's servers. If they have a leader, check that the agent's \
            retry_join names them";
        return fault
            .cause(format!("at the login, the Consul agent on {node} reached no leading server"))
            .fix(Risk::Safe, fix)
            .step(Step::look(["nclu", "doctor"]).on(Place::node(node)).to("run this as root"))
            .or_firewall_of_node(cluster, &first.alloc.node_id, consul_outage::leader(cluster));
    }
    // With the settings of another agent, a refusal must also fit the event.
    let fits = |refusal: &Refusal| {
        client.is_exact
            || refusal.error_kind().map_or(error.status() != Some(400), |it| error.is(it))
    };
    let is_final = |fault| lasting(fault, cluster, Some(first.alloc));
    match refusal(attempt, Some((error, &first.alloc.node_id))) {
        // Consul or Vault may only be unable to fetch the keys for a moment.
        Ok(Some(it @ Refusal::KeysUnreachable(_))) => attempt.explain(fault, it),
        Ok(Some(it)) if fits(&it) => is_final(attempt.explain(fault, it)),
        Ok(None) if client.is_exact && events::is_about_settings(error) => {
            events::accepted_now(fault, attempt).note_while(cluster.is_fresh(first.event.time))
        }
        _ if events::is_about_settings(error) => is_final(events::explain(fault, attempt, error)),
        _ => events::explain(fault, attempt, error),
    }
}

/// The client's config names the auth method. If no client can be read, the name is a guess.
fn of_proposed(cluster: &Cluster, login: &Login) -> Seen<Option<Fault>> {
    let client = Client::of(cluster, login.group)?;
    let severity = if client.is_exact { Severity::Error } else { Severity::Warning };
    let fault = Fault { severity, ..login_fault(login, "would fail to log in").likely() };
    let attempt = Attempt::by(cluster, login, client);
    Ok(refusal(attempt, None)?.map(|it| attempt.explain(fault, it)))
}

/// Predicts the next login of a job that runs. This connects to a node only to confirm a fault.
fn of_running(cluster: &Cluster, login: &Login) -> Seen<Option<Fault>> {
    let (group, assumed) = (login.group, Client::assumed(cluster));
    if !cluster.allocs_of(group)?.iter().any(|alloc| alloc.is_running()) {
        return Ok(None);
    }
    let used = match login.product {
        Product::Vault => None,
        _ => login.used_method(cluster)?,
    };
    let is_suspect = match login.product {
        _ if used.is_some() => false,
        Product::Vault => {
            vault::has_token(cluster)
                && refusal(Attempt::by(cluster, login, assumed), None)?.is_some()
        }
        _ => !LostToken::all(cluster, group)?.is_empty(),
    };
    let client = if is_suspect { Client::of(cluster, group)? } else { assumed };
    let attempt = match &used {
        Some(method) => Attempt { cluster, client, login, method },
        None if client.is_exact => Attempt::by(cluster, login, client),
        None => return Ok(None),
    };
    Ok(refusal(attempt, None)?.map(|refusal| {
        // Deleting an auth method deletes its tokens.
        let has_lost_tokens = matches!(refusal, Refusal::NoMethod { .. }) && is_suspect;
        let lost = if attempt.is_vault() { State::VaultTokenLost } else { State::TokenLost };
        let fault = login_fault(login, "is running, but would now fail to log in");
        attempt
            .explain(Fault { severity: Severity::Warning, ..fault }, refusal)
            .explains(has_lost_tokens.then(|| lost(group.into())))
            .explains([State::cannot_start(group)])
            .with(has_lost_tokens.then(|| nomad_steps::replace_all(cluster, group)), Fault::steps)
            .permanent()
    }))
}

/// `failure` has the error of a login that failed, and the ID of its node.
fn refusal(
    Attempt { cluster, client, login, method }: Attempt,
    failure: Option<(&Error, &str)>,
) -> Seen<Option<Refusal>> {
    let error = failure.map(|(error, _)| error);
    if login.product != Product::Vault {
        return Ok(login.bind(cluster, method, error)?.err());
    }
    Ok(match (login.vault_role(cluster, client, error)?, failure) {
        (Err(refusal), _) => Some(refusal),
        (Ok(role), Some((error, _))) if error.is(ErrorKind::AudienceRefused) => {
            role.needs_audience()
        }
        (Ok(role), Some((error, node_id))) if error.status() == Some(403) => {
            cluster.node_stub(node_id)?.and_then(|node| role.refuses_address(&node.address))
        }
        _ => None,
    })
}

fn login_fault(login: &Login, predicate: &str) -> Fault {
    let (product, subject) = (login.product, Subject::from(login.group));
    let (subject, path) = match product {
        Product::Vault => (subject.part("vault"), format!("{}/Vault", login.path)),
        _ => (subject, login.path.clone()),
    };
    Fault::error(subject, format!("{login} {predicate} to {product}"))
        .merge(product, format!("{product} refuses the logins of jobs {{names}}"))
        .in_job_file(login.group.job, path)
}

/// Reads the auth method only if a token shows it, or was lost, because that needs acl:read.
fn check_expiry(cluster: &Cluster, group: Group) -> Seen<Option<Fault>> {
    let logins = if group.job.proposed { Vec::new() } else { Login::to_consul(cluster, group) };
    for login in &logins {
        let used = cluster.optionally(|| login.used_method(cluster)).ok().flatten();
        let node_id = node_with_lost_token(cluster, login)?;
        let name = match (&node_id, &used) {
            (Some(id), _) => Client::on(cluster, id).consul_method(login.is_service()),
            (None, Some(used)) if !group.job.is_batch() => used,
            _ => continue,
        };
        let ttl = cluster.find(consul::auth_method(name))?.map(|method| &method.max_token_ttl);
        let Some(ttl) = ttl.filter(|ttl| !["", "0s"].contains(&ttl.as_str())) else { continue };
        let severity = if node_id.is_some() { Severity::Error } else { Severity::Warning };
        let summary = format!("the Consul tokens of {group} expire after {ttl}");
        let effects = [State::TokenLost(group.into()), State::TokenUnusable(group.into())];
        let fault = Fault::new(severity, Subject::from(group).part("expiry"), summary)
            .merge(ttl, format!("the Consul tokens of jobs {{names}} expire after {ttl}"))
            .cause(format!(
                "auth method \"{name}\" limits the lifetime of its tokens, and Nomad logs in only \
                 once for each allocation"
            ))
            .seen(consul::auth_method(name), format!("MaxTokenTTL is {ttl}"))
            .fix(Risk::Safe, "remove MaxTokenTTL from the auth method, and replace the allocations")
            .steps(consul_steps::remove_token_ttl(name))
            .steps(nomad_steps::replace_all(cluster, group))
            .in_job_file(group.job, &login.path)
            .explains(effects.into_iter().filter(|_| node_id.is_some()))
            .permanent();
        return Ok(Some(fault));
    }
    Ok(None)
}

/// According to Consul's list of tokens, or to the log of the service's proxy.
fn node_with_lost_token(cluster: &Cluster, login: &Login) -> Seen<Option<String>> {
    let lost = cluster.optionally(|| LostToken::all(cluster, login.group)).unwrap_or_default();
    if let Some(lost) = lost.iter().find(|lost| lost.login.path == login.path) {
        return Ok(Some(lost.alloc.node_id.clone()));
    }
    let mut members = Member::all_of(login.group);
    let Some(member) = members.find(|it| it.service.path() == login.path) else { return Ok(None) };
    let suspects = member.suspects(cluster)?;
    let refused = suspects.iter().find(|it| it.complaint() == Some(Complaint::UnknownToken));
    Ok(refused.map(|proxy| proxy.node.id.clone()))
}
