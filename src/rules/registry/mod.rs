//! Service registration and DNS.

use super::Family;
use crate::finding::Subject;
use crate::model::registry::Offer;

rules! {
    agent_down,
    agent_shared,
    catalog_desync,
    not_registered,
    no_passing_instances,
    orphaned,
    dns_token,
    dns_not_forwarded,
}

pub const FAMILY: Family = Family {
    name: "registry",
    title: "Service registration and DNS",
    rules: RULES,
    foresee: |_| (),
};

/// A name in Nomad's own registry belongs to a namespace.
fn service_subject(offer: &Offer) -> Subject {
    let subject = Subject::service(&offer.name);
    match offer.service.is_in_consul() {
        true => subject,
        false => subject.in_namespace(&offer.service.group.job_key().namespace),
    }
}
