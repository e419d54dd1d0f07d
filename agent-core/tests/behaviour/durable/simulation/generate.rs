//! Making a scenario from a seed and its ingredients.

use std::collections::BTreeMap;

use agent_core::__private::Fate;

use super::dice::Dice;
use super::ingredients::Ingredient::*;
use super::ingredients::Ingredients;
use super::scenario::*;

/// Agents are nested no deeper than this.
const DEPTH: u8 = 2;

pub fn generate(seed: u64, on: &Ingredients) -> Scenario {
    let dice = &mut Dice::new(seed, 2);
    let mut generator = Generator {
        on,
        steps: Vec::new(),
        clerks: 0,
    };
    let (has_session, runs) = (on.roll(dice, Sessions, 2), dice.below(2) + 1);
    // Only a session's later runs show what a settlement does to them.
    let (has_session, runs) = match on.is_themed(Settlements) && on.is_themed(Sessions) {
        true => (on.has(Sessions), 2),
        false => (has_session, runs),
    };
    let is_wrapped = on.roll(dice, Wrappers, 4);
    let (dice_of_root, top) = (&mut dice.fork(), Place::default());
    let (root, jobs) = if has_session {
        let clerk = generator.clerk(dice_of_root, top);
        let root = if is_wrapped {
            Node::Within(Box::new(clerk))
        } else {
            clerk
        };
        (root, (1..=runs).chain([AUDIT]).collect())
    } else {
        (generator.node(dice_of_root, top), vec![1])
    };

    let mut faults = BTreeMap::new();
    let crashes = [Fate::CrashBefore, Fate::CrashAfter];
    let failures = [Fate::Refused, Fate::MadeUnknown];
    let mut write = 0;
    for (ingredient, times, fates) in [
        (Crashes, 1, crashes),
        (FailedWrites, 1, failures),
        (Crashes, 2, crashes),
    ] {
        let gap = dice.pick(&[3, 12, 24]);
        write += 1 + dice.below(gap) as usize;
        let fate = dice.pick(&fates);
        if on.roll(dice, ingredient, times) {
            faults.insert(write - 1, fate);
        }
    }
    let reshapes = [
        (RemovedTools, Reshape::RemoveTool),
        (RenamedMembers, Reshape::RenameMember),
        (AddedRoutes, Reshape::AddRoute),
    ];
    let (tokens, seconds) = (150 + 100 * dice.below(6), 2 + dice.below(10));
    Scenario {
        seed,
        ingredients: on.clone(),
        root,
        steps: generator.steps,
        jobs,
        faults,
        reshape: on.choose(dice, 1, &reshapes),
        tokens: on.roll(dice, TokenBudgets, 3).then_some(tokens),
        seconds: on.roll(dice, TimeBudgets, 3).then_some(seconds),
    }
}

struct Generator<'a> {
    on: &'a Ingredients,
    steps: Vec<Step>,
    clerks: usize,
}

