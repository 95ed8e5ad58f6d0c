//! Nomad's patterns for datacenters and namespaces, in which only `*` is special.

pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let between = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(last));
    between.is_some_and(|between| {
        middle.split('*').try_fold(between, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn only_a_star_is_special() {
        assert!(matches("*", "dc1") && matches("eu-*", "eu-1") && matches("*u*-*", "eu-1"));
        assert!(!matches("eu-*", "us-1") && !matches("dc?", "dc1") && !matches("a*a", "a"));
    }
}
