//! Tools for operating agents that are built with agent-core.

fn main() -> std::process::ExitCode {
    agent_core::__private::agentctl()
}
