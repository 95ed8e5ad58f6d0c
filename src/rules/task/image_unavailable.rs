use super::connection;
use super::diagnosis::{FailedTask, for_each_failed_task};
use super::steps::{CA_FILE, IMAGE};
use crate::model::task::plugin::client_setting;
use crate::parse::error::{Error, ErrorKind::*, Part};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "task-image-unavailable",
    title: "A node cannot get an image that a task needs",
    fault: "The node cannot pull the task's image, a sidecar's image, or the pause image that \
        holds a group's bridge network. The registry does not have the tag or the platform, wants \
        a login, limits the rate, or cannot be reached. Nomad does not use the node's \
        `docker login` unless the plugin's `auth` block names that file.",
    not_a_fault: "A pull that is still running, and a failed pull after which the task started. \
        A first network error is a note until the task has had time to settle.",
    fix: "Correct `image`, give Nomad a login, or let the node reach the registry.",
    check: |cluster| for_each_failed_task(cluster, check),
};

const DOCKER_HUB: &str = "docker.io";
const DAEMON_CONFIG: &str = "/etc/docker/daemon.json";

/// The image that failed, and where it is set.
struct Pull<'a> {
    image: &'a str,
    /// The setting, for a sentence.
    setting: &'static str,
    /// Whether the setting is in the client's config, and not in the job.
    is_on_client: bool,
}

impl Pull<'_> {
    fn registry(&self) -> &str {
        let first = self.image.split_once('/').map(|(first, _)| first);
        first.filter(|it| it.contains(['.', ':']) || *it == "localhost").unwrap_or(DOCKER_HUB)
    }

    /// The repository and the tag. An image with a digest has no tag.
    fn split(&self) -> (&str, Option<&str>) {
        match (self.image.split_once("@sha256"), self.image.rsplit_once(':')) {
            (Some((repository, _)), _) => (repository, None),
            (_, Some((repository, tag))) if !tag.contains('/') => (repository, Some(tag)),
            _ => (self.image, Some("latest")),
        }
    }

    fn fix(&self, failed: &FailedTask, fault: Fault, change: String, edit: Option<Step>) -> Fault {
        match self.is_on_client {
            true => fault.fix_in_client(failed, change, edit),
            false => fault.fix_in_job(failed.group, change, edit),
        }
    }

    /// `None` for a gateway, whose task is in no job file.
    fn set_image(&self, failed: &FailedTask, image: &str) -> Option<Step> {
        let (block, config) = (failed.block(), json!({"config": {"image": image}}));
        if self.is_on_client {
            return Some(failed.agent().set("plugin.docker.config.infra_image", image));
        }
        if failed.task.kind.is_empty() {
            return Some(block.set("Config", json!({"image": image})));
        }
        let name = failed.task.kind.strip_prefix("connect-proxy:")?;
        let index = failed.group.services.iter().position(|service| service.name == name)?;
        let path = format!("Services/{index}/Connect");
        Some(block.set_in_group(&path, json!({"sidecar_task": config})))
    }

    fn other_image(&self, failed: &FailedTask, meaning: &str) -> Option<Step> {
        Some(self.set_image(failed, IMAGE)?.blank(IMAGE, meaning))
    }
}

fn check(failed: &FailedTask) -> Option<Fault> {
    let error = failed.start_error().filter(|error| {
        error.is_any(&[ImagePullFailed, RegistryAuthFailed, ImageArchiveMissing])
            && !error.is(DockerUnreachable)
    })?;
    let is_pause = error.is(AllocNetworkFailed);
    // Every task of the group reports that the group's network failed.
    if is_pause && failed.task.name != failed.group.tasks[0].name {
        return None;
    }
    let (role, setting) = match () {
        _ if is_pause => ("the pause image", "infra_image in the config of plugin \"docker\""),
        _ if !failed.task.kind.is_empty() => (
            "Envoy's image",
            "image in the sidecar_task block (by default, the client's meta.connect.sidecar_image)",
        ),
        _ => ("image", "image in the task's config block"),
    };
    let written = if is_pause { Some("") } else { failed.task.config_text("image") };
    let image = error.parts(Part::Image).next().or(written)?;
    let pull = Pull { image, setting, is_on_client: is_pause };
    let what = format!("cannot get {role} \"{image}\" on {}", failed.node_name());
    let fault = failed.fault(what, if is_pause { "" } else { "Config/image" });
    only_on_node(failed, error, &pull, fault.clone())
        .or_else(|| not_in_registry(failed, error, &pull, fault.clone()))
        .or_else(|| login(failed, error, &pull, fault.clone()))
        .or_else(|| transfer(failed, error, &pull, fault))
}

