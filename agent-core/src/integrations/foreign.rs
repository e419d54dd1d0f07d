//! The environment of an MCP server or an extension, which is other people's code.

use std::collections::HashSet;
use std::process::Command;

use super::secrets::Secrets;

/// The model providers whose variables this library or genai reads, and others that are common.
const PROVIDERS: &str = "AIHUBMIX ALIYUN ANTHROPIC API_ROUTE ATLASCLOUD AZURE_OPENAI BAIDU \
    BEDROCK BIGMODEL CEREBRAS CLOUDGPU COHERE DEEPSEEK FIREWORKS GEMINI \
    GOOGLE GROQ HEABSY KIMI MIMO MINIMAX MISTRAL MOONSHOT NEBIUS OLLAMA OMLX \
    OPENAI OPENCODE_GO OPENROUTER OPEN_ROUTER QWEN_CLOUD REQUESTY RUNCRATE \
    TOGETHER VERTEX XAI ZAI GOOGLE_GEMINI";

/// Keeps the command from inheriting the providers' keys, and gives the secrets that its process
/// may know. A variable that the command sets itself is left alone.
pub(super) fn withhold_provider_keys(command: &mut Command) -> Secrets {
    let mut secrets = Secrets::default();
    // The withheld keys are among these, since a process may read them from a file.
    secrets.add_environment();
    let mut chosen = HashSet::new();
    for (name, value) in command.get_envs() {
        secrets.add_variable(name, value.unwrap_or_default());
        chosen.insert(name.to_owned());
    }
    for (name, value) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if is_provider_key(&upper, &value.to_string_lossy()) && !chosen.contains(&name) {
            command.env_remove(name);
        }
    }
    secrets
}

fn is_provider_key(name: &str, value: &str) -> bool {
    let is_providers = |suffix| {
        name.strip_suffix(suffix)
            .is_some_and(|provider| PROVIDERS.split(' ').any(|known| known == provider))
    };
    // A URL with no login or query stays, or a gateway's key would go to the provider's own host.
    (is_providers("_BASE_URL") && value.contains(['@', '?']))
        || is_providers("_API_KEY")
        || is_providers("_AUTH_TOKEN")
        || name == "AWS_BEARER_TOKEN_BEDROCK"
}
