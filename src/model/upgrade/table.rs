//! The rows of `changes.toml`. `docs/upgrade-table.md` explains how to add one.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value as Json;

use super::uses::JobUse;
use crate::model::config::key_at;
use crate::parse::agent::keys::{Number, has_reached};
use crate::parse::job::removal_of;
use crate::parse::policy::Flaw;
use crate::parse::version::Version;

pub static CHANGES: LazyLock<Vec<Change>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct Table {
        change: Vec<Change>,
    }
    let table: Table = toml::from_str(include_str!("changes.toml")).expect("the table is valid");
    table.change.into_iter().map(Change::with_release_of_key).collect()
});

/// The row with this ID, for a model that depends on the same change.
pub fn change(id: &str) -> &'static Change {
    CHANGES.iter().find(|change| change.id == id).expect("the table has this row")
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    /// Baselines store this in the subject's `part`.
    pub id: String,
    /// The backports, and then the first release of the main line.
    #[serde(default)]
    since: Numbers,
    #[serde(default)]
    until: Numbers,
    /// In place of `since`, the releases that have a bug.
    #[serde(default)]
    only: Numbers,
    source: String,
    /// The agents whose release decides. `None` for both kinds.
    pub on: Option<Role>,
    /// `None` if nclu cannot see whether the change matters.
    pub uses: Option<Uses>,
    pub result: Option<Outcome>,
    pub severity: Option<Level>,
    #[serde(default)]
    pub likely: bool,
    pub summary: Option<String>,
    pub cause: String,
    pub fix: Option<String>,
    pub edit: Option<Correction>,
    /// The first release on which the fix can be made.
    #[serde(default)]
    pub needs: Numbers,
    /// In place of `fix`, the workload identity to set up.
    pub migrate: Option<Migration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Server,
    Client,
}

/// Each outcome has its own rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Faulty,
    NoStart,
    Breaks,
    Rejected,
    Ignored,
    Differs,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    Note,
    Warning,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Migration {
    ConsulService,
    ConsulTask,
    Vault,
}

/// The edit that `fix` describes, if it is the same for every use.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Correction {
    /// Removes the key that the use is at.
    #[serde(default)]
    pub remove: bool,
    /// Settings for the task of the use, or else for its group.
    pub set: Option<Json>,
}

/// How to find what a change affects.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Uses {
    Always,
    Setting(SettingUse),
    /// A key that has `until` in the key tables.
    RemovedKey(SettingUse),
    /// A key whose value the config model refuses from some release.
    RefusedValue(String),
    Flags(Vec<String>),
    CipherSuites(Vec<String>),
    MoreSchedulersThanCpus,
    PluginWithoutBlock,
    /// A node with this attribute, unless the node has the setting `unless`.
    Node {
        attribute: String,
        is: Option<String>,
        unless: Option<String>,
    },
    ClientsBefore(Numbers),
    Policy(Flaw),
    Driver(String),
    Attributes(Vec<String>),
    Functions(Vec<String>),
    /// Keys of the `job` block that the job schema lists as removed.
    RemovedJobKeys(Vec<String>),
    CountOver(usize),
    Job(JobUse),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SettingUse {
    /// A dotted key, or a block.
    pub key: String,
    pub is: Option<Json>,
    /// A block with which the key keeps its use.
    pub unless: Option<String>,
    /// The values with which the key changes nothing.
    #[serde(default)]
    pub default: Vec<Json>,
}

/// Releases, separated by commas.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Numbers(pub Vec<Number>);

impl TryFrom<String> for Numbers {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let numbers = text.split(", ").map(|it| Some(Version::parse(it)?.first_three()));
        numbers.collect::<Option<_>>().map(Self).ok_or(text)
    }
}

impl Change {
    /// The key tables and the job schema already say when a key went away or got a limit.
    fn with_release_of_key(mut self) -> Self {
        self.since.0.extend(match &self.uses {
            Some(Uses::RemovedKey(used)) => key_at(&used.key).and_then(|key| key.releases.until),
            Some(Uses::RefusedValue(key)) => key_at(key).and_then(|key| key.limit.checked),
            Some(Uses::RemovedJobKeys(keys)) => removal_of(&keys[0]).map(Number::from),
            _ => None,
        });
        self
    }

    pub fn is_in(&self, release: impl Into<Number>) -> bool {
        let release = release.into();
        match self.only.0.is_empty() {
            true => {
                has_reached(release, &self.since.0) && self.until.0.iter().all(|it| release < *it)
            }
            false => self.only.0.contains(&release),
        }
    }