/// The driver uses an image that is on the node, unless its tag is `latest`.
fn only_on_node(failed: &FailedTask, error: &Error, pull: &Pull, fault: Fault) -> Option<Fault> {
    let is_forced = failed.task.config_is_on("force_pull");
    let is_always_pulled = !pull.is_on_client && (is_forced || pull.split().1 == Some("latest"));
    if !is_always_pulled || !error.is_any(&[TagUnknown, RepositoryDenied]) {
        return None;
    }
    failed.local_node()?.image(failed.task)?;
    let (reason, change) = match is_forced {
        true => ("with force_pull", "remove force_pull"),
        false => ("whose tag is \"latest\"", "give the image another tag, and use that tag"),
    };
    let fault = fault
        .cause(format!("the image is only on the node, and Nomad always pulls an image {reason}"))
        .seen("Docker", format!("{} has {}", failed.node_name(), pull.image));
    let tagged = format!("{}:local", pull.split().0);
    let tag = Step::run(Risk::Safe, ["docker", "tag", pull.image, &tagged]);
    let steps = match is_forced {
        true => vec![failed.block().remove("Config/force_pull")],
        false => vec![tag.on(failed.agent().place), pull.set_image(failed, &tagged)?],
    };
    let change = format!("{change}, or push the image to a registry");
    Some(fault.fix_in_job(failed.group, change, steps).permanent())
}

fn not_in_registry(failed: &FailedTask, error: &Error, pull: &Pull, fault: Fault) -> Option<Fault> {
    let (registry, (repository, tag), setting) = (pull.registry(), pull.split(), pull.setting);
    let (cause, change, edit) = match () {
        _ if error.is(ImageArchiveMissing) => (
            format!("local/{} does not exist", failed.task.config_text("load")?),
            "download the archive with an artifact block that has archive = false".into(),
            None,
        ),
        _ if error.is(ImageNameInvalid) => (
            "the name is not a valid image reference. A repository is in lower case, and a \
             variable that is not set leaves the tag empty"
                .into(),
            format!("correct {setting}"),
            pull.other_image(failed, "the image's correct name"),
        ),
        _ if error.is(NoImageForPlatform) => {
            let cpu = failed.node().and_then(|node| node.attribute("cpu.arch"));
            let cpu = cpu.unwrap_or("the node's CPU");
            (
                format!("the registry has no build of this image for {cpu}"),
                format!("push a build for {cpu}, or add a constraint on ${{attr.cpu.arch}}"),
                pull.other_image(failed, &format!("an image that has a build for {cpu}")),
            )
        }
        _ if error.is(TagUnknown) => {
            let missing = tag.map_or("this digest".into(), |tag| format!("the tag \"{tag}\""));
            (
                format!("{registry} does not have {missing} of {repository}"),
                format!("push {missing}, or correct {setting}"),
                pull.set_image(failed, &format!("{repository}:<TAG>"))
                    .map(|edit| edit.blank("<TAG>", "a tag that the registry has")),
            )
        }
        _ => return None,
    };
    let fault = pull
        .fix(failed, fault.cause(cause), change, edit)
        .with(tag, |it, tag| it.underlining(tag, None));
    Some(fault.permanent())
}

