use crate::vocabulary::name_table::name_table;

name_table! {
    /// Where a run failed.
    Stage, "a stage" {
        /// A model call failed, and retry, compaction and failover could not recover from it.
        LlmCallFailed = "llm_call_failed",
        /// The model's answer did not parse, or a validator refused it, even after repair.
        ResponseParseFailed = "response_parse_failed",
        /// The run used up its turns, tool calls, tokens, cost, time or depth.
        BudgetExceeded = "budget_exceeded",
        /// No usable skill was chosen.
        SkillRoutingFailed = "skill_routing_failed",
        /// A skill written in Rust failed.
        SkillFailed = "skill_failed",
        /// A tool failed, and no handler recovered from it.
        ToolFailed = "tool_failed",
        /// A hook blocked the input, a model request or the output.
        PermissionDenied = "permission_denied",
        /// A hook, prompt or validator erred, panicked, timed out or gave a misshapen patch.
        HookFailed = "hook_failed",
        /// The run's cancellation token fired.
        Cancelled = "cancelled",
        /// A durable run cannot go on from what is stored.
        ResumeFailed = "resume_failed",
        /// The store of a durable run cannot be read or written.
        StoreFailed = "store_failed",
    }
}
