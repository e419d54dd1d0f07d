use agent_core::prelude::*;

fn main() {
    let _ = agent! {
        "a": String -> String;
        model ScriptedModel::new();

        /// Pay money back.
        #[timout(none)]
        tool refund(#[contxt] cx: &ToolContext) -> u32 { cx.turn() }

        /// Money.
        skill billing { promt "Be exact."; uses refnd, search }

        route |input| if input.is_empty() { "biling" } else { "billing" };
        hook toolcall |_| Decision::proceed();
        hook pre_tool_use |_| Decision::proceed();
        #[failopen]
        hook output |_| Decision::proceed();
        on_error(llm_failed | canceled | Stage::ToolFailed) |e| eprintln!("{e}");
        on_event(agent_ended) |_| ();
        on_tool_use(refunds) |_| ();
    };
}
