use agent_core::prelude::*;

fn main() {
    let _: Agent<String, String> = agent! {
        model ScriptedModel::new();
        /// Pay.
        #[recorded]
        tool pay() {}
    };
    let _: Agent<String, String> = agent! {
        model ScriptedModel::new();
        /// Pay.
        #[repeatable]
        #[idempotent]
        tool pay() {}
    };
    let _: Agent<String, String> = agent! {
        /// Shout.
        #[idempotent]
        skill shout |text: String| text;
    };
    let _: Agent<String, String> = agent! {
        model ScriptedModel::new();
        /// Chat.
        #[repeatable]
        skill chat { prompt "Be brief."; }
    };
}
