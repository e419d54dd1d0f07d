//! The Responses API.

mod reply;
mod request;

use reqwest::Url;
use serde_json::Value;

use super::shared;
use crate::integrations::provider::request::{MediaRules, Outgoing};
use crate::integrations::provider::wire::settings::Settings;
use crate::integrations::provider::wire::{Wire, append_path};

pub(super) struct Responses<'a>(pub(super) &'a Settings);

impl Wire for Responses<'_> {
    type Reader = reply::Output;

    fn settings(&self) -> &Settings {
        self.0
    }

    fn route(&self, url: &mut Url) {
        append_path(url, "/responses");
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        shared::headers(self.0, key)
    }

    fn media_rules(&self) -> MediaRules {
        MediaRules::RESPONSES
    }

    fn prepare(&self, outgoing: &Outgoing<'_>) -> (Value, Self::Reader) {
        (request::body(self.0, outgoing), reply::Output::new(self.0))
    }
}
