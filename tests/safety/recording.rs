//! A saved snapshot, turned back into the answers of the APIs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use itertools::Itertools;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::server::{Listener, Request, Response, Server};

/// The answers by their unescaped snapshot keys, and the snapshot's time. `None` means absent.
#[derive(Clone)]
pub struct Recording(pub BTreeMap<String, Option<Value>>, Timestamp);

impl Recording {
    pub fn demo() -> Self {
        Self::read("src/demo.json".as_ref())
    }

    pub fn all() -> impl Iterator<Item = Self> {
        let files = fs::read_dir("tests/fixtures").unwrap().map(|entry| entry.unwrap().path());
        files.sorted().map(|path| Self::read(&path))
    }

    /// The demo, and as many fixtures as it takes to hold an answer of every kind.
    pub fn of_every_kind() -> Vec<Self> {
        let mut seen = BTreeSet::new();
        let richest_first =
            Self::all().sorted_by_cached_key(|recording| usize::MAX - recording.kinds().len());
        let adds_one = |recording: &Self| {
            recording.kinds().into_iter().filter(|kind| seen.insert(kind.clone())).count() > 0
        };
        [Self::demo()].into_iter().chain(richest_first).filter(adds_one).collect()
    }

    fn kinds(&self) -> BTreeSet<String> {
        let filled = self
            .0
            .iter()
            .filter(|(_, answer)| answer.as_ref().is_some_and(|answer| *answer != json!([])));
        let routes = filled.filter_map(|(key, _)| key.split_once(" /v1/"));
        let kind = |(product, route): (&str, &str)| {
            let route = route.strip_prefix("client/").unwrap_or(route);
            let is_of_checks = route.contains("/checks?");
            format!("{product} {} {is_of_checks}", route.split(['/', '?']).next().unwrap())
        };
        routes.map(kind).collect()
    }

    pub fn read(path: &Path) -> Self {
        let saved: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        let reads = saved["reads"].as_object().unwrap().iter().filter_map(|(key, outcome)| {
            let mut answer =
                if outcome == "absent" { None } else { Some(outcome.get("known")?.clone()) };
            // Only the dates of the mesh's CA are saved, and the API sends certificates.
            if let Some(ca) = answer.as_mut().filter(|_| key.contains("/connect/ca/roots")) {
                let root = json!({"Active": true, "RootCert": include_str!("tls/ca.pem")});
                *ca = json!({"Roots": [root]});
            }
            Some((percent_decode_str(key).decode_utf8_lossy().into_owned(), answer))
        });
        Self(reads.collect(), saved["taken"].as_str().unwrap().parse().unwrap())
            .edit("consul ", |object| {
                if object.get("DNSPort").is_some() {
                    (object["DNSPort"], object["DNSAddrs"]) = (json!(-1), json!([]));
                }
            })
            .rewrite(|text| text.replace(".consul", ".example"))
    }

    /// Changes every object, at any depth, of the answers whose key starts with this.
    pub fn edit(mut self, key: &str, change: impl Fn(&mut Value)) -> Self {
        let answers = self.0.iter_mut().filter(|(saved, _)| saved.starts_with(key));
        for answer in answers.filter_map(|(_, answer)| answer.as_mut()) {
            visit(answer, &|value| {
                if value.is_object() {
                    change(value)
                }
            });
        }
        self
    }

    /// Renames something in paths, values and map keys.
    pub fn rename(self, old: &str, new: &str) -> Self {
        let rename = |text: &str| if text == old { new.to_owned() } else { text.to_owned() };
        let in_key = |key: String| {
            key.replace(&format!("/{old}/"), &format!("/{new}/"))
                .replace(&format!("/{old}?"), &format!("/{new}?"))
        };
        let renamed = self.rewrite(rename).edit("", |object| {
            if let Some(value) = object.as_object_mut().unwrap().remove(old) {
                object[new] = value;
            }
        });
        Self(renamed.0.into_iter().map(|(key, answer)| (in_key(key), answer)).collect(), renamed.1)
    }

    fn rewrite(mut self, change: impl Fn(&str) -> String) -> Self {
        for answer in self.0.values_mut().flatten() {
            visit(answer, &|value| {
                if let Value::String(text) = value {
                    *text = change(text);
                }
            });
        }
        self
    }

    /// One field of each item of a list.
    pub fn list(&self, key: &str, field: &str) -> Vec<String> {
        let answers = self.0.iter().filter(|(saved, _)| saved.starts_with(key));
        let items = answers.filter_map(|(_, answer)| answer.as_ref()?.as_array()).flatten();
        items.filter_map(|item| Some(item.pointer(field)?.as_str()?.to_owned())).unique().collect()
    }

    pub fn jobs(&self) -> Vec<String> {
        self.list("nomad /v1/jobs?", "/ID")
    }

    pub fn answer(&self, request: &Request) -> Response {
        let products = match request.listener {
            Listener::Nomad => &["nomad"][..],
            Listener::Consul => &["consul"],
            Listener::Proxy => &["nomad", "consul"],
        };
        match products
            .iter()
            .find_map(|product| self.0.get(&format!("{product} {}", request.unescaped())))
        {
            Some(Some(answer)) => Response::Status(200, answer.to_string()),
            Some(None) => Response::Status(404, not_found(&request.target).into()),
            None => Response::Status(501, String::new()),
        }
    }

    pub fn serve(self) -> Server {
        Server::start_at(self.taken(), move |request| self.answer(request))
    }

    pub fn taken(&self) -> Timestamp {
        self.1
    }
}

/// The body of an agent's own 404.
fn not_found(target: &str) -> &'static str {
    match target.split(['/', '?']).collect_vec()[..] {
        [_, _, "job", _, "versions", ..] => "job versions not found",
        [_, _, "job", ..] => "job not found",
        [_, _, "node", ..] => "node not found",
        [_, _, "allocation", ..] => "alloc not found",
        [_, _, "plugin", ..] => "plugin not found",
        [_, _, "volume", ..] => "volume not found",
        _ => "",
    }
}

/// Every value, the innermost first.
pub fn visit(value: &mut Value, change: &impl Fn(&mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| visit(field, change)),
        _ => {}
    }
    change(value);
}
