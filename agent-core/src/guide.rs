//! The manual.
//!
//! | If you | Read |
//! |---|---|
//! | are new here | the [tutorial], which builds a support agent in 20 minutes |
//! | have a job to do | the [recipes], which are whole programs |
//! | know rig, pydantic-ai, LangGraph or DBOS | [their names and ours](coming_from) |
//! | have an alert about a durable run | the page for the person [on call](on_call) |
//! | want the rules of a feature | its page below |
//! | want to know what always holds | the [promises] |

agent_macros::guide_page!("tutorial");
agent_macros::guide_page!("recipes");
agent_macros::guide_page!("coming-from");
agent_macros::guide_page!("grammar");
agent_macros::guide_page!("errors");
agent_macros::guide_page!("hooks-and-events");
agent_macros::guide_page!("providers");
agent_macros::guide_page!("models");
agent_macros::guide_page!("media");
agent_macros::guide_page!("sessions");
agent_macros::guide_page!("shaping");
agent_macros::guide_page!("cost-and-limits");
agent_macros::guide_page!("composition");
agent_macros::guide_page!("durable");
agent_macros::guide_page!("conversations");
agent_macros::guide_page!("chat");
agent_macros::guide_page!("console");
agent_macros::guide_page!("serving-mcp");
agent_macros::guide_page!("postgres");
agent_macros::guide_page!("temporal");
agent_macros::guide_page!("mcp");
agent_macros::guide_page!("hook-files");
agent_macros::guide_page!("extensions");
agent_macros::guide_page!("journal");
agent_macros::guide_page!("tracing");
agent_macros::guide_page!("operating");
agent_macros::guide_page!("on-call");
agent_macros::guide_page!("testing");
agent_macros::guide_page!("drill");
agent_macros::guide_page!("evals");
agent_macros::guide_page!("promises");
agent_macros::guide_page!("stored-formats");
agent_macros::guide_page!("performance");
agent_macros::guide_page!("architecture");
