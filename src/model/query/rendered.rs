//! Whether a template's token sees the same instances as the operator's token. Only the rendered
//! file shows this.

use std::net::Ipv4Addr;

use super::{Call, QueryTrace, Renderer};
use crate::facts::{Seen, Unknown};
use crate::parse::template::{Function, Prints};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::Alloc;
use crate::snapshot::{Failure, FailureKind};

/// A rendered file that holds none of the instances that its query should find.
pub struct MissingFromFile<'a> {
    pub alloc: &'a Alloc,
    /// Relative to the allocation directory.
    pub path: String,
}

impl<'a> Call<'a> {
    /// An allocation whose rendered file shows what the token sees, if ACLs could hide instances.
    pub fn sample_alloc(&self, trace: &QueryTrace) -> Seen<Option<&'a Alloc>> {
        let renderer = self.renderer();
        if self.query.function == Function::NomadService
            || self.query.conditional
            || trace.result().is_empty()
            || !renderer.consul()?.agent()?.debug_config.denies_by_default()
        {
            return Ok(None);
        }
        let runs = renderer.runs().into_iter();
        let running = runs.filter(|(alloc, state)| alloc.is_live() && state.state == "running");
        Ok(running.min_by_key(|(_, state)| state.started_at).map(|(alloc, _)| alloc))
    }

    pub fn missing_from_file(&self, trace: &QueryTrace) -> Seen<Option<MissingFromFile<'a>>> {
        let Some(alloc) = self.sample_alloc(trace)? else { return Ok(None) };
        let (cluster, path) = (self.renderer().cluster, self.rendered_path()?);
        let file = cluster.get(nomad::rendered_file(&alloc.id, &path, &alloc.namespace))?;
        let is_in_file = trace.result().iter().any(|entry| match self.query.prints {
            Prints::AddressAndPort => file.addresses.contains(&entry.to_string()),
            _ => file.addresses.contains(entry.address),
        });
        if is_in_file {
            return Ok(None);
        }
        // Nomad returns an error as the file's content, so compare the size with the directory
        // listing.
        let (directory, name) = path.rsplit_once('/').unwrap_or_default();
        let listing = cluster.get(nomad::alloc_files(&alloc.id, directory, &alloc.namespace))?;
        if !listing.iter().any(|entry| entry.name == name && entry.size == file.size) {
            return Err(self.not_seen("the rendered file is gone or has just changed"));
        }
        let are_ipv4 = trace.result().iter().all(|e| e.address.parse::<Ipv4Addr>().is_ok());
        if self.query.prints == Prints::Unknown || !are_ipv4 {
            return Err(self.not_seen("the template does not print plain IPv4 addresses"));
        }
        Ok(Some(MissingFromFile { alloc, path }))
    }

    fn rendered_path(&self) -> Seen<String> {
        let Renderer { group, task, .. } = self.renderer();
        let written = self.site.dest_path.replace("${NOMAD_TASK_DIR}", "local");
        let written = written.replace("${NOMAD_SECRETS_DIR}", "secrets");
        let written = written.replace("${NOMAD_ALLOC_DIR}", "../alloc");
        let path = group.interpolate(Some(task), &written);
        let path = path.ok_or_else(|| {
            self.not_seen("the name of the rendered file differs in each allocation")
        })?;
        match path.trim_start_matches("./").trim_start_matches('/') {
            secret if secret.starts_with("secrets/") => {
                Err(self.not_seen("Nomad does not allow reading files in secrets/"))
            }
            shared if shared.starts_with("../") => Ok(shared["../".len()..].to_owned()),
            own => Ok(format!("{}/{own}", task.name)),
        }
    }

    fn not_seen(&self, reason: &str) -> Unknown {
        let failure = Failure::new(FailureKind::Other, reason)
            .remedy("look at the rendered file with `nomad alloc exec`");
        self.renderer().cluster.mark_not_checked("what a template's Consul token sees", failure)
    }
}
