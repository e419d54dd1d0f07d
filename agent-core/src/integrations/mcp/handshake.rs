//! Finding out which revision of the protocol a server speaks, and reading its list of tools.

use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{ProtocolVersion, Tool};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::Transport;

use super::error::{Label, McpError, describe};
use super::in_flight::InFlight;
use super::stdio::Process;

/// Long, since `npx` and `uvx` may download the server first.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// Shorter, since the probe leaves some older servers stuck. A slow one gets its time after this.
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) type Service = RunningService<RoleClient, ()>;

pub(super) struct Greeted {
    pub(super) service: Service,
    pub(super) tools: Vec<Tool>,
    pub(super) process: Option<Process>,
}

#[derive(Clone, Copy)]
enum Greeting {
    /// `server/discover`, and then `initialize` if that is refused or ignored.
    Probe,
    /// For a server that does not survive another first request.
    Initialize,
    /// For a server that has no `initialize`, and was too slow for the probe.
    Discover,
}

enum Failure {
    /// The server answered the greeting with an error.
    Refused(String),
    Other(String),
}

/// Each greeting gets a new connection from `open`, since the one before may have spoilt its own.
pub(super) async fn greet<T: Transport<RoleClient> + 'static>(
    label: &Label,
    mut open: impl FnMut() -> Result<(T, Option<Process>), McpError>,
) -> Result<Greeted, McpError> {
    let mut reasons = Vec::new();
    for greeting in [Greeting::Probe, Greeting::Initialize, Greeting::Discover] {
        let (transport, process) = open()?;
        let failure = match greeting
            .within_time(InFlight::new(transport, label.secrets.clone()))
            .await
        {
            Ok((service, tools)) => {
                return Ok(Greeted {
                    service,
                    tools,
                    process,
                });
            }
            Err(failure) => failure,
        };
        // It may hold a lock or a port that the next one needs.
        if let Some(process) = process {
            process.stop().await;
        }
        let is_hopeless = matches!(
            (greeting, &failure),
            (Greeting::Initialize, Failure::Other(_))
        );
        let (Failure::Refused(reason) | Failure::Other(reason)) = failure;
        if !reasons.contains(&reason) {
            reasons.push(reason);
        }
        if is_hopeless {
            break;
        }
    }
    Err(label.error(reasons.join("; on trying again, ")))
}

impl Greeting {
    async fn within_time(
        self,
        transport: impl Transport<RoleClient> + 'static,
    ) -> Result<(Service, Vec<Tool>), Failure> {
        let limit = match self {
            Self::Probe => PROBE_TIMEOUT,
            Self::Initialize | Self::Discover => START_TIMEOUT,
        };
        let greeting = async {
            let service = ().serve_with_lifecycle(transport, self.lifecycle());
            let service = service.await.map_err(Failure::of_handshake)?;
            match service.peer().list_all_tools().await {
                Ok(tools) => Ok((service, tools)),
                Err(error) => {
                    let reason = format!("no list of tools: {}", describe(&error));
                    Err(Failure::Other(reason))
                }
            }
        };
        let greeted = tokio::time::timeout(limit, greeting).await;
        greeted.map_err(|_| Failure::Other(format!("no answer in {limit:?}")))?
    }

    fn lifecycle(self) -> ClientLifecycleMode {
        let preferred_versions = vec![ProtocolVersion::LATEST];
        match self {
            Self::Probe => ClientLifecycleMode::Auto {
                preferred_versions,
                legacy_version: None,
            },
            Self::Initialize => ClientLifecycleMode::Initialize,
            Self::Discover => ClientLifecycleMode::Discover { preferred_versions },
        }
    }
}

impl Failure {
    fn of_handshake(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => {
                Self::of_handshake(*fallback)
            }
            ClientInitializeError::JsonRpcError(error) => {
                Self::Refused(format!("no handshake: {}", error.message))
            }
            ClientInitializeError::TransportError { error, .. } => {
                Self::Other(format!("no handshake: {}", error.error))
            }
            other => Self::Other(format!("no handshake: {other}")),
        }
    }
}
