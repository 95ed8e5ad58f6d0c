//! How a task is launched: its artifacts, its mounts and its driver's settings.

use itertools::Itertools;
use serde_json::{Map, Value};

use crate::parse::error::{DROPPED, Part};
use crate::text::secret;

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Artifact {
    /// Without a login, a query or a token.
    #[serde(rename = "GetterSource")]
    pub source: String,
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct VolumeMount {
    #[serde(deserialize_with = "crate::snapshot::answer::nullable")]
    pub volume: String,
    #[serde(deserialize_with = "crate::snapshot::answer::nullable")]
    pub destination: String,
    #[serde(deserialize_with = "crate::snapshot::answer::nullable")]
    pub read_only: bool,
}

/// Settings that hold only names, paths, numbers and switches.
const PLAIN_KEYS: &[&str] = &[
    "accelerator",
    "advertise_ipv6_address",
    "cap_add",
    "cap_drop",
    "devices",
    "dns_servers",
    "force_pull",
    "ipc_mode",
    "isolation",
    "load",
    "memory_hard_limit",
    "network_mode",
    "pid_mode",
    "port_map",
    "ports",
    "privileged",
    "readonly_rootfs",
    "runtime",
    "userns_mode",
    "uts_mode",
    "volume_driver",
    "volumes",
    "work_dir",
];

/// The arguments that say how a shell reads the others.
pub const SHELL_OPERATORS: &[&str] = &["&&", "||", "|", ">", ">>", "2>&1"];
pub const SCRIPT_FLAGS: &[&str] = &["-c", "-ec", "-ce", "-lc", "-xc", "-euc", "-exc"];

pub fn is_shell(program: &str) -> bool {
    let name = program.trim_start_matches("/usr").trim_start_matches("/bin/");
    ["sh", "bash", "ash", "dash", "zsh"].contains(&name)
}

/// What is kept of a driver's settings. Doing this twice changes nothing.
pub(super) fn reduce_config(config: Map<String, Value>) -> Map<String, Value> {
    let reduce = |(key, mut value): (String, Value)| {
        match key.as_str() {
            "image" => change_strings(&mut value, &|text| Part::Image.reduce(text)),
            "command" => change_strings(&mut value, &command),
            "args" => change_strings(&mut value, &shape_of_argument),
            "entrypoint" => {
                let words = value.as_array()?.iter().filter_map(Value::as_str);
                value = reduce_command_line(words).collect();
            }
            "auth" => value = Value::Bool(true),
            "mount" | "mounts" => value = only(&value, &["type", "source", "target", "readonly"]),
            "logging" => value = only(&value, &["type", "driver"]),
            key if PLAIN_KEYS.contains(&key) => change_strings(&mut value, &name),
            _ => return None,
        }
        Some((key, value))
    };
    config.into_iter().filter_map(reduce).collect()
}

/// The program, and the shape of each argument.
pub fn reduce_command_line<'a>(
    words: impl Iterator<Item = &'a str>,
) -> impl Iterator<Item = String> {
    words
        .enumerate()
        .map(|(at, word)| if at == 0 { command(word) } else { shape_of_argument(word) })
}

/// A volume's source may contain credentials. It is masked as a name, so that IDs are kept.
fn name(text: &str) -> String {
    secret::mask_value("name", text)
}

/// The program, and a mark if arguments follow it.
fn command(text: &str) -> String {
    let words = text.split_whitespace().collect_vec();
    let is_path_with_space = matches!(words[..], [first, second, ..]
        if first.contains(['/', '\\'])
            && second.contains(['/', '\\'])
            && second.starts_with(char::is_alphabetic)
            && !second.starts_with("local/"));
    if is_path_with_space { DROPPED.into() } else { Part::Program.reduce(text.trim()) }
}

/// An argument may be a password, so only its shape is kept: `-…` is a flag, `…` is any other word,
/// and ` …` stands for more words in the same argument.
fn shape_of_argument(text: &str) -> String {
    if SHELL_OPERATORS.contains(&text) || SCRIPT_FLAGS.contains(&text) || is_shell(text) {
        return text.to_owned();
    }
    let mut words = text.split_whitespace();
    let first = words.next().unwrap_or_default();
    let dash = if first.starts_with('-') && !first.contains('=') { "-" } else { "" };
    words.next().map_or(format!("{dash}{DROPPED}"), |_| format!("{dash}{DROPPED} {DROPPED}"))
}

/// A list of blocks, with only these keys.
fn only(blocks: &Value, keys: &[&str]) -> Value {
    let blocks = blocks.as_array().map_or(std::slice::from_ref(blocks), Vec::as_slice);
    let kept = |block: &Value| {
        let fields = keys.iter().filter_map(|key| Some((*key, block.get(key)?.clone())));
        let mut block: Value = fields.collect();
        change_strings(&mut block, &name);
        block
    };
    blocks.iter().map(kept).collect()
}

fn change_strings(value: &mut Value, change: &dyn Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(all) => all.iter_mut().for_each(|it| change_strings(it, change)),
        Value::Object(all) => all.values_mut().for_each(|it| change_strings(it, change)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_shape_of_a_command_line_is_kept() {
        let config = json!({
            "image": "ci:hunter2@registry.example/app:1",
            "command": "mysql -phunter2",
            "entrypoint": ["/bin/sh", "-c", "echo hunter2"],
            "args": ["--password hunter2", "&&", "--key=a hunter2", "-hunter2"],
            "auth": [{"password": "hunter2"}],
            "mount": [{"type": "volume", "volume_options": [{"o": "password=hunter2"}]}],
            "labels": [{"a": "hunter2"}],
        });
        let reduced = reduce_config(config.as_object().unwrap().clone());
        let expected = json!({
            "image": "…@registry.example/app:1",
            "command": "mysql …",
            "entrypoint": ["/bin/sh", "-c", "… …"],
            "args": ["-… …", "&&", "… …", "-…"],
            "auth": true,
            "mount": [{"type": "volume"}],
        });
        assert_eq!(Value::Object(reduced.clone()), expected);
        assert_eq!(reduce_config(reduced.clone()), reduced);
    }
}
