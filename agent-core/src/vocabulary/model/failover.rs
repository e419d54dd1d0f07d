use std::sync::Arc;
use std::time::Duration;

use super::health::Health;
use super::{AnyModel, Model, ModelError, Reply, Request};
use crate::vocabulary::ids::Id;

/// A model with a fallback, made by [`Model::or`].
///
/// Every request goes to the primary first. On any failure, a panic or a time-out too, the
/// fallback gets it at once, with a `model_select` event. If all fail, the
/// [`RetryPolicy`](crate::RetryPolicy) may repeat the whole chain, and in the end the run has the
/// first model's error, with the others' suppressed.
///
/// Under [`Budget::time`](crate::Budget::time), the time that is left is shared among the models
/// that are left. When one has been silent for its share, the next starts beside it, and the first
/// whole reply wins.
#[derive(Clone, Debug)]
pub struct Failover {
    /// At least two, in the order that they are asked.
    pub(crate) members: Arc<[Member]>,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) id: Id,
    pub(crate) model: AnyModel,
    /// Only with a cool-down.
    pub(crate) health: Option<Arc<Health>>,
}

impl Failover {
    /// A failover among the two gives its members, so that all get an equal share of the time.
    pub(super) fn new(primary: AnyModel, fallback: AnyModel) -> Self {
        let mut members = Vec::new();
        for model in [primary, fallback] {
            match &model.failover {
                Some(chain) => members.extend(chain.members.iter().map(|member| Member {
                    id: Id::next(),
                    ..member.clone()
                })),
                None => members.push(Member {
                    id: Id::next(),
                    model,
                    health: None,
                }),
            }
        }
        Self {
            members: members.into(),
        }
    }

    /// Passes over a member for `time` once it has failed 3 times in a row, in any runs that share
    /// this failover or its clones. Then one request tries it, and a success brings it back.
    ///
    /// Being silent for its share of the time counts as a failure. A bad request, an overflow, a
    /// refusal and a reply that was cut off do not, since they tell of the request. When all the
    /// members are cooling down, all are asked.
    #[must_use]
    pub fn cool_down(self, time: Duration) -> Self {
        self.map_members(|member| Member {
            health: Some(Arc::new(Health::new(time))),
            ..member
        })
    }

    pub(super) fn map_models(&self, change: impl Fn(AnyModel) -> AnyModel) -> Self {
        self.map_members(|member| Member {
            model: change(member.model),
            ..member
        })
    }

    fn map_members(&self, change: impl Fn(Member) -> Member) -> Self {
        Self {
            members: self.members.iter().cloned().map(change).collect(),
        }
    }
}

impl Member {
    pub(crate) fn is_cooling(&self) -> bool {
        self.health
            .as_ref()
            .is_some_and(|health| health.is_passed_over())
    }
}

#[diagnostic::do_not_recommend]
impl Model for Failover {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        request.host.fail_over(self, request).await
    }

    fn name(&self) -> &str {
        self.members[0].model.name()
    }

    fn provider(&self) -> &str {
        self.members[0].model.provider()
    }

    fn accepts(&self, media_type: &str) -> bool {
        self.members
            .iter()
            .any(|member| member.model.accepts(media_type))
    }
}