impl Generator<'_> {
    fn node(&mut self, dice: &mut Dice, around: Place) -> Node {
        type Make = fn(&mut Generator<'_>, &mut Dice, Place) -> Node;
        let shapes: [(_, Make); 5] = [
            (Pipelines, |me, dice, place| {
                Node::Then(me.pair(dice, place))
            }),
            (FanOuts, |me, dice, place| {
                Node::FanOut(me.pair(dice, place))
            }),
            (Wrappers, |me, dice, place| {
                let wraps = [Node::Within, Node::Branch, Node::Loop];
                let wrap = dice.pick(&wraps);
                wrap(Box::new(me.node(dice, place)))
            }),
            (UserCode, |me, dice, place| {
                Node::Skill(Box::new(me.batch(dice, place)))
            }),
            (Fallbacks, |me, dice, place| me.fallback(dice, place)),
        ];
        let shape = self
            .on
            .choose(dice, 3 + 2 * u64::from(around.depth), &shapes);
        match shape.filter(|_| around.depth < DEPTH) {
            Some(make) => make(
                self,
                dice,
                Place {
                    depth: around.depth + 1,
                    ..around
                },
            ),
            None => self.clerk(dice, around),
        }
    }

    fn pair(&mut self, dice: &mut Dice, place: Place) -> Box<[Node; 2]> {
        Box::new([(); 2].map(|()| self.node(&mut dice.fork(), place)))
    }

    /// Most often the first fails at once and the second does not, or few would ever recover.
    fn fallback(&mut self, dice: &mut Dice, around: Place) -> Node {
        let mut pair = self.pair(
            dice,
            Place {
                in_user_code: true,
                ..around
            },
        );
        if !dice.one_in(4) && self.on.has(ModelFailures) {
            for (node, fails_at) in pair.iter_mut().zip([Some(0), None]) {
                if let Node::Clerk(clerk) = node {
                    clerk.fails_at = fails_at;
                }
            }
        }
        Node::Fallback(pair)
    }

    fn batch(&mut self, dice: &mut Dice, around: Place) -> Batch {
        let place = Place {
            in_user_code: true,
            ..around
        };
        let style = dice.pick(&[Style::InTurn, Style::AgentsInOrder, Style::Together]);
        let is_spawned = self.on.roll(dice, SpawnedRuns, 2) && !place.in_tight_tool;
        // Without a log, nothing records a skill.
        let is_booked = self.on.roll(dice, RecordedSkills, 2) && !place.is_unlogged;
        Batch {
            style: if is_spawned { Style::Spawned } else { style },
            booking: is_booked.then(|| {
                self.add(Step {
                    place,
                    ..Step::default()
                })
            }),
            agent: self.node(dice, place),
        }
    }

    fn clerk(&mut self, dice: &mut Dice, place: Place) -> Node {
        let (on, id) = (self.on, self.clerks);
        self.clerks += 1;
        let most = if place.depth == 0 { 3 } else { 2 };
        let mut turns = Vec::new();
        for _ in 0..=dice.below(most) {
            let calls = 1 + dice.below(most);
            turns.push(self.reply(dice, place, calls, false));
        }
        let (finishing, dice_of_last) = (1 + dice.below(2), &mut dice.fork());
        if on.roll(dice, FinishingTools, 3) {
            turns.push(self.reply(dice_of_last, place, finishing, true));
        }
        let fails_at = dice.below(turns.len() as u64 + 1) as usize;
        Node::Clerk(Clerk {
            id,
            turns,
            fails_at: on.roll(dice, ModelFailures, 2).then_some(fails_at),
            overflows: on.roll(dice, Overflows, 2),
            is_routed: on.roll(dice, AddedRoutes, 2),
            latency_ms: dice.pick(&[0, 0, 1, 700]),
        })
    }

    fn reply(&mut self, dice: &mut Dice, place: Place, calls: u64, finishes: bool) -> Vec<usize> {
        let reply: Vec<_> = (0..calls)
            .map(|_| self.step(&mut dice.fork(), place, finishes))
            .collect();
        for step in &reply {
            self.steps[*step].reply = reply.clone();
        }
        reply
    }

    fn step(&mut self, dice: &mut Dice, place: Place, finishes: bool) -> usize {
        let mends = [
            (RetryHandlers, Mend::Retry),
            (ArgumentHandlers, Mend::WithArguments),
            (ValueHandlers, Mend::Value),
            (TellingHandlers, Mend::TellModel),
            (ReconcilingHandlers, Mend::Reconcile),
            (ReconcilingHandlers, Mend::ReconcileLater),
        ];
        let mend = self.on.choose(dice, 2, &mends);
        let step = (self.delegation(&mut dice.fork(), place, finishes))
            .unwrap_or_else(|| self.call(dice, place, finishes));
        self.add(Step {
            mend,
            place,
            ..step
        })
    }

    fn delegation(&mut self, dice: &mut Dice, around: Place, finishes: bool) -> Option<Step> {
        let ways = [
            (
                AgentsAsTools,
                Some(if finishes { Via::HandOff } else { Via::AsTool }),
            ),
            (AgentsInPlainTools, Some(Via::PlainTool)),
            (UserCode, None),
        ];
        let ways = if finishes { &ways[..1] } else { &ways[..] };
        let way = self.on.choose(dice, 4 + 4 * u64::from(around.depth), ways);
        let is_durable = self.on.roll(dice, DurableRunsInTools, 12) && !finishes;
        let via = if is_durable {
            Some(Via::DurableRun)
        } else {
            way?
        };
        if around.depth >= DEPTH {
            return None;
        }
        let is_tight = self.on.roll(dice, TightTimeOuts, 3);
        let place = Place {
            depth: around.depth + 1,
            in_tool: true,
            is_unlogged: around.is_unlogged
                || matches!(via, Some(Via::PlainTool | Via::DurableRun)),
            in_tight_tool: around.in_tight_tool || is_tight,
            ..around
        };
        Some(Step {
            action: match via {
                Some(via) => Action::Delegate(via, self.node(dice, place)),
                None => Action::Batch(self.batch(dice, place)),
            },
            quirks: Vec::from_iter(is_tight.then_some(Quirk::TightTimeOut)),
            ..Step::default()
        })
    }

    fn call(&self, dice: &mut Dice, place: Place, finishes: bool) -> Step {
        let on = self.on;
        let kind = dice.pick(&[Kind::Pay, Kind::Pay, Kind::Pay, Kind::Transfer, Kind::Look]);
        if on.roll(dice, SlowTools, 6) && !place.in_tool && !finishes {
            return Step {
                action: Action::Call(Kind::Study),
                seconds: 660,
                ..Step::default()
            };
        }
        let mishaps = [
            (ToolErrors, Mishap::Refuses(1)),
            (ToolErrors, Mishap::Refuses(dice.pick(&[1, 2, 4]))),
            (
                TimeOuts,
                dice.pick(&[Mishap::HangsBeforeEffect, Mishap::HangsAfterEffect]),
            ),
            (Panics, Mishap::PanicsAfterEffect),
        ];
        let is_unlucky = dice.one_in(2) || on.is_themed(Settlements);
        let gates = [
            (Gates, Gate::Asks),
            (
                Gates,
                dice.pick(&[Gate::Asks, Gate::Asks, Gate::Asks, Gate::Blocks]),
            ),
            (GateDeploys, Gate::AsksUntilDeploy),
            (
                GateDeploys,
                dice.pick(&[Gate::AsksUntilDeploy, Gate::AsksAfterDeploy]),
            ),
        ];
        let quirks = [
            (SlowGates, 3, Quirk::SlowGate),
            (PatchDeploys, 2, Quirk::PatchedByDeploy),
            (FloatPatches, 8, Quirk::PatchedWithFloat),
            (IllTypedArguments, 10, Quirk::IllTyped),
            (DeepArguments, 16, Quirk::Deep),
            (RepeatedCalls, 1, Quirk::Repeated),
        ];
        Step {
            action: Action::Call(if finishes { Kind::Close } else { kind }),
            seconds: dice.pick(&[0, 0, 1, 2, 5]),
            mishap: on.choose(dice, 5, &mishaps).filter(|_| is_unlucky),
            gate: on.choose(dice, 5, &gates).filter(|_| !place.is_unlogged),
            quirks: (quirks.into_iter())
                .filter(|(ingredient, times, _)| on.roll(dice, *ingredient, *times))
                .map(|(.., quirk)| quirk)
                .collect(),
            ..Step::default()
        }
    }

    fn add(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }
}