fn login(failed: &FailedTask, error: &Error, pull: &Pull, fault: Fault) -> Option<Fault> {
    const LOGINS: &str = "/root/.docker/config.json";
    let of_plugin = format!("config = \"{LOGINS}\" in the auth block of plugin \"docker\"");
    let (registry, node) = (pull.registry(), failed.node_name());
    if error.is(RegistryAuthFailed) {
        let cause = format!(
            "the auth block of plugin \"docker\" on {node} names a file or a \
            credential helper that fails"
        );
        let fix = "repair the file in auth.config, or install the helper in the agent's PATH. For \
            a public image, set auth_soft_fail = true in the task";
        return Some(fault.cause(cause).fix_on_node(failed, fix, []).permanent());
    }
    let refusal = match () {
        _ if error.is(PullRateLimited) => "limits how often this client may pull".to_owned(),
        _ if error.is(RepositoryDenied) => {
            format!("has no repository {} that this client may read", pull.split().0)
        }
        _ if error.is(LoginRequired) => "requires a valid login".to_owned(),
        _ => return None,
    };
    // `None` if the node's agent is out of reach.
    let plugin_has_auth = || {
        let is_set = |key| client_setting(failed.cluster, failed.node()?, key).ok();
        let keys = ["plugin.docker.config.auth.config", "plugin.docker.config.auth.helper"];
        Some(is_set(keys[0])?.or(is_set(keys[1])?).is_some_and(|value| value != ""))
    };
    let name = if error.is(RepositoryDenied) { "correct the image's name. Or " } else { "" };
    let cause = |login: &str| format!("{registry} {refusal}. {login}");
    let auth = json!({"auth": {"username": "<USERNAME>", "password": "<PASSWORD>"}});
    let set_auth = failed.task.kind.is_empty().then(|| {
        (failed.block().set("Config", auth))
            .blank("<USERNAME>", format!("a user of {registry} who may pull the image"))
            .blank("<PASSWORD>", "that user's password or token")
    });
    let fault =
        if !pull.is_on_client && failed.task.config_is_on("auth") {
            fault.cause(cause("Nomad sent the login of the task's auth block")).fix_in_job(
                failed.group,
                format!("{name}put a login that may pull the image in the task's auth block"),
                set_auth,
            )
        } else if plugin_has_auth() == Some(true) {
            let fix = format!(
                "{name}add a valid login for {registry} to the file or the helper that \
            the plugin's auth block names on {node}"
            );
            fault.cause(cause("Nomad looked for a login in the plugin's auth block")).fix_on_node(
                failed,
                fix,
                [],
            )
        } else if pull.is_on_client {
            let cause =
                cause("Nomad takes a login for the pause image only from the plugin's config");
            let steps = [
                Step::run(Risk::Safe, ["docker", "login", registry]).to("log in as root"),
                failed.agent().set("plugin.docker.config.auth.config", LOGINS),
            ];
            fault.cause(cause).fix_in_client(failed, format!("{name}set {of_plugin}"), steps)
        } else {
            let unset = match plugin_has_auth() {
                Some(_) => "Neither the task nor the plugin has an auth block",
                None => "The task has no auth block",
            };
            fault.cause(cause(unset)).fix_in_job(failed.group, format!(
            "{name}add an auth block with username and password to the task's config block. To \
             use the node's `docker login` instead, set {of_plugin} and restart the client"
        ), set_auth)
        };
    Some(if error.is(PullRateLimited) { fault } else { fault.permanent() })
}

