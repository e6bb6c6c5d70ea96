//! The address of a server, however the user wrote it.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

const OLLAMA_PORT: u16 = 11434;

/// A base URL with no `/v1` and no trailing slash.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Endpoint(Url);

impl Endpoint {
    pub fn loopback(port: u16) -> Self {
        format!("127.0.0.1:{port}").parse().expect("a loopback address is valid")
    }

    /// Reads `OLLAMA_HOST` by Ollama's own rules.
    pub fn from_ollama_host(value: &str) -> Option<Self> {
        let value = value.trim().trim_matches(['"', '\'']).trim();
        let (scheme, rest, default_port) = match value.split_once("://") {
            Some(("https", rest)) => ("https", rest, 443),
            Some((scheme, rest)) => (scheme, rest, 80),
            None if value == "ollama.com" => ("https", value, 443),
            None => ("http", value, OLLAMA_PORT),
        };
        let (address, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (host, port) = match address.trim_matches(['[', ']']).parse::<Ipv6Addr>() {
            Ok(ip) => (format!("[{ip}]"), ""),
            Err(_) => address.rsplit_once(':').map_or((address.into(), ""), |(h, p)| (h.into(), p)),
        };
        let host = if host.is_empty() { "127.0.0.1" } else { &host };
        format!("{scheme}://{host}:{}/{path}", port.parse().unwrap_or(default_port)).parse().ok()
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    pub fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Ipv4(ip)) => ip.is_loopback(),
            Some(Host::Ipv6(ip)) => ip.is_loopback(),
            Some(Host::Domain(name)) => name == "localhost",
            None => false,
        }
    }
}

/// `localhost` and `127.0.0.1` name the same server.
impl PartialEq for Endpoint {
    fn eq(&self, other: &Self) -> bool {
        let parts = |endpoint: &Self| {
            let url = &endpoint.0;
            let host = url.host_str().filter(|host| !["localhost", "127.0.0.1", "[::1]"].contains(host));
            (url.scheme().to_owned(), host.map(str::to_owned), url.port(), url.path().to_owned())
        };
        parts(self) == parts(other)
    }
}

impl Eq for Endpoint {}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXAMPLE: &str = "write it like http://127.0.0.1:11434";
        let text = text.trim();
        let full = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
        let mut url = Url::parse(&full).map_err(|error| format!("not a URL ({error}); {EXAMPLE}"))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(format!("only http and https are supported; {EXAMPLE}"));
        }
        // Endpoints are printed and stored, so they must hold no secret.
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err(
                "a URL with a login or a query is not supported; give the key with `--api-key`".into()
            );
        }
        // A bind address is not one to connect to, and Windows refuses to.
        let reachable = match url.host() {
            Some(Host::Ipv4(ip)) if ip.is_unspecified() => Some(Ipv4Addr::LOCALHOST.into()),
            Some(Host::Ipv6(ip)) if ip.is_unspecified() => Some(Ipv6Addr::LOCALHOST.into()),
            _ => None,
        };
        if let Some(ip) = reachable {
            url.set_ip_host(ip).expect("an http URL has a host");
        }
        let path = url.path().trim_end_matches('/');
        let suffixes = ["/v1/chat/completions", "/v1/models", "/v1", "/api/chat"];
        let base = suffixes.iter().find_map(|suffix| path.strip_suffix(suffix)).unwrap_or(path).to_owned();
        url.set_path(&base);
        url.set_fragment(None);
        Ok(Self(url))
    }
}

impl TryFrom<String> for Endpoint {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Endpoint> for String {
    fn from(endpoint: Endpoint) -> Self {
        endpoint.as_str().into()
    }
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ollama_host_follows_ollamas_rules() {
        for (value, meaning) in [
            ("", "http://127.0.0.1:11434"),
            (" \"box\" ", "http://box:11434"),
            ("box:99999", "http://box:11434"),
            ("::1", "http://[::1]:11434"),
            ("[::1]:99", "http://[::1]:99"),
            ("http://box", "http://box"),
            ("box:99/pre", "http://box:99/pre"),
            ("0.0.0.0", "http://127.0.0.1:11434"),
            (":99", "http://127.0.0.1:99"),
            ("ollama.com", "https://ollama.com"),
        ] {
            assert_eq!(Endpoint::from_ollama_host(value).unwrap().as_str(), meaning, "{value}");
        }
    }

    #[test]
    fn spellings_of_one_server_are_equal() {
        for text in ["localhost:8080", "http://127.0.0.1:8080/v1/", "0.0.0.0:8080/v1/chat/completions"] {
            assert_eq!(text.parse::<Endpoint>().unwrap(), Endpoint::loopback(8080));
        }
        assert!("http://user:secret@box".parse::<Endpoint>().is_err());
    }
}
