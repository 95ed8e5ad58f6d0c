//! The saved form: one JSON object that maps each request to its outcome, one to a line.

use std::collections::HashMap;
use std::io::{self, Write};

use anyhow::{Result, bail};
use itertools::Itertools;
use serde::Deserialize;

use super::{Connection, Outcome, Snapshot, Time};

const FORMAT: u32 = 1;

#[derive(Deserialize)]
struct Version {
    nclu_snapshot: u32,
}

#[derive(Deserialize)]
struct Saved {
    nclu_snapshot: u32,
    taken: Time,
    connection: Connection,
    reads: HashMap<String, Outcome>,
}

impl Snapshot {
    pub fn from_json(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let error = match serde_json::from_str(text) {
            Ok(Saved { nclu_snapshot: FORMAT, taken, connection, reads }) => {
                return Ok(Self { taken, connection, reads });
            }
            other => other.err(),
        };
        match (serde_json::from_str(text), error) {
            (Ok(Version { nclu_snapshot }), _) if nclu_snapshot != FORMAT => {
                bail!(
                    "it has snapshot format {nclu_snapshot} and this nclu reads {FORMAT}: upgrade nclu"
                )
            }
            (_, Some(error)) if error.is_eof() => bail!("it is empty or cut short"),
            (_, error) => {
                let line = error.map_or(1, |error| error.line());
                bail!("it is not a file that `nclu snapshot` wrote (see line {line})")
            }
        }
    }

    pub fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        let connection = serde_json::to_string(&self.connection)?;
        let taken = self.taken.0;
        write!(
            out,
            r#"{{"nclu_snapshot":{FORMAT},"taken":"{taken}","connection":{connection},"reads":{{"#
        )?;
        for (index, (key, outcome)) in self.reads.iter().sorted_by_key(|(key, _)| *key).enumerate()
        {
            out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
            serde_json::to_writer(&mut out, key)?;
            out.write_all(b":")?;
            serde_json::to_writer(&mut out, outcome)?;
        }
        out.write_all(b"\n}}\n")?;
        out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(text: &str) -> String {
        Snapshot::from_json(text).err().unwrap().to_string()
    }

    #[test]
    fn says_why_a_file_is_no_snapshot() {
        assert!(refusal(r#"{"nclu_snapshot": 2, "other": []}"#).contains("upgrade nclu"));
        assert!(refusal(r#"{"nclu_snapshot": 1, "taken": "#).contains("cut short"));
        assert!(refusal(r#"{"Job": {}}"#).contains("not a file that"));
    }
}
