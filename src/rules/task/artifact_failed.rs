use super::connection;
use super::diagnosis::{FailedTask, for_each_failed_task};
use super::steps::CA_FILE;
use crate::parse::error::{ErrorKind::*, Part};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "task-artifact-failed",
    title: "A node cannot download a task's artifact",
    fault: "The Nomad client downloads an artifact on the node, before the task starts. So the \
        node's resolver, CAs, `git` and SSH keys apply, and not those of the task's image. The \
        download runs without most of the agent's environment, such as `HTTPS_PROXY`.",
    not_a_fault: "A failed download after which the task started. A first network error is a note \
        until the task has had time to settle.",
    fix: "Correct the `artifact` block, or let the node reach and trust the server.",
    check: |cluster| for_each_failed_task(cluster, check),
};

fn check(failed: &FailedTask) -> Option<Fault> {
    let error = failed.start_error().filter(|error| error.is(ArtifactFailed))?;
    let (artifacts, node) = (failed.task.artifacts.as_ref()?, failed.node_name());
    let source =
        error.parts(Part::Url).next().or(artifacts.first().map(|it| it.source.as_str()))?;
    let index = artifacts.iter().position(|artifact| artifact.source == source).unwrap_or(0);
    let host = error.parts(Part::Host).next().unwrap_or("the server");
    let what = format!("cannot download its artifact {source}");
    let fault = failed.fault(what, &format!("Artifacts/{index}/GetterSource"));
    let set = |settings| failed.block().set(&format!("Artifacts/{index}"), settings);
    let in_job = |cause: &str, change: &str, edit| {
        fault.clone().cause(cause).fix_in_job(failed.group, change, [edit]).permanent()
    };
    let on_node =
        |cause: String, fix: String| fault.clone().cause(cause).fix_on_node(failed, fix, []);
    Some(match error.status() {
        Some(status @ (404 | 410)) => in_job(
            &format!("{host} does not have the file ({status})"),
            "upload the file, or correct source in the artifact block",
            set(json!({"source": "<URL>"})).blank("<URL>", "the address of the file"),
        ),
        Some(status @ (401 | 403)) => in_job(
            &format!("{host} refuses the request without a valid login ({status})"),
            "give the artifact block a login, with the header Authorization or with options",
            set(json!({"headers": {"Authorization": "<LOGIN>"}}))
                .blank("<LOGIN>", "the header's value, such as Bearer and a token"),
        ),
        Some(status @ (429 | 500..)) => {
            fault.cause(format!("{host} answers with an error ({status})")).fix(
                Risk::Safe,
                format!("repair the server at {host}, or download from another server"),
            )
        }
        _ if error.is(ChecksumMismatch) => in_job(
            "the file does not have the checksum that the artifact block expects",
            "if the file is the right one, set checksum in options to the file's checksum",
            set(json!({"options": {"checksum": "<CHECKSUM>"}}))
                .blank("<CHECKSUM>", "the published checksum, after its type such as sha256:"),
        ),
        _ if error.is(ArchiveInvalid) => in_job(
            "the file's name ends like an archive, but the file is not that kind of archive",
            "correct source, or set archive = false in options to keep the file as it is",
            set(json!({"options": {"archive": false}})),
        ),
        _ if error.is(GitLoginFailed) => in_job(
            &format!("git on {node} has no login that the server accepts"),
            "set sshkey in the artifact block's options, or put a token in source",
            set(json!({"options": {"sshkey": "<SSH_KEY>"}}))
                .blank("<SSH_KEY>", "a private key that the server accepts, in base64"),
        ),
        _ if error.is(GitMissing) => on_node(
            format!("{node} does not have git in the Nomad agent's PATH"),
            format!("install git on {node}"),
        ),
        _ if error.is(HostKeyUnknown) => on_node(
            format!("SSH on {node} does not know the server's host key"),
            format!("add the server's key to /etc/ssh/ssh_known_hosts on {node}"),
        ),
        _ if error.is(ArchiveTooLarge) => {
            let change = "raise decompression_size_limit or decompression_file_count_limit in the \
                client's artifact block";
            let cause = "the archive exceeds a limit in the artifact block of the client";
            fault.cause(format!("{cause} on {node}")).fix_in_client(failed, change, [])
        }
        _ => {
            let trust = format!(
                "add the CA to the system's trusted certificates on {node}. Nomad reads each file \
                 in /etc/ssl/certs. For git on Debian, copy the CA to \
                 /usr/local/share/ca-certificates/ and run update-ca-certificates"
            );
            let failure = connection::failure(error, node, host, &trust)?;
            let file = format!("/etc/ssl/certs/{}.pem", host.replace(['/', ' '], "-"));
            let install = Step::run(Risk::Safe, ["install", "-m", "644", CA_FILE, &file])
                .blank(CA_FILE, "the certificate of the server's CA");
            let helps = error.is(UnknownAuthority) && source.starts_with("https://");
            let fault = fault.cause(failure.cause);
            let fault = fault.fix_on_node(failed, failure.fix, helps.then_some(install));
            if error.is(BadCertificate) { fault.permanent() } else { fault }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::task::testing::{recorded, with_event};

    #[test]
    fn the_servers_answer_decides_between_the_job_and_the_node() {
        let job = |name| recorded("task-files", name);
        job("private-ca").fires(&RULE, &["node-1 does not trust the CA", "releases.test"]);
        job("file-gone").fires(&RULE, &["does not have the file (404)"]);
        job("wrong-checksum").fires(&RULE, &["checksum"]);
        job("downloaded").silent(&RULE);
    }

    /// Edited to go-getter's errors.
    #[test]
    fn git_needs_the_program_and_a_known_host() {
        let failing = |error: &str| {
            let message = format!("failed to download artifact \"git@git.test:a/b.git\": {error}");
            with_event(recorded("task-files", "file-gone"), &message)
        };
        failing("git must be available and on the PATH").fires(&RULE, &["install git on node-1"]);
        failing("Host key verification failed.").fires(&RULE, &["ssh_known_hosts"]);
        failing("getter subprocess failed: exit status 1").silent(&RULE);
    }
}
