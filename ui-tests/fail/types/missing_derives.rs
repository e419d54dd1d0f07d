use agent_core::prelude::*;

struct Ticket;
struct Verdict;
struct Query;
struct Order;
#[derive(serde::Serialize)]
struct NotAnError;

fn main() {
    let _ = agent! {
        "a": Ticket -> Verdict;
        model ScriptedModel::new();
        /// Search.
        tool search(_query: Query) {}
        /// Find.
        tool find() -> Result<Order, std::io::Error> { Ok(Order) }
        /// Fail.
        tool fail() -> Result<u8, NotAnError> { Err(NotAnError) }
    };
}