    /// Whether an upgrade brings this change.
    pub fn is_between(&self, from: Number, to: Number) -> bool {
        from < to && self.is_in(to) && !self.is_in(from)
    }

    /// The release that has brought the change to `release`, which may be a backport.
    pub fn first_for(&self, release: Number) -> Number {
        self.since.0.iter().copied().rfind(|first| *first <= release).unwrap_or(release)
    }

    /// The first release of the main line.
    pub fn first(&self) -> Number {
        self.since.0.last().or(self.only.0.last()).copied().unwrap_or_default()
    }

    pub fn source(&self) -> String {
        match self.source.split_once(' ').unwrap_or_default() {
            ("notes", release) => format!("Nomad's upgrade notes for {release}"),
            ("changelog", release) => format!("Nomad's changelog for {release}"),
            (_, file) => format!("Nomad's {file}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::super::releases;
    use super::*;
    use crate::model::mesh::TokenSource;
    use crate::parse::agent::keys::{DRIVERS, NOMAD};

    #[test]
    fn every_row_is_complete_and_names_real_releases() {
        assert!(CHANGES.iter().map(|change| &change.id).all_unique());
        for change in CHANGES.iter() {
            let Change { id, since, until, only, source, uses, result, .. } = change;
            assert!(since.0.is_empty() != only.0.is_empty(), "{id}");
            assert!(since.0.is_sorted_by(|a, b| a[..2] < b[..2]), "{id}");
            assert!(
                [since, until, only].iter().flat_map(|it| &it.0).all(|it| releases::is_known(*it))
            );
            assert!(
                ["notes ", "changelog ", "code "].iter().any(|it| source.starts_with(it)),
                "{id}"
            );
            assert_eq!(uses.is_some(), result.is_some(), "{id}");
            let has_own_summary =
                !matches!(result, None | Some(Outcome::NoStart | Outcome::Rejected));
            assert_eq!(change.summary.is_some(), has_own_summary, "{id}");
            let has_own_fix = !matches!(result, None | Some(Outcome::Faulty));
            assert_eq!(change.fix.is_some() != change.migrate.is_some(), has_own_fix, "{id}");
            if let Some(Uses::Setting(used)) = uses {
                assert!(key_at(&used.key).is_some(), "{id}");
            }
        }
    }

    #[test]
    fn every_key_that_a_release_removes_or_limits_has_a_row() {
        let of_drivers = DRIVERS
            .descendants()
            .into_iter()
            .map(|(path, key)| (format!("plugin.{}.config.{}", path[0], path[1..].join(".")), key));
        let own = NOMAD.descendants().into_iter().map(|(path, key)| (path.join("."), key));
        for (path, key) in own.chain(of_drivers) {
            let has_row = CHANGES.iter().any(|change| match &change.uses {
                Some(Uses::RemovedKey(SettingUse { key, .. }) | Uses::RefusedValue(key)) => {
                    *key == path
                }
                _ => false,
            });
            assert!(has_row || key.releases.until.or(key.limit.checked).is_none(), "{path}");
        }
    }

    #[test]
    fn the_rows_on_a_sidecars_token_agree_with_the_mesh_model() {
        for release in releases::known() {
            let source = TokenSource::on(&releases::dotted(release), false);
            let rows =
                ["sidecar-token", "sidecar-client-token"].map(|id| change(id).is_in(release));
            assert_eq!(rows, [source.is_none(), source == Some(TokenSource::Client)]);
        }
    }

    #[test]
    fn a_backport_counts_only_in_its_own_series() {
        let row = change("task-named-alloc");
        assert!(row.is_between([1, 10, 5], [1, 10, 6]) && row.is_between([1, 9, 7], [1, 11, 0]));
        assert!(!row.is_between([1, 10, 6], [1, 11, 3]) && !row.is_between([1, 8, 4], [1, 9, 13]));
        assert_eq!([[1, 10, 9], [2, 0, 0]].map(|it| row.first_for(it)), [[1, 10, 6], [1, 11, 0]]);
    }

    /// The scenario either shows a row on real agents, or says why it cannot.
    #[test]
    fn the_live_scenario_accounts_for_every_row() {
        let cases = include_str!("../../../tests/live/kit/upgrade_cases.py");
        let missing =
            CHANGES.iter().filter(|change| !cases.contains(&format!("\"{}\"", change.id)));
        assert_eq!(missing.map(|change| &change.id).join(", "), "");
    }
}
