//! An adapter to the genai crate, for the providers whose wire format we do not write.

mod failure;
mod overlooked;
mod reply;
mod request;

use std::fmt;
use std::time::Duration;

use genai::adapter::AdapterKind;
use genai::chat::ChatOptions;
use genai::resolver::AuthData;
use genai::{Client, ClientBuilder, ServiceTarget};

use self::reply::Exchange;
use super::http;
use super::provider::classify::without_media_urls;
use super::provider::reply::charged_if_dropped;
use super::provider::request::{Family, MediaRules, Outgoing};
use super::secrets::Secrets;
use crate::{BoxError, Dialect, Model, ModelError, Reply, Request, ToolChoice};

/// A model on any provider of the [genai](https://docs.rs/genai/0.7) crate, such as Bedrock and
/// Vertex. Its failures get our kinds, so retry, failover and compaction work.
///
/// The client decides the provider, the endpoint and the credentials, from the model's name.
///
/// ```
/// # use agent_core::Genai;
/// let client = Genai::client_builder()?.build()?;
/// let nova = Genai::new(client, "bedrock_api::amazon.nova-pro-v1:0").streaming(true);
/// # Ok::<(), agent_core::BoxError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Genai {
    client: Client,
    model: String,
    options: ChatOptions,
    tool_choice: Option<ToolChoice>,
    dialect: Dialect,
    streaming: bool,
    idle_timeout: Duration,
}

impl Genai {
    /// The model of this name, as `client` resolves it.
    pub fn new(client: Client, model: impl Into<String>) -> Self {
        Self {
            client,
            model: model.into(),
            options: ChatOptions::default(),
            tool_choice: None,
            dialect: Dialect::Compatible,
            streaming: false,
            idle_timeout: super::provider::IDLE_TIMEOUT,
        }
    }

    /// genai's builder, with this library's HTTP client. genai's own client needs genai's default
    /// features, which build aws-lc, and panics without them.
    pub fn client_builder() -> Result<ClientBuilder, BoxError> {
        Ok(Client::builder().with_reqwest(http::client_for_any_host()?))
    }

    /// Sets genai's own options, such as the reasoning effort, in place of any that were set
    /// before. The response format, the raw frame sink and what to capture are the adapter's.
    pub fn options(self, options: ChatOptions) -> Self {
        Self { options, ..self }
    }

    /// Sets the sampling temperature. None is sent by default.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.options.temperature = Some(temperature);
        self
    }

    /// Caps the tokens of each reply. A reply that reaches the cap is an error, never a short
    /// answer.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.options.max_tokens = Some(tokens);
        self
    }

    /// Sets whether the model must call a tool. Some of genai's providers, such as Bedrock, ignore
    /// it.
    pub fn tool_choice(self, choice: ToolChoice) -> Self {
        Self {
            tool_choice: Some(choice),
            ..self
        }
    }

    /// Sets when the server is asked to enforce the output's schema. [`Dialect::Compatible`] by
    /// default. The schema is always described in the prompt too.
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self { dialect, ..self }
    }

    /// Asks for replies as streams, whose text goes out as `message_update` events. Off by default.
    pub fn streaming(self, streaming: bool) -> Self {
        Self { streaming, ..self }
    }

    /// How long a stream may be silent. 5 minutes by default.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self {
            idle_timeout,
            ..self
        }
    }

    async fn exchange(
        &self,
        request: Request<'_>,
        target: ServiceTarget,
        to: &Destination,
    ) -> Result<Reply, ModelError> {
        let origin = format!(
            "genai {} {} {}",
            to.kind, to.server, target.model.model_name
        );
        let outgoing = Outgoing::new(request, &origin, to.family, self.tool_choice.as_ref());
        let prepared = request::prepare(self, &outgoing, to);
        let reading = Exchange::new(self, to, request).read(target, prepared);
        let draft = charged_if_dropped(request, reading).await?;
        draft.into_reply(&outgoing, &to.secrets)
    }
}

/// Where one request goes, as the client has resolved it.
struct Destination {
    kind: AdapterKind,
    family: Family,
    is_claude: bool,
    /// The server without path or credentials, which is safe to print.
    server: String,
    secrets: Secrets,
}

