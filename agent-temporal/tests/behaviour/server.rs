//! The servers that the tests use, and Temporal's own command line as a second pair of eyes.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};

use agent_core::{Store, Value};
use agent_temporal::Options;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::Request;
use temporalio_client::{Connection, ConnectionOptions, Url};
use temporalio_common::protos::temporal::api::common::v1::WorkflowExecution;
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use temporalio_common::protos::temporal::api::history::v1::{
    History, WorkflowExecutionStartedEventAttributes as Started,
};
use temporalio_common::protos::temporal::api::workflowservice::v1 as rpc;

use crate::durable::suite::processes::Process;
use crate::durable::suite::until;

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: see scripts/temporal"))
}

/// A store that no other test shares.
#[derive(Clone)]
pub struct Queue {
    pub address: String,
    pub name: String,
}

impl Queue {
    pub fn new() -> Self {
        Self::of_folder(tempfile::tempdir().unwrap().path())
    }

    /// It is on the folder's own server, if that has one.
    pub fn of_folder(folder: &Path) -> Self {
        let address = std::fs::read_to_string(folder.join("address"));
        let name = folder.file_name().unwrap().to_str().unwrap();
        Self {
            address: address.unwrap_or_else(|_| variable("TEMPORAL_ADDRESS")),
            name: name.replace(".tmp", "test-"),
        }
    }

    pub fn options(&self) -> Options {
        Options::new(&self.address).task_queue(&self.name)
    }

    pub async fn store(&self) -> Store {
        agent_temporal::connect(self.options()).await.unwrap()
    }

    pub async fn connection(&self) -> Connection {
        let address = Url::parse(&format!("http://{}", self.address)).unwrap();
        let connecting = Connection::connect(ConnectionOptions::new(address).build());
        connecting.await.unwrap()
    }

    /// Of the latest execution.
    pub async fn history(&self, path: &str) -> History {
        let request = Request::new(rpc::GetWorkflowExecutionHistoryRequest {
            namespace: "default".to_owned(),
            execution: Some(WorkflowExecution {
                workflow_id: format!("{}/{path}", self.name),
                run_id: String::new(),
            }),
            maximum_page_size: 1_000,
            ..Default::default()
        });
        let mut connection = self.connection().await;
        let page = connection.get_workflow_execution_history(request).await;
        page.unwrap().into_inner().history.unwrap()
    }

    /// How the latest execution began.
    pub async fn started(&self, path: &str) -> Started {
        match self.history(path).await.events.remove(0).attributes {
            Some(Attributes::WorkflowExecutionStartedEventAttributes(started)) => started,
            other => panic!("{other:?}"),
        }
    }

    /// Starts an execution as another was started, but for a change to its input.
    pub async fn start_like(
        &self,
        path: &str,
        mut started: Started,
        change: impl FnOnce(&mut Value),
    ) {
        let input = &mut started.input.as_mut().unwrap().payloads[0].data;
        let mut json: Value = serde_json::from_slice(input).unwrap();
        change(&mut json["value"]);
        *input = json.to_string().into();
        let request = Request::new(rpc::StartWorkflowExecutionRequest {
            namespace: "default".to_owned(),
            workflow_id: format!("{}/{path}", self.name),
            workflow_type: started.workflow_type,
            task_queue: started.task_queue,
            input: started.input,
            memo: started.memo,
            request_id: "again".to_owned(),
            ..Default::default()
        });
        let mut connection = self.connection().await;
        connection.start_workflow_execution(request).await.unwrap();
    }

    pub fn is_open(&self, path: &str) -> bool {
        let described: Value = self.workflow("describe", path).parse().unwrap();
        described["workflowExecutionInfo"]["status"] == "WORKFLOW_EXECUTION_STATUS_RUNNING"
    }

    /// What `temporal workflow <verb>` prints, for the workflow `<queue>/<path>`.
    pub fn workflow(&self, verb: &str, path: &str) -> String {
        let output = Command::new(variable("TEMPORAL_CLI"))
            .arg("workflow")
            .args(verb.split(' '))
            .args(["--output", "json"])
            .args(["--address", &self.address, "--workflow-id"])
            .arg(format!("{}/{path}", self.name))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// The events of the latest execution whose type ends so.
    pub fn events(&self, path: &str, ending: &str) -> Vec<Value> {
        let history: Value = self.workflow("show", path).parse().unwrap();
        let events = history["events"].as_array().unwrap().iter();
        events
            .filter(|event| event["eventType"].as_str().unwrap().ends_with(ending))
            .cloned()
            .collect()
    }
}

/// An address on loopback where nothing listens.
pub fn free_address() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().to_string()
}

/// Starts the folder's own server, or starts it again on the same file. A drop is `kill -9`.
pub async fn own_server(folder: &Path) -> Process {
    own_server_with(folder, "limit.memoSize.error=40960").await
}

pub async fn own_server_with(folder: &Path, setting: &str) -> Process {
    if !folder.join("address").exists() {
        std::fs::write(folder.join("address"), free_address()).unwrap();
    }
    let queue = Queue::of_folder(folder);
    let (ip, port) = queue.address.split_once(':').unwrap();
    let server = Command::new(variable("TEMPORAL_CLI"))
        .args([
            "server",
            "start-dev",
            "--headless",
            "--ip",
            ip,
            "--port",
            port,
        ])
        .args(["--dynamic-config-value", setting, "--db-filename"])
        .arg(folder.join("temporal.db"))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    let server = Process(server.unwrap());
    until(async || TcpStream::connect(&queue.address).is_ok()).await;
    until(
        async || match agent_temporal::connect(queue.options()).await {
            Ok(_) => true,
            Err(error) => error.to_string().contains("limit."),
        },
    )
    .await;
    server
}
