//! Values of any size, in payloads that Temporal takes.

use agent_core::__private::store::Stored;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{damaged, from_json, to_json};

/// Up to here a value stays readable in Temporal's own tools.
pub(crate) const PLAIN_BYTES: usize = 32_000;

/// Temporal warns of a payload at 512 KiB, and refuses one at 2 MiB.
const PIECE_BYTES: usize = 500_000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Packed<T> {
    Plain(T),
    /// Its JSON, deflated and in base64. So many pieces come before the rest.
    Deflated {
        pieces: usize,
        rest: String,
    },
}

impl<T: Serialize + DeserializeOwned + Send + 'static> Packed<T> {
    pub(crate) async fn new(value: T) -> Stored<Self> {
        let json = to_json(&value)?;
        if json.len() <= PLAIN_BYTES {
            return Ok(Self::Plain(value));
        }
        // Off the async threads, where heartbeats are due.
        let deflate = move || STANDARD.encode(miniz_oxide::deflate::compress_to_vec(&json, 1));
        let rest = tokio::task::spawn_blocking(deflate).await;
        Ok(Self::Deflated {
            pieces: 0,
            rest: rest.map_err(damaged)?,
        })
    }

    /// Takes out all but the last piece.
    pub(crate) fn split(&mut self) -> Vec<String> {
        let Self::Deflated { pieces, rest } = self else {
            return Vec::new();
        };
        let chunks = rest.as_bytes().chunks(PIECE_BYTES);
        let mut taken: Vec<String> = chunks
            .map(|chunk| String::from_utf8_lossy(chunk).into_owned())
            .collect();
        *rest = taken.pop().unwrap_or_default();
        *pieces = taken.len();
        taken
    }

    pub(crate) async fn unpack(self, mut taken: Vec<String>) -> Stored<T> {
        match self {
            Self::Plain(value) => return Ok(value),
            Self::Deflated { pieces, rest } if pieces == taken.len() => taken.push(rest),
            Self::Deflated { .. } => return Err(damaged("a piece of a record is missing")),
        }
        let inflate = move || {
            let deflated = STANDARD.decode(taken.concat()).map_err(damaged)?;
            from_json(&miniz_oxide::inflate::decompress_to_vec(&deflated).map_err(damaged)?)
        };
        let value = tokio::task::spawn_blocking(inflate).await;
        value.map_err(damaged)?
    }
}
