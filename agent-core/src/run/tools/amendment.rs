//! The arguments that a person has approved in place of those that were asked about.

use serde_json::Value;

use super::call::Call;
use super::state::CallState;
use crate::run::checkpoint::Amendment;
use crate::run::step::{Step, StepKind};
use crate::vocabulary::error::Fault;
use crate::vocabulary::tool::{ToolError, ToolSpec};

pub(super) enum Amended {
    /// The gates get the person's arguments.
    Taken(Amendment),
    /// They cannot be used, for this reason.
    Refused(String),
}

impl Call<'_> {
    /// Makes a person's arguments those of this attempt and of any later one, if they can be used.
    pub(super) fn take_amendment(&mut self, spec: &ToolSpec) -> Option<Amended> {
        let amendment = self.checkpoint.approvals()?.amendment(self.attempt.path)?;
        let Amendment { by, given, .. } = &amendment;
        if *given != self.attempt.arguments {
            if let Err(why) = self.check_amendment(spec, &amendment) {
                let reason = format!("the arguments that {by} gave cannot be used: {why}");
                return Some(Amended::Refused(reason));
            }
            self.progress.repaired = Some(given.clone());
            self.attempt.arguments = given.clone();
        }
        Some(Amended::Taken(amendment))
    }

    fn check_amendment(&self, spec: &ToolSpec, amendment: &Amendment) -> Result<(), String> {
        let Amendment { shown, given, .. } = amendment;
        let has_begun =
            self.progress.state == CallState::Unknown || !self.inside.calls().is_empty();
        if has_begun && given != shown {
            return Err("an earlier attempt may have had its effect with these".to_owned());
        }
        // Only the fields that the person changed count as written. A field that they only copied
        // may have been added by a hook, and the tool need not read such a field.
        let mut written = Value::clone(given);
        if let Value::Object(fields) = &mut written {
            fields.retain(|key, value| shown.get(key) != Some(value));
        }
        let step = Step::open(self.attempt.run, self.attempt.path, StepKind::Check);
        let checked = step.call_sync(|| {
            spec.check_schema(given, &written)?;
            spec.check_type(given)
        });
        let checked = checked.unwrap_or_else(|fault| Err(ToolError::from_fault(fault)));
        checked.map_err(|error| match error.fault {
            Fault::Error(why) => why.to_string(),
            fault => format!("reading them {fault}"),
        })
    }
}

impl Amended {
    /// Why the person must be asked again, now that the gates have left these arguments.
    pub(super) fn reason_to_ask(self, arguments: &Value) -> Option<String> {
        match self {
            Self::Taken(Amendment { by, given, .. }) => (*given != *arguments)
                .then(|| format!("a hook has changed the arguments that {by} gave")),
            Self::Refused(reason) => Some(reason),
        }
    }
}
