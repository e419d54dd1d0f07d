//! The secrets in a child process's environment.

use std::ffi::OsStr;

use super::{Secrets, is_unlike_a_word};

impl Secrets {
    /// The credentials that a child process inherits, as far as their names tell.
    pub(crate) fn add_environment(&mut self) {
        for (name, value) in std::env::vars_os() {
            self.add_variable(&name, &value);
        }
    }

    pub(crate) fn add_variable(&mut self, name: &OsStr, value: &OsStr) {
        let (name, value) = (
            name.to_string_lossy().to_uppercase(),
            value.to_string_lossy(),
        );
        let endings = ["APIKEY", "TOKEN", "SECRET", "PASSWORD"];
        let is_setting = value.len() < 4 || ["true", "false"].contains(&&*value.to_lowercase());
        if name.ends_with("_API_KEY") {
            self.add(&value);
            self.add_credential(&value);
        } else if (endings.iter().any(|end| name.ends_with(end)) && !is_setting)
            || (name.ends_with("_KEY") && is_unlike_a_word(&value))
        {
            self.add_whole(value.trim());
            // The words of a passphrase or of a PEM file's first line are no secrets by themselves.
            if !value.trim().contains(' ') {
                self.add_credential(&value);
            }
        }
        #[cfg(feature = "__http")]
        if name.ends_with("_BASE_URL")
            && let Ok(url) = reqwest::Url::parse(value.trim())
        {
            self.add_from_url(&url);
        }
    }
}
