//! Decodes a JSON list as it arrives, because a response can be many times larger than what is
//! kept.

use std::io::{self, Read};

use serde::de::{DeserializeOwned, IgnoredAny};

use super::Answer;

pub const CHUNK: usize = 256 << 10;
pub const MAX_ITEM_BYTES: usize = 64 << 20;
/// JSON allows no other, such as a form feed.
const SPACES: [char; 4] = [' ', '\t', '\n', '\r'];

/// The items, and the number of items that could not be decoded. `None` if the body is not a list.
///
/// Fails with `FileTooLarge` if no item ends within [`MAX_ITEM_BYTES`].
pub fn read<T: Answer>(body: &mut dyn Read, chunk: usize) -> io::Result<Option<(Vec<T>, usize)>> {
    let (mut items, mut malformed) = (Vec::new(), 0);
    let (mut buffer, mut separator) = (Vec::new(), '[');
    loop {
        // Doubling keeps a long item from being parsed many times over.
        let wanted = chunk.max(buffer.len()).min(MAX_ITEM_BYTES - buffer.len());
        if wanted == 0 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        // Reserve first, so that `read_to_end` need not allocate. A failed allocation there would
        // abort.
        buffer.try_reserve_exact(wanted + 1)?;
        let is_last = body.take(wanted as u64).read_to_end(&mut buffer)? < wanted;
        // A chunk may end inside a character.
        let text =
            str::from_utf8(&buffer).or_else(|cut| str::from_utf8(&buffer[..cut.valid_up_to()]));
        let text = text.unwrap_or_default();
        let mut rest = text;
        while let Some((item, after)) =
            rest.trim_start_matches(SPACES).strip_prefix(separator).and_then(item)
        {
            malformed += usize::from(item.is_none());
            items.try_reserve(1)?;
            items.extend(item);
            (rest, separator) = (after, ',');
        }
        buffer.drain(..text.len() - rest.len());
        if is_last {
            let is_closed = str::from_utf8(&buffer).is_ok_and(|end| closes(end, separator));
            items.shrink_to_fit();
            return Ok(is_closed.then_some((items, malformed)));
        }
    }
}

/// Whether this is all that may follow the last item. The separator is `[` if there was no item.
fn closes(end: &str, separator: char) -> bool {
    match (separator, end.trim_matches(SPACES)) {
        (',', end) => end == "]",
        (_, "null") => true,
        (_, end) => end.strip_prefix('[').is_some_and(|it| it.trim_start_matches(SPACES) == "]"),
    }
}

/// The first item, or `None` for a malformed item, and the remaining text. The outer `None` means
/// that the item has not fully arrived.
fn item<T: Answer>(text: &str) -> Option<(Option<T>, &str)> {
    let Some((item, rest)) = value::<T>(text) else {
        return value::<IgnoredAny>(text).map(|(_, rest)| (None, rest));
    };
    let mut item = Some(item).filter(T::is_valid);
    item.iter_mut().for_each(T::scrub);
    Some((item, rest))
}

fn value<T: DeserializeOwned>(text: &str) -> Option<(T, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next()?.ok()?;
    // A number at the very end may continue in the next chunk.
    Some((value, &text[values.byte_offset()..])).filter(|(_, rest)| !rest.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strings(body: &str) -> Option<(Vec<String>, usize)> {
        read(&mut body.as_bytes(), CHUNK).unwrap()
    }

    #[test]
    fn a_chunk_may_end_anywhere() {
        let tail = r#"" , "é€", 1234, {"a": [1]} ,"z"] "#;
        for pad in (CHUNK - tail.len() - 4..CHUNK).chain([5 * CHUNK]) {
            let (items, malformed) = strings(&format!(" [\"{}{tail}", "x".repeat(pad))).unwrap();
            assert_eq!(
                (items[0].len(), &items[1..], malformed),
                (pad, &["é€".into(), "z".into()][..], 2)
            );
        }
    }

    #[test]
    fn only_the_spaces_of_json_count_and_only_between_values() {
        for other in ["n ull", "\u{c}[]", "[\"a\"\u{c},\"b\"]", "[\"a\"]\u{c}"] {
            assert_eq!(strings(other), None, "{other:?}");
        }
    }

    #[test]
    fn only_a_complete_list_is_accepted() {
        for empty in ["[]", "[ ]\n", "null"] {
            assert_eq!(strings(empty), Some((vec![], 0)));
        }
        for other in ["", "[", "{}", "<html>", r#"["a""#, r#"["a",]"#, r#"["a" "b"]"#, r#"["a"]]"#]
        {
            assert_eq!(strings(other), None, "{other}");
        }
    }
}
