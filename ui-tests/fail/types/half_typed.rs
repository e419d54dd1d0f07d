use agent_core::prelude::*;

fn main() {
    let _ = listeners! {
        on_error |e| e.;
        on_tool_use |used| {
            let tool = used.tool()
            println!("{tool}");
        }
        on_event |event| println!("{}", event.nothing());
    };
}
