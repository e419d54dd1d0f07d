//! What a run reports of itself.

mod details;
mod media_keys;
mod payload;

pub use details::{ModelErrorRecord, Outcome, RecoveryAction, ToolResults};
pub use payload::{EventKind, Payload};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::{Map, Value};

use super::run_info::{RunInfo, run_accessors};

/// One step of a run.
///
/// It serializes as `{"event": "turn_start", "seq": 1, "payload": {"session_id": "…", "turn": 1,
/// …}}` and parses back. An `events_lost` marker belongs to no run, so its ids are empty. Only an
/// `on_event` listener can read the context.
#[derive(Clone, Debug)]
pub struct Event {
    pub(crate) seq: Option<u64>,
    pub(crate) run: RunInfo,
    pub(crate) payload: Payload,
}

impl Event {
    /// Which kind of event this is.
    pub fn kind(&self) -> EventKind {
        self.payload.kind()
    }

    /// What it tells.
    pub fn payload(&self) -> &Payload {
        &self.payload
    }

    /// Its place among the events of one subscriber, from 0; lost events leave a gap. It is `None`
    /// for the `events_lost` marker and in an `on_event` listener.
    pub fn seq(&self) -> Option<u64> {
        self.seq
    }

    /// The id of the run that this one is nested in.
    pub fn parent_run_id(&self) -> Option<&str> {
        self.run.ids.parent_run_id.as_deref()
    }

    run_accessors!();
}

impl PartialEq for Event {
    fn eq(&self, other: &Self) -> bool {
        (self.seq, &self.run.ids, self.run.turn, &self.payload)
            == (other.seq, &other.run.ids, other.run.turn, &other.payload)
    }
}

/// The run's ids and the kind's own fields share the `payload` object.
#[derive(Serialize, Deserialize)]
struct Wire {
    event: EventKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    seq: Option<u64>,
    payload: Map<String, Value>,
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut tagged = serde_json::to_value(&self.payload).map_err(ser::Error::custom)?;
        let mut payload = match tagged["payload"].take() {
            Value::Object(fields) => fields,
            _ => Map::new(),
        };
        media_keys::split(&mut payload);
        if self.kind() != EventKind::EventsLost
            && let Value::Object(ids) =
                serde_json::to_value(&self.run).map_err(ser::Error::custom)?
        {
            payload.extend(ids);
        }
        Wire {
            event: self.kind(),
            seq: self.seq,
            payload,
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Wire {
            event,
            seq,
            mut payload,
        } = Wire::deserialize(deserializer)?;
        media_keys::join(&mut payload);
        let fields = Value::Object(payload);
        let run = RunInfo::deserialize(&fields).map_err(de::Error::custom)?;
        let tagged = Value::from_iter([("event", event.as_str().into()), ("payload", fields)]);
        Ok(Self {
            seq,
            run,
            payload: Payload::deserialize(tagged).map_err(de::Error::custom)?,
        })
    }
}
