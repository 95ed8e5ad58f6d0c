//! Version numbers, and the two dialects in which constraints compare them.

use std::cmp::Ordering;

/// `1.8`, `v1.8.3`, `1.9.0-beta.2+ent`.
#[derive(Clone, Debug)]
pub struct Version {
    numbers: Vec<u64>,
    prerelease: String,
}

/// Whether a release is `major.minor.patch` or later. False if the text is not a version.
pub fn at_least(release: &str, floor: [u64; 3]) -> bool {
    Version::parse(release).is_some_and(|version| version.first_three() >= floor)
}

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text).split('+').next()?;
        let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (numbers, rest) = text.split_at(digits);
        let prerelease = rest.strip_prefix('-').unwrap_or(rest);
        let numbers =
            numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let well_formed =
            prerelease.chars().all(|c| c.is_ascii_alphanumeric() || "-.~".contains(c));
        well_formed.then(|| Self { numbers, prerelease: prerelease.to_owned() })
    }

    pub fn first_three(&self) -> [u64; 3] {
        [0, 1, 2].map(|place| self.number(place))
    }

    fn number(&self, place: usize) -> u64 {
        self.numbers.get(place).copied().unwrap_or(0)
    }

    fn compare_numbers(&self, other: &Self) -> Ordering {
        let places = 0..self.numbers.len().max(other.numbers.len());
        places.clone().map(|place| self.number(place)).cmp(places.map(|place| other.number(place)))
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        // A release sorts after its prereleases. Within a prerelease, a number sorts before a word.
        fn rank(version: &Version) -> (bool, Vec<Result<u64, &str>>) {
            let parts = version.prerelease.split('.').map(|part| part.parse().map_err(|_| part));
            (version.prerelease.is_empty(), parts.collect())
        }
        self.compare_numbers(other).then_with(|| rank(self).cmp(&rank(other)))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Supports `~>`. A prerelease matches only a bound that is a prerelease of the same version.
    Version,
    /// Orders prereleases as semantic versioning does.
    Semver,
}

/// Whether a version matches a list such as `>= 1.2, < 2`. False if either is malformed.
pub fn satisfies(version: &str, bounds: &str, dialect: Dialect) -> bool {
    let Some(version) = Version::parse(version) else { return false };
    bounds.split(',').all(|bound| meets(&version, bound.trim(), dialect) == Some(true))
}

fn meets(version: &Version, bound: &str, dialect: Dialect) -> Option<bool> {
    let (operator, bound) = bound.split_at(bound.find(|c| !"<>=!~".contains(c))?);
    let bound = Version::parse(bound.trim_start())?;
    let order = version.compare(&bound);
    let [is_prerelease, bound_is_prerelease] =
        [version, &bound].map(|side| !side.prerelease.is_empty());
    let comparable = dialect == Dialect::Semver
        || !is_prerelease
        || (bound_is_prerelease && version.compare_numbers(&bound).is_eq());
    Some(match operator {
        "" | "=" => order.is_eq(),
        "!=" => order.is_ne(),
        ">" => comparable && order.is_gt(),
        ">=" => comparable && order.is_ge(),
        "<" => comparable && order.is_lt(),
        "<=" => comparable && order.is_le(),
        "~>" if dialect == Dialect::Version => {
            let same_series = (0..bound.numbers.len() - 1)
                .all(|place| version.number(place) == bound.number(place));
            comparable && is_prerelease == bound_is_prerelease && order.is_ge() && same_series
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::Dialect::{Semver, Version};
    use super::*;

    #[test]
    fn the_dialects_differ_on_prereleases_and_the_pessimistic_operator() {
        let cases = [
            ("1.8.3", ">= 1.8.0, < 2", true, true),
            ("v1.6.2", ">=0.4.0", true, true),
            ("1.10.0+ent", "> 1.9", true, true),
            ("6.1.0-31-amd64", ">= 5.0", false, true),
            ("1.9.0-beta.2", ">= 1.9.0-beta.10", false, false),
            ("1.9.0-rc.1", "> 1.9.0-beta.2", true, true),
            ("1.2.9", "~> 1.2.3", true, false),
            ("1.3.0", "~> 1.2.3", false, false),
            ("1.3.0", "~> 1.2", true, false),
            ("bookworm", ">= 1", false, false),
            ("1.0.0", "", false, false),
        ];
        for (version, bounds, as_version, as_semver) in cases {
            let got = [Version, Semver].map(|dialect| satisfies(version, bounds, dialect));
            assert_eq!(got, [as_version, as_semver], "{version} {bounds}");
        }
    }
}
