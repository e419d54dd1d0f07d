//! What the parts of a durable run are doing, which tells when it has replayed its log and when it
//! can leave memory.
//!
//! Each run, and each step in which runs may start, is a node. A node that has others inside it
//! only waits for those, so only the leaves are counted. Every node keeps the sums of its leaves,
//! so a change updates only the nodes between it and the root.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct NodeId(usize);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// The node is replaying, and may still reach records that do not fit the code.
    Replaying,
    Active,
    /// The log holds the node back until the replay is over, or until the run leaves memory.
    Parked,
    WaitingForPerson,
    Over,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) replaying: usize,
    /// The replaying leaves that are running the user's code.
    pub(super) replaying_code: usize,
    /// The leaves that do anything but wait for a person.
    pub(super) busy: usize,
    pub(super) waiting: usize,
    /// The busy leaves that the log is holding back.
    parked: usize,
    /// The leaves whose outcome would be lost if the run were dropped now.
    pub(super) at_work: usize,
}

impl Counts {
    pub(super) fn is_only_waiting(self) -> bool {
        self.busy == 0 && self.waiting > 0
    }

    fn is_paused(self) -> bool {
        self.busy == self.parked && self.waiting + self.parked > 0
    }

    fn replace(&mut self, old: Self, new: Self) {
        self.replaying = self.replaying + new.replaying - old.replaying;
        self.replaying_code = self.replaying_code + new.replaying_code - old.replaying_code;
        self.busy = self.busy + new.busy - old.busy;
        self.waiting = self.waiting + new.waiting - old.waiting;
        self.parked = self.parked + new.parked - old.parked;
        self.at_work = self.at_work + new.at_work - old.at_work;
    }
}

pub(super) struct Node {
    pub(super) phase: Phase,
    pub(super) is_at_work: bool,
    outer: Option<NodeId>,
    inner: usize,
    sums: Counts,
    waiting_since: Option<Instant>,
    waited: Duration,
}

impl Node {
    fn own_counts(&self) -> Counts {
        if self.inner > 0 || self.phase == Phase::Over {
            return Counts::default();
        }
        let is_waiting = self.phase == Phase::WaitingForPerson;
        Counts {
            replaying: (self.phase == Phase::Replaying).into(),
            replaying_code: (self.phase == Phase::Replaying && self.is_at_work).into(),
            busy: (!is_waiting).into(),
            waiting: is_waiting.into(),
            parked: (self.phase == Phase::Parked).into(),
            at_work: (self.is_at_work && !is_waiting && self.phase != Phase::Parked).into(),
        }
    }
}

#[derive(Default)]
pub(super) struct Activity {
    nodes: Vec<Node>,
}

impl Activity {
    pub(super) fn add(&mut self, outer: Option<NodeId>, phase: Phase) -> NodeId {
        let id = NodeId(self.nodes.len());
        self.nodes.push(Node {
            phase: Phase::Over,
            is_at_work: false,
            outer,
            inner: 0,
            sums: Counts::default(),
            waiting_since: None,
            waited: Duration::ZERO,
        });
        self.update(id, |node| node.phase = phase);
        if let Some(outer) = outer {
            self.update(outer, |outer| outer.inner += 1);
        }
        id
    }

    /// Does nothing to a node that is over.
    pub(super) fn change(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        if self.nodes[id.0].phase != Phase::Over {
            self.update(id, change);
        }
    }

    pub(super) fn end(&mut self, id: NodeId) {
        if let Some(outer) = self.nodes[id.0].outer {
            self.update(outer, |outer| outer.inner -= 1);
        }
        self.update(id, |node| node.phase = Phase::Over);
    }

    fn update(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        let node = &mut self.nodes[id.0];
        let old = node.own_counts();
        change(node);
        let new = node.own_counts();
        let mut next = Some(id);
        while let Some(id) = next {
            let node = &mut self.nodes[id.0];
            node.sums.replace(old, new);
            if node.sums.is_paused() {
                node.waiting_since.get_or_insert_with(Instant::now);
            } else if let Some(since) = node.waiting_since.take() {
                node.waited += since.elapsed();
            }
            next = node.outer;
        }
    }

    /// The sums of the whole run.
    pub(super) fn counts(&self) -> Counts {
        self.nodes.first().map(|root| root.sums).unwrap_or_default()
    }

    pub(super) fn time_waited(&self, id: NodeId) -> Duration {
        let node = &self.nodes[id.0];
        node.waited + node.waiting_since.map_or(Duration::ZERO, |at| at.elapsed())
    }
}
