//! The releases of an agent that have a key.

/// Major, minor and patch.
pub type Number = [u64; 3];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Releases {
    /// `since=A,B`: the first release, in each series that got a backport and then in the main
    /// line. Empty if the oldest release in the table has the key.
    pub since: Vec<Number>,
    /// `until=A`: the first release that no longer has the key.
    pub until: Option<Number>,
}

impl Releases {
    pub fn contains(&self, release: Number) -> bool {
        has_reached(release, &self.since) && !self.ended_before(release)
    }

    pub fn ended_before(&self, release: Number) -> bool {
        self.until.is_some_and(|until| release >= until)
    }
}

/// Whether a release has a change that came with `firsts`, of which all but the last are backports.
pub fn has_reached(release: Number, firsts: &[Number]) -> bool {
    let is_backport = |first: &Number| first[..2] == release[..2] && release >= *first;
    firsts.last().is_none_or(|last| release >= *last) || firsts.iter().any(is_backport)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backport_does_not_cover_the_start_of_the_next_series() {
        let releases = Releases { since: vec![[1, 3, 9], [1, 4, 4]], until: Some([1, 8, 0]) };
        let tried = [[1, 3, 8], [1, 3, 9], [1, 4, 3], [1, 4, 4], [1, 7, 0], [1, 8, 0]];
        assert_eq!(tried.map(|it| releases.contains(it)), [false, true, false, true, true, false]);
    }
}
