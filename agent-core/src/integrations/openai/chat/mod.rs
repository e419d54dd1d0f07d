//! The Chat Completions API.

mod reply;
mod request;

use reqwest::Url;
use serde_json::Value;

use super::shared;
use crate::integrations::provider::request::{MediaRules, Outgoing};
use crate::integrations::provider::wire::settings::Settings;
use crate::integrations::provider::wire::{Wire, append_path};

pub(super) struct Chat<'a>(pub(super) &'a Settings);

impl Wire for Chat<'_> {
    type Reader = reply::Completion;

    fn settings(&self) -> &Settings {
        self.0
    }

    fn route(&self, url: &mut Url) {
        append_path(url, "/chat/completions");
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        shared::headers(self.0, key)
    }

    fn media_rules(&self) -> MediaRules {
        match &*self.0.host() {
            "api.deepseek.com" => MediaRules::NONE,
            _ => MediaRules::CHAT,
        }
    }

    fn prepare(&self, outgoing: &Outgoing<'_>) -> (Value, Self::Reader) {
        (
            request::body(self.0, outgoing),
            reply::Completion::new(outgoing.family),
        )
    }
}
