//! Which server to use, and how to prove who we are.

use std::fmt;

use agent_core::StoreError;
use agent_core::StoreErrorKind::Unusable;
use temporalio_client::ConnectionOptions;
use temporalio_common::envconfig::{
    ClientConfigProfile, ClientConfigTLS, DataSource, load_client_config_profile,
};

const DEFAULT_ADDRESS: &str = "localhost:7233";

/// Where Temporal is, for [`connect`](crate::connect). No key is shown by `Debug` or in an error.
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) profile: ClientConfigProfile,
    pub(crate) task_queue: String,
    pub(crate) runs_workflows: bool,
}

impl Options {
    /// The server at `host:port`, with no TLS, the namespace `default` and the task queue `agents`.
    pub fn new(address: impl Into<String>) -> Self {
        Self::of(ClientConfigProfile::default()).address(address)
    }

    /// As Temporal's own tools read them: `TEMPORAL_ADDRESS`, `TEMPORAL_NAMESPACE`,
    /// `TEMPORAL_API_KEY`, `TEMPORAL_TLS`, the `TEMPORAL_TLS_…` variables and the profile in
    /// `temporal.toml`. The task queue is `TEMPORAL_TASK_QUEUE`. The address is `localhost:7233`
    /// unless one is set.
    ///
    /// # Errors
    ///
    /// If the variables contradict each other, or the profile cannot be read.
    pub fn from_env() -> Result<Self, StoreError> {
        let profile = load_client_config_profile(Default::default(), None).map_err(|error| {
            // The rest of a syntax error is the file's line, which may hold a key.
            let error = error.to_string();
            unusable(error.lines().next().unwrap_or_default())
        })?;
        let options = Self::of(profile);
        Ok(match std::env::var("TEMPORAL_TASK_QUEUE") {
            Ok(name) if !name.is_empty() => options.task_queue(name),
            _ => options,
        })
    }

    fn of(profile: ClientConfigProfile) -> Self {
        Self {
            profile,
            task_queue: "agents".to_owned(),
            runs_workflows: true,
        }
    }

    /// Another server, as `host:port`.
    pub fn address(mut self, address: impl Into<String>) -> Self {
        self.profile.address = Some(address.into());
        self
    }

    /// The namespace, which must exist. Its retention is how long ended runs are kept.
    pub fn namespace(mut self, name: impl Into<String>) -> Self {
        self.profile.namespace = Some(name.into());
        self
    }

    /// Names the store within its namespace, as a file's name does. It begins the id of each
    /// workflow and the name of each agent's own queue.
    pub fn task_queue(mut self, name: impl Into<String>) -> Self {
        self.task_queue = name.into();
        self
    }

    /// Sends this key with each call, and turns TLS on.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.profile.api_key = Some(key.into());
        self
    }

    /// Turns TLS on or off. It trusts the system's certificates.
    pub fn tls(mut self, is_on: bool) -> Self {
        self.tls_settings().disabled = Some(!is_on);
        self
    }

    /// Turns TLS on, and trusts this authority, in PEM, in place of the system's.
    pub fn ca_certificate(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.tls_settings().server_ca_cert = Some(DataSource::Data(pem.into()));
        self.tls(true)
    }

    /// Turns TLS on, and shows the server this certificate. Both are in PEM.
    pub fn client_certificate(mut self, pem: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        let tls = self.tls_settings();
        tls.client_cert = Some(DataSource::Data(pem.into()));
        tls.client_key = Some(DataSource::Data(key.into()));
        self.tls(true)
    }

    fn tls_settings(&mut self) -> &mut ClientConfigTLS {
        self.profile.tls.get_or_insert_default()
    }

    pub(crate) fn namespace_name(&self) -> &str {
        self.profile.namespace.as_deref().unwrap_or("default")
    }

    /// With no credentials, if the address has any.
    pub(crate) fn shown_address(&self) -> &str {
        let address = self.profile.address.as_deref().unwrap_or(DEFAULT_ADDRESS);
        address.rsplit('@').next().unwrap_or_default()
    }

    pub(crate) fn connection(&self) -> Result<ConnectionOptions, StoreError> {
        let mut connection = ConnectionOptions::try_from(self.profile.clone()).map_err(unusable)?;
        connection.identity = format!("agent-temporal {}", std::process::id());
        Ok(connection)
    }

    /// A server or a proxy may echo what it refuses (P11).
    pub(crate) fn scrubbed(&self, text: &str) -> String {
        let secrets = self.profile.api_key.iter();
        let secrets = secrets.chain(self.profile.grpc_meta.values());
        let secrets = secrets.map(|secret| secret.trim().trim_start_matches("Bearer "));
        secrets
            .filter(|secret| !secret.is_empty())
            .fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

fn unusable(why: impl fmt::Display) -> StoreError {
    Unusable.because(format_args!("Temporal's settings cannot be used: {why}"))
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("address", &self.shown_address())
            .field("namespace", &self.namespace_name())
            .field("task_queue", &self.task_queue)
            .finish_non_exhaustive()
    }
}
