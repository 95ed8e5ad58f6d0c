//! The uses in a job that need code to find.

use itertools::Itertools;
use jiff::SignedDuration;
use serde::Deserialize;

use super::Use;
use super::group::{Client, Found, InGroup};
use crate::facts::{DeclaredService, Seen};
use crate::model::job_file::{BRIDGE_PLUGINS, MIN_CNI_VERSION, is_unknown_variable};
use crate::model::placement::{Test, resolve};
use crate::model::task::plugin::NAMESPACE_MODES;
use crate::parse::version::{Dialect, at_least, satisfies};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::{Constraint, Task};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobUse {
    ArchiveArtifact,
    ArtifactWithLogin,
    CniVersionUnknown,
    ConsulTooOld,
    CsiStageInMount,
    DefaultPauseImage,
    DistinctFromNamesake,
    DistinctHostsFalse,
    DockerNamespaceMode,
    EnvoyVersionUnknown,
    ExecuteTemplate,
    Hcl1,
    IdentityFromTemplate,
    KillTimeoutOverDeadline,
    KillTimeoutOverLimit,
    MaxClientDisconnect,
    NativeWithoutPort,
    NegativeCores,
    NomadCheckSkipsTls,
    NumberComparedAsText,
    PauseContainer,
    PreventRescheduleOnLost,
    ProxyWithoutIdentity,
    QemuWithKvm,
    RawExecOverMemory,
    RawExecWithinMemory,
    ReplacedWhileDisconnected,
    ReservesCores,
    ServiceOfOtherTask,
    StopAfterClientDisconnect,
    SysbatchReschedule,
    TaskNamedAlloc,
    TemplateOnWindows,
    TemplateWithClientToken,
    TemplateWithoutToken,
    UnknownConstraintVariable,
    VaultInExec,
    VaultWithoutIdentity,
    WildcardDatacenter,
    WildcardWithHosts,
    WindowsContainerAdmin,
    WindowsDefaultIsolation,
}

