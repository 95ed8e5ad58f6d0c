//! The output of `nft --json list ruleset`.

use std::ops::RangeInclusive;

use ipnet::IpNet;
use serde_json::Value as Json;

use super::{Action, Chain, Direction, Rule, Test, network};

pub fn chains(ruleset: &str, is_ipv4: bool) -> Vec<Chain> {
    let ruleset: Json = serde_json::from_str(ruleset).unwrap_or_default();
    let families = ["inet", if is_ipv4 { "ip" } else { "ip6" }];
    let all = |kind: &'static str| {
        let objects = ruleset["nftables"].as_array().into_iter().flatten();
        objects.map(move |it| &it[kind]).filter(|it| families.contains(&text(&it["family"])))
    };
    let table = |object: &Json| format!("{} {}", text(&object["family"]), text(&object["table"]));
    let chain = |chain: &Json| {
        let (own_table, name) = (table(chain), text(&chain["name"]).to_owned());
        let place = format!("chain {own_table} {name}");
        let rules = all("rule").filter(|it| it["chain"] == *name && table(it) == own_table);
        Chain {
            hook: match text(&chain["hook"]) {
                "input" => Some(Direction::In),
                "output" => Some(Direction::Out),
                _ => None,
            },
            dropping_policy: (chain["policy"] == "drop").then(|| format!("policy drop in {place}")),
            rules: rules.flat_map(|rule| rules_of(rule, &place, is_ipv4)).collect(),
            table: own_table,
            name,
        }
    };
    all("chain").map(chain).collect()
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

/// A verdict map becomes one rule for each of its entries.
fn rules_of(rule: &Json, place: &str, is_ipv4: bool) -> Vec<Rule> {
    let (mut tests, mut rules) = (Vec::new(), Vec::new());
    let text = format!("handle {} in {place}", rule["handle"]);
    let mut add = |tests, action| rules.push(Rule { tests, action, text: text.clone() });
    for step in rule["expr"].as_array().into_iter().flatten() {
        let (matched, map) = (&step["match"], &step["vmap"]);
        if let Some(action) = action(step) {
            add(tests.clone(), action);
        } else if ["==", "!=", "in"].iter().any(|operator| matched["op"] == *operator) {
            let wanted = matched["op"] != "!=";
            tests.extend(tests_of(&matched["left"], &matched["right"], wanted, is_ipv4));
        } else if let Some(entries) = map["data"]["set"].as_array() {
            for entry in entries {
                let own = tests_of(&map["key"], &entry[0], true, is_ipv4);
                add([tests.clone(), own].concat(), action(&entry[1]).unwrap_or(Action::Continue));
            }
        } else if map.is_object() || step.get("queue").is_some() {
            add([tests.clone(), vec![(Test::Unknown, true)]].concat(), Action::Accept);
        } else if step.get("counter").or(step.get("log")).is_none() {
            tests.push((Test::Unknown, true));
        }
    }
    rules
}

fn action(step: &Json) -> Option<Action> {
    let (name, value) = step.as_object()?.iter().next()?;
    let target = || text(&value["target"]).to_owned();
    Some(match name.as_str() {
        "accept" => Action::Accept,
        "drop" | "reject" => Action::Drop,
        "return" => Action::Return,
        "jump" => Action::Jump(target()),
        "goto" => Action::Goto(target()),
        _ => return None,
    })
}

/// A field of a header also tests that the packet has that header.
fn tests_of(left: &Json, right: &Json, wanted: bool, is_ipv4: bool) -> Vec<(Test, bool)> {
    let header = match text(&left["payload"]["protocol"]) {
        "" | "th" | "ether" => Test::Fixed(true),
        "ip" => Test::Fixed(is_ipv4),
        "ip6" => Test::Fixed(!is_ipv4),
        protocol => Test::Protocol(vec![protocol.to_owned()]),
    };
    vec![(header, true), (test(left, right).unwrap_or(Test::Unknown), wanted)]
}

