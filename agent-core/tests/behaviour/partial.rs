//! A typed answer and the model's reasoning while they stream.

use agent_core::Value;
use agent_core::prelude::*;
use proptest::prelude::*;

use crate::support::*;

/// Thinks, streams these pieces, and then fails if it is to.
struct Pieces(Vec<String>, Option<ModelErrorKind>);

fn pieces<'a>(pieces: impl IntoIterator<Item = &'a str>) -> Pieces {
    Pieces(pieces.into_iter().map(str::to_owned).collect(), None)
}

impl Model for Pieces {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        request.stream_reasoning("hm").await;
        for piece in &self.0 {
            request.stream_text(piece).await;
        }
        self.1.map_or(Ok(Reply::text(self.0.concat())), |kind| {
            Err(model_error(kind))
        })
    }
}

/// Each `output_update`, with `null` for a discard.
async fn outputs<Out: agent_core::ModelOutput + Send>(model: impl Model) -> Vec<Value> {
    let agent = Agent::<&str, Out>::builder("a")
        .model(model)
        .budget(Budget::new().repairs(0));
    let run = agent.build().unwrap().run("go");
    let events = run
        .events()
        .only([EventKind::OutputUpdate])
        .capacity(usize::MAX);
    let _ = run.await;
    all_of(events)
        .await
        .iter()
        .map(|event| payload(event)["output"].take())
        .collect()
}

#[tokio::test]
async fn a_number_a_word_and_a_key_show_only_once_they_are_whole() {
    let model = pieces([
        r#"{"tot"#,
        r#"al": 12"#,
        r#"5, "paid": tr"#,
        r#"ue, "note": "caf\u00"#,
        r#"e9"}"#,
    ]);
    assert_eq!(
        outputs::<Value>(model).await,
        [
            json!({}),
            json!({"total": 125}),
            json!({"total": 125, "paid": true, "note": "caf"}),
            json!({"total": 125, "paid": true, "note": "café"})
        ]
    );
}

#[tokio::test]
async fn the_wrapper_a_thought_and_a_fence_are_no_part_of_the_output() {
    let model = pieces([
        "<thi",
        r#"nk>{"value": [9]} <</th"#,
        "ink>\n```JSON\n{",
        r#""value": [1,"#,
        "2]}\n```",
    ]);
    assert_eq!(outputs::<Vec<u8>>(model).await, [json!([1]), json!([1, 2])]);
}

#[tokio::test]
async fn plain_text_and_an_answer_that_is_not_json_give_no_output() {
    assert!(outputs::<String>(pieces(["[1]"])).await.is_empty());
    assert!(
        outputs::<Value>(pieces(["I think ", "[1]"]))
            .await
            .is_empty()
    );
    assert_eq!(
        outputs::<Value>(pieces(["[1,", "}{", "\\u\"é", "2]"])).await,
        [json!([1])]
    );
}

#[tokio::test]
async fn a_failed_attempts_output_and_reasoning_are_discarded() {
    let cut = Pieces(vec!["[1, 2".to_owned()], Some(ModelErrorKind::Transport));
    let agent = agent! { "a": &str -> Value; model cut.or(pieces(["[3]"])) };
    let mut events = agent
        .events()
        .only([EventKind::OutputUpdate, EventKind::ReasoningUpdate]);
    agent.run("go").await.unwrap();
    let told = |event: &Event| match event.payload() {
        Payload::ReasoningUpdate { delta, discard, .. } => format!("{delta} {discard}"),
        _ => format!("{} {}", payload(event)["output"], payload(event)["discard"]),
    };
    let told: Vec<_> = waiting(&mut events).iter().map(told).collect();
    assert_eq!(
        told,
        [
            "hm false",
            "[1] false",
            " true",
            "null true",
            "hm false",
            "[3] false"
        ]
    );
}

/// Whether `whole` takes back nothing that `part` says.
fn leads_to(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::String(part), Value::String(whole)) => whole.starts_with(part),
        (Value::Array(part), Value::Array(whole)) => match part.split_last() {
            Some((last, done)) => {
                whole.starts_with(done)
                    && whole
                        .get(done.len())
                        .is_some_and(|next| leads_to(last, next))
            }
            None => true,
        },
        (Value::Object(part), Value::Object(whole)) => part
            .iter()
            .all(|(key, part)| whole.get(key).is_some_and(|whole| leads_to(part, whole))),
        _ => part == whole,
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = || r#"[a"\\/\n\x01é語🦀{}\[\],: ]{0,6}"#;
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(text(), inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn escaped_to_ascii(json: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..=127) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(escape).collect()
}

proptest! {
    #[test]
    fn wherever_json_is_cut_no_update_is_taken_back(
        value in any_json(),
        (pretty, ascii) in any::<(bool, bool)>()
    ) {
        let value = json!([value]);
        let text = if pretty { format!("{value:#}") } else { value.to_string() };
        let text = if ascii { escaped_to_ascii(&text) } else { text };
        let (whole, runtime): (Value, _) = (text.parse().unwrap(), paused_runtime());

        let by_character =
            runtime.block_on(outputs::<Value>(pieces(text.split_inclusive(|_| true))));
        prop_assert_eq!(by_character.last(), Some(&whole));
        prop_assert!(by_character.is_sorted_by(leads_to), "{:?}", by_character);
        // Updates are spaced out, but the first piece always gives one.
        for (cut, _) in text.char_indices().skip(1) {
            let updates = runtime.block_on(outputs::<Value>(pieces([&text[..cut], &text[cut..]])));
            prop_assert!(updates.len() == 2 && leads_to(&updates[0], &whole), "{:?}", updates);
        }
    }
}

#[test]
fn the_work_for_an_answer_grows_with_its_length() {
    let allocated = |items: usize| {
        let text = json!(vec!["x".repeat(97); items]).to_string();
        let model = Pieces(
            text.as_bytes()
                .chunks(4)
                .map(|piece| String::from_utf8(piece.to_vec()).unwrap())
                .collect(),
            None,
        );
        let log = Log::default();
        let agent = agent! {
            "a": &str -> Value;
            model model;
            clone log;
            on_event(output_update) |_| log.add("")
        };
        let (runtime, start) = (paused_runtime(), std::time::Instant::now());
        let measured =
            allocation_counter::measure(|| drop(runtime.block_on(agent.run("go")).unwrap()));
        println!(
            "{} bytes: {} updates in {:?}",
            text.len(),
            log.lines().len(),
            start.elapsed()
        );
        assert!(log.lines().len() > 100);
        measured.bytes_total as f64
    };
    let ratio = allocated(10_000) / allocated(1_000);
    assert!((8.0..12.0).contains(&ratio), "{ratio}");
}
