//! The releases of Nomad that the table covers, and the way from one to another.

use anyhow::{Result, bail};
use itertools::Itertools;

use crate::parse::agent::keys::{NOMAD, Number};
use crate::parse::version::Version;
use crate::text::prose::list;

/// The last patch release of each series that Nomad Enterprise has continued.
const ENTERPRISE: [Number; 6] =
    [[1, 6, 15], [1, 7, 19], [1, 8, 21], [1, 9, 13], [1, 10, 15], [1, 11, 9]];
/// The older series get no more patch releases.
const OLDEST_MAINTAINED: Number = [1, 10, 0];

pub fn dotted(release: Number) -> String {
    release.iter().join(".")
}

/// The last community release of each series, oldest first.
pub fn series() -> &'static [Number] {
    &NOMAD.covers
}

pub fn oldest() -> Number {
    let [major, minor, _] = series()[0];
    [major, minor, 0]
}

pub fn newest() -> Number {
    series()[series().len() - 1]
}

/// The last community release of this release's series.
pub fn last_patch(release: Number) -> Option<Number> {
    series().iter().copied().find(|last| last[..2] == release[..2])
}

pub fn is_known(release: Number) -> bool {
    series().iter().chain(&ENTERPRISE).any(|last| last[..2] == release[..2] && release <= *last)
}

/// Every community release, oldest first.
pub fn known() -> impl DoubleEndedIterator<Item = Number> {
    series().iter().flat_map(|&[major, minor, last]| (0..=last).map(move |it| [major, minor, it]))
}

/// The release that an operator means. A series stands for its last community release. A release
/// outside the table is accepted if it may exist.
pub fn parse(typed: &str) -> Result<Number> {
    let numbers = typed.trim_start_matches('v').trim_end_matches("+ent").split('.');
    let release = match numbers.map(str::parse).try_collect::<u64, Vec<_>, _>().as_deref() {
        Ok(&[major, minor]) => Some(last_patch([major, minor, 0]).unwrap_or([major, minor, 0])),
        Ok(&[major, minor, patch]) => Some([major, minor, patch]),
        _ => None,
    };
    let may_exist = |release: &Number| {
        let may_be_new_patch = *release >= OLDEST_MAINTAINED && last_patch(*release).is_some();
        is_known(*release) || may_be_new_patch || !(oldest()..=newest()).contains(release)
    };
    match release.filter(may_exist) {
        Some(release) => Ok(release),
        None => bail!("Nomad has no such release. Did you mean {}?", near(typed)),
    }
}

/// The last release of the typed series, or else of the series on either side.
fn near(typed: &str) -> String {
    let start = typed.trim_start_matches('v').split('.').take(2).join(".");
    let release = Version::parse(&start).map_or(newest(), |version| version.first_three());
    let after = series().partition_point(|last| *last < release);
    let around = series()[after.saturating_sub(1)..].iter().copied().take(2);
    let near = last_patch(release).map_or_else(|| around.collect(), |last| vec![last]);
    list(near.into_iter().map(dotted)).replace(" and ", " or ")
}

/// The releases to install in turn, ending with `to`. Agents work together across two series.
/// HashiCorp's guide for the longer way to 2.0 stops at every series after 1.8.
pub fn path(from: Number, to: Number) -> Vec<Number> {
    let index = |release: Number| series().partition_point(|last| last[..2] < release[..2]);
    let (mut at, end) = (index(from), index(to));
    let is_long_way_to_2 = to[0] >= 2 && end > at + 2;
    let mut stops = Vec::new();
    loop {
        at += if is_long_way_to_2 && at >= index([1, 8, 0]) { 1 } else { 2 };
        if at >= end {
            return [stops, vec![to]].concat();
        }
        stops.push(series()[at]);
    }
}

/// The last release of every series between the two.
pub fn skipped(from: Number, to: Number) -> impl Iterator<Item = Number> {
    series().iter().copied().filter(move |last| from[..2] < last[..2] && last[..2] < to[..2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_skips_at_most_one_series() {
        let path = |from, to| path(from, to).into_iter().map(dotted).join(" ");
        assert_eq!(path([1, 11, 0], [1, 11, 3]), "1.11.3");
        assert_eq!(path([1, 9, 1], [1, 11, 3]), "1.11.3");
        assert_eq!(path([1, 10, 5], [2, 0, 5]), "2.0.5");
        assert_eq!(path([1, 3, 14], [1, 10, 0]), "1.5.17 1.7.7 1.9.7 1.10.0");
        assert_eq!(path([1, 6, 3], [2, 0, 1]), "1.8.4 1.9.7 1.10.5 1.11.3 2.0.1");
    }

    #[test]
    fn a_release_that_may_exist_is_accepted() {
        for (typed, release, is_in_table) in [
            ("1.11.3", [1, 11, 3], true),
            ("v1.9", [1, 9, 7], true),
            ("1.10.15+ent", [1, 10, 15], true),
            ("1.10.16", [1, 10, 16], false),
            ("2.1", [2, 1, 0], false),
            ("1.2.6", [1, 2, 6], false),
        ] {
            assert_eq!((parse(typed).unwrap(), is_known(release)), (release, is_in_table));
        }
    }

    #[test]
    fn any_other_release_gets_suggestions() {
        for (typed, near) in [
            ("1.7.77", "1.7.7?"),
            ("1.11.x", "1.11.3?"),
            ("1.12.0", "1.11.3 or 2.0.5?"),
            ("latest", "2.0.5?"),
            ("", "2.0.5?"),
        ] {
            let error = parse(typed).unwrap_err().to_string();
            assert!(error.ends_with(&format!("mean {near}")), "{typed}: {error}");
        }
    }
}
