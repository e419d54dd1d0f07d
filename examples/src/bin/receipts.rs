//! Turns an image and a PDF into typed values, and shows each while it streams.
//!
//!     cargo run -p examples --bin receipts
//!
//! With `--base-url URL --model NAME FILE…`, a real model reads your own files.

use std::process::ExitCode;

use agent_core::Media;
use agent_core::prelude::*;
use examples::{Arguments, exit_code, printable};

#[derive(serde::Serialize)]
struct Expense {
    paid_by: String,
    receipt: Media,
}

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
struct Receipt {
    shop: String,
    total: f64,
}

/// Streams a script's answers a few words at a time, as a real model does.
struct Typing(ScriptedModel);

impl Model for Typing {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let reply = self.0.complete(request).await?;
        for piece in reply.message().content().text().split_inclusive(' ') {
            request.stream_text(piece).await;
        }
        Ok(reply)
    }

    fn accepts(&self, media_type: &str) -> bool {
        self.0.accepts(media_type)
    }
}

async fn run() -> Result<(), BoxError> {
    let arguments = Arguments::parse()?;
    let model = match arguments.model()? {
        Some(model) => AnyModel::new(model.streaming(true)),
        None if !arguments.words.is_empty() => {
            return Err("only a real model can read your files; add --base-url and --model".into());
        }
        None => {
            println!("Using a scripted model.");
            let script = ScriptedModel::new()
                .say(r#"{"shop": "Corner Cafe", "total": 7.75}"#)
                .say(r#"{"shop": "Harbour Hotel", "total": 120.0}"#);
            AnyModel::new(Typing(script))
        }
    };
    let reader = agent! {
        "receipts": Expense -> Receipt;
        model model;
        prompt "Read the shop's name and the total from the receipt.";
        on_event(output_update) |event| {
            if let Payload::OutputUpdate { output, discard: false, .. } = event.payload() {
                println!("  so far: {}", printable(output));
            }
        }
    };

    let mut files = arguments.words;
    if files.is_empty() {
        let sample = |name| format!("{}/receipts/{name}", env!("CARGO_MANIFEST_DIR"));
        files = vec![sample("cafe.png"), sample("hotel.pdf")];
    }
    for file in files {
        let receipt = Media::read(file)?;
        println!("{receipt}");
        let Receipt { shop, total } = reader
            .run(Expense {
                paid_by: "card".to_owned(),
                receipt,
            })
            .await?;
        println!("  {}: {total:.2}", printable(shop));
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    exit_code(run().await)
}
