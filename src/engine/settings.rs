//! `nclu.toml`: severities, ignores, and the rules that a job may opt out of in its `meta`.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail, ensure};
use jiff::civil::Date;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use crate::facts::JobKey;
use crate::facts::names::no_match;
use crate::finding::{IdleIgnore, Ignore, Rules, Severity, Subject, Target};
use crate::rules::{self, FAMILIES};
use crate::snapshot::nomad::Job;
use crate::text::location::Source;

const FORMAT: u32 = 1;
pub const DEFAULT_FILE: &str = "nclu.toml";
const META_KEY: &str = "nclu_ignore";

#[derive(Default)]
pub struct Settings {
    pub severities: Vec<(Rules, Severity)>,
    pub ignores: Vec<Ignore>,
    jobs_may_ignore: Vec<Rules>,
}

#[derive(Deserialize)]
struct Version {
    version: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Saved {
    #[serde(rename = "version")]
    _version: u32,
    severity: BTreeMap<Rules, Severity>,
    ignore: Vec<Spanned<SavedIgnore>>,
    jobs: SavedJobs,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedIgnore {
    rule: Rules,
    subject: Option<String>,
    reason: String,
    #[serde(default, deserialize_with = "date")]
    expires: Option<Date>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedJobs {
    may_ignore: Vec<Rules>,
}

impl Settings {
    pub fn parse(source: &Source) -> Result<Self> {
        if let Ok(Version { version }) = toml::from_str(&source.text) {
            ensure!(
                version == FORMAT,
                "{} has version {version}, but this version of nclu reads only version {FORMAT}",
                source.file
            );
        }
        let saved: Saved = toml::from_str(&source.text).map_err(|error| {
            anyhow!(
                "{}: {}",
                source.locate(error.span().unwrap_or_default()),
                with_nearest(error.message())
            )
        })?;
        let ignores = saved.ignore.into_iter().map(|ignore| {
            let source = source.locate(ignore.span()).to_string();
            let SavedIgnore { rule, subject, reason, expires } = ignore.into_inner();
            ensure!(!reason.trim().is_empty(), "{source}: an ignore needs a reason");
            Ok(Ignore {
                rules: rule,
                target: Target::Pattern(subject.unwrap_or("*".into())),
                expires,
                source,
            })
        });
        Ok(Self {
            ignores: ignores.collect::<Result<_>>()?,
            severities: saved.severity.into_iter().collect(),
            jobs_may_ignore: saved.jobs.may_ignore,
        })
    }

    /// The ignores in a job's `meta`. A mistake in them is reported, and does not fail the run.
    pub fn opt_outs(&self, job: &Job) -> Vec<Result<Ignore, IdleIgnore>> {
        let names = job.meta.get(META_KEY).into_iter().flat_map(|names| names.split([',', ' ']));
        let opt_out = |name: &str| {
            let ignore = Ignore {
                rules: Rules { name: name.to_owned(), ids: Vec::new() },
                target: Target::Job(Subject::from(job)),
                expires: None,
                source: format!("the meta of {}", JobKey::from(job)),
            };
            let rules = rules_named(name).map_err(|error| ignore.idle(error.to_string()))?;
            match rules.ids.iter().all(|rule| Rules::any_has(&self.jobs_may_ignore, rule)) {
                true => Ok(Ignore { rules, ..ignore }),
                false => Err(ignore.idle(format!(
                    "jobs.may_ignore in {DEFAULT_FILE} does not list this rule or family"
                ))),
            }
        };
        names.filter(|name| !name.is_empty()).map(opt_out).collect()
    }
}

/// The rules that a rule's id or a family's name stands for.
pub fn rules_named(name: &str) -> Result<Rules> {
    let name = name.trim();
    let ids = match FAMILIES.iter().find(|family| family.name == name) {
        Some(family) => family.rules.iter().map(|rule| rule.id).collect(),
        None => match rules::all().find(|rule| rule.id == name) {
            Some(rule) => vec![rule.id],
            None => bail!(no_match("rule or family", name, rule_names().map(|(name, _)| name))),
        },
    };
    Ok(Rules { name: name.to_owned(), ids })
}

/// Each family and rule, with its title.
pub fn rule_names() -> impl Iterator<Item = (&'static str, &'static str)> {
    let families = FAMILIES.iter().map(|family| (family.name, family.title));
    families.chain(rules::all().map(|rule| (rule.id, rule.title)))
}

impl<'de> Deserialize<'de> for Rules {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        rules_named(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

/// Parses a date with or without quotes.
fn date<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Date>, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::Datetime(date) => date.to_string(),
        other => other.as_str().unwrap_or_default().to_owned(),
    };
    text.parse().map(Some).map_err(|_| D::Error::custom("write the date as 2031-01-31"))
}

/// Suggests the nearest name. Serde's message quotes the unknown word, then the valid words.
fn with_nearest(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match (message.split(' ').take(2).collect::<Vec<_>>().as_slice(), quoted.next()) {
        (["unknown", "field"], Some(typed)) => no_match("key", typed, quoted).to_string(),
        (["unknown", "variant"], Some(typed)) => no_match("severity", typed, quoted).to_string(),
        _ => message.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every later release must read this. Never edit it.
    const FORMAT_1: &str = include_str!("../../tests/frozen/nclu-1.toml");

    fn parse(text: &str) -> Result<Settings> {
        Settings::parse(&Source::new("nclu.toml", text))
    }

    #[test]
    fn reads_format_1_with_any_line_endings_or_date_quoting() {
        let from_windows = format!("\u{feff}{}", FORMAT_1.replace('\n', "\r\n"));
        for text in [FORMAT_1, &from_windows, &FORMAT_1.replace("2031-01-31", "'2031-01-31'")] {
            let Settings { severities, ignores, .. } = parse(text).unwrap();
            assert_eq!((severities[1].0.ids[0], severities[1].1), ("node-down", Severity::Error));
            assert_eq!(ignores[0].expires, Some(jiff::civil::date(2031, 1, 31)));
            assert_eq!(ignores[1].source, "nclu.toml:13");
            assert!(matches!(&ignores[1].target, Target::Pattern(all) if all == "*"));
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line_and_the_nearest_word() {
        let mistakes = [
            ("subject", "subjet", r#"nclu.toml:9: no key matches "subjet"; nearest: subject"#),
            (
                "[severity]",
                "[severities]",
                r#"nclu.toml:3: no key matches "severities"; nearest: severity"#,
            ),
            (
                "node-down =",
                "node-dwon =",
                r#"nclu.toml:5: no rule or family matches "node-dwon"; nearest: node-down"#,
            ),
            ("\"error\"", "\"eror\"", r#"nclu.toml:5: no severity matches "eror"; nearest: error"#),
            ("spare nodes are off at night", " ", "nclu.toml:7: an ignore needs a reason"),
            ("2031-01-31", "'soon'", "nclu.toml:11: write the date as"),
            ("version = 1", "version = 2\nnew = 1", "nclu.toml has version 2"),
        ];
        for (right, wrong, message) in mistakes {
            let error = parse(&FORMAT_1.replace(right, wrong)).err().unwrap().to_string();
            assert!(error.starts_with(message), "{error}");
        }
    }

    #[test]
    fn a_job_opts_out_only_where_the_file_allows() {
        let job =
            Job { meta: [(META_KEY.into(), "node-down, nod".into())].into(), ..Job::default() };
        let [Ok(allowed), Err(mistyped)] = &parse(FORMAT_1).unwrap().opt_outs(&job)[..] else {
            panic!()
        };
        assert_eq!(allowed.rules.ids, ["node-down"]);
        assert!(mistyped.why.contains("nearest: node"));
        assert!(
            Settings::default().opt_outs(&job)[0].as_ref().unwrap_err().why.contains("may_ignore")
        );
    }
}
