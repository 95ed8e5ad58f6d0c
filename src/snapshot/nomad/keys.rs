//! The keys with which Nomad signs identities. Of a public key, only a fingerprint is kept.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use itertools::Itertools;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};
use x509_parser::public_key::PublicKey;

use crate::snapshot::Answer;

const FINGERPRINT_BYTES: usize = 8;

kept! {
    pub struct PublishedKeys {
        #[serde(rename = "keys")]
        pub keys: Vec<PublishedKey>,
    }

    pub struct PublishedKey {
        #[serde(rename = "kid")]
        pub id: String,
        #[serde(rename = "n", skip_serializing)]
        pub modulus: String,
        /// Derived by nclu. Empty for a key that is not an RSA key.
        pub fingerprint: String,
    }

    pub struct KeyState {
        #[serde(rename = "KeyID")]
        pub id: String,
        pub state: String,
    }
}

fn fingerprint(modulus: &[u8]) -> String {
    modulus.iter().rev().take(FINGERPRINT_BYTES).map(|byte| format!("{byte:02x}")).join("")
}

/// Replaces keys in PEM form with their fingerprints. None is left unless all are public RSA keys.
pub fn reduce_public_keys(keys: &mut Vec<String>) {
    let of_pem = |text: &String| {
        let (_, pem) = x509_parser::pem::parse_x509_pem(text.as_bytes()).ok()?;
        let (_, key) = SubjectPublicKeyInfo::from_der(&pem.contents).ok()?;
        let PublicKey::RSA(rsa) = key.parsed().ok()? else { return None };
        Some(fingerprint(rsa.modulus))
    };
    *keys = keys.iter().map(of_pem).collect::<Option<_>>().unwrap_or_default();
}

impl Answer for PublishedKeys {
    fn scrub(&mut self) {
        for key in &mut self.keys {
            let modulus = BASE64_URL_SAFE_NO_PAD.decode(std::mem::take(&mut key.modulus));
            key.fingerprint = fingerprint(&modulus.unwrap_or_default());
        }
    }
}

impl Answer for KeyState {}
