//! What all of a model's requests share.

use std::sync::OnceLock;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Url};

use super::Wire;
use crate::integrations::http;
use crate::integrations::provider::request::Family;
use crate::integrations::secrets::Secrets;

pub(crate) struct Connection {
    client: Client,
    url: Url,
    headers: HeaderMap,
    pub(super) secrets: Secrets,
    /// The server without path or credentials, which is safe to print.
    pub(super) server: String,
    /// The server and the model, to which alone their provider data goes back.
    pub(super) origin: String,
    pub(super) family: Family,
    /// The family that a refusal has revealed, though no name gave it away.
    pub(super) revealed_family: OnceLock<Family>,
}

impl Connection {
    pub(super) fn open(wire: &impl Wire) -> Result<Self, String> {
        let settings = wire.settings();
        let mut url = http::parse_url(&settings.base_url)
            .map_err(|why| format!("the base URL is unusable: {why}"))?;
        let key = settings
            .api_key
            .as_deref()
            .map(str::trim)
            .filter(|key| !key.is_empty());
        let mut secrets = Secrets::default();
        secrets.add(key.unwrap_or_default());
        secrets.add_from_url(&url);
        wire.route(&mut url);

        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        for (name, value) in wire.headers(key) {
            insert(&mut headers, name, &value)?;
        }
        for (name, value) in &settings.headers {
            insert(&mut headers, name, value)?;
            secrets.add_header(name, value);
        }

        let client = http::client(&url, settings.connect_timeout)
            .map_err(|why| format!("no HTTP client: {why}"))?;
        let server = url.origin().ascii_serialization();
        Ok(Self {
            origin: format!("{server} {}", settings.model),
            client,
            url,
            headers,
            secrets,
            server,
            family: wire.family(),
            revealed_family: OnceLock::new(),
        })
    }

    pub(super) fn post(&self) -> RequestBuilder {
        self.client
            .post(self.url.clone())
            .headers(self.headers.clone())
    }
}

fn insert(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), String> {
    let unusable = || format!("the header {name:?} has a character that HTTP does not allow");
    let mut value = HeaderValue::try_from(value).map_err(|_| unusable())?;
    value.set_sensitive(true);
    headers.insert(HeaderName::try_from(name).map_err(|_| unusable())?, value);
    Ok(())
}
