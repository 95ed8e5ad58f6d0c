//! Running the binary with nothing of the developer's environment.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde_json::Value;

use crate::server::{Door, Server};

pub const FORMATS: [&str; 7] =
    ["text", "json", "sarif", "junit", "github", "markdown", "prometheus"];

/// No measure of speed: only a run that hangs comes near it.
const HUNG: Duration = Duration::from_secs(55);

pub struct Nclu(Command);

pub struct Ran {
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn nclu(arguments: &[&str]) -> Nclu {
    nclu_after("true", arguments)
}

/// After a line of shell, such as one that sets a limit.
pub fn nclu_after(shell: &str, arguments: &[&str]) -> Nclu {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!(r#"{shell}; exec "$@""#), "sh", env!("CARGO_BIN_EXE_nclu")]);
    command.args(arguments).env_clear().stdin(Stdio::null());
    Nclu(command)
}

impl Nclu {
    pub fn against(mut self, server: &Server) -> Self {
        // In place of the files of any agent that runs on this machine.
        let no_files = Path::new(env!("CARGO_TARGET_TMPDIR")).join("no-config");
        fs::create_dir_all(&no_files).unwrap();
        self.0.arg("--nomad-config").arg(&no_files).arg("--consul-config").arg(&no_files);
        self.env("NOMAD_ADDR", &server.url(Door::Nomad))
            .env("CONSUL_HTTP_ADDR", &server.url(Door::Consul))
            .env("HTTP_PROXY", &server.url(Door::Proxy))
            .env("HTTPS_PROXY", &server.url(Door::Proxy))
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
    pub fn run(mut self) -> Ran {
        let folder = tempfile::tempdir().unwrap();
        let files = ["stdout", "stderr"].map(|name| folder.path().join(name));
        let [stdout, stderr] = files.each_ref().map(|path| File::create(path).unwrap());
        let mut child = self.0.stdout(stdout).stderr(stderr).spawn().unwrap();
        let began = Instant::now();
        while child.try_wait().unwrap().is_none() && began.elapsed() < HUNG {
            thread::sleep(Duration::from_millis(10));
        }
        child.kill().unwrap();
        let code = child.wait().unwrap().code();
        let [stdout, stderr] = files.map(|path| fs::read_to_string(path).unwrap());
        assert!(began.elapsed() < HUNG, "{:?} hung", self.0);
        assert!(!stderr.contains("panicked"), "{:?}: {stderr}", self.0);
        Ran { code, stdout, stderr }
    }
}

impl Ran {
    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON: {}", self.all()))
    }

    #[track_caller]
    pub fn says(&self, code: i32, words: &str) {
        let all = self.all().split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            self.code == Some(code) && all.contains(words),
            "{:?}: {:.2000}",
            self.code,
            self.all()
        );
    }
}

/// Runs spend most of their time waiting, so many go side by side, or `RUST_TEST_THREADS`.
pub fn side_by_side<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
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
    live: impl Fn(&[&str]) -> Ran + Sync,
    check: impl Fn(&str, &str, Ran) + Sync,
) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let snapshot = file.path().to_str().unwrap();
    assert!(live(&["snapshot", snapshot]).stderr.contains("saved"));
    let commands: [&[&str]; 7] = [
        &["doctor"],
        &["why", job],
        &["address", job],
        &["connect"],
        &["template"],
        &["csi"],
        &["config"],
    ];
    side_by_side(commands.into_iter().cartesian_product(FORMATS), |(command, format)| {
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
