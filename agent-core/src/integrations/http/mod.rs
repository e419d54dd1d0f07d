//! The HTTP client that model providers and pagers share.

pub(crate) mod secrets;

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use reqwest::{Client, Response, Url};
use rustls::crypto::{CryptoProvider, ring};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::BoxError;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The error never repeats the text, which may hold a secret.
pub(crate) fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("it is not a URL that begins with http:// or https://")
}

pub(crate) fn client(url: &Url, connect_timeout: Duration) -> Result<Client, BoxError> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange; a program that needs it installs a provider")]
    let crypto = CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(ring::default_provider()));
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
    Ok(if is_local { builder.no_proxy() } else { builder }.build()?)
}

/// The root cause, such as "Connection refused". reqwest's own words would name the URL.
pub(crate) fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

/// The start of an error's body, which is enough to quote however long it goes on.
pub(crate) async fn body_start(mut response: Response) -> String {
    let mut body = Vec::new();
    let read = async {
        while body.len() < 64 * 1024
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    let _ = tokio::time::timeout(Duration::from_secs(5), read).await;
    String::from_utf8_lossy(&body).into_owned()
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

/// The delay that a server asks for. Negative, past and absurd values are none.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |name, per_second: f64| {
        Duration::try_from_secs_f64(header(headers, name)?.parse::<f64>().ok()? / per_second).ok()
    };
    let date =
        || httpdate::parse_http_date(header(headers, "retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
    number("retry-after-ms", 1000.0)
        .or_else(|| number("retry-after", 1.0))
        .or_else(date)
        .filter(|delay| !delay.is_zero())
}
