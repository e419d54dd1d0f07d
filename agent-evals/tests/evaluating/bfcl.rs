//! A part of the Berkeley Function Calling Leaderboard, on a real model.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use agent_core::Value;
use agent_core::prelude::*;
use agent_evals::{Case, Eval};
use serde::{Deserialize, Serialize};

const CASES: usize = 24;

/// BFCL's table of models imports every provider's client, so a table of one stands in for it.
const CHECKER: &str = r#"
import json, sys, types
table = {"ours": types.SimpleNamespace(underscore_to_dot=True)}
sys.modules["bfcl_eval.constants.model_config"] = types.SimpleNamespace(MODEL_CONFIG_MAPPING=table)
from bfcl_eval.constants.enums import Language
from bfcl_eval.eval_checker.ast_eval.ast_checker import ast_checker
checked = [ast_checker(*case, Language.PYTHON, "simple_python", "ours") for case in json.load(open(sys.argv[1]))]
print(json.dumps([result["valid"] for result in checked]))
"#;

/// The values that are accepted for each parameter. An empty text lets it be left out.
type Accepted = BTreeMap<String, Vec<Value>>;

#[derive(Clone, Serialize, Deserialize)]
struct Function {
    name: String,
    description: String,
    parameters: Value,
}

#[derive(Serialize, Deserialize)]
struct Task {
    question: String,
    function: Function,
}

impl Function {
    fn kind(&self, parameter: &str) -> &str {
        self.parameters["properties"][parameter]["type"]
            .as_str()
            .unwrap_or_default()
    }

    fn has_only_scalars(&self) -> bool {
        let mut parameters = self.parameters["properties"].as_object().unwrap().keys();
        parameters.all(|name| ["string", "integer", "float", "boolean"].contains(&self.kind(name)))
    }
}

impl Tool for Function {
    fn spec(&self) -> ToolSpec {
        let mut schema = self.parameters.clone();
        schema["type"] = json!("object");
        for parameter in schema["properties"].as_object_mut().unwrap().values_mut() {
            if parameter["type"] == "float" {
                parameter["type"] = json!("number");
            }
        }
        let name = self.name.replace('.', "_");
        ToolSpec::new(name, self.description.clone(), schema)
            .repeatable()
            .finishes()
    }

    async fn call(&self, arguments: &Value, _: &ToolContext) -> Result<Content, ToolError> {
        Ok(arguments.to_string().into())
    }
}

fn variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("set {name}: see scripts/bfcl and scripts/local-model"))
}

fn cases() -> Vec<Case<Task, Accepted>> {
    let lines = |folder: &str| {
        let path = format!(
            "{}/bfcl_eval/data/{folder}BFCL_v4_simple_python.json",
            variable("BFCL_DIR")
        );
        let text = std::fs::read_to_string(path).unwrap();
        Vec::from_iter(
            text.lines()
                .map(|line| serde_json::from_str::<Value>(line).unwrap()),
        )
    };
    let cases = lines("")
        .into_iter()
        .zip(lines("possible_answer/"))
        .map(|(case, answer)| {
            assert_eq!(case["id"], answer["id"]);
            let function = Function::deserialize(&case["function"][0]).unwrap();
            let accepted =
                Accepted::deserialize(&answer["ground_truth"][0][&function.name]).unwrap();
            let question = case["question"][0][0]["content"]
                .as_str()
                .unwrap()
                .to_owned();
            Case::new(
                case["id"].as_str().unwrap(),
                Task { question, function },
                accepted,
            )
        });
    cases
        .filter(|case| case.input.function.has_only_scalars())
        .take(CASES)
        .collect()
}

fn is_right(call: &ToolCall, function: &Function, accepted: &Accepted) -> bool {
    let given: BTreeMap<String, Value> = serde_json::from_str(call.arguments()).unwrap_or_default();
    let plain = |text: &str| {
        text.replace([' ', ',', '.', '/', '-', '_', '*', '^'], "")
            .to_lowercase()
    };
    let is_same = |name: &str, value: &Value, right: &Value| match (value, right) {
        (Value::String(value), Value::String(right)) => plain(value) == plain(right),
        (Value::Number(_), _) if function.kind(name) == "float" => value.as_f64() == right.as_f64(),
        _ => value == right,
    };
    given.keys().all(|name| accepted.contains_key(name))
        && accepted.iter().all(|(name, rights)| match given.get(name) {
            Some(value) => rights.iter().any(|right| is_same(name, value, right)),
            None => rights.contains(&json!("")),
        })
}

#[tokio::test]
#[ignore = "needs llama.cpp, Python and BFCL"]
async fn our_scores_agree_with_bfcls_own_checker() {
    let model = OpenAi::new(variable("LIVE_MODEL"))
        .base_url(variable("LIVE_LLAMA_URL") + "/v1")
        .tool_choice(ToolChoice::Required)
        .extra_body("parallel_tool_calls", false)
        .temperature(0.0)
        .max_tokens(160);
    let eval = Eval::new(cases()).concurrency(1).score_run("call", |run| {
        let calls = Vec::from_iter(run.messages.iter().flat_map(Message::tool_calls));
        matches!(calls[..], [call] if is_right(call, &run.case.input.function, &run.case.expected))
    });
    // The checker gets the replies from a listener, and so also those of the runs that fail.
    let replies = Arc::new(Mutex::new(BTreeMap::<String, Vec<Value>>::new()));
    let run = eval.run_with(|case| {
        let name = case.name.clone();
        let agent: Agent<String, String> = agent! {
            clone replies;
            model model.clone();
            budget Budget::new().turns(1);
            tools case.input.function.clone();
            on_event(message_end) |event| {
                if let Payload::MessageEnd { message, .. } = event.payload() {
                    let calls = message.tool_calls().iter().filter_map(|call| {
                        Some(json!({call.tool(): serde_json::from_str::<Value>(call.arguments()).ok()?}))
                    });
                    replies.lock().unwrap().insert(name.clone(), calls.collect());
                }
            };
        };
        agent.run(case.input.question.clone())
    });
    let results = run.await.unwrap();
    println!("{results}");

    let replies = replies.lock().unwrap();
    let to_check = Vec::from_iter(cases().iter().map(|case| {
        let (function, calls) = (&case.input.function, replies.get(&case.name).cloned());
        json!([[function], calls.unwrap_or_default(), [{&function.name: case.expected}]])
    }));
    let file = tempfile::NamedTempFile::new().unwrap();
    serde_json::to_writer(&file, &to_check).unwrap();
    let mut python = Command::new("python3");
    let checked = python
        .env("PYTHONPATH", variable("BFCL_DIR"))
        .args(["-c", CHECKER])
        .arg(file.path());
    let checked = checked.output().unwrap();
    assert!(
        checked.status.success(),
        "{}",
        String::from_utf8_lossy(&checked.stderr)
    );

    let theirs: Vec<bool> = serde_json::from_slice(&checked.stdout).unwrap();
    let ours = Vec::from_iter(results.cases().iter().map(|case| case.passes() == 1));
    assert_eq!(ours, theirs);
    let answered = results
        .cases()
        .iter()
        .filter(|case| case.trials()[0].answer().is_some());
    let verdicts = Vec::from_iter(answered.map(|case| case.passes()));
    assert!(
        verdicts.contains(&0) && verdicts.contains(&1),
        "the scorer was not tried both ways"
    );
}