impl Destination {
    fn of(target: &ServiceTarget, options: &ChatOptions) -> Self {
        let mut secrets = Secrets::default();
        let mut url = target.endpoint.base_url();
        let mut headers = Vec::from_iter(&options.extra_headers);
        match &target.auth {
            AuthData::MultiKeys(keys) => keys.values().for_each(|key| secrets.add(key)),
            AuthData::RequestOverride {
                url: other,
                headers: more,
            } => {
                url = other;
                headers.push(more);
            }
            auth => secrets.add(&auth.single_key_value().unwrap_or_default()),
        }
        for (name, value) in headers.into_iter().flat_map(genai::Headers::iter) {
            secrets.add_header(name, value);
        }
        let kind = target.model.adapter_kind;
        let (mut server, mut host) = (kind.to_string(), String::new());
        if let Ok(url) = http::parse_url(url) {
            secrets.add_from_url(&url);
            server = url.origin().ascii_serialization();
            host = url.host_str().unwrap_or_default().to_owned();
        }
        let family = match kind {
            AdapterKind::Gemini | AdapterKind::GeminiIx => Family::Gemini,
            AdapterKind::Mistral => Family::Mistral,
            AdapterKind::DeepSeek => Family::DeepSeek,
            _ => Family::of(&host, &target.model.model_name),
        };
        let is_claude =
            kind == AdapterKind::Anthropic || target.model.model_name.contains("claude");
        Self {
            kind,
            family,
            is_claude,
            server,
            secrets,
        }
    }

    /// genai leaves out what an adapter cannot send, with a warning at most.
    fn media_rules(&self) -> MediaRules {
        match self.kind {
            _ if self.is_bedrock() => MediaRules::HOSTED_CLAUDE,
            AdapterKind::Vertex if self.is_claude => MediaRules::HOSTED_CLAUDE,
            AdapterKind::Anthropic => {
                MediaRules::ANTHROPIC.with_urls_for(|media| !media.is_image())
            }
            AdapterKind::Gemini | AdapterKind::GeminiIx | AdapterKind::Vertex => MediaRules::GEMINI,
            AdapterKind::OpenAIResp => MediaRules::RESPONSES,
            AdapterKind::Ollama | AdapterKind::OllamaCloud => MediaRules::IMAGES_ONLY,
            AdapterKind::Cohere | AdapterKind::DeepSeek => MediaRules::NONE,
            AdapterKind::OpenAI => MediaRules::CHAT,
            // The rest speak Chat Completions or Messages, and which cannot be told from here.
            _ => MediaRules::CHAT.with_urls_for(|_| false),
        }
    }

    /// genai has two kinds for it, one of them behind a feature.
    fn is_bedrock(&self) -> bool {
        self.kind.as_lower_str().starts_with("bedrock")
    }
}

#[diagnostic::do_not_recommend]
impl Model for Genai {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let target = self.client.resolve_service_target(&*self.model).await;
        let target =
            target.map_err(|error| failure::before_sending(&error, &Secrets::default()))?;
        let mut to = Destination::of(&target, &self.options);
        to.media_rules().check(request.messages())?;
        loop {
            let error = match self.exchange(request, target.clone(), &to).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            // The family is not remembered, since the client may resolve the next request elsewhere.
            match Family::revealed_by(&error).filter(|_| to.family == Family::Other) {
                Some(revealed) => to.family = revealed,
                None => return Err(without_media_urls(error, request.messages())),
            }
        }
    }

    fn name(&self) -> &str {
        &self.model
    }

    fn provider(&self) -> &str {
        "genai"
    }

    /// Which provider this is, is known only once a request is resolved, and is checked then.
    fn accepts(&self, media_type: &str) -> bool {
        MediaRules::GEMINI.accepts(media_type) || MediaRules::CHAT.accepts(media_type)
    }
}

impl fmt::Debug for Genai {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Genai")
            .field("model", &self.model)
            .field("streaming", &self.streaming)
            .finish_non_exhaustive()
    }
}
