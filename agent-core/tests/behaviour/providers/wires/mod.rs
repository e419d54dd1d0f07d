//! Every way to reach a model, behind one face, so that one test runs against all of them.

mod asked;
mod said;

use agent_core::{Dialect, Gemini};

pub use self::asked::{Asked, Turn};
pub use self::said::{SIGNATURE, Said};
use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wire {
    Chat,
    Responses,
    Messages,
    Gemini,
}

/// A wire, and how the model is set up on it.
#[derive(Clone, Debug)]
pub struct Route {
    pub wire: Wire,
    pub streaming: bool,
    pub through_genai: bool,
    pub name: &'static str,
    pub dialect: Dialect,
    pub tool_choice: Option<ToolChoice>,
    pub max_tokens: Option<u32>,
    pub extra_body: Option<(&'static str, Value)>,
}

/// Our four wires, whole and streamed.
pub fn own_routes() -> impl Iterator<Item = Route> {
    [Wire::Chat, Wire::Responses, Wire::Messages, Wire::Gemini]
        .into_iter()
        .flat_map(|wire| [wire.whole(), wire.streamed()])
}

/// Those, and each again as genai writes it.
pub fn routes() -> impl Iterator<Item = Route> {
    let adapted = own_routes().map(|route| Route {
        through_genai: true,
        ..route
    });
    own_routes().chain(adapted.filter(|_| cfg!(feature = "genai")))
}

impl Wire {
    pub fn whole(self) -> Route {
        Route {
            wire: self,
            streaming: false,
            through_genai: false,
            name: "m",
            dialect: Dialect::Compatible,
            tool_choice: None,
            max_tokens: None,
            extra_body: None,
        }
    }

    pub fn streamed(self) -> Route {
        Route {
            streaming: true,
            ..self.whole()
        }
    }
}

/// The providers have the same setters, and no trait for them.
macro_rules! set_up {
    ($route:expr, $model:expr) => {{
        let mut model = $model.streaming($route.streaming).dialect($route.dialect);
        if let Some(choice) = $route.tool_choice.clone() {
            model = model.tool_choice(choice);
        }
        if let Some(tokens) = $route.max_tokens {
            model = model.max_tokens(tokens);
        }
        model
    }};
}

impl Route {
    pub fn model(&self, server: &Server) -> AnyModel {
        macro_rules! own {
            ($model:expr) => {{
                let model = set_up!(self, $model).base_url(&server.url).api_key(KEY);
                AnyModel::new(match self.extra_body.clone() {
                    Some((field, value)) => model.extra_body(field, value),
                    None => model,
                })
            }};
        }
        match self.wire {
            #[cfg(feature = "genai")]
            _ if self.through_genai => AnyModel::new(set_up!(self, self.adapter(server))),
            Wire::Chat => own!(OpenAi::new(self.name)),
            Wire::Responses => own!(OpenAi::new(self.name).responses()),
            Wire::Messages => own!(Anthropic::new(self.name)),
            Wire::Gemini => own!(Gemini::new(self.name)),
        }
    }

    #[cfg(feature = "genai")]
    fn adapter(&self, server: &Server) -> agent_core::Genai {
        use ::genai::adapter::AdapterKind;
        let kind = match self.wire {
            Wire::Chat => AdapterKind::OpenAI,
            Wire::Responses => AdapterKind::OpenAIResp,
            Wire::Messages => AdapterKind::Anthropic,
            Wire::Gemini => AdapterKind::Gemini,
        };
        let options = ::genai::chat::ChatOptions {
            extra_body: self
                .extra_body
                .clone()
                .map(|field| Value::from_iter([field])),
            ..Default::default()
        };
        super::adapter::pointed_at(&server.url, kind, self.name).options(options)
    }

    /// A server that gives these replies in order, and then the last one again. Like a real one, it
    /// answers 400 to a request that breaks the wire's rules.
    pub async fn serve(&self, replies: impl IntoIterator<Item = Said>) -> Server {
        let replies = replies.into_iter().map(|said| self.reply(&said));
        self.serve_canned(replies.collect::<Vec<_>>()).await
    }

    pub async fn serve_canned(&self, replies: impl Into<Vec<Canned>>) -> Server {
        let (wire, replies, mut count) = (self.wire, replies.into(), 0);
        Server::answering(
            move |request| match Asked::read(wire, &request.body).fault(wire) {
                Some(fault) => refusal(400, &format!("{fault}: {}", request.text)),
                None => {
                    count += 1;
                    replies[count.min(replies.len()) - 1].clone()
                }
            },
        )
        .await
    }

    pub fn asked(&self, server: &Server) -> Vec<Asked> {
        let requests = server.requests();
        requests
            .iter()
            .map(|request| Asked::read(self.wire, &request.body))
            .collect()
    }
}

pub fn refusal(status: u16, words: &str) -> Canned {
    Canned::json(status, json!({"error": {"message": words, "code": status}}))
}
