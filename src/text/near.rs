//! Suggestions for misspelled names.

/// The closest candidate, if `name` could be a typo for it.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let max_distance = (name.chars().count() / 4).clamp(1, 3);
    ranked(name, candidates)
        .into_iter()
        .find(|(distance, _)| *distance <= max_distance)
        .map(|(_, c)| c)
}

/// Like `nearest`, for names that may form a series: `v2` is not a typo for `v1`, and `zone-b` is
/// not a typo for `zone-a`.
pub fn misspelled<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let stem = |name: &str| {
        let words = name.split(|character: char| !character.is_alphabetic());
        words.filter(|word| word.chars().count() > 1).collect::<Vec<_>>().concat()
    };
    let marks = |name: &str| name.replace(|character: char| character.is_alphanumeric(), "");
    let is_sibling = |other: &&str| stem(other) == stem(name) && marks(other) == marks(name);
    nearest(name, candidates.into_iter().filter(|other| !is_sibling(other)))
}

/// Up to three candidates, likeliest first, for a message about a name that matches nothing.
pub fn suggestions<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    ranked(name, candidates).into_iter().take(3).map(|(_, candidate)| candidate).collect()
}

fn ranked<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<(usize, &'a str)> {
    let lower = name.to_lowercase();
    let distance = |candidate: &str| strsim::osa_distance(&lower, &candidate.to_lowercase());
    let others = candidates.into_iter().filter(|candidate| *candidate != name);
    let mut ranked: Vec<_> = others.map(|candidate| (distance(candidate), candidate)).collect();
    ranked.sort_unstable();
    ranked.dedup();
    ranked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typo_is_near_and_another_word_is_not() {
        assert_eq!(nearest("cdir", ["interface", "cidr"]), Some("cidr"));
        assert_eq!(nearest("storage", ["private", "public"]), None);
        assert_eq!(nearest("web", ["web"]), None);
    }

    #[test]
    fn another_name_in_a_series_is_not_a_typo() {
        for (name, other) in [("v2", "v1"), ("zone-b", "zone-a"), ("racks/r2/gw", "racks/r1/gw")] {
            assert_eq!(misspelled(name, [other]), None);
        }
        for (name, meant) in [("replcia", "replica"), ("db_url", "db-url")] {
            assert_eq!(misspelled(name, [meant]), Some(meant));
        }
    }
}
