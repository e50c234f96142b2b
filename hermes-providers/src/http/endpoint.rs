//! A service's address, and the routes under it.

use reqwest::Url;

use super::WireFormat;
use crate::ProviderError;

/// A base URL as the user gave it, less a route that was pasted with it.
#[derive(Clone)]
pub(crate) struct Endpoint(Url);

impl Endpoint {
    pub(crate) fn parse(base_url: &str) -> Result<Self, ProviderError> {
        // The text is not quoted, as it may hold a password or be a key in the wrong field.
        let mut url = Url::parse(base_url.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                ProviderError::bad_request(
                    "the base URL is not valid; write it like http://localhost:8080/v1",
                )
            })?;
        let path = url.path().trim_end_matches('/');
        let routes = ["/chat/completions", "/responses", "/messages", "/api/chat"];
        let path = routes.iter().find_map(|route| path.strip_suffix(route)).unwrap_or(path);
        let is_bare_azure =
            path.is_empty() && url.host_str().is_some_and(|host| host.ends_with(".azure.com"));
        let path = if is_bare_azure { "/openai/v1" } else { path }.to_owned();
        url.set_path(&path);
        url.set_fragment(None);
        Ok(Self(url))
    }

    pub(crate) fn path(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }

    /// The URL of `route`, under the version prefix that `format` expects.
    pub(crate) fn route(&self, format: WireFormat, route: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{route}", self.root(format)));
        url
    }

    /// The address without credentials or query, the same for each way of writing it.
    pub(crate) fn public(&self, format: WireFormat) -> String {
        format!("{}{}", self.0.origin().ascii_serialization(), self.root(format))
    }

    /// The values in the URL that may be secret.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = String> {
        let query = self.0.query_pairs().filter(|(name, _)| name != "api-version");
        query.map(|(_, value)| value.into_owned()).chain(self.0.password().map(Into::into))
    }

    fn root(&self, format: WireFormat) -> String {
        let path = self.path();
        match format {
            WireFormat::AnthropicMessages if !path.ends_with("/v1") => format!("{path}/v1"),
            WireFormat::Gemini if !path.contains("/v1") => format!("{path}/v1beta"),
            WireFormat::Ollama => {
                let root = path.strip_suffix("/v1").or_else(|| path.strip_suffix("/api"));
                format!("{}/api", root.unwrap_or(path))
            }
            _ => path.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use WireFormat::*;

    #[test]
    fn each_way_of_writing_an_address_gives_the_same_route() {
        for (format, route, bases, expected) in [
            (ChatCompletions, "chat/completions", ["/v1", "/v1/", "/v1/chat/completions"], "/v1"),
            (AnthropicMessages, "messages", ["", "/v1", "/v1/messages"], "/v1"),
            (Ollama, "chat", ["/", "/v1", "/api/chat"], "/api"),
            (Gemini, "models", ["", "/v1beta", "/v1beta/"], "/v1beta"),
        ] {
            for base in bases {
                let endpoint = Endpoint::parse(&format!(" http://u:p@h:1{base}?k=v ")).unwrap();
                let url = format!("http://u:p@h:1{expected}/{route}?k=v");
                assert_eq!(endpoint.route(format, route).as_str(), url);
                assert_eq!(endpoint.public(format), format!("http://h:1{expected}"));
            }
        }
        for bad in ["", "localhost:11434", "ftp://h", "http://"] {
            assert!(Endpoint::parse(bad).is_err(), "{bad}");
        }
    }
}
