//! The secrets in a URL or a header.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::{Secrets, TELLING, alphanumeric_runs, looks_generated};

impl Secrets {
    /// Values that name a team or a beta feature are not hidden, or their words would go missing
    /// from every error.
    pub(crate) fn add_header(&mut self, name: &str, value: &str) {
        if suggests_credential(name) || value.starts_with("Bearer ") {
            self.add(value);
            self.add_credential(value);
        } else if looks_random(value) {
            self.add(value);
        }
        if let Some(encoded) = value.strip_prefix("Basic ")
            && let Ok(pair) = STANDARD_NO_PAD.decode(encoded.trim().trim_end_matches('='))
            && let Some((user, password)) = String::from_utf8_lossy(&pair).split_once(':')
        {
            self.add_login(user, password);
        }
    }

    fn add_login(&mut self, user: &str, password: &str) {
        self.add(user);
        self.add(password);
        self.add_credential(password);
        self.add(&STANDARD_NO_PAD.encode(format!("{user}:{password}")));
    }

    pub(crate) fn add_from_url(&mut self, url: &Url) {
        for part in url.path().split('/').filter(|part| looks_generated(part)) {
            self.add(part);
        }

        if !url.username().is_empty() || url.password().is_some() {
            self.add_login(
                &decoded(url.username()),
                &decoded(url.password().unwrap_or_default()),
            );
        }
        for pair in url.query().unwrap_or_default().split('&') {
            // A query may be a token and nothing else.
            let (name, value) = pair.split_once('=').unwrap_or(("", pair));
            if name != "api-version" {
                self.add(&decoded(value));
                self.add(&decoded(&value.replace('+', " ")));
            }
            if suggests_credential(name) {
                self.add_credential(&decoded(value));
            }
        }
    }

    /// A webhook's path is its password. Its short, ordinary words are hidden only as part of it.
    #[cfg(feature = "hook-file")]
    pub(crate) fn add_webhook(&mut self, url: &Url) {
        self.add_from_url(url);
        self.add_whole(url.path().trim_end_matches('/'));
        for part in url.path().split('/') {
            let is_word = part.chars().all(|c| c.is_ascii_lowercase() || c == '-');
            if part.len() >= TELLING || (part.len() >= 4 && !is_word) {
                self.add(part);
            }
        }
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub(crate) fn suggests_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    let signs = ["auth", "key", "token", "secret", "cookie", "pass", "sig"];
    signs.iter().any(|sign| name.contains(sign))
}

fn looks_random(text: &str) -> bool {
    alphanumeric_runs(text).any(|run| run.len() >= TELLING && run.contains(char::is_numeric))
}
