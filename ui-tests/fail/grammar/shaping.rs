use agent_core::prelude::*;

fn main() {
    let _ = agent! {
        "a": String -> String;
        model ScriptedModel::new();
        prompt || "Be brief.";
        check_bounds true;
        validate { true };
        output_validator |_| agent_core::Check::pass();
        /// Dump.
        #[max_output]
        tool dump() {}
        /// Close.
        #[finish]
        tool close() {}
        /// The hours.
        #[finishes]
        knowledge hours || "9 to 5";
        #[sequential]
        on_error |_| ();
        /// Order.
        #[schemars(range(max = 5))]
        tool order() {}
    };
    let _ = agent! {
        "b": u8 -> u8;
        #[timeout(none)]
        prompt "Fixed.";
        /// Echo.
        skill echo |input| input;
        #[allow_streaming]
        hook input |_| agent_core::Decision::proceed();
    };
}
