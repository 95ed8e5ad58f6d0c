//! The `filter` table in the format of `iptables-save`.

use std::ops::RangeInclusive;

use super::{Action, Chain, Direction, Rule, Test, network};

pub fn chains(saved: &str) -> Vec<Chain> {
    let lines = saved.lines().skip_while(|line| *line != "*filter");
    let mut chains = Vec::<Chain>::new();
    for line in lines.take_while(|line| *line != "COMMIT") {
        if let Some(chain) = declaration(line) {
            chains.push(chain);
        } else if let Some((name, rule)) = rule(line)
            && let Some(chain) = chains.iter_mut().find(|chain| chain.name == name)
        {
            chain.rules.push(rule);
        }
    }
    chains
}

/// The form in which nclu shows this line of a file, if the line is a rule or a policy that drops.
pub fn text_of(line: &str) -> Option<String> {
    declaration(line).map_or_else(|| Some(rule(line)?.1.text), |chain| chain.dropping_policy)
}

fn declaration(line: &str) -> Option<Chain> {
    let mut words = line.trim().strip_prefix(':')?.split_whitespace();
    let (name, policy) = (words.next()?, words.next()?);
    let hook = match name {
        "INPUT" => Some(Direction::In),
        "OUTPUT" => Some(Direction::Out),
        _ => None,
    };
    let dropping_policy = (policy == "DROP").then(|| format!(":{name} DROP"));
    Some(Chain { name: name.to_owned(), hook, dropping_policy, ..Chain::default() })
}

/// The chain's name, and the rule.
fn rule(line: &str) -> Option<(String, Rule)> {
    let line = line.trim().strip_prefix("-A ")?;
    let name = line.split_whitespace().next()?.to_owned();
    let text = format!("-A {name}");
    let mut rule = Rule { tests: Vec::new(), action: Action::Continue, text };
    let Some(words) = shlex::split(line) else {
        rule.tests.push((Test::Unknown, true));
        return Some((name, Rule { action: Action::Accept, ..rule }));
    };
    let (mut words, mut wanted) = (words.iter().skip(1).map(String::as_str), true);
    while let Some(option) = words.next() {
        if option == "!" {
            wanted = false;
            continue;
        }
        let value = if option == "--syn" { "" } else { words.next().unwrap_or_default() };
        // `iptables-save` adds the module of each option, which a file need not name.
        if ["-m", "--comment"].contains(&option) {
            continue;
        }
        let not = if wanted { "" } else { "! " };
        rule.text += format!(" {not}{option} {}", value.trim_end_matches("/32")).trim_end();
        if ["-j", "-g"].contains(&option) {
            rule.action = action(option, value);
            break;
        }
        rule.tests.push((test(option, value).unwrap_or(Test::Unknown), wanted));
        wanted = true;
        // An unknown option may have any number of values, so the search goes on at the target.
        if matches!(rule.tests.last(), Some((Test::Unknown, _))) {
            let mut rest = [value].into_iter().chain(words);
            let target = rest.find(|word| ["-j", "-g"].contains(word)).zip(rest.next());
            rule.action = target.map_or(Action::Continue, |(option, name)| action(option, name));
            break;
        }
    }
    Some((name, rule))
}

fn action(option: &str, target: &str) -> Action {
    match target {
        "ACCEPT" => Action::Accept,
        "DROP" | "REJECT" => Action::Drop,
        "RETURN" => Action::Return,
        "LOG" | "NFLOG" | "MARK" | "CONNMARK" => Action::Continue,
        _ if option == "-g" => Action::Goto(target.to_owned()),
        _ => Action::Jump(target.to_owned()),
    }
}

fn test(option: &str, value: &str) -> Option<Test> {
    let items = || value.split(',');
    Some(match option {
        "-p" => Test::Protocol(vec![value.to_owned()]),
        "--dport" | "--dports" => Test::Port(items().map(ports).collect::<Option<_>>()?),
        "-s" => Test::Source(vec![network(value)?]),
        "-d" => Test::Destination(vec![network(value)?]),
        "-i" | "-o" => Test::Interface(vec![value.to_owned()]),
        "--state" | "--ctstate" => Test::Fixed(items().any(|state| state == "NEW")),
        "--syn" => Test::Fixed(true),
        // ufw tests these for incoming packets.
        "--dst-type" if value == "LOCAL" => Test::Fixed(true),
        "--dst-type" if ["BROADCAST", "MULTICAST"].contains(&value) => Test::Fixed(false),
        // An agent's packets never come from a privileged port.
        "--sport" if *ports(value)?.end() < 1024 => Test::Fixed(false),
        _ => return None,
    })
}

fn ports(text: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = text.split_once(':').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::super::{dropping_rule, inbound};
    use super::*;

    fn dropped(policy: &str, rules: &str, protocol: &str, port: u16) -> Option<String> {
        let saved = format!("*filter\n:INPUT {policy} [0:0]\n:user - [0:0]\n{rules}\nCOMMIT");
        dropping_rule(&chains(&saved), &inbound(protocol, port)).map(String::from)
    }

    #[test]
    fn a_rule_drops_only_its_own_protocol_port_and_source() {
        let rule = r#"-A INPUT -s 10.0.0.2/32 -p udp -m udp --dport 8300:8302 -m comment
            --comment "HUSH -j ACCEPT" -j REJECT --reject-with icmp-port-unreachable"#;
        let rule = &rule.replace('\n', " ");
        let shown = "-A INPUT -s 10.0.0.2 -p udp --dport 8300:8302 -j REJECT";
        assert_eq!(dropped("ACCEPT", rule, "udp", 8301).unwrap(), shown);
        assert_eq!(text_of(shown).unwrap(), shown);
        let passed = [
            dropped("ACCEPT", rule, "tcp", 8301),
            dropped("ACCEPT", rule, "udp", 4648),
            dropped("ACCEPT", &rule.replace("-s", "! -s"), "udp", 8301),
        ];
        assert_eq!(passed, [None, None, None]);
    }

    #[test]
    fn a_policy_drops_what_no_chain_accepts() {
        let rules = "-A INPUT -i lo -j ACCEPT
            -A INPUT -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
            -A INPUT -p udp -m udp --sport 67 --dport 68 -j ACCEPT
            -A INPUT -m limit --limit 3/min -j LOG
            -A INPUT -j user
            -A user -p tcp -m multiport --dports 22,8301 -j ACCEPT";
        assert_eq!(dropped("DROP", rules, "tcp", 8301), None);
        assert_eq!(dropped("DROP", rules, "udp", 8301).unwrap(), ":INPUT DROP");
    }

    #[test]
    fn an_unknown_test_proves_nothing() {
        let in_set = "-A INPUT -m set --match-set peers src -j";
        let unproven = [
            dropped("DROP", &format!("{in_set} ACCEPT"), "tcp", 8301),
            dropped("ACCEPT", &format!("{in_set} DROP"), "tcp", 8301),
            dropped("ACCEPT", &format!("{in_set} user\n-A user -j DROP"), "tcp", 8301),
            dropped("DROP", "-A INPUT -j user\n-A user -j user", "tcp", 8301),
        ];
        assert_eq!(unproven, [None, None, None, None]);
    }
}
