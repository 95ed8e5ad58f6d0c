//! Recognises nclu's own output. nclu overwrites no other file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::files;
use crate::text::secret::pattern;

const START_BYTES: u64 = 4096;
const MAX_FILE_MIB: u64 = 256;

/// No kind replaces another kind: a report can be made again, but last night's snapshot cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Report,
    Baseline,
    Snapshot,
}

/// The pattern that each output starts with, and a second pattern if other files can start the same
/// way. Files from earlier releases must match too, so a pattern may only become wider.
const SIGNATURES: [(Kind, &str, Option<&str>); 9] = [
    (Kind::Snapshot, r#"(?s)\{(.*,)?\s*"nclu_snapshot"\s*:\s*\d"#, None),
    (Kind::Report, r#"\{\s*"schema":\s*\d+,\s*"status":\s*"\w+",\s*"policy":"#, None),
    (
        Kind::Report,
        r#"\{\s*"\$schema":\s*"[^"]*sarif"#,
        Some(r#""driver":\s*\{\s*"name":\s*"nclu""#),
    ),
    (Kind::Baseline, r"\{", Some(r#"[{,]\s*"nclu_baseline"\s*:\s*\d"#)),
    (Kind::Report, r#"<\?xml[^>]*>\s*<testsuites name="nclu""#, None),
    (Kind::Report, "::(error|warning|notice) title=nclu%3A ", None),
    (Kind::Report, r"## nclu: (healthy|problems|incomplete)\r?\n", None),
    (Kind::Report, "# HELP nclu_status ", None),
    (Kind::Report, TEXT_START, Some(TEXT_END)),
];

/// The line that names the cluster.
const TEXT_START: &str = r"(Nomad|Consul|Vault)(\s\S+)?\sat\s|(snapshot|demo) of \d|offline: ";

/// The last paragraph: the verdict or the counts.
const TEXT_END: &str = concat!(
    r"\n\r?\n(no verdict|no (new )?problems|too new|passed \(|",
    r"[\d,]+ (error|warning|note|change))",
    r".*(\n[^\r\n].*)*\s*$"
);

impl Kind {
    fn noun(self) -> &'static str {
        match self {
            Self::Report => "report",
            Self::Baseline => "baseline",
            Self::Snapshot => "snapshot",
        }
    }

    /// Fails if the file contains anything other than an earlier output of this kind.
    pub fn ensure_may_replace(self, path: &Path) -> Result<()> {
        if !files::would_replace(path) {
            return Ok(());
        }
        let check = || {
            let wanted = self.noun();
            let what = match Self::of(path).context("cannot check what the file contains")? {
                Some(kind) if kind == self => return Ok(()),
                Some(kind) => format!("a {}, not a {wanted}", kind.noun()),
                None => format!("something other than a {wanted} from nclu"),
            };
            bail!(
                "the file contains {what}, so it was kept. Choose another file name, or delete \
                 the file first"
            )
        };
        check().with_context(|| format!("cannot write {}", path.display()))
    }

    fn of(path: &Path) -> Result<Option<Self>> {
        // A report that the shell redirected may have colours.
        let read = |bytes: u64| -> Result<String> {
            let mut content = Vec::new();
            File::open(path)?.take(bytes).read_to_end(&mut content)?;
            Ok(anstream::adapter::strip_str(&String::from_utf8_lossy(&content)).to_string())
        };
        let start = read(START_BYTES)?;
        for (kind, first, further) in SIGNATURES {
            if !pattern(&format!(r"^\x{{feff}}?(?:{first})")).is_match(&start) {
                continue;
            }
            match further {
                Some(mark) if !pattern(mark).is_match(&read(MAX_FILE_MIB << 20)?) => {}
                _ => return Ok(Some(kind)),
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_report_is_recognised_in_the_wording_of_every_release() {
        let reports = [
            "offline: no cluster was asked\n\nno problems · 1 job, 1 file checked\n",
            "offline: no cluster was contacted\n\nno problems · 1 job, 1 file checked\n",
            "Nomad at http://127.0.0.1:4646\n\nno verdict: nclu could not see enough\n",
            "Nomad at http://127.0.0.1:4646\n\ntoo new to judge: 1 failure · 1 note\n",
            "demo of 2026-01-01T00:00:00Z\n\n2 errors\nmore: nclu explain node-down\n",
        ];
        for report in reports {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, report).unwrap();
            assert_eq!(Kind::of(file.path()).unwrap(), Some(Kind::Report), "{report}");
        }
    }
}
