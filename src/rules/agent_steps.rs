//! The steps that change an agent's configuration, and that make the agent read it.

use std::rc::Rc;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::facts::Cluster;
use crate::finding::{Block, Edit, Place, Risk, Step};
use crate::model::config::{self, Config, Identity, KeyPath, Local, all_local_agents};
use crate::parse::agent::keys::Kind;
use crate::snapshot::Product;
use crate::snapshot::endpoints::nomad;
use crate::snapshot::host::{Content, LocalAgent};
use crate::text::location::Location;

/// An agent that a fix is about. Keys are dotted, such as `client.reserved.cpu`.
pub struct AgentSteps<'s> {
    pub product: Product,
    pub place: Place,
    is_server: bool,
    /// Only for an agent on this host.
    files: Option<(&'s LocalAgent, Rc<Config>)>,
}

impl<'s> AgentSteps<'s> {
    pub fn of_local(local: &Local<'s>) -> Self {
        // The file that makes the agent a server may be unreadable.
        let says_it_is_a_server =
            matches!(local.identity, Identity::ConnectedNomad(it) if it.config.server.enabled);
        Self {
            product: local.agent.product,
            place: Place::this_host(&local.host.name),
            is_server: local.config.is_server() || says_it_is_a_server,
            files: Some((local.agent, local.config.clone())),
        }
    }

    /// The Nomad client with this ID and name.
    pub fn of_node(cluster: &Cluster<'s>, id: &str, name: &str) -> Self {
        Self::find(cluster, |local| local.node_id() == Some(id))
            .unwrap_or_else(|| Self::elsewhere(cluster, Product::Nomad, name))
    }

    /// The agent with this name. A Nomad server's name is given without its region.
    pub fn named(cluster: &Cluster<'s>, product: Product, name: &str) -> Self {
        let has_name = |local: &Local| {
            let own = local.config.text(local.config.name_key()).unwrap_or(&local.host.name);
            let is_stranger = matches!(local.identity, Identity::NotInCluster);
            local.agent.product == product && own == name && !is_stranger
        };
        Self::find(cluster, has_name).unwrap_or_else(|| Self::elsewhere(cluster, product, name))
    }