impl<'a> InGroup<'a> {
    pub fn job_use(self, used: JobUse) -> Found<'a> {
        use JobUse::*;
        let spec = self.group.spec;
        match used {
            ArchiveArtifact => self.artifacts(is_archive),
            ArtifactWithLogin => self.artifacts(may_need_login),
            CniVersionUnknown => self.cni_version_unknown(),
            ConsulTooOld => self.consul_too_old(),
            CsiStageInMount => Ok(self.csi_stage_in_mount()),
            DefaultPauseImage => self.unless_configured(self.pause_container(), |config| {
                config.get("plugin.docker.config.infra_image").is_none()
            }),
            DistinctFromNamesake => self.distinct_from_namesake(),
            DistinctHostsFalse => Ok(self.distinct_hosts(false)),
            DockerNamespaceMode => self.docker_namespace_mode(),
            EnvoyVersionUnknown => self.envoy_version_unknown(),
            ExecuteTemplate => self.execute_template(),
            Hcl1 => self.hcl1(),
            IdentityFromTemplate => self.identity_from_template(),
            KillTimeoutOverDeadline => Ok(self.kill_timeout_over_deadline()),
            KillTimeoutOverLimit => self.kill_timeout_over_limit(),
            MaxClientDisconnect => self.disconnect_key(
                "MaxClientDisconnect",
                "max_client_disconnect",
                spec.max_client_disconnect,
            ),
            NativeWithoutPort => Ok(self.services_with("is native and has no port", |service| {
                service.connect.as_ref().is_some_and(|it| it.native)
                    && service.port_label.is_empty()
            })),
            NegativeCores => Ok(self.cores(|cores| cores < 0)),
            NomadCheckSkipsTls => {
                Ok(self.services_with("has a check with tls_skip_verify", |it| {
                    let mut checks = it.checks.iter().filter(|_| !it.is_in_consul());
                    checks.any(|check| self.recorded(check.tls_skip_verify).unwrap_or(false))
                }))
            }
            NumberComparedAsText => self.number_compared_as_text(),
            PauseContainer => self.anywhere(self.pause_container()),
            PreventRescheduleOnLost => {
                let found =
                    || self.at(None, "PreventRescheduleOnLost", "sets prevent_reschedule_on_lost");
                Ok(Vec::from_iter(self.recorded(spec.prevent_reschedule_on_lost)?.then(found)))
            }
            ProxyWithoutIdentity => self.proxy_without_identity(),
            QemuWithKvm => self.anywhere(self.tasks_with("Config/accelerator", |task| {
                let is_kvm =
                    task.driver == "qemu" && task.config_text("accelerator") == Some("kvm");
                is_kvm.then(|| "has accelerator = \"kvm\"".into())
            })),
            RawExecOverMemory => self.raw_exec_memory(true),
            RawExecWithinMemory => self.raw_exec_memory(false),
            ReplacedWhileDisconnected => {
                let block = spec
                    .disconnect
                    .iter()
                    .filter(|it| it.lost_after > 0 && it.replace != Some(false));
                Ok(block
                    .map(|_| self.at(None, "Disconnect", "sets disconnect.lost_after"))
                    .collect())
            }
            ReservesCores => self.anywhere(self.cores(|cores| cores > 0)),
            ServiceOfOtherTask => Ok(self.services_with("names another task", |service| {
                service.task.is_some_and(|task| !["", &task.name].contains(&&*service.task_name))
            })),
            StopAfterClientDisconnect => self.disconnect_key(
                "StopAfterClientDisconnect",
                "stop_after_client_disconnect",
                spec.stop_after_client_disconnect,
            ),
            SysbatchReschedule => Ok(Vec::from_iter(self.sysbatch_reschedule())),
            TaskNamedAlloc => Ok(self
                .tasks_with("Name", |task| (task.name == "alloc").then(|| "has this name".into()))),
            TemplateOnWindows => self.on_windows(self.tasks_with("Templates/0", |task| {
                (!task.templates.is_empty()).then(|| "has a template".into())
            })),
            TemplateWithClientToken => self.template_with_client_token(),
            TemplateWithoutToken => self.template_without_token(),
            UnknownConstraintVariable => {
                let found = self.constraints(|it| {
                    it.operand != "distinct_hosts" && is_unknown_variable(&it.l_target)
                });
                Ok(found.into_iter().map(|(it, used)| used.named(&it.l_target)).collect())
            }
            VaultInExec => self.anywhere(self.vault_in_exec()),
            VaultWithoutIdentity => self.vault_without_identity(),
            WildcardDatacenter => {
                let names = self
                    .group
                    .job
                    .datacenters
                    .iter()
                    .filter(|it| it.contains('*') && self.is_first());
                Ok(names
                    .map(|it| self.at(None, "/Datacenters", format!("has the datacenter {it}")))
                    .collect())
            }
            WildcardWithHosts => Ok(self.services_with("has hosts for \"*\"", has_wildcard_hosts)),
            WindowsContainerAdmin => self.windows_container_admin(),
            WindowsDefaultIsolation => self.on_windows(self.tasks_with("Config", |task| {
                let is_default = task.driver == "docker" && task.config_text("isolation").is_none();
                is_default.then(|| "does not set isolation".into())
            })),
        }
    }

    pub fn services_with(
        self,
        predicate: &str,
        test: impl Fn(DeclaredService<'a>) -> bool,
    ) -> Vec<Use<'a>> {
        let found = self.group.all_services().filter(|service| test(*service)).map(|service| {
            let seen = format!("has the service \"{}\", which {predicate}", service.name);
            self.at(service.task, &format!("/{}", service.path()), seen)
        });
        found.collect()
    }

    fn cores(self, test: fn(i64) -> bool) -> Vec<Use<'a>> {
        self.tasks_with("Resources/Cores", |task| {
            test(task.resources.cores).then(|| format!("has cores = {}", task.resources.cores))
        })
    }

    fn disconnect_key(self, field: &str, key: &str, nanoseconds: Option<i64>) -> Found<'a> {
        let time = Some(self.recorded(nanoseconds)?).filter(|time| *time > 0).map(go_duration);
        let found =
            time.map(|time| self.at(None, field, format!("has {key} = \"{time}\"")).named(time));
        Ok(Vec::from_iter(found))
    }

    fn kill_timeouts_over(self, limit: i64) -> Vec<Use<'a>> {
        self.tasks_with("KillTimeout", |task| {
            let time = self.recorded(task.kill_timeout).ok().filter(|time| *time > limit)?;
            Some(format!(
                "has kill_timeout = \"{}\", which is over {}",
                go_duration(time),
                go_duration(limit)
            ))
        })
    }

    fn kill_timeout_over_deadline(self) -> Vec<Use<'a>> {
        let update = self.group.update.as_ref().filter(|_| self.group.job.r#type == "service");
        let deadline = update.and_then(|update| update.progress_deadline).filter(|time| *time > 0);
        deadline.map(|deadline| self.kill_timeouts_over(deadline)).unwrap_or_default()
    }

    fn kill_timeout_over_limit(self) -> Found<'a> {
        const DEFAULT: SignedDuration = SignedDuration::from_secs(30);
        let longest = self.tasks().filter_map(|task| task.kill_timeout).max().unwrap_or_default();
        let found = self.kill_timeouts_over(DEFAULT.as_secs() * 1_000_000_000);
        self.unless_configured(found, |config| {
            let limit = config.text("client.max_kill_timeout").and_then(|it| it.parse().ok());
            limit.unwrap_or(DEFAULT) < SignedDuration::from_nanos(longest)
        })
    }

    fn csi_stage_in_mount(self) -> Vec<Use<'a>> {
        self.tasks_with("CSIPluginConfig/MountDir", |task| {
            let plugin = task.csi_plugin.as_ref()?;
            let mount =
                self.recorded(plugin.mount_dir.as_ref()).ok().filter(|it| !it.is_empty())?;
            let stage =
                plugin.stage_publish_base_dir.as_ref().filter(|it| it.starts_with(mount))?;
            Some(format!("has mount_dir = \"{mount}\" and stage_publish_base_dir = \"{stage}\""))
        })
    }

    /// The servers give every sysbatch group a policy without attempts, so only the submitted file
    /// shows such a block.
    fn sysbatch_reschedule(self) -> Option<Use<'a>> {
        let policy = self.group.reschedule_policy.as_ref();
        let policy = policy.filter(|_| self.group.job.r#type == "sysbatch")?;
        let is_set = policy.attempts != 0 || policy.unlimited || policy.delay > Some(0);
        let stored = self.at(None, "ReschedulePolicy", "is a sysbatch job with a reschedule block");
        match self.written_here("reschedule").flatten() {
            Some(written) => Some(Use {
                place: stored.place,
                is_only_in_file: !is_set,
                ..self.in_source(written)
            }),
            None => is_set.then_some(stored),
        }
    }

    fn hcl1(self) -> Found<'a> {
        let source = if self.is_first() { self.source()? } else { None };
        let source = source.filter(|source| source.format == "hcl1");
        Ok(Vec::from_iter(source.map(|_| self.about_source("was submitted with -hcl1"))))
    }

    fn distinct_hosts(self, is_on: bool) -> Vec<Use<'a>> {
        let is_off = |it: &Constraint| ["false", "f", "0"].contains(&&*it.r_target.to_lowercase());
        let found = self.constraints(|it| it.operand == "distinct_hosts" && is_off(it) != is_on);
        found.into_iter().map(|(_, used)| used).collect()
    }

    fn distinct_from_namesake(self) -> Found<'a> {
        let (job, mut found) = (self.group.job, self.distinct_hosts(true));
        let stubs = if found.is_empty() { &[] } else { self.cluster().job_stubs()? };
        let has_namesake =
            stubs.iter().any(|it| it.id == job.id && it.namespace != job.namespace && !it.stop);
        found.retain(|_| has_namesake);
        Ok(found)
    }

    fn number_compared_as_text(self) -> Found<'a> {
        let mut all = Vec::new();
        for (constraint, used) in self.constraints(|it| it.operand.starts_with(['<', '>'])) {
            all.extend(self.on_nodes(vec![used], |client| {
                let node = client.node()?;
                let [left, right] =
                    [&constraint.l_target, &constraint.r_target].map(|it| resolve(it, node));
                let verdicts = [false, true]
                    .map(|numeric| Test::new(constraint, numeric).verdict(left, right));
                Ok(verdicts == [Some(true), Some(false)])
            })?);
        }
        Ok(all)
    }

    fn cni_version_unknown(self) -> Found<'a> {
        let found = (self.group.network_mode() == "bridge")
            .then(|| self.at(None, "Networks/0", "has a bridge network"));
        self.on_nodes(Vec::from_iter(found), |client| {
            let node = client.node()?;
            let is_accepted = |plugin| {
                let version = node.attribute(&format!("plugins.cni.version.{plugin}"));
                version.is_some_and(|it| satisfies(it, MIN_CNI_VERSION, Dialect::Semver))
            };
            // An older client does not look for the plugins' versions.
            Ok(client.agent.release >= [1, 5, 0] && !BRIDGE_PLUGINS.into_iter().all(is_accepted))
        })
    }

    fn on_consul_before(self, found: Vec<Use<'a>>, first: [u64; 3]) -> Found<'a> {
        self.on_nodes(found, |client| {
            Ok(client.attribute("consul.version")?.is_some_and(|it| !at_least(it, first)))
        })
    }

    fn consul_too_old(self) -> Found<'a> {
        self.on_consul_before(self.services_with("is in Consul", |it| it.is_in_consul()), [1, 8, 0])
    }

    fn envoy_version_unknown(self) -> Found<'a> {
        let found = self.tasks_with("Config", |task| {
            let image = task.config_text("image").filter(|_| task.kind.starts_with("connect-"))?;
            let is_default =
                image.contains("meta.connect.") || image.contains("NOMAD_envoy_version");
            is_default.then(|| "leaves the version of Envoy to Consul".into())
        });
        self.on_consul_before(found, [1, 8, 5])
    }

    fn artifacts(self, test: fn(&str) -> bool) -> Found<'a> {
        self.anywhere(self.tasks_with("Artifacts/0", |task| {
            let artifact = task.artifacts.iter().flatten().find(|it| test(&it.source))?;
            Some(format!("downloads {}", artifact.source))
        }))
    }

    fn pause_container(self) -> Vec<Use<'a>> {
        let has_docker = self.tasks().any(|task| task.driver == "docker");
        let found = || self.at(None, "Networks/0", "has a Docker task in the group's own network");
        Vec::from_iter((has_docker && self.group.has_own_network()).then(found))
    }

    fn docker_namespace_mode(self) -> Found<'a> {
        let tasks = self.tasks().filter(|task| task.driver == "docker");
        let found = tasks.cartesian_product(NAMESPACE_MODES).filter_map(|(task, key)| {
            let seen = format!("has {key} = \"{}\"", task.config_text(key)?);
            Some(self.at(Some(task), &format!("Config/{key}"), seen).named(key))
        });
        self.on_nodes(found.collect(), |client| {
            Ok(client.attribute("driver.docker.privileged.enabled")? != Some("true"))
        })
    }

    fn execute_template(self) -> Found<'a> {
        self.unless_configured(self.calls(|name| name == "executeTemplate")?, |config| {
            // An agent reports the older default as if a file had set it.
            let default = serde_json::json!(["plugin", "writeToFile"]);
            let lists = ["function_denylist", "function_blacklist"];
            let mut lists =
                lists.iter().filter_map(|key| config.get(&format!("client.template.{key}")));
            lists.all(|list| list.at.file.is_empty() && list.value == default)
        })
    }

    fn vault_in_exec(self) -> Vec<Use<'a>> {
        self.tasks_with("Config", |task| {
            let program = task.config_text("command").filter(|_| task.driver == "exec")?;
            let can_lock =
                |name: &&str| name.to_lowercase().ends_with("ipc_lock") || *name == "all";
            let is_vault = program.rsplit('/').next() == Some("vault");
            (is_vault && !task.config_list("cap_add").iter().any(can_lock))
                .then(|| format!("runs {program} without ipc_lock in cap_add"))
        })
    }

    fn on_windows(self, found: Vec<Use<'a>>) -> Found<'a> {
        self.on_nodes(found, |client| runs(client, "windows"))
    }

    /// Without a user, the image decides, and most images choose the administrator.
    fn windows_container_admin(self) -> Found<'a> {
        self.on_windows(self.tasks_with("Config", |task| {
            let is_admin = task
                .user
                .as_ref()
                .is_none_or(|it| it.is_empty() || it.starts_with("ContainerAdmin"));
            let is_checked = task.config_text("isolation") == Some("process")
                && !task.config_is_on("privileged");
            (is_admin && is_checked).then(|| "has process isolation, and no other user".into())
        }))
    }

    fn raw_exec_memory(self, is_over: bool) -> Found<'a> {
        let found = self.tasks_with("Resources/MemoryMB", |task| {
            let limit = (task.driver == "raw_exec").then(|| self.memory_limit(task))??;
            match self.memory_use(task).filter(|used| *used > limit) {
                Some(used) => {
                    is_over.then(|| format!("uses {used} MB, and its limit is {limit} MB"))
                }
                None => (!is_over).then(|| format!("has the driver raw_exec and {limit} MB")),
            }
        });
        self.on_nodes(found, |client| runs(client, "linux"))
    }

    /// In MB. `None` for no limit.
    fn memory_limit(self, task: &Task) -> Option<i64> {
        let (memory, max) = (task.resources.memory_mb, task.resources.memory_max_mb);
        let scheduler = (max != 0).then(|| self.cluster().get(nomad::scheduler()).ok());
        let is_off = scheduler
            .flatten()
            .is_some_and(|it| !it.scheduler_config.memory_oversubscription_enabled);
        if is_off { Some(memory) } else { (max >= 0).then_some(memory.max(max)) }
    }

    /// In MB, in one allocation on a node that does not enforce the limit yet.
    fn memory_use(self, task: &Task) -> Option<i64> {
        let (cluster, upgrade) = (self.cluster(), self.upgrade);
        let alloc = cluster.allocs_of(self.group).ok()?.into_iter().find(|alloc| {
            let agent = upgrade.agent_of_node(&alloc.node_id);
            alloc.is_running() && agent.is_some_and(|agent| upgrade.brings(self.change, agent))
        })?;
        let usage = cluster
            .without_gaps(|| cluster.get(nomad::alloc_usage(&alloc.id, &alloc.namespace)))?;
        usage.tasks.get(&task.name)?.largest_process()
    }
}

fn runs(client: &Client, kernel: &str) -> Seen<bool> {
    Ok(client.attribute("kernel.name")? == Some(kernel))
}

fn go_duration(nanoseconds: i64) -> String {
    format!("{:#}", SignedDuration::from_nanos(nanoseconds)).replace(' ', "")
}

fn has_wildcard_hosts(service: DeclaredService) -> bool {
    let gateways = service.spec.connect.iter().flat_map(|connect| &connect.gateway);
    let listeners = gateways.flat_map(|gateway| &gateway.ingress).flat_map(|it| &it.listeners);
    listeners.flat_map(|it| &it.services).any(|it| it.name == "*" && !it.hosts.is_empty())
}

fn is_archive(source: &str) -> bool {
    [".tar", ".tgz", ".tbz2", ".txz", ".tzst", ".zip"].iter().any(|ending| source.contains(ending))
}

/// The tools behind these sources take a login from the environment or the home directory.
fn may_need_login(source: &str) -> bool {
    ["git::", "git@", "ssh://", "hg::", "s3::", "s3://", "gcs::", ".amazonaws.com", "…@"]
        .iter()
        .any(|mark| source.contains(mark))
}
