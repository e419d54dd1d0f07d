//! **Feature `html`.** The parts of a run as HTML, as the console and `agentctl report` show them.
//!
//! All that is put in stays text, with each character spelled out that would reorder or hide others. What
//! is long is cut, and says so. No part has a script or a `style` attribute, so a strict content policy
//! allows them, given `img-src data:`.

mod failure;
pub(super) mod rows;
mod steps;
mod text;
mod value;

use std::fmt;

pub use failure::failure;
use maud::Markup;
pub use steps::steps;
pub use text::{duration, json, line, text};
pub use value::value;

/// The style sheet for these parts, with the colours and the type of a page around them.
pub const STYLE: &str = include_str!("style.css");

/// Markup that is safe to put in a page. It prints as its HTML.
#[derive(Clone, Debug)]
pub struct Html {
    markup: String,
    is_whole: bool,
}

impl Html {
    fn new(markup: Markup, is_whole: bool) -> Self {
        let markup = markup.into_string();
        Self { markup, is_whole }
    }

    /// Whether it shows all of its text or value, with nothing cut.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }
}

impl fmt::Display for Html {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.markup)
    }
}

impl maud::Render for Html {
    fn render_to(&self, page: &mut String) {
        page.push_str(&self.markup);
    }
}