    fn find(cluster: &Cluster<'s>, is_wanted: impl Fn(&Local<'s>) -> bool) -> Option<Self> {
        let locals = cluster.optionally(|| all_local_agents(cluster)).ok()?;
        locals.iter().find(|local| is_wanted(local)).map(Self::of_local)
    }

    fn elsewhere(cluster: &Cluster<'s>, product: Product, name: &str) -> Self {
        let pool = cluster.without_gaps(|| cluster.get(nomad::members()));
        let mut servers = pool.into_iter().flat_map(|it| &it.members);
        let is_server =
            servers.any(|server| server.name.rsplit_once('.').is_some_and(|it| it.0 == name));
        Self { product, place: Place::node(name), is_server, files: None }
    }

    /// `value` may be an object with several keys of a block.
    pub fn set(&self, key: &str, value: impl Into<Value>) -> Step {
        let (path, keys) = self.split(key);
        if let Some(step) = self.change_flag(&path, key) {
            return step;
        }
        // A file may not have a block twice, and some blocks replace those of earlier files. So the
        // setting goes where the innermost block is already written.
        let ends = keys.iter().scan(0, |end, key| {
            *end += 1 + usize::from(key.contains(' '));
            Some(*end)
        });
        let written = ends.map_while(|end| self.written(&KeyPath(path.0[..end].to_vec())));
        let (depth, at) = written.enumerate().last().map(|(at, line)| (at + 1, line)).unzip();
        let (outer, inner) = keys.split_at(depth.unwrap_or(0).min(keys.len() - 1));
        let settings = inner.iter().rfold(value.into(), |inner, key| json!({ key: inner }));
        self.edit(Edit::set(settings), outer, at)
    }

    /// Removes a key or a block.
    pub fn remove(&self, key: &str) -> Step {
        let (path, keys) = self.split(key);
        self.change_flag(&path, key)
            .unwrap_or_else(|| self.edit(Edit::remove(), &keys, self.written(&path)))
    }

    /// The directory of a Nomad server's or a Consul agent's state, if the agent is on this host.
    pub fn state_path(&self) -> Option<String> {
        Some(self.files.as_ref()?.1.state_path("")?.trim_end_matches('/').to_owned())
    }

    /// Also starts an agent that is not running.
    pub fn restart(&self) -> Step {
        let is_client = self.product == Product::Nomad && !self.is_server;
        let risk = if is_client { Risk::RestartsClient } else { Risk::MayInterrupt };
        // A development agent keeps no state.
        let is_dev = self.files.as_ref().is_some_and(|(agent, _)| agent.is_dev());
        self.loading(self.service("restart", if is_dev { Risk::RisksData } else { risk }))
    }

    pub fn start(&self) -> Step {
        self.loading(self.service("start", Risk::Safe))
    }

    pub fn stop(&self) -> Step {
        self.service("stop", self.restart().risk)
    }

    /// Only for the keys that the agent reloads.
    pub fn reload(&self) -> Step {
        self.loading(self.service("reload", Risk::Safe))
    }

    /// Marks a step that makes the agent read its files, so that they must be valid by then.
    pub fn loading(&self, mut step: Step) -> Step {
        step.loads = self.files.as_ref().map(|(agent, _)| agent.paths.clone());
        step
    }

    /// If nclu has seen no unit, the command has the unit of the official packages.
    fn service(&self, verb: &str, risk: Risk) -> Step {
        let unit = self.files.as_ref().and_then(|(it, _)| it.process.as_ref()?.unit.as_deref());
        Step::run(risk, ["systemctl", verb, unit.unwrap_or(self.product.program())])
            .on(self.place.clone())
            .to(format!("{verb} {}", self.product))
    }

    fn edit(&self, mut edit: Edit, blocks: &[String], at: Option<&Location>) -> Step {
        edit.program = Some(self.product.program());
        edit.blocks = blocks.iter().map(|key| Block::of_key(key)).collect();
        let loaded = self.files.iter().flat_map(|(agent, _)| agent.loaded());
        let last = loaded.filter(|file| matches!(file.content, Content::Parsed(_))).last();
        let edit = match (at, last) {
            (Some(at), _) => edit.at(at),
            (None, Some(file)) => edit.in_file(&file.path),
            (None, None) => edit,
        };
        Step::edit(self.with_comma(edit)).on(self.place.clone())
    }

    /// In JSON, a key that is new to its block goes before the block's other members.
    pub fn with_comma(&self, edit: Edit) -> Edit {
        let Some((_, config)) = &self.files else { return edit };
        let block = edit.blocks.iter().flat_map(|it| [&it.name].into_iter().chain(&it.label));
        let block = KeyPath(block.cloned().collect());
        let members = config.settings.iter().filter(|(key, setting)| {
            key.is_in(&block) && Some(&setting.at.file) == edit.file.as_ref()
        });
        let members = members.filter_map(|(key, _)| key.0.get(block.0.len())).collect_vec();
        let is_new = !members.is_empty() && members.iter().all(|name| !edit.sets(name));
        if is_new { edit.before_other_members() } else { edit }
    }

    /// A flag overrides every file.
    fn change_flag(&self, path: &KeyPath, key: &str) -> Option<Step> {
        let (_, config) = self.files.as_ref()?;
        let flag = &config.settings.get(path).filter(|setting| setting.is_flag())?.at.file;
        let text = format!("change {key} in the flag {flag}, where {} is started", self.product);
        Some(Step::by_hand(Risk::Safe, text).on(self.place.clone()))
    }

    /// The line of a key, or the first line of a block's settings in the file that is read last.
    fn written(&self, path: &KeyPath) -> Option<&Location> {
        let (agent, config) = self.files.as_ref()?;
        let lines = config.settings.iter().filter(|(key, _)| key.is_in(path));
        let lines = lines.map(|(_, setting)| &setting.at).chain(config.blocks.get(path));
        let order = |at: &Location| agent.loaded().position(|file| file.path == at.file);
        let ordered = lines.filter_map(|at| Some((order(at)?, at)));
        ordered.max_by_key(|(file, at)| (*file, std::cmp::Reverse(at.line))).map(|(_, at)| at)
    }

    /// The key's path, and the same as keys of settings, in which a block has its label.
    fn split(&self, dotted: &str) -> (KeyPath, Vec<String>) {
        let (mut path, mut keys) = (Vec::new(), Vec::new());
        let (mut parts, mut table) = (dotted.split('.'), Some(config::table(self.product)));
        while let Some(part) = parts.next() {
            // The keys of a map may hold dots.
            let name = match table.is_some_and(|key| key.kind == Kind::Map) {
                true => [part].into_iter().chain(parts.by_ref()).join("."),
                false => part.to_owned(),
            };
            table = table.and_then(|key| key.child(&name));
            let label = table.filter(|key| key.labelled).and_then(|_| parts.next());
            let both = [name].into_iter().chain(label.map(str::to_owned)).collect_vec();
            keys.push(both.join(" "));
            path.extend(both);
        }
        (KeyPath(path), keys)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse::agent::parse;
    use crate::snapshot::host::{ConfigFile, PathsFrom};

    fn edit(files: &[(&str, &str)], key: &str, value: Value) -> Edit {
        let file = |(path, text): &(&str, &str)| ConfigFile {
            path: path.to_string(),
            skipped: None,
            changed: None,
            edited: None,
            content: Content::Parsed(parse(path, text).unwrap()),
        };
        let agent = LocalAgent {
            product: Product::Nomad,
            process: None,
            paths: Vec::new(),
            paths_from: PathsFrom::Operator,
            files: files.iter().map(file).collect(),
            ids: Vec::new(),
            absent: Vec::new(),
        };
        let files = Some((&agent, Rc::new(config::load(&agent))));
        let steps =
            AgentSteps { product: Product::Nomad, place: Place::Shell, is_server: false, files };
        steps.set(key, value).edit.unwrap()
    }

    #[test]
    fn a_setting_goes_into_the_file_that_has_its_block() {
        let files = [("a.hcl", "\nclient {\n  enabled = true\n}"), ("b.hcl", "region = \"eu\"")];
        let edit = edit(&files, "client.reserved.cpu", 100.into());
        assert_eq!((edit.file.as_deref(), edit.line), (Some("a.hcl"), Some(3)));
        assert_eq!(edit.blocks, [Block::of_key("client")]);
        assert_eq!(edit.text, "reserved {\n  cpu = 100\n}");
    }

    #[test]
    fn a_json_file_gets_json() {
        let edit = edit(&[("a.json", r#"{"region": "us"}"#)], "region", "eu".into());
        assert_eq!((edit.line, edit.text.as_str()), (Some(1), r#""region": "eu""#));
    }

    #[test]
    fn the_agent_reads_the_text_as_the_key_that_was_meant() {
        for key in ["client.options.driver.allowlist", "client.host_volume.db.path", "tls.ca_file"]
        {
            let text = edit(&[], key, "x".into()).text;
            let config = config::read_alone(Product::Nomad, &parse("a.hcl", &text).unwrap());
            assert_eq!(config.settings.keys().map(KeyPath::to_string).collect_vec(), [key]);
            assert!(config.unknown_keys.is_empty(), "{text}");
        }
    }

    #[test]
    fn a_new_member_of_a_json_object_comes_with_its_comma() {
        let text = r#"{"client": {"enabled": true}}"#;
        let pasted = |key| edit(&[("a.json", text)], key, "x".into()).text;
        assert!(!pasted("client.enabled").ends_with(','));
        for (key, brace) in [("client.host_volume.db.path", 11), ("plugin.docker.config.pull", 0)] {
            let file = format!("{}{}{}", &text[..=brace], pasted(key), &text[brace + 1..]);
            assert!(serde_json::from_str::<Value>(&file).is_ok(), "{file}");
            let config = config::read_alone(Product::Nomad, &parse("a.json", &file).unwrap());
            assert!(config.refusals.is_empty(), "{file}");
        }
    }

    #[test]
    fn nomad_reads_a_new_json_block_that_holds_only_blocks() {
        let pasted = edit(&[("a.json", r#"{"region": "us"}"#)], "client.reserved.cpu", 1.into());
        let file = format!(r#"{{{} "region": "us"}}"#, pasted.text);
        let config = config::read_alone(Product::Nomad, &parse("a.json", &file).unwrap());
        assert!(
            config.refusals.is_empty() && config.get("client.reserved.cpu").is_some(),
            "{file}"
        );
    }
}
