//! Runs the binary without the developer's environment.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde_json::Value;

use crate::server::{Listener, Server};

pub const FORMATS: [&str; 7] =
    ["text", "json", "sarif", "junit", "github", "markdown", "prometheus"];

/// Not a speed test: only a run that hangs comes near this limit.
const HANG_TIMEOUT: Duration = Duration::from_secs(55);

pub struct Nclu(Command);

pub struct RunOutput {
    /// `None` if a signal ended the run.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn nclu(arguments: &[&str]) -> Nclu {
    nclu_after("true", arguments)
}

/// Runs nclu after a shell command, such as `ulimit`.
pub fn nclu_after(shell: &str, arguments: &[&str]) -> Nclu {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!(r#"{shell}; exec "$@""#), "sh", env!("CARGO_BIN_EXE_nclu")]);
    command.args(arguments).env_clear().stdin(Stdio::null());
    Nclu(command)
}

impl Nclu {
    pub fn against(mut self, server: &Server) -> Self {
        // An empty directory replaces the files of any agent that runs on the test machine.
        let no_files = Path::new(env!("CARGO_TARGET_TMPDIR")).join("no-config");
        fs::create_dir_all(&no_files).unwrap();
        self.0.arg("--nomad-config").arg(&no_files).arg("--consul-config").arg(&no_files);
        self.env("NOMAD_ADDR", &server.url(Listener::Nomad))
            .env("CONSUL_HTTP_ADDR", &server.url(Listener::Consul))
            .env("HTTP_PROXY", &server.url(Listener::Proxy))
            .env("HTTPS_PROXY", &server.url(Listener::Proxy))
    }

    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.0.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.0.env(name, value);
        self
    }

    /// Fails the test if nclu hangs or panics.
    pub fn run(mut self) -> RunOutput {
        let folder = tempfile::tempdir().unwrap();
        let files = ["stdout", "stderr"].map(|name| folder.path().join(name));
        let [stdout, stderr] = files.each_ref().map(|path| File::create(path).unwrap());
        let mut child = self.0.stdout(stdout).stderr(stderr).spawn().unwrap();
        let began = Instant::now();
        while child.try_wait().unwrap().is_none() && began.elapsed() < HANG_TIMEOUT {
            thread::sleep(Duration::from_millis(10));
        }
        child.kill().unwrap();
        let code = child.wait().unwrap().code();
        let [stdout, stderr] = files.map(|path| fs::read_to_string(path).unwrap());
        assert!(began.elapsed() < HANG_TIMEOUT, "{:?} hung", self.0);
        assert!(!stderr.contains("panicked"), "{:?}: {stderr}", self.0);
        RunOutput { code, stdout, stderr }
    }
}

impl RunOutput {
    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON: {}", self.all()))
    }

    #[track_caller]
    pub fn assert_exit(&self, code: i32, words: &str) {
        let all = self.all().split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            self.code == Some(code) && all.contains(words),
            "{:?}: {:.2000}",
            self.code,
            self.all()
        );
    }
}

/// Runs mostly wait, so 12 run in parallel, or as many as `RUST_TEST_THREADS` says.
pub fn in_parallel<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    let cases = Mutex::new(cases.into_iter().collect::<Vec<_>>());
    let next = || cases.lock().unwrap().pop();
    let width = std::env::var("RUST_TEST_THREADS").map_or(12, |width| width.parse().unwrap());
    thread::scope(|threads| {
        for _ in 0..width {
            threads.spawn(|| std::iter::from_fn(next).for_each(&test));
        }
    });
}

/// Runs each command that reports in each format, and gives `check` its name and the format.
///
/// The text form is read live. The others are quicker from a snapshot, which holds the same facts.
pub fn each_report(
    job: &str,
    live: impl Fn(&[&str]) -> RunOutput + Sync,
    check: impl Fn(&str, &str, RunOutput) + Sync,
) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let snapshot = file.path().to_str().unwrap();
    assert!(live(&["snapshot", snapshot]).stderr.contains("saved"));
    let commands: [&[&str]; 12] = [
        &["doctor"],
        &["why", job],
        &["changes", job],
        &["changes", "--against", "tests/frozen/snapshot-1.json"],
        &["address", job],
        &["connect"],
        &["template"],
        &["csi"],
        &["config"],
        &["what-if", "lose", "--datacenter", "dc1"],
        &["what-if", "lose", "--each"],
        &["what-if", "stop", job],
    ];
    in_parallel(commands.into_iter().cartesian_product(FORMATS), |(command, format)| {
        let arguments = [command, &["--notes", "--full", "--format", format]].concat();
        let ran = match format {
            "text" => live(&arguments),
            _ => nclu(&arguments).args(&["--from", snapshot]).run(),
        };
        assert!(ran.code != Some(2), "{arguments:?}: {}", ran.stderr);
        check(command[0], format, ran);
    });
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}
