//! Which failures go back to the model, and which end the run.

use super::scripted::*;
use super::*;

const FAIL: &str = "say 'no good' true";

/// The outcome of a call with this `value`, which the server refuses.
async fn refused(schema: Value, value: Value) -> Result<String, AgentError> {
    let sample = Scripted::new().with_schema(schema);
    let mut arguments = doing(FAIL);
    arguments["value"] = value;
    act(&sample.spawn().await, arguments).await
}

fn of_value(schema: Value) -> Value {
    json!({"properties": {"value": schema}, "$defs": {"small": {"maximum": 9}}})
}

#[tokio::test]
async fn only_arguments_that_do_not_fit_the_schema_are_a_mistake_and_they_are_not_sent() {
    let optional = json!({"anyOf": [{"type": "integer"}, {"type": "null"}]});
    let look_ahead = json!({"type": "string", "pattern": "^(?!x)"});
    for (schema, fits, misfit, why) in [
        (
            json!({"type": "integer"}),
            json!(4.0),
            json!("four"),
            "at /value: want integer",
        ),
        (
            json!({"required": ["city"]}),
            json!({"city": 1}),
            json!({}),
            "city",
        ),
        (
            json!({"enum": ["c", "f"]}),
            json!("c"),
            json!("k"),
            "'c', 'f'",
        ),
        (
            json!({"items": {"$ref": "#/$defs/small"}}),
            json!([9]),
            json!([1, 10]),
            "/value/1",
        ),
        (
            json!({"pattern": r"^\d+$"}),
            json!("12"),
            json!("x"),
            "pattern",
        ),
        (
            json!({"format": "date"}),
            json!("2026-02-28"),
            json!("tomorrow"),
            "date",
        ),
        (
            json!({"multipleOf": 0.01, "minimum": 0}),
            json!(19.99),
            json!(-1),
            ">=0",
        ),
        (
            optional,
            json!(null),
            json!("x"),
            ", or at /value: want null",
        ),
        (look_ahead, json!("y"), json!(1), "want string"),
    ] {
        let error = refused(of_value(schema.clone()), fits).await.unwrap_err();
        assert_has(error, "failed: MCP server `sh`: no good");
        let told = refused(of_value(schema), misfit).await.unwrap();
        assert_has(&told, "is invalid: the arguments do not fit the schema");
        assert_has(told, why);
    }
}

#[tokio::test]
async fn a_schema_that_cannot_be_used_blames_no_arguments_and_nothing_is_fetched() {
    let strings = json!({"type": "string"});
    let server = server::Server::start([server::Canned::json(200, strings.clone())]).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, strings.to_string()).unwrap();
    for schema in [
        json!({"$ref": server.url}),
        json!({"$ref": format!("file://{}", file.path().display())}),
        json!({"$ref": "#/$defs/missing"}),
        json!({"$ref": "#/properties/value"}),
        json!({"type": "text"}),
    ] {
        let error = refused(of_value(schema), json!(1)).await.unwrap_err();
        assert_has(error, "failed: MCP server `sh`: no good");
    }
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn a_deep_value_or_an_endless_chain_of_references_overflows_no_stack() {
    let list = json!({"type": "array", "items": {"$ref": "#/properties/value"}});
    let schema = of_value(json!({"anyOf": [list, {"type": "null"}]}));
    for (depth, why) in [(31, "want array"), (120, "nested over 32 deep")] {
        let deep = (0..depth).fold(json!(1), |inner, _| json!([inner]));
        assert_has(refused(schema.clone(), deep).await.unwrap(), why);
    }

    let mut chain = of_value(json!({"$ref": "#/$defs/0"}));
    for link in 0..3000 {
        chain["$defs"][link.to_string()] = json!({"$ref": format!("#/$defs/{}", link + 1)});
    }
    chain["$defs"]["3000"] = json!(true);
    assert_has(refused(chain, json!(1)).await.unwrap_err(), "no good");
}

#[tokio::test]
async fn one_setting_tells_the_model_of_every_failure_that_the_server_answers_with() {
    let sample = Scripted::new();
    let strict = sample.spawn().await;
    let telling = strict.clone().tell_model_of_errors();
    let wanting = giving(json!({"resultType": "input_required", "requestState": "abc"}));
    for (arguments, words) in [
        (doing(FAIL), "no good"),
        (doing("refuse -32603 'it crashed'"), "it crashed"),
        (wanting, "more input"),
    ] {
        assert_has(act(&strict, arguments.clone()).await.unwrap_err(), words);
        let report = call(telling.tools(), "act", arguments, Listeners::new()).await;
        assert!(report.result.is_ok() && results(&report.messages)[0].is_error());
        assert_has(result_texts(&report.messages)[0], words);
    }
    for code in ["result NaN", "exit 1"] {
        let error = act(&telling, doing(code)).await.unwrap_err();
        assert_eq!(error.stage(), Stage::ToolFailed);
    }
}

#[tokio::test]
async fn a_failure_for_the_model_still_passes_handlers_and_hooks() {
    let (sample, log) = (Scripted::new(), Log::default());
    let policy = listeners! {
        clone log;
        hook tool_result |result| Decision::patch(result.text().replace("good", "***"));
        on_tool_error |failure| {
            log.add(failure.kind());
            match failure.attempt() {
                1 => Recovery::retry(1),
                _ => Recovery::decline(),
            }
        };
    };
    let tools = sample.spawn().await.tell_model_of_errors().tools();
    let report = call(tools, "act", doing(FAIL), policy).await;
    assert_eq!(log.lines(), ["reported", "reported"]);
    assert_has(result_texts(&report.messages)[0], "no ***");
}

#[cfg(feature = "journal")]
#[tokio::test]
async fn a_failure_for_the_model_replays_as_one() {
    let (sample, journal) = (Scripted::new(), tempfile::NamedTempFile::new().unwrap());
    let tools = sample.spawn().await.tell_model_of_errors().tools();
    let model = script().call("act", doing(FAIL));
    let agent: Chat = agent! {
        model model.fail(model_error(ModelErrorKind::Quota));
        tools &tools
    };
    agent.attach(Journal::append(&journal).unwrap().with_content());
    let error = agent.run("go").await.unwrap_err();

    let replay = Replay::load(&journal, error.id()).unwrap();
    let agent: Chat = agent! { model replay.clone(); tools tools };
    let again = agent.run("go").replace_tools(replay.tools()).await;
    assert_eq!(again.unwrap_err().to_string(), error.to_string());
}
