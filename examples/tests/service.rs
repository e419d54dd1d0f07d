//! The `service` example, as a client, an operator and a tracing backend see it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::Value;

const PATIENCE: Duration = Duration::from_secs(20);

struct Service {
    child: Child,
    printed: Receiver<String>,
    public: String,
    admin: String,
    journal: PathBuf,
    _folder: tempfile::TempDir,
}

impl Service {
    fn start(settings: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let journal = folder.path().join("runs.jsonl");
        let mut command = Command::new(env!("CARGO_BIN_EXE_service"));
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("OTEL_"))
        {
            command.env_remove(name);
        }
        command
            .envs([
                ("PORT", "0"),
                ("ADMIN_PORT", "0"),
                ("NO_PROXY", "127.0.0.1"),
            ])
            .env("JOURNAL", &journal);
        let mut child = command
            .envs(settings.iter().copied())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (output, (lines, printed)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| lines.send(line))
        });
        let mut service = Self {
            child,
            printed,
            public: "".into(),
            admin: "".into(),
            journal,
            _folder: folder,
        };
        service.public = service
            .line()
            .strip_prefix("serving on http://")
            .unwrap()
            .into();
        service.admin = service
            .line()
            .strip_prefix("admin on http://")
            .unwrap()
            .into();
        assert!(
            service.public.starts_with("127.0.0.1:") && service.admin.starts_with("127.0.0.1:")
        );
        service
    }

    fn line(&self) -> String {
        self.printed.recv_timeout(PATIENCE).unwrap()
    }

    /// The data of each server-sent event, as it arrives.
    fn ask(&self, question: &str) -> impl Iterator<Item = Value> + use<> {
        let lines = BufReader::new(send(&self.public, "POST /ask", question)).lines();
        lines.filter_map(|line| {
            Some(serde_json::from_str(line.unwrap().strip_prefix("data: ")?).unwrap())
        })
    }

    fn journaled(&self, part: &str) -> usize {
        std::fs::read_to_string(&self.journal)
            .unwrap()
            .lines()
            .filter(|line| line.contains(part))
            .count()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

/// HTTP/1.0, so that the response is not chunked and ends with the connection.
fn send(address: &str, request: &str, body: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let request = format!(
        "{request} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes()).unwrap();
    stream
}

fn status(address: &str, request: &str) -> u16 {
    let mut response = String::new();
    send(address, request, "")
        .read_to_string(&mut response)
        .unwrap();
    response.split(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn concurrent_requests_each_stream_their_own_events() {
    let service = Service::start(&[]);
    for (order, stream) in
        [1, 2, 3].map(|order| (order, service.ask(&format!("Where is order {order}?"))))
    {
        let stream: Vec<_> = stream.collect();
        let (result, events) = stream.split_last().unwrap();
        assert_eq!(
            result["answer"],
            format!("Order {order} has shipped. It can be returned within 30 days.")
        );
        assert_eq!(
            [&events[0]["event"], &events[events.len() - 1]["event"]],
            ["agent_start", "agent_end"]
        );
        assert!(
            events
                .iter()
                .all(|event| event["payload"]["session_id"] == events[0]["payload"]["session_id"])
        );
    }
    let failed = Value::from_iter(service.ask("order 13"));
    let result = failed.as_array().unwrap().last().unwrap();
    assert_eq!(result["error"]["stage"], "tool_failed");
    for private in ["message", "arguments", "content"] {
        assert!(!failed.to_string().contains(private), "{failed}");
    }
}

#[test]
fn a_client_that_disconnects_ends_its_own_run_only() {
    let service = Service::start(&[]);
    let mut leaving = service.ask("order 99");
    leaving
        .find(|event| event["event"] == "tool_execution_start")
        .unwrap();
    let staying = service.ask("order 1");
    drop(leaving);
    let observed = service.line();
    assert!(observed.contains("at cancelled"), "{observed}");
    assert!(staying.last().unwrap()["answer"].is_string());
}

#[test]
fn the_journal_goes_on_and_off_while_it_serves() {
    let service = Service::start(&[]);
    let session = || {
        let events: Vec<_> = service.ask("hello").collect();
        events[0]["payload"]["session_id"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert_eq!(status(&service.public, "PUT /journal"), 404);
    let before = session();
    assert!(!service.journal.exists());
    assert_eq!(
        [(); 2].map(|()| status(&service.admin, "PUT /journal")),
        [200, 200]
    );
    let during = session();
    assert_eq!(status(&service.admin, "DELETE /journal"), 200);
    let after = session();
    assert_eq!(
        [before, during, after].map(|session| service.journaled(&session) > 0),
        [false, true, false]
    );
    assert_eq!(service.journaled("\"agent_end\""), 1);
}

#[test]
fn a_journal_that_cannot_be_opened_is_refused_and_the_service_goes_on() {
    let service = Service::start(&[]);
    std::fs::create_dir(&service.journal).unwrap();
    assert_eq!(status(&service.admin, "PUT /journal"), 500);
    assert!(service.ask("hello").last().unwrap()["answer"].is_string());
}

#[cfg(unix)]
mod otlp {
    use axum::body::Bytes;
    use opentelemetry_proto::tonic::collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
    };
    use opentelemetry_proto::tonic::common::v1::any_value::Value::{self, IntValue, StringValue};
    use opentelemetry_proto::tonic::trace::v1::Span;
    use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
    use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
    use prost::Message;

    use super::*;

    /// An OTLP/HTTP receiver on the official protobuf definitions. Gives its endpoint and the spans
    /// that it gets.
    fn receive(runtime: &tokio::runtime::Runtime) -> (String, Receiver<Span>) {
        let (spans, received) = channel();
        let export = move |body: Bytes| async move {
            let resources = ExportTraceServiceRequest::decode(body)
                .unwrap()
                .resource_spans;
            let scopes = resources
                .into_iter()
                .flat_map(|resource| resource.scope_spans);
            scopes
                .flat_map(|scope| scope.spans)
                .for_each(|span| spans.send(span).unwrap());
            (
                [("content-type", "application/x-protobuf")],
                ExportTraceServiceResponse::default().encode_to_vec(),
            )
        };
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let routes = axum::Router::new().route("/v1/traces", axum::routing::post(export));
        runtime.spawn(axum::serve(listener, routes).into_future());
        (endpoint, received)
    }

    fn path(span: &Span, all: &[Span]) -> String {
        let parent = all
            .iter()
            .find(|other| other.span_id == span.parent_span_id && other.trace_id == span.trace_id);
        parent.map_or_else(
            || span.name.clone(),
            |parent| format!("{} > {}", path(parent, all), span.name),
        )
    }

    fn attribute(span: &Span, key: &str) -> Option<Value> {
        span.attributes
            .iter()
            .find(|attribute| attribute.key == key)?
            .value
            .clone()?
            .value
    }

    #[test]
    #[ignore = "exports over OTLP and interrupts the service with `kill`; .ci/run runs it"]
    fn a_receiver_gets_the_tree_and_the_error_stage_by_shutdown() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let (endpoint, received) = receive(&runtime);
        let mut service = Service::start(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)]);
        let result = service.ask("Where is order 13?").last().unwrap();
        assert!(
            Command::new("kill")
                .args(["-INT", &service.child.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
        while service.printed.recv_timeout(PATIENCE).is_ok() {}
        let spans: Vec<_> = received.try_iter().collect();

        let mut paths: Vec<_> = spans.iter().map(|span| path(span, &spans)).collect();
        paths.sort();
        let expected = [
            "POST /ask",
            "POST /ask > invoke_agent desk",
            "POST /ask > invoke_agent desk > chat scripted",
            "POST /ask > invoke_agent desk > execute_tool find_order",
            "POST /ask > invoke_agent desk > execute_tool returns",
            "POST /ask > invoke_agent desk > execute_tool returns > invoke_agent returns",
            "POST /ask > invoke_agent desk > execute_tool returns > invoke_agent returns > chat \
             scripted",
        ];
        assert_eq!(paths, expected);
        assert!(service.child.wait().unwrap().success());

        let named = |name| spans.iter().find(|span| span.name == name).unwrap();
        let failed = |span: &Span| {
            span.status
                .as_ref()
                .is_some_and(|status| status.code() == StatusCode::Error)
        };
        let (run, chat) = (named("invoke_agent desk"), named("chat scripted"));
        let id = result["error"]["id"].as_str().unwrap();
        assert_eq!(
            attribute(run, "error.type"),
            Some(StringValue("tool_failed".into()))
        );
        assert_eq!(
            attribute(run, "agent_core.error.id"),
            Some(StringValue(id.into()))
        );
        assert!(
            failed(run)
                && failed(named("execute_tool find_order"))
                && !failed(named("execute_tool returns"))
        );
        assert_eq!(
            (run.kind(), chat.kind()),
            (SpanKind::Internal, SpanKind::Client)
        );
        assert!(matches!(
            attribute(chat, "gen_ai.usage.input_tokens"),
            Some(IntValue(_))
        ));
        let everything = format!("{spans:?}");
        assert!(
            !everything.contains("order 13") && !everything.contains("database is down"),
            "{everything}"
        );
    }
}
