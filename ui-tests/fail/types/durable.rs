use agent_core::Store;
use agent_core::prelude::*;

struct Ticket;

fn input_cannot_be_stored(agent: Agent<Ticket, String>) {
    agent.durable(&Store::memory(), "desk");
}

fn prepare_keeps_its_setup(agent: Agent<String, String>) {
    let _ = agent.durable(&Store::memory(), "desk").prepare(|setup, _| {
        let _ = setup.context(1);
    });
}

fn only_a_call_can_wait() {
    let _ = listeners! { hook output |_| Decision::ask("is this right?") };
}

fn recorded_output_cannot_be_stored() -> Agent<String, Ticket> {
    agent! {
        /// Open a ticket.
        #[recorded]
        skill open |_| Ticket;
    }
}

fn an_outbox_sends_with_an_async_closure(store: Store) {
    let _ = store.outbox("pager", |page| println!("{}", page.id()));
}

fn a_cost_has_a_unit() {
    let _ = Budget::new().cost(5);
}

fn main() {}
