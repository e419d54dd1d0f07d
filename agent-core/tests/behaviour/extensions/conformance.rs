//! The protocol's own fixtures, from the folder that `SEP_DIR` names.

use super::*;

pub(super) fn folder() -> PathBuf {
    std::env::var_os("SEP_DIR")
        .expect("SEP_DIR is not set")
        .into()
}

pub(super) struct Fixture {
    name: String,
    /// Such as `hook/Params`.
    pub(super) schema: String,
    pub(super) instance: Value,
    pub(super) valid: bool,
}

pub(super) fn fixtures() -> Vec<Fixture> {
    let all: Value =
        serde_json::from_slice(&std::fs::read(folder().join("fixtures.json")).unwrap()).unwrap();
    let valid = all
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, fixture)| (name.as_str(), fixture, true));
    let invalid = all["$invalid"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| (one["name"].as_str().unwrap(), one, false));
    let in_scope = |(name, fixture, valid): (&str, &Value, bool)| {
        let (file, definition) = fixture["$schema_ref"].as_str()?.split_once("#/$defs")?;
        let schema = file
            .strip_prefix("methods/")?
            .replace(".schema.json", definition);
        Some(Fixture {
            name: name.to_owned(),
            schema,
            instance: fixture["instance"].clone(),
            valid,
        })
    };
    valid.chain(invalid).filter_map(in_scope).collect()
}

/// What the host logs when an extension sends `frame` before it answers its gate.
async fn logged_for(frame: Value) -> String {
    let log = Log::default();
    let _capture = log.capture_tracing();
    let sample = Sample::gate(r#"printf '%s\n' "$FRAME"; proceed"#).set("FRAME", frame);
    add_behind(&sample.spawn().await).await.0.result.unwrap();
    log.lines().concat()
}

/// The method of a request that an extension makes, by the schema of its parameters.
pub(super) fn method_of(schema: &str) -> Option<&'static str> {
    Some(match schema {
        "bus-publish/Params" => "bus/publish",
        "kv/GetParams" => "kv/get",
        "kv/SetParams" => "kv/set",
        "kv/DeleteParams" => "kv/delete",
        "kv/ListParams" => "kv/list",
        "ui-request/Params" => "ui/request",
        "exec-run/Params" => "exec/run",
        "tools-set-active/Params" => "tools/set_active",
        "session/SendMessageParams" => "session/send_message",
        "session/SendUserMessageParams" => "session/send_user_message",
        "session/AppendEntryParams" => "session/append_entry",
        "session/SetModelParams" => "session/set_model",
        _ => return None,
    })
}

