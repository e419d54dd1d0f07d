//! `samples/mcp-scripted.sh`, with a folder of its own.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;

pub struct Scripted {
    folder: tempfile::TempDir,
    variables: Vec<(&'static str, String)>,
}

impl Scripted {
    pub fn new() -> Self {
        let sample = Self {
            folder: tempfile::tempdir().unwrap(),
            variables: Vec::new(),
        };
        sample.with_schema(json!({"type": "object"}))
    }

    pub fn with_schema(self, mut schema: Value) -> Self {
        if let Some(Value::Object(listed)) = schema.get_mut("properties") {
            listed.insert("do".into(), json!({}));
        }
        self.set("TOOLS", json!([{"name": "act", "inputSchema": schema}]))
    }

    pub fn set(mut self, variable: &'static str, value: impl ToString) -> Self {
        self.variables.push((variable, value.to_string()));
        self
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new("sh");
        command.arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/samples/mcp-scripted.sh"
        ));
        command
            .current_dir(&self.folder)
            .envs(self.variables.clone());
        command
    }

    pub async fn spawn(&self) -> McpServer {
        McpServer::spawn(self.command()).await.unwrap()
    }

    pub fn touch(&self, file: &str) {
        std::fs::write(self.folder.path().join(file), "").unwrap();
    }

    pub fn remove(&self, file: &str) {
        std::fs::remove_file(self.folder.path().join(file)).unwrap();
    }

    pub fn lines(&self, file: &str) -> Vec<String> {
        let text = std::fs::read_to_string(self.folder.path().join(file)).unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }

    pub async fn await_line(&self, file: &str, part: &str) {
        self.await_count(file, part, 1).await;
    }

    pub async fn await_count(&self, file: &str, part: &str, count: usize) {
        for _ in 0..1000 {
            let lines = self.lines(file);
            if lines.iter().filter(|line| line.contains(part)).count() >= count {
                return;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("{file} has too few of {part}: {:?}", self.lines(file));
    }
}

/// The arguments of a call that runs this shell code in the server.
pub fn doing(code: &str) -> Value {
    json!({"do": STANDARD.encode(code)})
}

/// Shell code that prints this line, with the call's id for `ID`.
pub fn printing(line: &str) -> String {
    let quoted = line.replace('\'', r"'\''").replace("ID", r#"'"$id"'"#);
    format!(r"printf '%s\n' '{quoted}'")
}

/// The arguments of a call that is answered with this result.
pub fn giving(result: Value) -> Value {
    doing(&format!("result '{result}'"))
}
