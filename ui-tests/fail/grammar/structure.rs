use agent_core::prelude::*;

fn main() {
    let _ = agent! {
        "repeats": String -> String;
        model ScriptedModel::new();
        prompt "One.";
        prompt "Two.";
        /// Look.
        tool look() {}
        /// Look again.
        tool look() {}
        tool undocumented(name: &str) -> usize { name.len() }
        /// Context.
        tool unmarked(cx: &ToolContext) -> u32 { cx.turn() }
    };
    let _ = agent! { "idle": String -> String; prompt "Hello." };
    let _ = agent! {
        "skills": String -> String;
        model ScriptedModel::new();
        /// Look.
        tool unused() {}
        skill bare |input| input;
        /// Twin.
        skill twin { prompt "One." }
        /// Twin.
        skill twin { prompt "Two." }
    };
    let _ = agent! {
        "unrouted": u8 -> u8;
        /// One.
        skill one |n| n;
        /// Two.
        skill two |n| n;
    };
    let _ = listeners! {
        budget Budget::new();
        on_error || eprintln!("failed");
        on_tool_use |tool, result| println!("{tool} {result}");
        on_tool_use(search) |_| ();
        hook output("search") |_| Decision::proceed();
        #[last]
        on_error |_| ();
        #[last]
        hook input |_| Decision::patch("changed");
    };
}
