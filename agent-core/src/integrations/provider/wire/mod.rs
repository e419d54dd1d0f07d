//! The HTTP exchange of the providers whose wire format we write ourselves.

mod base64_slot;
mod connection;
mod exchange;
mod extra_body;
mod incoming;
pub(crate) mod settings;

use reqwest::Url;
use serde_json::Value;

pub(crate) use self::base64_slot::base64_slot;
pub(crate) use self::exchange::complete;
use self::settings::Settings;
use super::reply::{Draft, Unreadable};
use super::request::{Family, MediaRules, Outgoing};

/// One wire format, with a model's settings.
pub(crate) trait Wire: Sync {
    type Reader: Reader;

    fn settings(&self) -> &Settings;

    /// Turns the base URL into that of a request.
    fn route(&self, url: &mut Url);

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)>;

    fn media_rules(&self) -> MediaRules;

    /// The request's body, and what will read the reply to it.
    fn prepare(&self, outgoing: &Outgoing<'_>) -> (Value, Self::Reader);

    fn family(&self) -> Family {
        Family::of(&self.settings().host(), &self.settings().model)
    }

    /// Whether the request asks for a stream.
    fn streams(&self) -> bool {
        self.settings().streaming
    }
}

/// Builds a reply from a whole body or from the events of a stream.
pub(crate) trait Reader: Send {
    fn whole(&mut self, body: &str) -> Result<(), Unreadable>;
    fn event(&mut self, data: &str) -> Result<(), Unreadable>;
    fn draft(&mut self) -> &mut Draft;
    fn finish(self) -> Draft;

    /// If the server has paused the reply, gives the field to add to the same request to resume it.
    /// The reader then takes the next reply as more of this one.
    fn resume(&mut self) -> Option<(&'static str, Value)> {
        None
    }
}

/// Users paste base URLs with and without the start of the path, so an overlap is not repeated.
pub(crate) fn append_path(url: &mut Url, path: &str) {
    let base = url.path().trim_end_matches('/');
    let cuts = path
        .match_indices('/')
        .map(|(cut, _)| cut)
        .chain([path.len()]);
    let overlap = cuts
        .filter(|cut| base.ends_with(&path[..*cut]))
        .max()
        .unwrap_or(0);
    url.set_path(&format!("{base}{}", &path[overlap..]));
}
