use super::{each_call, job_source, no_destination};
use crate::model::mesh::{Call, ExternalRoute, Member, Reach, Via};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "gateway-no-backend",
    title: "A gateway routes to a service that it cannot reach",
    fault: "An ingress gateway forwards requests to the sidecar of another service. A common \
        mistake is to declare the application's own service as the gateway. The gateway then \
        routes to its own name, which has no sidecar. A terminating gateway needs its linked \
        service to be in the catalog.",
    not_a_fault: "A gateway in the same group as an application with another name. The wildcard \
        `*`. A name that a service resolver, splitter or router redirects.",
    fix: "Give the application's service `sidecar_service {}`, and put the gateway in a service \
        with another name.",
    check: |cluster| {
        Ok([each_call(cluster, check)?, for_each::whole_cluster(cluster, check_outside_nomad)?]
            .concat())
    },
};

fn check(cluster: &Cluster, call: &Call) -> Seen<Option<Fault>> {
    let (gateway, job) = (&call.from, call.from.group().job);
    let (caller, evidence) = match call.via {
        Via::Upstream(_) | Via::Transparent(..) => return Ok(None),
        Via::Link => (format!("{gateway} links"), format!("the gateway links \"{}\"", call.to)),
        Via::Listener(listener, _) => {
            let evidence =
                format!("the listener on port {} has the service \"{}\"", listener.port, call.to);
            let has_sidecar =
                || Member::in_scope(cluster).any(|member| member.answers_for(&call.to));
            if call.to == gateway.name && !has_sidecar() && !has_backend(cluster, call) {
                let fault = separate(to_itself(call.into(), &call.to, listener.port), gateway);
                return Ok(Some(
                    fault.seen(job_source(gateway), evidence).in_job_file(job, &call.path),
                ));
            }
            (format!("{gateway} routes port {} to", listener.port), evidence)
        }
    };
    let reach = call.reach(cluster)?;
    let fault = no_destination::fault(cluster, call.into(), &caller, &call.to, &reach);
    Ok(fault.map(|fault| {
        no_destination::in_job_file(fault, call, &reach).seen(job_source(gateway), evidence)
    }))
}

/// Whether the cluster shows a backend for the route, although the job suggests that the gateway
/// routes to itself.
fn has_backend(cluster: &Cluster, call: &Call) -> bool {
    matches!(
        call.reach(cluster),
        Ok(Reach::Passing { .. }
            | Reach::Failing(_)
            | Reach::Redirected(_)
            | Reach::EmptySubset(_))
    )
}

fn check_outside_nomad(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let local_dc = cluster.consul()?;
    for_each::of(ExternalRoute::all(local_dc)?, |ExternalRoute { gateway, port, to, source }| {
        let subject = Subject::service(gateway).part(to);
        let fault = match Reach::of(local_dc, to)? {
            Reach::OutsideMesh(_) if to == gateway => Some(to_itself(subject, to, port)),
            reach => no_destination::fault(
                cluster,
                subject,
                &format!("ingress gateway \"{gateway}\" routes port {port} to"),
                to,
                &reach,
            ),
        };
        Ok(fault.map(|fault| {
            fault.seen(
                source,
                format!("\"{gateway}\" is an ingress gateway, with \"{to}\" on port {port}"),
            )
        }))
    })
}

fn to_itself(subject: Subject, name: &str, port: i64) -> Fault {
    Fault::error(subject, format!("ingress gateway \"{name}\" routes port {port} to itself"))
        .permanent()
        .cause(format!(
            "a gateway forwards requests to a sidecar, but \"{name}\" is the gateway's own name \
             and has no sidecar"
        ))
        .fix(
            Risk::RestartsTasks,
            format!(
                "move the gateway to a service with another name, such as \"{name}-ingress\". Then \
                 give the application's service \"{name}\" a sidecar_service"
            ),
        )
}

/// Renames the gateway. If its group runs the application too, that gets a service in the mesh.
fn separate(fault: Fault, gateway: &Member) -> Fault {
    const PORT: &str = "<PORT>";
    let (group, name) = (gateway.group(), &gateway.name);
    let renamed = Edit::set(json!({"name": format!("{name}-ingress")}));
    let fault = fault.edit_job(group.job, &gateway.service.path(), renamed);
    if group.tasks.iter().all(|task| !task.kind.is_empty()) {
        let text = format!("give the application's service \"{name}\" a sidecar_service");
        return fault.step(Step::by_hand(Risk::RestartsTasks, text));
    }
    let service = json!({"name": name, "port": PORT, "connect": {"sidecar_service": {}}});
    let add = Step::edit_job(group.job, &group.path(), Edit::add(json!({"service": service})));
    fault.step_in_job(group.job, add.blank(PORT, "the port that the application listens on"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::*;
    use super::*;
    use crate::rules::testing::Fixture;
    use crate::snapshot::Outcome;
    use crate::snapshot::endpoints::consul;

    fn routing_to(name: &str) -> Fixture {
        working_mesh()
            .gateway(json!({"Port": 889, "Services": [{"Name": name}]}))
            .linting("storefront")
    }

    #[test]
    fn a_gateway_in_the_catalog_that_routes_to_its_own_name() {
        settled("gateway-routes-to-itself-1")
            .fires(&RULE, &["\"orders\" routes port 889 to itself"]);
        settled("gateway-routes-to-itself-2").silent(&RULE);
    }

    #[test]
    fn only_its_config_entry_shows_where_such_a_gateway_routes() {
        let entries = || consul::config_entries("ingress-gateway", "");
        settled("gateway-routes-to-itself-1").outcome(entries(), Outcome::Absent).silent(&RULE);
        settled("gateway-routes-to-itself-2").deny(entries()).not_checked(&RULE);
    }

    #[test]
    fn the_file_alone_shows_a_route_to_itself() {
        routing_to("storefront-web").offline().fires(&RULE, &["to itself"]);
        routing_to("payments-api").offline().not_checked(&RULE);
    }

    #[test]
    fn a_route_needs_a_service_in_the_mesh() {
        routing_to("payment-api").fires(&RULE, &["port 889", "\"payments-api\""]);
        routing_to("payments-api").silent(&RULE);
        routing_to("*").silent(&RULE);
    }

    #[test]
    fn a_config_entry_counts_only_while_its_gateway_is_registered() {
        let routing = |gateway: &str, to: &str| {
            let listener = json!({"Port": 80, "Services": [{"Name": to}]});
            let entry = json!({"Name": gateway, "Listeners": [listener]});
            settled("gateway-routes-to-itself-2").entry("ingress-gateway", entry)
        };
        routing("edge", "consul").fires(&RULE, &["\"consul\", which is not in the mesh"]);
        routing("edge", "*").silent(&RULE);
        routing("orders", "consul").silent(&RULE);
    }

    #[test]
    fn a_terminating_gateway_needs_only_a_plain_service() {
        let linking = |name: &str| {
            let connect = json!({"Gateway": {"Terminating": {"Services": [{"Name": name}]}}});
            working_mesh()
                .service("storefront", |service| service["Connect"] = connect.clone())
                .linting("storefront")
        };
        linking("consul").silent(&RULE);
        linking("mainframe").fires(&RULE, &["links \"mainframe\""]);
    }
}