/// Whether the side that would be sent this fixture takes it.
async fn is_read(
    Fixture {
        name,
        schema,
        instance,
        ..
    }: Fixture,
) -> bool {
    let log = Log::default();
    let mut served = Served::new(listeners! { clone log; on_event |event| log.add(event.kind()) });
    let (method, _) = schema.split_once('/').unwrap();
    let notification = |method| json!({"jsonrpc": "2.0", "method": method, "params": instance});
    match schema.as_str() {
        "initialize/Params" | "hook/Params" | "ping/Params" | "shutdown/Params" => {
            served.ask(method, instance).await["result"].is_object()
        }
        "ping/Result" | "shutdown/Result" => {
            served.ask(method, json!({})).await["result"] == instance
        }
        "event/Params" => {
            served.notify("event", instance.clone()).await;
            served.ask("shutdown", json!({})).await;
            let known = instance["event"]
                .as_str()
                .filter(|name| name.parse::<EventKind>().is_ok());
            log.lines() == Vec::from_iter(known)
        }
        "cancel/Params" => {
            let mut served = Served::new(
                listeners! { hook input async |_| { sleep(4).await; Decision::proceed() } },
            );
            let params = hook_params("input", json!({"text": ""}));
            served.send(
                json!({"jsonrpc": "2.0", "id": instance["id"], "method": "hook", "params": params})
            ).await;
            served.notify("$/cancel", instance).await;
            served.receive().await["error"]["code"] == -32800
        }
        "envelope/Request" => {
            served.send(instance).await;
            served.receive().await["result"].is_object()
        }
        "envelope/Notification" => logged_for(instance).await.contains("extension ready"),
        "envelope/SuccessResponse" => !logged_for(instance).await.contains("not JSON-RPC"),
        "envelope/ErrorResponse" => {
            let sample =
                Sample::gate(r#"printf '{"jsonrpc":"2.0","id":%s,"error":%s}\n' $id "$ERROR""#);
            let sample = sample.set("ERROR", &instance["error"]);
            let told = match TestHost::new(sample.spawn().await)
                .tool_call("add", json!({}))
                .await
            {
                HookOutcome::Blocked { reason, .. } if name == "error_blocked" => reason,
                HookOutcome::Failed { fault, .. } if name != "error_blocked" => fault.to_string(),
                _ => return false,
            };
            told.contains(instance["error"]["message"].as_str().unwrap())
        }
        "initialize/Result" => Sample::new(json!({}))
            .set("GREETING", instance)
            .builder()
            .spawn()
            .await
            .is_ok(),
        "initialize/Registrations" => Sample::new(instance).builder().spawn().await.is_ok(),
        "hook/HookOutcome" => {
            let hook = if name.ends_with("tool_result") {
                "tool_result"
            } else {
                "tool_call"
            };
            let sample = Sample::answering(hook, instance);
            let extension = sample.builder().may_patch(|_| true).spawn().await;
            let host = TestHost::new(extension.unwrap());
            // The fixtures patch a call of `bash`.
            let call = host.tool_call("bash", json!({})).await;
            let result = host.tool_result("bash", json!({}), "done").await;
            !matches!(call, HookOutcome::Failed { .. })
                && !matches!(result, HookOutcome::Failed { .. })
        }
        "tool-execute/Result" => {
            let sample =
                Sample::new(json!({"tools": [say()]})).set("ON_TOOL", r#"answer "$RESULT""#);
            let sample = sample.set("RESULT", &instance);
            let report = say_through(&sample.spawn().await, json!({})).await;
            match (&report.result, instance["content"].as_str()) {
                (Ok(_), content) => {
                    instance["is_error"] != true
                        && content == Some(result_texts(&report.messages)[0])
                }
                (Err(error), Some(content)) => {
                    instance["is_error"] == true && error.to_string().contains(content)
                }
                (Err(error), None) => !error.to_string().contains("not valid"),
            }
        }
        "tool-execute/Params" | "command-execute/Params" | "command-complete/Params" => {
            served.ask(&method.replace('-', "/"), instance).await["result"].is_object()
        }
        "bus-publish/Params" | "kv/GetParams" | "kv/SetParams" => {
            let sample = Sample::gate("proceed").asking([(method_of(&schema).unwrap(), instance)]);
            let _extension = sample.spawn().await;
            sample.answers(1).await[0]["result"].is_object()
        }
        "log/Params" => logged_for(notification("log"))
            .await
            .contains("extension ready"),
        "tool-update/Params" => logged_for(notification("tool/update"))
            .await
            .contains("a tool's progress"),
        "registry-update/Params" => {
            let sample = Sample::gate(r#"printf '%s\n' "$FRAME"; proceed"#)
                .set("FRAME", notification("registry/update"));
            let extension = sample.spawn().await;
            add_behind(&extension).await;
            extension.shutdown().await;
            sample
                .heard("event")
                .iter()
                .any(|event| event["event"] == "turn_end")
        }
        _ => panic!("nothing reads `{name}`, of {schema}"),
    }
}

#[tokio::test]
#[ignore = "needs SEP_DIR"]
async fn every_fixture_is_read_and_the_invalid_ones_are_refused() {
    // These are for what neither side offers, or are results that neither side asks for.
    let unread = [
        "initialize/Provider",
        "initialize/RenderBlock",
        "provider/",
        "session/",
        "ui-request/",
        "exec-run/",
        "tools-set-active/",
        "command-execute/Result",
        "command-complete/Result",
        "kv/GetResult",
        "kv/ListResult",
    ];
    let mut fixtures = fixtures();
    fixtures.retain(|fixture| {
        !unread
            .iter()
            .any(|schema| fixture.schema.starts_with(schema))
    });
    assert!(
        fixtures.iter().any(|fixture| fixture.valid)
            && fixtures.iter().any(|fixture| !fixture.valid)
    );
    for fixture in fixtures {
        let (name, valid) = (fixture.name.clone(), fixture.valid);
        assert_eq!(is_read(fixture).await, valid, "{name}");
    }
}
