//! Every fix, on every recorded cluster, against what its words ask for.

use std::fs;

use regex::Regex;

use crate::finding::Risk;
use crate::rules::testing::Fixture;

#[test]
fn no_restart_of_an_agent_is_called_safe() {
    let restart = Regex::new(r"\brestart (the|that|it|them|those|Nomad|Consul)\b").unwrap();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).unwrap() {
        let path = entry.unwrap().path();
        Fixture::recorded(path.file_stem().unwrap().to_str().unwrap()).ask(|cluster| {
            for fault in super::all().flat_map(|rule| rule.run(cluster)) {
                let (rule, fix) = (fault.rule, fault.fix);
                assert!(fix.risk != Risk::Safe || !restart.is_match(&fix.text), "{rule}: {fix:?}");
            }
        });
    }
}
