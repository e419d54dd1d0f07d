//! The HTTP client that model providers and pagers share.

#[cfg_attr(
    not(any(feature = "__wire", feature = "hook-file")),
    allow(dead_code, reason = "MCP and genai need only some of it")
)]
pub(crate) mod response;

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, Url};
use rustls::crypto::{CryptoProvider, ring};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::BoxError;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The error never repeats the text, which may hold a secret.
pub(crate) fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("it is not a URL that begins with http:// or https://")
}

#[cfg(any(feature = "__provider", feature = "hook-file"))]
pub(crate) fn client(url: &Url, connect_timeout: Duration) -> Result<Client, BoxError> {
    Ok(client_builder(url, connect_timeout)?.build()?)
}

pub(crate) fn client_builder(
    url: &Url,
    connect_timeout: Duration,
) -> Result<ClientBuilder, BoxError> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange; a program that needs it installs a \
                  provider"
    )]
    let crypto = CryptoProvider::get_default()
        .cloned()
        .unwrap_or_else(|| Arc::new(ring::default_provider()));
    let tls = ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
    let tls = match url.scheme() {
        "https" => tls.with_platform_verifier()?,
        // Plain HTTP must work in a container that has no certificates.
        _ => tls.with_root_certificates(RootCertStore::empty()),
    };
    let builder = Client::builder()
        .tls_backend_preconfigured(tls.with_no_client_auth())
        .user_agent(concat!("agent-core/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(connect_timeout)
        // A redirect would carry the key to another host, or turn the POST into a GET.
        .redirect(reqwest::redirect::Policy::none());
    let is_local = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    Ok(if is_local {
        builder.no_proxy()
    } else {
        builder
    })
}

/// genai chooses the host for each request, so the client must be ready for any remote one.
#[cfg(feature = "genai")]
pub(crate) fn client_for_any_host() -> Result<Client, BoxError> {
    client(&Url::parse("https://any.invalid")?, CONNECT_TIMEOUT)
}
