//! Keeps keys out of messages: some servers quote the key that they were sent.

use secrecy::{ExposeSecret, SecretString};

use super::Access;

/// A shorter value is a placeholder, and hiding it would garble ordinary words.
const SHORTEST: usize = 4;

#[derive(Clone, Debug, Default)]
pub(super) struct Secrets(Vec<SecretString>);

impl Secrets {
    pub fn of(access: &Access) -> Self {
        let values = access.api_key.iter().chain(access.headers.values());
        // A header such as `Bearer KEY` is quoted back without its scheme.
        let keys = values.filter_map(|value| value.expose_secret().split_whitespace().next_back());
        Self(keys.filter(|key| key.len() >= SHORTEST).map(Into::into).collect())
    }

    pub fn hide_in(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text: String, secret| text.replace(secret.expose_secret(), "***"))
    }
}
