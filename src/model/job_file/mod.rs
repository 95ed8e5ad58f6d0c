//! A job file as the servers would store it.

mod constraints;
mod defaults;
mod projection;
mod refusals;
mod sidecars;

pub use constraints::{BRIDGE_PLUGINS, MIN_CNI_VERSION};
pub use refusals::is_unknown_variable;

use crate::facts::{Cluster, Submission, UnknownValue};
use crate::parse::job::{
    JobFile, KNOWN_RELEASES, Problem, ProblemKind, Release, dotted, suggest_rendering,
};
use crate::parse::version::Version;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::Job;
use crate::snapshot::{Failure, FailureKind};

/// Where jobs are sent.
#[derive(Clone, Debug)]
pub struct Destination {
    /// The servers' defaults, constraints and validation depend on the version.
    pub release: Release,
    /// False if `release` is only the newest release that nclu knows.
    pub is_release_known: bool,
    /// Whether the servers are known not to be Nomad Enterprise.
    pub is_community: bool,
    pub region: Option<String>,
    /// The namespace for a job that does not set one.
    pub namespace: String,
}

/// Without a cluster, a job is checked as the newest Nomad that nclu knows would check it.
impl Default for Destination {
    fn default() -> Self {
        Self {
            release: *KNOWN_RELEASES.end(),
            is_release_known: false,
            is_community: false,
            region: None,
            namespace: "default".into(),
        }
    }
}

impl Submission {
    pub fn new(file: &str, mut read: JobFile, to: &Destination) -> Self {
        let release = to.release;
        read.check_keys_for(release);
        let JobFile { job: mut tree, mut problems, secrets, inputs, .. } = read;
        let is_fatal =
            |p: &Problem| matches!(p.kind, ProblemKind::Invalid | ProblemKind::Unsupported);
        let is_whole = !problems.iter().any(is_fatal);
        let (mut job, mut unknown_values) = (None, Vec::new());
        if let Some(tree) = &mut tree {
            defaults::fill(tree, to);
            sidecars::inject(tree, release);
            if is_whole {
                problems.extend(refusals::find(tree, to));
            }
            problems.iter_mut().for_each(suggest_rendering);
            constraints::inject(tree, release);
            (job, unknown_values) = projection::project(tree, &to.namespace);
            if job.is_none() && !problems.iter().any(is_fatal) {
                problems.push(*Problem::invalid(&tree.span, "a value in this job is out of range"));
            }
        }
        let region = tree.as_ref().and_then(|tree| tree.get("Region")).filter(|r| r.is_known());
        if let Some((region, here)) = region.zip(to.region.as_deref())
            && region.as_text() != Some(here)
        {
            let message = format!("it is for another region than this one, \"{here}\"");
            let problem = Problem::new(ProblemKind::Unsupported, &region.span, message);
            problems.push(*problem.help("set NOMAD_REGION to the job's region, or use --offline"));
            unknown_values.push(UnknownValue {
                path: "Region".into(),
                span: region.span.clone(),
                is_left_out: true,
            });
        }
        let is_whole = is_whole && job.is_some();
        let job = job.unwrap_or_else(|| Job { id: file.to_owned(), ..Job::default() });
        let job = Job { proposed: true, ..job };
        let file = file.to_owned();
        Self { file, job, tree, problems, unknown_values, secrets, inputs, is_whole }
    }
}

impl Destination {
    pub fn of(cluster: &Cluster) -> Self {
        let version = cluster.server_version().ok().and_then(Version::parse);
        let region = cluster.region().ok().filter(|name| !name.is_empty());
        let servers = cluster.get(nomad::members()).into_iter().flat_map(|pool| &pool.members);
        let builds: Vec<_> = servers.map(|server| &server.tags.build).collect();
        let offline = Destination::default();
        Destination {
            is_release_known: version.is_some(),
            release: version.map_or(offline.release, |version| version.first_three().into()),
            // An Enterprise build has a suffix, such as `+ent`.
            is_community: !builds.is_empty() && builds.iter().all(|build| !build.contains('+')),
            region: region.map(str::to_owned),
            ..offline
        }
    }

    /// Whether the release is newer than any that nclu knows.
    pub fn is_newer(&self) -> bool {
        self.release > *KNOWN_RELEASES.end()
    }

