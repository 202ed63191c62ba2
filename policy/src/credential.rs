//! A secret that stays with the supervisor, and the requests that it may be added to.

use schemars::JsonSchema;
use serde::Deserialize;

/// The definition of a credential in the user's configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Credential {
    /// The base URL of the one server that may see the secret.
    pub upstream: String,
}
