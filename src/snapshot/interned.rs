//! Text that thousands of answers repeat, such as a status or an attribute's name.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use serde::{Deserialize, Deserializer, Serialize, de};

/// Each distinct text is stored once. This takes 8 bytes, where a short `String` takes 56.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Interned(Arc<String>);

impl From<&str> for Interned {
    fn from(text: &str) -> Self {
        static ALL: LazyLock<Mutex<HashSet<Interned>>> = LazyLock::new(Mutex::default);
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        all.get(text).cloned().unwrap_or_else(|| {
            let new = Self(Arc::new(text.to_owned()));
            all.insert(new.clone());
            new
        })
    }
}

impl Default for Interned {
    fn default() -> Self {
        // Decoding begins with a default for every field, so this takes no lock.
        static EMPTY: LazyLock<Interned> = LazyLock::new(|| "".into());
        EMPTY.clone()
    }
}

impl Deref for Interned {
    type Target = String;

    fn deref(&self) -> &String {
        &self.0
    }
}

impl Borrow<str> for Interned {
    fn borrow(&self) -> &str {
        self
    }
}

impl PartialEq<&str> for Interned {
    fn eq(&self, other: &&str) -> bool {
        *self.0 == *other
    }
}

impl PartialEq<str> for Interned {
    fn eq(&self, other: &str) -> bool {
        *self.0 == other
    }
}

impl PartialEq<Interned> for &str {
    fn eq(&self, other: &Interned) -> bool {
        *self == *other.0
    }
}

impl PartialEq<String> for Interned {
    fn eq(&self, other: &String) -> bool {
        *self.0 == *other
    }
}

impl PartialEq<Interned> for String {
    fn eq(&self, other: &Interned) -> bool {
        *self == *other.0
    }
}

impl fmt::Display for Interned {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Interned {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<'de> Deserialize<'de> for Interned {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Visitor)
    }
}

struct Visitor;

impl de::Visitor<'_> for Visitor {
    type Value = Interned;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Interned, E> {
        Ok(text.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_texts_share_their_memory_and_are_saved_as_strings() {
        let texts: [Interned; 3] = serde_json::from_str(r#"["a\n", "a\u000a", "b"]"#).unwrap();
        assert!(Arc::ptr_eq(&texts[0].0, &texts[1].0));
        assert_eq!(serde_json::to_string(&texts).unwrap(), r#"["a\n","a\n","b"]"#);
    }
}
