use agent_core::prelude::*;

enum Verdict {
    Pay(u32),
    Decline,
}

fn main() {
    let count = agent! { "count": String -> u32; model ScriptedModel::new() };
    let write = agent! { "write": String -> String; model ScriptedModel::new() };
    let _ = count.then(write);
}

fn act(pay: Agent<u32, String>) -> Agent<Verdict, String> {
    branch(move |verdict| match verdict {
        Verdict::Pay(cents) => pay.run(cents),
    })
}
