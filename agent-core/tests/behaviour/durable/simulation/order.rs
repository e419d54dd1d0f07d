//! What agents pass to each other, and what the model passes to a tool.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, DefaultHasher, Hasher};

use agent_core::Value;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The input and the output of every agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Order {
    /// A run's job is one digit, and each loop or piece of user code on the way in adds another.
    pub job: u64,
    pub prices: HashMap<String, u8, Salted>,
    pub tags: HashSet<u8, Salted>,
}

impl Order {
    pub fn for_job(&self, job: u64) -> Self {
        Self {
            job,
            ..self.clone()
        }
    }
}

/// The jobs that a loop or a piece of user code makes of one.
pub fn parts_of(job: u64) -> [u64; 2] {
    [job * 10 + 1, job * 10 + 2]
}

/// The arguments of every tool that runs no agent.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Payment {
    pub cents: u64,
    /// An [`Intent`](super::scenario::Intent) as text.
    pub invoice: String,
    pub memo: Option<Value>,
    pub rate: Option<f64>,
}

thread_local! {
    static SALT: Cell<u64> = const { Cell::new(0) };
}

/// Gives each new map another order, as the standard hasher does, but the same in each test run.
#[derive(Clone)]
pub struct Salted(u64);

impl Salted {
    pub fn reset() {
        SALT.set(0);
    }
}

impl Default for Salted {
    fn default() -> Self {
        Self(SALT.replace(SALT.get() + 1))
    }
}

impl BuildHasher for Salted {
    type Hasher = DefaultHasher;

    fn build_hasher(&self) -> DefaultHasher {
        let mut hasher = DefaultHasher::new();
        hasher.write_u64(self.0);
        hasher
    }
}
