//! What an attempt at a model call cost. Tokens and money are charged only here.

use crate::run::delivery::emit;
use crate::run::spans::Trace;
use crate::run::state::RunState;
use crate::run::step::{Effect, StepKind};
use crate::vocabulary::cost::Price;
use crate::vocabulary::model::{AnyModel, Model, ModelError, Purpose, Reply, Request};
use crate::vocabulary::text::Name;
use crate::vocabulary::usage::Usage;

/// The usage of one attempt, which is charged when the attempt's step ends.
pub(super) struct Billing<'a> {
    model: &'a AnyModel,
    request: &'a Request<'a>,
    answered_by: Option<Name>,
    usage: Usage,
}

impl<'a> Billing<'a> {
    pub(super) fn new(model: &'a AnyModel, request: &'a Request<'a>) -> Self {
        Self {
            model,
            request,
            answered_by: None,
            usage: Usage::default(),
        }
    }

    /// What this attempt spent itself, once it is settled.
    pub(super) fn usage(&self) -> Usage {
        self.usage
    }

    /// Sets this attempt's usage to what `replied` reports beyond `charged`, which the attempts
    /// inside it have already been charged. If there is a price, it also writes the whole cost into
    /// the reply or error.
    pub(super) fn settle(
        &mut self,
        replied: &mut Result<Reply, ModelError>,
        charged: Usage,
        price: Option<&Price>,
    ) {
        self.usage = usage_of(replied).beyond(charged);
        if let Ok(reply) = replied {
            self.answered_by = reply.0.model.clone();
        }
        let is_billed = self.usage.total_tokens() > 0 || (replied.is_ok() && charged.is_nothing());
        if let Some(price) = price.filter(|_| is_billed) {
            self.usage.cost = Some(price.of(self.usage));
            let mut whole = charged;
            whole += self.usage;
            match replied {
                Ok(reply) => reply.0.usage.cost = whole.cost,
                Err(error) => error.0.usage.cost = whole.cost,
            }
        }
    }
}

pub(super) fn usage_of(replied: &Result<Reply, ModelError>) -> Usage {
    match replied {
        Ok(reply) => reply.0.usage,
        Err(error) => error.usage(),
    }
}

impl Effect for Billing<'_> {
    fn kind(&self) -> StepKind {
        StepKind::ModelCall
    }

    fn span(&self, _: &RunState) -> Trace {
        Trace::model_call(self.model, self.request)
    }

    fn end(&mut self, run: &RunState) {
        if self.usage.is_nothing() {
            return;
        }
        let model = self.answered_by.take();
        let model = model.unwrap_or_else(|| self.model.name().into());
        charge(run, model, self.request.purpose, self.usage);
    }
}

pub(super) fn charge(run: &RunState, model: Name, purpose: Purpose, usage: Usage) {
    run.meter.charge_usage(usage);
    emit!(
        run.delivery,
        Usage {
            model,
            purpose,
            usage
        }
    );
}