fn test(left: &Json, right: &Json) -> Option<Test> {
    let values = right["set"].as_array().or(right.as_array());
    let values = values.map_or(std::slice::from_ref(right), Vec::as_slice);
    // `@name` is a named set, whose elements are elsewhere.
    let name = |value: &Json| value.as_str().filter(|it| !it.starts_with('@')).map(String::from);
    let names = || values.iter().map(name).collect::<Option<Vec<_>>>();
    let networks = || values.iter().map(prefix).collect::<Option<_>>();
    let field = [&left["payload"]["field"], &left["meta"]["key"], &left["ct"]["key"]];
    Some(match field.map(text) {
        ["dport", ..] => Test::Port(values.iter().map(ports).collect::<Option<_>>()?),
        ["saddr", ..] => Test::Source(networks()?),
        ["daddr", ..] => Test::Destination(networks()?),
        ["protocol" | "nexthdr", ..] | [_, "l4proto", _] => Test::Protocol(names()?),
        [_, "iif" | "iifname" | "oif" | "oifname", _] => Test::Interface(names()?),
        [.., "state"] => Test::Fixed(names()?.iter().any(|state| state == "new")),
        [.., "status"] if names()? == ["dnat"] => Test::Fixed(false),
        _ => return None,
    })
}

fn ports(value: &Json) -> Option<RangeInclusive<u16>> {
    let port = |at: usize| value["range"][at].as_u64().or(value.as_u64())?.try_into().ok();
    Some(port(0)?..=port(1)?)
}

fn prefix(value: &Json) -> Option<IpNet> {
    let Some(prefix) = value.get("prefix") else { return network(value.as_str()?) };
    network(&format!("{}/{}", text(&prefix["addr"]), prefix["len"]))
}

#[cfg(test)]
mod tests {
    use super::super::{dropping_rule, inbound};
    use super::*;

    /// From nft 1.0, shortened.
    const RULESET: &str = r#"{"nftables": [
        {"chain": {"family": "inet", "table": "t", "name": "in", "hook": "input",
            "policy": "drop"}},
        {"rule": {"family": "inet", "table": "t", "chain": "in", "handle": 2, "expr": [
            {"vmap": {"key": {"ct": {"key": "state"}},
                "data": {"set": [["established", {"accept": null}]]}}}]}},
        {"rule": {"family": "inet", "table": "t", "chain": "in", "handle": 3, "expr": [
            {"match": {"op": "==", "left": {"payload": {"protocol": "tcp", "field": "dport"}},
                "right": 4647}},
            {"counter": {"packets": 0}}, {"reject": null}]}},
        {"rule": {"family": "inet", "table": "t", "chain": "in", "handle": 4, "expr": [
            {"match": {"op": "==", "left": {"payload": {"protocol": "ip", "field": "saddr"}},
                "right": {"prefix": {"addr": "10.0.0.0", "len": 24}}}},
            {"match": {"op": "==", "left": {"payload": {"protocol": "tcp", "field": "dport"}},
                "right": {"set": [22, {"range": [8300, 8302]}]}}},
            {"accept": null}]}}]}"#;

    fn dropped(ruleset: &str, protocol: &str, port: u16) -> Option<String> {
        dropping_rule(&chains(ruleset, true), &inbound(protocol, port)).map(String::from)
    }

    #[test]
    fn a_rule_or_a_policy_drops_what_no_earlier_rule_accepts() {
        assert_eq!(dropped(RULESET, "tcp", 4647).unwrap(), "handle 3 in chain inet t in");
        assert_eq!(dropped(RULESET, "udp", 8301).unwrap(), "policy drop in chain inet t in");
        assert_eq!(dropped(RULESET, "tcp", 8301), None);
    }

    #[test]
    fn a_named_set_proves_nothing() {
        let named = RULESET.replace(r#"{"set": [22, {"range": [8300, 8302]}]}"#, r#""@ports""#);
        assert!(dropped(RULESET, "tcp", 80).is_some() && dropped(&named, "tcp", 80).is_none());
    }
}
