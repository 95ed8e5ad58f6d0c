//! Decodes a response into a struct that has only the fields that nclu uses.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Read};

use jiff::{SignedDuration, Timestamp};
use serde::de::{self, DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

/// Declares structs in the APIs' shape. Go sends an empty value as `null`, or leaves it out.
macro_rules! kept {
    ($(
        $(#[$attribute:meta])*
        pub struct $name:ident { $( $(#[$field_attribute:meta])* pub $field:ident: $type:ty, )* }
    )*) => {$(
        #[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "PascalCase", default)]
        $(#[$attribute])*
        pub struct $name {$(
            $(#[$field_attribute])*
            #[serde(deserialize_with = "crate::snapshot::answer::nullable")]
            pub $field: $type,
        )*}
    )*};
}

pub fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// What a request returns. A snapshot saves the answer in its decoded shape.
pub trait Answer: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Extracts what the rules need from fields that may hold secrets, then clears those fields.
    fn scrub(&mut self) {}

    /// False for an object without the fields that every real answer has, such as `{}` from a
    /// proxy.
    fn is_valid(&self) -> bool {
        true
    }

    /// The answer and the number of list items that could not be decoded.
    ///
    /// The decoder's error message is dropped, because it quotes the value, which may be a secret.
    fn decode(body: &[u8]) -> Option<(Self, usize)> {
        let mut answer = serde_json::from_slice(body).ok().filter(Self::is_valid)?;
        answer.scrub();
        Some((answer, 0))
    }

    /// Like `decode`, for a body that is still arriving.
    fn read(body: &mut dyn Read) -> io::Result<Option<(Self, usize)>> {
        let mut whole = Vec::new();
        body.read_to_end(&mut whole)?;
        Ok(Self::decode(&whole))
    }
}

impl<T: Answer> Answer for Vec<T> {
    fn scrub(&mut self) {
        self.iter_mut().for_each(T::scrub);
    }

    fn decode(mut body: &[u8]) -> Option<(Self, usize)> {
        Self::read(&mut body).ok()?
    }

    fn read(body: &mut dyn Read) -> io::Result<Option<(Self, usize)>> {
        super::list::read(body, super::list::CHUNK)
    }
}

impl<T: Answer> Answer for BTreeMap<String, T> {
    fn scrub(&mut self) {
        self.values_mut().for_each(T::scrub);
    }

    fn decode(body: &[u8]) -> Option<(Self, usize)> {
        let raw: BTreeMap<String, &RawValue> = serde_json::from_slice(body).ok()?;
        let (mut items, mut malformed) = (Self::new(), 0);
        for (key, item) in raw {
            let decoded = T::decode(item.get().as_bytes());
            malformed += decoded.as_ref().map_or(1, |(_, malformed)| *malformed);
            items.extend(decoded.map(|(item, _)| (key, item)));
        }
        Some((items, malformed))
    }
}

impl Answer for String {}

/// A map of which only the keys are kept.
pub type Keys = BTreeMap<String, Dropped>;

/// A map from which the entries whose value is `null` are left out.
#[derive(Clone, Debug, Default, Serialize)]
pub struct WithoutNulls<T>(BTreeMap<String, T>);

impl<T> std::ops::Deref for WithoutNulls<T> {
    type Target = BTreeMap<String, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for WithoutNulls<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = BTreeMap::<String, Option<T>>::deserialize(deserializer)?.into_iter();
        Ok(Self(entries.filter_map(|(key, value)| Some((key, value?))).collect()))
    }
}

/// Any value, of which nothing is kept.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Dropped;

impl<'de> Deserialize<'de> for Dropped {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self)
    }
}

impl Answer for Dropped {}

/// A timestamp, which the APIs give as RFC 3339 text or as nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Time(pub Timestamp);

impl Time {
    /// False for Go's zero time, which means "never".
    pub fn is_set(self) -> bool {
        self.0 > Timestamp::UNIX_EPOCH
    }

    pub fn since(self, earlier: Time) -> SignedDuration {
        self.0.duration_since(earlier.0)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.0}", self.0)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TimeVisitor)
    }
}

struct TimeVisitor;

impl de::Visitor<'_> for TimeVisitor {
    type Value = Time;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a time")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Time, E> {
        text.parse().map(Time).map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, nanoseconds: u64) -> Result<Time, E> {
        Timestamp::from_nanosecond(nanoseconds.into()).map(Time).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, nanoseconds: i64) -> Result<Time, E> {
        self.visit_u64(nanoseconds.try_into().unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::nomad::{Deployment, JobStub};

    #[test]
    fn a_list_keeps_its_other_items_when_one_is_malformed() {
        let body = br#"[{"ID": "web", "Datacenters": null}, {"ID": 7}, {}, {"ID": "db"}]"#;
        let (jobs, malformed) = Vec::<JobStub>::decode(body).unwrap();
        assert_eq!((jobs.len(), malformed), (2, 2));
    }

    #[test]
    fn a_map_keeps_its_other_items_when_one_is_malformed() {
        let body = br#"{"a": [{"ID": "web"}, {"ID": 7}], "b": null, "c": 7}"#;
        let (jobs, malformed) = BTreeMap::<String, Vec<JobStub>>::decode(body).unwrap();
        assert_eq!((jobs["a"].len(), jobs["b"].len(), malformed), (1, 0, 2));
    }

    #[test]
    fn both_forms_of_time_agree() {
        let times: [Time; 3] =
            serde_json::from_str(r#"[1000000000, "1970-01-01T00:00:01Z", "0001-01-01T00:00:00Z"]"#)
                .unwrap();
        assert_eq!(times[0], times[1]);
        assert!(!times[2].is_set());
    }

    #[test]
    fn a_null_group_does_not_spoil_its_deployment() {
        let body = br#"[{"ID": "d", "TaskGroups": {"gpu": null, "logs": {"DesiredTotal": 2}}}]"#;
        let (deployments, malformed) = Vec::<Deployment>::decode(body).unwrap();
        let saved = serde_json::to_value(&deployments[0].task_groups).unwrap();
        assert_eq!((malformed, saved.get("gpu")), (0, None));
        assert_eq!(saved["logs"]["DesiredTotal"], 2);
    }
}
