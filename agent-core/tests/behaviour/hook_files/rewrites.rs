//! Gates that print a change, which a hook file cannot apply.

use super::*;

async fn run_behind(event: &str, output: &Value) -> (Result<String, AgentError>, Vec<String>) {
    let (folder, log) = (Folder::new(), Log::default());
    let gate = folder.load(shell(event, &format!("echo 'checked {output}'")));
    let run = adder(one_and_two(), &log).run("go").attach(gate.unwrap());
    (run.await, log.lines())
}

#[tokio::test]
async fn p7_a_call_that_a_gate_allows_with_other_arguments_does_not_run() {
    let other = json!({"a": 1, "b": 0});
    for output in [
        json!({"hookSpecificOutput": {"permissionDecision": "allow", "updatedInput": other}}),
        json!({"hookSpecificOutput": {"permissionDecision": "ask", "updatedInput": other}}),
        json!({"hookSpecificOutput": {"decision": {"behavior": "allow", "updatedInput": other}}}),
        json!({"hookSpecificOutput": {"tool_input": other}}),
        json!({"permission": "allow", "updated_input": other}),
        json!({"modifiedArgs": other}),
    ] {
        let (result, ran) = run_behind("pre_tool_use", &output).await;
        assert!(ran.is_empty(), "{output}");
        assert_has(result.unwrap_err(), "cannot apply");
    }
}

#[tokio::test]
async fn a_result_that_a_gate_wants_replaced_does_not_reach_the_model() {
    let output = json!({"hookSpecificOutput": {"updatedMCPToolOutput": "***"}});
    let (result, _) = run_behind("tool_result", &output).await;
    assert_eq!(result.unwrap_err().stage(), Stage::HookFailed);
}

#[tokio::test]
async fn a_gate_may_repeat_the_arguments_as_they_are() {
    for output in [
        json!({"hookSpecificOutput": {"updatedInput": one_and_two()}}),
        json!({"updatedInput": null}),
        json!({"level": "info", "tool_input": {"a": "abridged"}}),
    ] {
        assert_eq!(run_behind("tool_call", &output).await.1, ["add 1 2"]);
    }
}
