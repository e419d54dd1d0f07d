//! Both sides of the extension protocol.

mod conformance;
mod hosting;
mod misbehaving;
mod redacting;
mod schemas;
mod secrets;
mod served_tools;
mod services;
mod serving;
mod shapes;

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use agent_core::prelude::*;
use agent_core::{ExtensionBuilder, Report, Value};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines};

use crate::support::*;

const AWKWARD: &str = "it's \"quoted\" $(touch owned) `id` \\n\n<!channel>\r\n\u{2028}";

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(millis(10)).await;
        }
    };
    tokio::time::timeout(secs(20), waiting)
        .await
        .expect("it never came to pass");
}

/// `samples/extension.sh`, with a folder of its own.
struct Sample {
    folder: PathBuf,
    variables: Vec<(&'static str, String)>,
}

impl Sample {
    fn new(registrations: Value) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!(
            "extension-{}-{}",
            std::process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        );
        let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
        std::fs::create_dir_all(&folder).unwrap();
        let extension = json!({"name": "sample", "version": "1"});
        let greeting =
            json!({"protocol_version": 2, "extension": extension, "registrations": registrations});
        Self {
            folder,
            variables: Vec::new(),
        }
        .set("GREETING", greeting)
    }

    fn gate(on_hook: &str) -> Self {
        Self::new(json!({"hooks": ["tool_call"]})).set("ON_HOOK", on_hook)
    }

    fn answering(hook: &str, answer: Value) -> Self {
        Self::new(json!({"hooks": [hook], "tools": [say()]}))
            .set("ON_HOOK", r#"answer "$ANSWER""#)
            .set("ANSWER", answer)
    }

    fn set(mut self, variable: &'static str, value: impl ToString) -> Self {
        self.variables.push((variable, value.to_string()));
        self
    }

    /// It sends these requests after the handshake, with their places as ids.
    fn asking<'a>(self, requests: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let mut lines = String::new();
        for (id, (method, params)) in requests.into_iter().enumerate() {
            let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
            lines += &format!("{request}\n");
        }
        std::fs::write(self.folder.join("requests"), lines).unwrap();
        self.set("ON_READY", "cat requests &")
    }

    /// Waits for this many answers from the host.
    async fn answers(&self, count: usize) -> Vec<Value> {
        let is_answer = |line: &&String| !line.contains(r#""method":"#);
        eventually(async || self.lines("heard").iter().filter(is_answer).count() >= count).await;
        let mut frames = self.frames();
        frames.retain(|frame| frame["method"].is_null());
        frames
    }

    fn command(&self) -> Command {
        let mut command = Command::new("sh");
        command.arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/samples/extension.sh"
        ));
        command
            .current_dir(&self.folder)
            .envs(self.variables.clone());
        command
    }

    fn builder(&self) -> ExtensionBuilder {
        let bus = self.folder.to_string_lossy();
        Extension::builder(self.command())
            .restart_after([])
            .bus(bus)
    }

    async fn spawn(&self) -> Extension {
        self.builder().spawn().await.unwrap()
    }

    fn touch(&self, file: &str) {
        std::fs::write(self.folder.join(file), "").unwrap();
    }

    fn lines(&self, file: &str) -> Vec<String> {
        let text = std::fs::read_to_string(self.folder.join(file)).unwrap_or_default();
        text.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(str::to_owned)
            .collect()
    }

    fn frames(&self) -> Vec<Value> {
        self.lines("heard")
            .iter()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The parameters of each call of `method` that it has read.
    fn heard(&self, method: &str) -> Vec<Value> {
        self.frames()
            .into_iter()
            .filter(|frame| frame["method"] == method)
            .map(|mut f| f["params"].take())
            .collect()
    }

    async fn assert_all_ended(&self) {
        let processes = self.lines("processes");
        assert!(!processes.is_empty());
        for process in processes {
            assert_ends(&process).await;
        }
    }
}

impl Drop for Sample {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

fn say() -> Value {
    json!({"name": "say", "description": "Say it.", "parameters": {"type": "object"}})
}

/// A run that calls the local tool `add`, and what that tool logged.
async fn add_behind(extension: &Extension) -> (Report<String>, Vec<String>) {
    let log = Log::default();
    let agent = with_tools(
        script().call("add", one_and_two()).say("done"),
        Budget::new(),
        &log,
    );
    agent.attach(extension);
    let report = tokio::time::timeout(secs(20), agent.run("go").report())
        .await
        .expect("the run hangs");
    (report, log.lines())
}

async fn say_through(extension: &Extension, arguments: Value) -> Report<String> {
    let agent: Chat = agent! {
        model script().call("sample_say", arguments).say("done");
        tools extension.tools()
    };
    agent.run("go").attach(extension).report().await
}

/// Emits `turn_start` this many times.
async fn take_turns(extension: &Extension, count: u64) {
    let agent: Chat = agent! { model ScriptedModel::new().say("done").repeat() };
    agent.attach(extension);
    for _ in 0..count {
        agent.run("go").await.unwrap();
    }
}

/// The host's end of a served block.
struct Served {
    input: DuplexStream,
    output: Lines<BufReader<DuplexStream>>,
}

impl Served {
    fn new(listeners: Listeners) -> Self {
        Self::with_tools(listeners, Tools::new())
    }

    fn with_tools(listeners: Listeners, tools: Tools) -> Self {
        let ((input, its_input), (output, its_output)) =
            (tokio::io::duplex(4096), tokio::io::duplex(4096));
        tokio::spawn(
            ExtensionServer::new("served", "1.0.0", listeners)
                .tools(tools)
                .serve_on(its_input, its_output),
        );
        Self {
            input,
            output: BufReader::new(output).lines(),
        }
    }

    async fn send(&mut self, line: impl std::fmt::Display) {
        self.input
            .write_all(format!("{line}\n").as_bytes())
            .await
            .unwrap();
    }

    async fn receive(&mut self) -> Value {
        serde_json::from_str(&self.output.next_line().await.unwrap().unwrap()).unwrap()
    }

    async fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params}))
            .await;
    }

    async fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": "asked", "method": method, "params": params}))
            .await;
        let answer = self.receive().await;
        assert_eq!(answer["id"], "asked");
        answer
    }

    async fn hook(&mut self, hook: &str, input: Value) -> Value {
        self.ask("hook", hook_params(hook, input)).await["result"].take()
    }
}

fn introduction() -> Value {
    let host = json!({"name": "h", "version": "1"});
    let workspace = json!({"root": "/", "trusted": true});
    json!({"protocol_version": 3, "host": host, "workspace": workspace, "mode": "cli"})
}

fn hook_params(hook: &str, input: Value) -> Value {
    json!({"hook": hook, "context": {"token": "t", "tier": "command"}, "input": input})
}

fn modify(patch: Value) -> Value {
    json!({"action": "modify", "patch": patch})
}
