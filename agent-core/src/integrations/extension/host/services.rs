//! What an extension can ask of the host.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::bus::Bus;
use super::connection::Connection;
use super::store::Store;
use crate::integrations::extension::wire::frame::RpcError;
use crate::integrations::extension::wire::methods::{
    BusEvent, BusPublish, Key, KeyPrefix, KeyValue, SessionAction, Tier,
};
use crate::integrations::extension::wire::{self, excerpt};
use crate::integrations::secrets::Secrets;
use crate::vocabulary::sync::unpoisoned;

/// One extension's, for all its lives.
pub(super) struct Services {
    pub(super) bus: Arc<Bus>,
    /// What must not be repeated of its words.
    pub(super) secrets: Arc<Secrets>,
    store: Mutex<Store>,
    /// Unknown until the first handshake.
    name: OnceLock<String>,
}

impl Services {
    pub(super) fn new(bus: &str, secrets: Arc<Secrets>) -> Self {
        Self {
            bus: Bus::named(bus),
            secrets,
            store: Mutex::default(),
            name: OnceLock::new(),
        }
    }

    /// Takes the name from the first answer as it is read, since the next line may publish.
    pub(super) fn learn_name(&self, answer: &Value) {
        if let Some(name) = answer["extension"]["name"].as_str() {
            self.name.get_or_init(|| excerpt(name));
        }
    }

    pub(super) fn answer(
        &self,
        asker: &Connection,
        method: &str,
        params: Value,
    ) -> Result<Value, RpcError> {
        match method {
            "ping" => {}
            "bus/publish" => self.publish(asker, read(params)?),
            "kv/get" => {
                let Key { key } = read(params)?;
                return Ok(json!({"value": self.store().get(&key)}));
            }
            "kv/set" => {
                let KeyValue { key, value } = read(params)?;
                self.store().set(key, &value)?;
            }
            "kv/delete" => {
                let Key { key } = read(params)?;
                self.store().delete(&key);
            }
            "kv/list" => {
                let KeyPrefix { prefix } = read(params)?;
                return Ok(json!({"keys": self.store().keys(prefix)}));
            }
            _ => return Err(refusal(asker, method, params)),
        }
        Ok(json!({}))
    }

    pub(super) fn publish(&self, sender: &Connection, message: BusPublish) {
        let event = BusEvent {
            from: self.name.get().map_or("", String::as_str),
            message,
        };
        self.bus.publish(sender, &event);
    }

    fn store(&self) -> MutexGuard<'_, Store> {
        unpoisoned(self.store.lock())
    }
}

fn read<T: DeserializeOwned>(params: Value) -> Result<T, RpcError> {
    wire::read(params).map_err(RpcError::invalid_params)
}

/// The protocol's own error for each thing that this host lacks.
fn refusal(asker: &Connection, method: &str, params: Value) -> RpcError {
    let disabled = || {
        let message = format!("this host does not offer {method}");
        RpcError::new(RpcError::CAPABILITY_DISABLED, message)
    };
    match method {
        "ui/request" => RpcError::new(RpcError::NO_UI, "this host has no user interface"),
        "exec/run" => RpcError::new(RpcError::NOT_TRUSTED, "this host runs no commands"),
        "session/send_message"
        | "session/send_user_message"
        | "session/append_entry"
        | "session/set_model" => match wire::read(params) {
            Ok(SessionAction { context }) if context == asker.context(Tier::Command) => disabled(),
            _ => RpcError::new(
                RpcError::CONTEXT_VIOLATION,
                format_args!("{method} needs a current context of the tier `command`"),
            ),
        },
        "session/state" | "tools/set_active" => disabled(),
        _ => RpcError::unknown_method(method),
    }
}
