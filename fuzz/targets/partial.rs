//! A typed answer that streams. The first byte is the size of a piece.

#![no_main]

use agent_core::prelude::*;
use serde_json::Value;

struct Pieces(Vec<String>);

impl Model for Pieces {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        for piece in &self.0 {
            request.stream_text(piece).await;
        }
        Ok(Reply::text(self.0.concat()))
    }
}

/// Whether `later` says all that `earlier` does.
fn adds_to(earlier: &Value, later: &Value) -> bool {
    match (earlier, later) {
        (Value::String(earlier), Value::String(later)) => later.starts_with(earlier),
        (Value::Array(earlier), Value::Array(later)) => {
            earlier.len() <= later.len() && earlier.iter().zip(later).all(|(a, b)| adds_to(a, b))
        }
        (Value::Object(earlier), Value::Object(later)) => earlier
            .iter()
            .all(|(key, value)| later.get(key).is_some_and(|later| adds_to(value, later))),
        _ => earlier == later,
    }
}

async fn updates(text: &str, size: usize) -> Vec<Value> {
    let characters: Vec<char> = text.chars().collect();
    let model = Pieces(characters.chunks(size).map(String::from_iter).collect());
    let agent: Agent<&str, Value> = agent! { model model; budget Budget::new().repairs(0) };
    let mut events = agent.events().capacity(1 << 20);
    let _ = agent.run("go").await;
    let outputs = std::iter::from_fn(|| events.try_recv())
        .filter(|event| event.kind() == EventKind::OutputUpdate)
        .map(|event| json!(event)["payload"].take())
        .filter(|payload| payload["discard"] != true);
    outputs
        .map(|mut payload| payload["output"].take())
        .collect()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [size, text @ ..] = data else {
        return;
    };
    let (text, size) = (String::from_utf8_lossy(text), usize::from(size % 16) + 1);
    agent_core_fuzz::paused(updates(&text, size));

    // Written again it has no key twice, which would take a value back.
    let Ok(value) = serde_json::from_str::<Value>(&format!("[{text}]")) else {
        return;
    };
    let text = format!("{value:#}");
    let mut shown = agent_core_fuzz::paused(updates(&text, size));
    shown.push(text.parse().unwrap());
    assert!(shown.is_sorted_by(adds_to), "{shown:?}");
});