fn transfer(failed: &FailedTask, error: &Error, pull: &Pull, fault: Fault) -> Option<Fault> {
    let (registry, node) = (pull.registry(), failed.node_name());
    let names_server = error.parts(Part::Host).next().is_some();
    Some(match () {
        _ if error.is(NoSpace) => fault
            .cause(format!("the disk with Docker's data on {node} is full"))
            .step(Step::look(["docker", "system", "df"]).on(failed.agent().place))
            .fix_on_node(failed, format!("free space on {node}"), [])
            .caused_by([State::DiskFull(failed.alloc.node_id.clone())]),
        _ if error.is(HttpsToPlain) => {
            let add = format!("add \"{registry}\" to insecure-registries in {DAEMON_CONFIG}");
            let reload = Step::run(Risk::Safe, ["systemctl", "reload", "docker"]);
            let steps = [Step::by_hand(Risk::Safe, &add), reload];
            fault
                .cause(format!("{registry} has no TLS, and Docker on {node} requires TLS"))
                .fix_on_node(failed, format!("{add} on {node}, and reload Docker"), steps)
                .permanent()
        }
        _ if error.is(Timeout) && !names_server && !pull.is_on_client => fault
            .cause("the pull takes longer than image_pull_timeout, which is 5 minutes by default")
            .fix_in_job(
                failed.group,
                "raise image_pull_timeout in the task's config block",
                [failed.block().set("Config", json!({"image_pull_timeout": "30m"}))],
            )
            .likely(),
        _ => {
            let ca_file = format!("/etc/docker/certs.d/{registry}/ca.crt");
            let trust = format!("save the CA as {ca_file} on {node}");
            let failure = connection::failure(error, node, registry, &trust)?;
            let mirror = format!(". Or set {} to a copy that {node} can pull", pull.setting);
            let is_nomads_choice = pull.is_on_client || !failed.task.kind.is_empty();
            let needs_copy = is_nomads_choice || error.is_any(&[NoSuchHost, LookupFailed]);
            let fix = failure.fix + if needs_copy { &mirror } else { "" };
            let fault = fault.cause(failure.cause);
            let fault = if error.is(UnknownAuthority) {
                let install = Step::run(Risk::Safe, ["install", "-Dm644", CA_FILE, &ca_file]);
                let install = install.blank(CA_FILE, "the certificate of the registry's CA");
                fault.fix_on_node(failed, fix, [install])
            } else if needs_copy {
                let meaning = format!("the image's name in a registry that {node} can reach");
                pull.fix(failed, fault, fix, pull.other_image(failed, &meaning))
            } else {
                fault.fix_on_node(failed, fix, [])
            };
            fault.or_firewall_of_node(failed.cluster, &failed.alloc.node_id, error.unreachable())
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::task::testing::{recorded, with_event};

    #[test]
    fn each_refusal_of_the_registry_names_its_setting() {
        let job = |name| recorded("task-images", name);
        job("wrong-tag").fires(&RULE, &["does not have the tag \"v2\""]);
        job("unknown-registry").fires(&RULE, &["node-1 cannot resolve images.test"]);
        job("no-login").fires(&RULE, &["Neither the task nor the plugin has an auth block"]);
        job("wrong-login").fires(&RULE, &["the login of the task's auth block"]);
        job("local-latest").fires(&RULE, &["only on the node"]);
        job("bridged").fires(&RULE, &["the pause image", "infra_image"]);
        job("pulled").silent(&RULE);
    }

    /// Edited to the errors of other registries, from public bug reports.
    #[test]
    fn other_errors_of_a_pull() {
        let failing = |error: &str| {
            let message = format!("Failed to pull `shop/api:2`: {error}");
            with_event(recorded("task-images", "wrong-tag"), &message)
        };
        failing("pull access denied for shop/api").fires(&RULE, &["no repository shop/api"]);
        failing("no matching manifest for linux/arm64").fires(&RULE, &["attr.cpu.arch"]);
        failing("server gave HTTP response to HTTPS client").fires(&RULE, &["insecure-registries"]);
        failing("x509: certificate signed by unknown authority").fires(&RULE, &["certs.d"]);
        failing("context deadline exceeded").fires(&RULE, &["image_pull_timeout"]);
        assert!(!failing("toomanyrequests").fires(&RULE, &["how often"]).is_permanent);
        failing("something new").silent(&RULE);
    }

    /// Edited: the allocation was created long before its first and only failure.
    #[test]
    fn a_pull_that_timed_out_has_been_failing_since_its_allocation_began() {
        let is_problem = |error: &str| {
            let message = format!("Failed to pull `shop/api:2`: dial tcp 10.0.0.9:443: {error}");
            let now = recorded("task-images", "wrong-tag").snapshot().taken;
            let event = json!({"Type": "Driver Failure", "Time": now, "DisplayMessage": message});
            let fixture = recorded("task-images", "wrong-tag").edit_each(
                "nomad /v1/allocations?namespace=*&stale",
                |alloc| {
                    alloc["CreateTime"] = "2020-01-01T00:00:00Z".into();
                    (alloc["DesiredStatus"], alloc["ClientStatus"]) =
                        ("run".into(), "pending".into());
                    alloc["RescheduleTracker"] = json!({});
                    alloc["TaskStates"] = json!({"main": {"State": "pending", "Events": [event]}});
                },
            );
            fixture.ask(|cluster| RULE.run(cluster))[0].is_problem()
        };
        assert_eq!(["i/o timeout", "connect: connection refused"].map(is_problem), [true, false]);
    }
}