    /// The release for a sentence, with a remark if nclu only assumes the release.
    pub fn describe_release(&self) -> String {
        let remark = if self.is_release_known { "" } else { " (assumed)" };
        format!("Nomad {}{remark}", dotted(self.release))
    }
}

/// Lists a file's unknown values as not checked. A file that nclu cannot evaluate gets no verdict.
pub fn list_unknown_values(cluster: &Cluster, submission: &Submission) {
    for problem in submission.problems(ProblemKind::Unsupported) {
        let failure = Failure::new(FailureKind::Other, &problem.message);
        let failure = Failure { remedy: problem.help.clone(), ..failure };
        let what = format!("the job in {}", problem.span.locate());
        cluster.require(&cluster.mark_not_checked(what, failure));
    }
    // Without the cluster's region, nclu may have checked the job against the wrong cluster.
    if submission.tree.as_ref().is_some_and(|tree| tree.text("Region") != "global")
        && let Err(gap) = cluster.region()
    {
        cluster.require(&gap);
    }
    let is_supported = submission.problems(ProblemKind::Unsupported).next().is_none();
    // The operator may ignore the finding that gives the reason. The job must still not pass.
    if is_supported && !submission.is_whole {
        let failure = Failure::new(FailureKind::Other, "Nomad would reject the job file");
        cluster
            .require(&cluster.mark_not_checked(format!("the job in {}", submission.file), failure));
    }
    for unknown in submission.unknown_values.iter().filter(|_| submission.is_whole && is_supported)
    {
        let failure = Failure::new(
            FailureKind::Other,
            "this line depends on a value that nclu does not know",
        )
        .remedy("set every variable, or run `nomad job run -output FILE | nclu lint -`");
        cluster.mark_not_checked(unknown.span.locate().to_string(), failure);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse::job::{Inputs, read};

    const JOB: &str = r#"
        variable "v" {}
        job "shop" {
          datacenters = var.v
          constraint {
            attribute = meta.rack
            value     = "r${var.v}"
          }
          group "app" {
            count = var.v
            network { mode = "bridge" }
            service {
              name = "${JOB}-api"
              connect {
                sidecar_service {}
              }
            }
            task "main" {
              driver = "exec"
              env { A = var.v }
            }
          }
        }"#;

    fn submit(release: Release) -> Submission {
        let file = read("j", JOB, &Inputs::default(), &|_| Err(String::new()));
        Submission::new("j", file, &Destination { release, ..Destination::default() })
    }

    #[test]
    fn a_sidecar_adds_a_task_a_port_and_constraints() {
        let job = submit((1, 11, 3)).job;
        let (group, proxy) = (&job.task_groups[0], &job.task_groups[0].tasks[1]);
        assert_eq!(
            (proxy.kind.as_str(), proxy.driver.as_str()),
            ("connect-proxy:shop-api", "docker")
        );
        assert_eq!((proxy.resources.cpu, proxy.resources.memory_mb), (250, 128));
        assert_eq!(proxy.constraints[1].to_string(), "${attr.consul.grpc} > 0");
        assert_eq!(group.networks[0].dynamic_ports[0].label, "connect-proxy-shop-api");
        assert_eq!(group.constraints[0].to_string(), "${attr.consul.version} semver >= 1.8.0");
        assert_eq!(group.constraints.len(), 6);
    }

    #[test]
    fn an_older_server_adds_fewer_constraints() {
        let job = submit((1, 6, 3)).job;
        let [only] = &job.task_groups[0].constraints[..] else { panic!("{job:#?}") };
        assert_eq!(only.r_target, ">= 1.7.0");
    }

    #[test]
    fn an_unknown_value_excludes_no_node_and_is_listed_if_a_rule_reads_it() {
        let Submission { job, unknown_values, .. } = submit((1, 11, 3));
        assert!(job.datacenters == ["*"] && job.constraints.is_empty());
        assert_eq!(job.task_groups[0].count, 1);
        let paths: Vec<_> = unknown_values.iter().map(|unknown| unknown.path.as_str()).collect();
        assert_eq!(paths, ["Constraints/0/RTarget", "Datacenters", "TaskGroups/app/Count"]);
    }
}
