//! Which model a run uses, where it is served, and with what key.

use std::sync::Arc;

use tollgate_policy::credential::{Route, Scheme};
use tollgate_policy::{Layer, Rule, Source, text};
use tollgate_protocol::Provider;

use crate::Setup;
use crate::credential::{Secret, Upstream};

/// What the supervisor knows of a provider.
struct Profile {
    provider: Provider,
    name: &'static str,
    base_url: &'static str,
    /// The one path that the agent may post to. The key opens no other part of the account.
    path: &'static str,
    variable: &'static str,
    header: &'static str,
}

const BEARER: &str = "Authorization: Bearer {secret}";

const PROFILES: &[Profile] = &[
    Profile {
        provider: Provider::Anthropic,
        name: "anthropic",
        base_url: "https://api.anthropic.com/v1",
        path: "/messages",
        variable: "ANTHROPIC_API_KEY",
        header: "x-api-key: {secret}",
    },
    Profile {
        provider: Provider::Openai,
        name: "openai",
        base_url: "https://api.openai.com/v1",
        path: "/responses",
        variable: "OPENAI_API_KEY",
        header: BEARER,
    },
    Profile {
        provider: Provider::OpenaiChat,
        name: "openai-chat",
        base_url: "https://api.openai.com/v1",
        path: "/chat/completions",
        variable: "OPENAI_API_KEY",
        header: BEARER,
    },
    Profile {
        provider: Provider::Gemini,
        name: "gemini",
        base_url: "https://generativelanguage.googleapis.com/v1beta",
        path: "/models/*:streamGenerateContent",
        variable: "GEMINI_API_KEY",
        header: "x-goog-api-key: {secret}",
    },
    Profile {
        provider: Provider::Openrouter,
        name: "openrouter",
        base_url: "https://openrouter.ai/api/v1",
        path: "/chat/completions",
        variable: "OPENROUTER_API_KEY",
        header: BEARER,
    },
    Profile {
        provider: Provider::Ollama,
        name: "ollama",
        base_url: "http://localhost:11434",
        path: "/api/chat",
        variable: "OLLAMA_API_KEY",
        header: BEARER,
    },
];

/// A model, with the way to its server.
pub struct Model {
    pub(super) provider: Provider,
    /// Its name at the provider.
    pub(super) name: String,
    /// `PROVIDER/NAME`.
    pub(super) label: String,
    pub(super) upstream: Arc<Upstream>,
}

impl Model {
    /// The model that the flags and the configuration choose. The error says what to set.
    pub fn choose(Setup { host, layers, policy, .. }: &Setup) -> Result<Self, String> {
        let names = PROFILES.iter().map(|it| it.name).collect::<Vec<_>>().join(", ");
        let how = format!("write PROVIDER/NAME, where PROVIDER is one of {names}");
        let mut chosen = layers.iter().filter_map(|(_, layer)| layer.model.as_deref());
        let label = chosen.next_back().ok_or_else(|| {
            format!("no model is chosen: pass --model, or set `model` in config.toml; {how}")
        })?;
        let (profile, name) =
            parse(label).ok_or_else(|| format!("`{}` is no model: {how}", text::line(label)))?;
        let base_url = base_url(profile, layers);
        let rule = Rule::fixed("default:model");
        let url = base_url.as_deref().unwrap_or(profile.base_url);
        let route = Route::new(rule, url, &["POST".to_owned()], &[profile.path.to_owned()]);
        let route = route.map_err(|fault| format!("--base-url: {fault}"))?;

        let Profile { variable, name: provider, .. } = profile;
        let configured = layers.iter().rev().find_map(|(_, layer)| layer.keys.get(*provider));
        let key = host.var(variable).map(|key| key.to_string_lossy().into_owned());
        let key = key.or_else(|| configured.cloned());
        if key.is_none() && base_url.is_none() && profile.provider != Provider::Ollama {
            return Err(format!(
                "no key for {provider}: set {variable}, or `keys.{provider}` in config.toml"
            ));
        }
        let secret = key.map(|key| Secret::new(&key, &Scheme::Header(profile.header.to_owned())));
        let secret = secret.transpose().map_err(|fault| format!("{variable}: {fault}"))?;
        let upstream = Arc::new(Upstream::new(route, secret, &policy.net));
        Ok(Self { provider: profile.provider, name: name.into(), label: label.into(), upstream })
    }
}

fn parse(label: &str) -> Option<(&'static Profile, &str)> {
    let (provider, name) = label.split_once('/').filter(|(_, name)| !name.is_empty())?;
    Some((PROFILES.iter().find(|profile| profile.name == provider)?, name))
}

/// The base URL that `layers` set for `profile`. One that was set beside another provider's model
/// doesn't count, or choosing a new provider would send its key to the old one's server.
fn base_url(profile: &Profile, layers: &[(Source, Layer)]) -> Option<String> {
    let provider = |layer: &Layer| Some(parse(layer.model.as_deref()?)?.0.provider);
    let layers = layers.iter().rev().map(|(_, layer)| layer);
    let mut layers = layers.take_while(|it| provider(it).is_none_or(|it| it == profile.provider));
    let given = layers.find_map(|layer| layer.base_url.as_deref())?;
    // Some of the providers' own libraries take a bare host and add the version themselves.
    let is_bare = url::Url::parse(given).is_ok_and(|url| url.path() == "/");
    let usual = url::Url::parse(profile.base_url).ok().filter(|_| is_bare);
    Some(given.trim_end_matches('/').to_owned() + usual.as_ref().map_or("", url::Url::path))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(model: &str, config: &str) -> Option<String> {
        let flags = Layer { model: Some(model.to_owned()), ..Layer::default() };
        let config = Layer::parse("config.toml".as_ref(), config).unwrap();
        base_url(parse(model).unwrap().0, &[(Source::User, config), (Source::Flag, flags)])
    }

    #[test]
    fn a_key_never_goes_to_the_server_of_another_provider() {
        let config = "model = 'openai-chat/a'\nbase-url = 'http://box.test/x/'";
        assert_eq!(url("openai-chat/b", config).unwrap(), "http://box.test/x");
        assert_eq!(url("anthropic/b", config), None);
    }

    #[test]
    fn a_bare_host_gets_the_usual_path() {
        let config = "base-url = 'http://box.test:8/'";
        assert_eq!(url("anthropic/a", config).unwrap(), "http://box.test:8/v1");
        assert_eq!(url("ollama/a/b", config).unwrap(), "http://box.test:8/");
    }
}
