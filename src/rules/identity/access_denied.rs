use super::{consul_steps, nomad_steps};
use crate::model::login::{Binding, Login, Permission};
use crate::model::mesh::Member;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "identity-access-denied",
    title: "A service logs in to Consul, but its token may not register the service",
    fault: "The login succeeds as soon as any binding rule applies. If that is the rule for tasks, \
        the token may not write the service, and Nomad reports nothing. Consul changes a bound \
        name to lower case, so a service with capitals in its name gets a token for another name. \
        A terminating gateway also needs service:write on each linked service. This check needs \
        acl:read in Consul.",
    not_a_fault: "ACLs that allow by default. A token that gets the permission from a role or a \
        policy. A binding rule whose result nclu cannot work out.",
    fix: "Change the auth method, the binding rule or the name that the finding names. Then \
        replace the allocations.",
    check: |cluster| cluster.optionally(|| for_each::group(cluster, check)),
};

fn check(cluster: &Cluster, group: Group) -> Seen<Vec<Fault>> {
    let logins = Login::to_consul(cluster, group).into_iter();
    let services = logins.filter(|login| login.is_service() && !login.name.contains("${"));
    for_each::of(services, |login| check_service(cluster, &login))
}

fn check_service(cluster: &Cluster, login: &Login) -> Seen<Option<Fault>> {
    let Some(binding) = login.binding(cluster, false) else { return Ok(None) };
    let group = login.group;
    let member = Member::all_of(group).find(|member| member.name == login.name);
    let mut needed = vec![Permission::write("service", &login.name)];
    needed.extend(member.iter().flat_map(Member::further_permissions));
    let missing = binding.missing(cluster, needed)?;
    let Some(first) = missing.first() else { return Ok(None) };
    let summary = format!("the Consul token of {login} does not have {first}");
    let fault = Fault::warning(Subject::from(group).part(&login.name), summary)
        .merge((), "the Consul tokens of jobs {names} may not write their services")
        .seen(
            consul::binding_rules(&binding.method),
            format!("service \"{}\" gets {binding}", login.name),
        )
        .in_job_file(group.job, &login.path)
        .explains([State::TokenUnusable(group.into())])
        .permanent();
    Ok(Some(with_cause(cluster, fault, login, &binding, &missing)))
}

fn with_cause(
    cluster: &Cluster,
    fault: Fault,
    login: &Login,
    binding: &Binding,
    missing: &[Permission],
) -> Fault {
    let (method, lower) = (&binding.method, login.name.to_lowercase());
    let lacks_own_name = missing[0].name == login.name;
    if lacks_own_name && binding.services.contains(&lower) && lower != login.name {
        return fault
            .cause(format!(
                "Consul changes a bound name to lower case, so the token is for \"{lower}\""
            ))
            .underlining(&login.name, Some(&lower))
            .fix(Risk::Safe, format!("rename the service to \"{lower}\""))
            .edit_job(login.group.job, &login.path, Edit::set(json!({"name": lower})))
            .steps(nomad_steps::replace_all(cluster, login.group));
    }
    let (fault, change, steps) = match &binding.unmapped {
        Some(claim) if lacks_own_name => (
            fault
                .cause(format!(
                    "ClaimMappings of auth method \"{method}\" does not have {claim}, so the \
                     binding rule that uses this claim never matches"
                ))
                .seen(consul::auth_method(method), format!("ClaimMappings does not have {claim}")),
            format!("map {claim} to itself in ClaimMappings of auth method \"{method}\""),
            consul_steps::map_claim(method, claim),
        ),
        _ if lacks_own_name => (
            fault.cause(format!(
                "the binding rules of auth method \"{method}\" give the service only {binding}"
            )),
            "add a binding rule with BindType service, BindName ${value.nomad_service} and the \
             selector `\"nomad_service\" in value`"
                .to_owned(),
            vec![consul_steps::bind_services(method)],
        ),
        _ => (
            fault.cause(format!(
                "the proxy also needs {}, but auth method \"{method}\" gives it only {binding}",
                list(missing)
            )),
            format!("add a binding rule that gives the service a role with {}", list(missing)),
            consul_steps::grant_service(method, &login.name, &consul_steps::rules(missing)),
        ),
    };
    let then = if login.group.job.proposed { "" } else { ", and replace the allocations" };
    fault
        .fix(Risk::Safe, format!("{change}{then}"))
        .steps(steps)
        .steps(nomad_steps::replace_all(cluster, login.group))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::connect::testing::MeshEdits;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_service_under_the_rule_for_tasks_names_the_missing_mapping() {
        let unmapped = Fixture::recorded("identity-access-4");
        unmapped.clone().about("cart").fires(&RULE, &["ClaimMappings", "nomad_service"]);
        let findings = unmapped.later(60).findings();
        assert_eq!((findings.len(), findings[0].effects[0].rule), (1, "service-not-registered"));
    }

    /// Edited: the tasks' policy may write every service.
    #[test]
    fn a_policy_can_stand_in_for_the_service_identity() {
        let rules = json!({"Rules": "service_prefix \"\" { policy = \"write\" }"});
        Fixture::recorded("identity-access-4")
            .answer(consul::policy("policy-nomad-tasks"), rules)
            .silent(&RULE);
    }

    /// Edited: the service changes in a job file.
    #[test]
    fn capitals_and_the_linked_services_of_a_gateway_are_predicted() {
        let healthy = Fixture::recorded("identity-access-1");
        healthy.silent(&RULE);
        let draft = |key: &str, value: serde_json::Value| {
            healthy.clone().service("shop", |service| service[key] = value.clone()).linting("shop")
        };
        draft("Name", json!("MyShop")).fires(&RULE, &["rename the service to \"myshop\""]);
        draft("Connect", json!({"Gateway": {"Terminating": {"Services": [{"Name": "bank"}]}}}))
            .fires(&RULE, &["service \"bank\" { policy = \"write\" }"]);
        draft("Connect", json!({"SidecarService": {}})).silent(&RULE);
    }
}
