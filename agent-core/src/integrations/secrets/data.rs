//! Scrubbing a tool's results. The guesses that suit an error would damage data, so only whole
//! credentials are hidden here.

use super::{REDACTED, Secrets};

impl Secrets {
    /// Gives true if the text had a credential.
    pub(crate) fn scrub_data(&self, text: &mut String) -> bool {
        let mut had_any = false;
        // In this order a credential comes before any other that is its start.
        for credential in self.credentials.iter().rev() {
            if text.contains(credential) {
                *text = text.replace(credential, REDACTED);
                had_any = true;
            }
        }
        had_any
    }

    /// Gives the message as scrubbed JSON if any of its strings had a credential.
    #[cfg(feature = "mcp")]
    pub(crate) fn scrubbed_json(
        &self,
        message: &impl serde::Serialize,
    ) -> Option<serde_json::Value> {
        use serde_json::Value;

        if self.credentials.is_empty() {
            return None;
        }
        let mut json = serde_json::to_value(message).ok()?;
        let (mut unvisited, mut had_any) = (vec![&mut json], false);
        while let Some(value) = unvisited.pop() {
            match value {
                Value::String(text) => had_any |= self.scrub_data(text),
                Value::Array(items) => unvisited.extend(items),
                Value::Object(fields) => unvisited.extend(fields.values_mut()),
                _ => {}
            }
        }
        had_any.then_some(json)
    }
}
