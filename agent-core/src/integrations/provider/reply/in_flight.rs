//! The cost of a request whose reply nobody waits for any more.

use crate::{Request, Usage};

/// Awaits the reply to a request. If this future is dropped first, as at a time-out, a cancellation
/// or another member's win in a failover, the run is charged an estimate of the input, since the
/// provider may bill it.
pub(crate) async fn charged_if_dropped<T>(
    request: Request<'_>,
    reply: impl Future<Output = T>,
) -> T {
    let mut unanswered = Unanswered(Some(request));
    let reply = reply.await;
    unanswered.0 = None;
    reply
}

struct Unanswered<'a>(Option<Request<'a>>);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let Some(request) = self.0 {
            let usage = Usage {
                estimated: true,
                ..Usage::new(request.estimated_tokens(), 0)
            };
            request.host.charge(usage, request.purpose);
        }
    }
}
