//! Failures in a 200 that genai takes for an empty answer, or whose cause it drops, and usage
//! that it misses. They are read from the server's own JSON.

use serde_json::Value;

use crate::integrations::provider::classify::classify;
use crate::integrations::provider::reply::Stop;
use crate::integrations::secrets::Secrets;
use crate::{ModelError, ModelErrorKind, Usage};

#[derive(Default)]
pub(super) struct Overlooked {
    error: Option<String>,
    refusal: String,
    stop: Option<Stop>,
    /// The stream said `[DONE]`, which is enough without a stop reason.
    pub(super) is_done: bool,
    /// Moonshot gives a stream's usage there.
    pub(super) usage_in_choice: Option<Usage>,
}

impl Overlooked {
    /// Reads a whole body, or one event of a stream.
    pub(super) fn read(&mut self, json: &Value) {
        let response = json
            .get("response")
            .filter(|inner| inner.is_object())
            .unwrap_or(json);
        let choice = &json["choices"][0];
        if !response["error"].is_null() || !choice["error"].is_null() || json["type"] == "error" {
            self.error = Some(json.to_string());
        }

        if let Some(counts) = choice.get("usage") {
            let count = |name: &str| counts[name].as_u64().unwrap_or(0);
            self.usage_in_choice = Some(Usage {
                cached_input_tokens: count("cached_tokens"),
                ..Usage::new(count("prompt_tokens"), count("completion_tokens"))
            });
        }

        let items = response["output"].as_array().into_iter().flatten();
        let parts = items
            .filter_map(|item| item["content"].as_array())
            .flatten();
        for said in parts.chain([&choice["message"], &choice["delta"]]) {
            self.refusal.extend(said["refusal"].as_str());
        }

        if let Some(reason) = json["promptFeedback"]["blockReason"].as_str() {
            self.stop = Some(Stop::refused(reason));
        } else if let Some(status @ ("incomplete" | "cancelled")) = response["status"].as_str() {
            let reason = response["incomplete_details"]["reason"].as_str();
            self.stop = Some(Stop::from_status(status, reason));
        } else if json["choices"].as_array().is_some_and(Vec::is_empty)
            && json["object"] == "chat.completion"
        {
            let message = "the reply has no choices".to_owned();
            self.stop = Some(Stop::Failed(ModelErrorKind::MalformedReply, message));
        }
    }

    /// For a body that genai could not read, as it cannot one with a cut call or no content.
    pub(super) fn read_cut(&mut self, json: &Value) {
        let places = [
            &json["choices"][0]["finish_reason"],
            &json["candidates"][0]["finishReason"],
            &json["stop_reason"],
            &json["stopReason"],
        ];
        let stop = places
            .into_iter()
            .find_map(Value::as_str)
            .map(Stop::from_reason);
        self.stop = self.stop.take().or(stop.filter(Stop::is_failure));
    }

    pub(super) fn take_stop(&mut self, secrets: &Secrets) -> Result<Option<Stop>, ModelError> {
        if let Some(error) = &self.error {
            return Err(classify(200, error, secrets));
        }
        if !self.refusal.is_empty() {
            let refusal = std::mem::take(&mut self.refusal);
            return Ok(Some(Stop::Failed(ModelErrorKind::Refused, refusal)));
        }
        Ok(self.stop.take())
    }
}
