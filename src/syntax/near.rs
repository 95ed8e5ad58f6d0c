//! The name that somebody probably meant.

/// The candidate that is a slip of the keyboard away from `name`, if there is one.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let slips = (name.chars().count() / 4).clamp(1, 3);
    ranked(name, candidates).into_iter().find(|(distance, _)| *distance <= slips).map(|(_, c)| c)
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
    fn a_slip_is_near_and_another_word_is_not() {
        assert_eq!(nearest("cdir", ["interface", "cidr"]), Some("cidr"));
        assert_eq!(nearest("storage", ["private", "public"]), None);
        assert_eq!(nearest("web", ["web"]), None);
    }
}
