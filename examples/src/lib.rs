//! What the example programs share. The README's and the manual's code is compiled here too, as
//! doctests.

pub mod gate;

use agent_core::prelude::*;

/// The command line of an example: `[--base-url URL] [--model NAME] [WORDS…]`.
#[derive(Default)]
pub struct Arguments {
    base_url: Option<String>,
    model: Option<String>,
    /// Everything that is not an option.
    pub words: Vec<String>,
}

impl Arguments {
    /// Reads the process's arguments.
    pub fn parse() -> Result<Self, BoxError> {
        let (mut parsed, mut rest) = (Self::default(), std::env::args().skip(1));
        while let Some(argument) = rest.next() {
            let (name, inline) = argument
                .split_once('=')
                .map_or((&*argument, None), |(name, value)| (name, Some(value)));
            let option = match name {
                "--base-url" => &mut parsed.base_url,
                "--model" => &mut parsed.model,
                _ if name.starts_with('-') => {
                    return Err("usage: [--base-url URL] [--model NAME] [TEXT…]".into());
                }
                _ => {
                    parsed.words.push(argument);
                    continue;
                }
            };
            *option = Some(
                inline
                    .map(str::to_owned)
                    .or_else(|| rest.next())
                    .ok_or(format!("{name} needs a value"))?,
            );
        }
        Ok(parsed)
    }

    /// The real model that was asked for, if one was. The key comes from `OPENAI_API_KEY`.
    pub fn model(&self) -> Result<Option<OpenAi>, BoxError> {
        Ok(match (&self.model, &self.base_url) {
            (None, None) => None,
            (None, Some(_)) => return Err("--base-url needs --model NAME too".into()),
            (Some(name), None) => Some(OpenAi::from_env(name)?),
            (Some(name), Some(url)) => Some(
                OpenAi::new(name)
                    .base_url(url)
                    .api_key(std::env::var("OPENAI_API_KEY").unwrap_or_default()),
            ),
        })
    }
}

/// Lines of standard input, read on a thread of their own so that waiting blocks neither runs nor
/// shutdown.
pub fn input_lines() -> tokio::sync::mpsc::Receiver<std::io::Result<String>> {
    let (lines, receiver) = tokio::sync::mpsc::channel(1);
    std::thread::spawn(move || {
        std::io::stdin()
            .lines()
            .try_for_each(|line| lines.blocking_send(line))
    });
    receiver
}

/// A model's or tool's text without the control characters that could drive the terminal.
pub fn printable(text: impl std::fmt::Display) -> String {
    text.to_string().replace(
        |c: char| c.is_control() && c != '\n' && c != '\t',
        "\u{fffd}",
    )
}

/// Prints an error as a message, and gives the exit code.
pub fn exit_code(result: Result<(), BoxError>) -> std::process::ExitCode {
    result
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(1, |()| 0)
        .into()
}

macro_rules! compiled {
    ($($(#[$condition:meta])? $name:ident: $path:literal,)*) => {$(
        $(#[$condition])?
        #[cfg(doctest)]
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

compiled! {
    readme: "README.md",
    #[cfg(feature = "desk")]
    chat: "docs/chat.md",
    coming_from: "docs/coming-from.md",
    composition: "docs/composition.md",
    #[cfg(feature = "desk")]
    console: "docs/console.md",
    conversations: "docs/conversations.md",
    cost: "docs/cost-and-limits.md",
    drill: "docs/drill.md",
    durable: "docs/durable.md",
    errors: "docs/errors.md",
    evals: "docs/evals.md",
    extensions: "docs/extensions.md",
    grammar: "docs/grammar.md",
    hook_files: "docs/hook-files.md",
    hooks_and_events: "docs/hooks-and-events.md",
    journal: "docs/journal.md",
    mcp: "docs/mcp.md",
    media: "docs/media.md",
    models: "docs/models.md",
    operating: "docs/operating.md",
    #[cfg(feature = "postgres")]
    postgres: "docs/postgres.md",
    promises: "docs/promises.md",
    providers: "docs/providers.md",
    #[cfg(feature = "desk")]
    serving_mcp: "docs/serving-mcp.md",
    sessions: "docs/sessions.md",
    shaping: "docs/shaping.md",
    testing: "docs/testing.md",
    #[cfg(feature = "service")]
    tracing: "docs/tracing.md",
}
