//! The clauses that end in a closure.
//!
//! Each hands agent-core the user's closure and a small adapter. The adapter is written here, where
//! the closure's concrete type is known, so that method probing can convert any error type and the
//! future is seen to be `Send`.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::Expr;

use super::{Expander, core_at, hidden};
use crate::names::upper_camel;
use crate::syntax::{Closure, Slot, plain};
use crate::tokens::{TokenExt, ends, stream, tail};

impl Expander<'_> {
    /// Turns `returned` into a `Result<_, BoxError>`, as an expression that spans from `first` to
    /// `last`.
    pub(super) fn normalized(&self, (first, last): (Span, Span)) -> TokenStream {
        let argument = quote_spanned!(hidden(last)=> (returned));
        quote_spanned!(hidden(first)=> probe.normalize #argument)
    }

    /// `receiver.sync(closure, adapter)`, or its async twin.
    fn bind(
        &self,
        receiver: &TokenStream,
        keyword: Span,
        closure: &Closure,
        kind: &str,
        exact: bool,
    ) -> TokenStream {
        let result = ends(&tail(&closure.body))
            .or(ends(&closure.body))
            .unwrap_or((keyword, keyword));
        let (core, span) = (core_at(result.0), hidden(result.0));
        let (accept, probe) = (
            Ident::new(kind, span),
            Ident::new(if exact { "probe_exact" } else { "probe" }, span),
        );
        let normalized = self.normalized(result);
        let no_arguments = quote_spanned!(hidden(result.1)=> ());
        let convert = quote_spanned! {span=>
            let probe = #core::__private::#probe(&returned, expected);
            #[allow(unreachable_code)]
            let accepted = #core::__private::#accept(#normalized, expected.here #no_arguments);
            accepted
        };
        let mut function = self.verbatim::<Expr>(&closure.tokens);
        // Text may borrow from the input or a capture, so it is made owned before it leaves the
        // closure.
        if let (Some(head), "route" | "knowledge" | "prompt") = (&closure.head, kind) {
            let body = self.verbatim::<Expr>(&stream(&closure.body));
            let returned = if closure.is_async {
                quote_spanned!(span=> async { #body }.await)
            } else {
                quote_spanned!(span=> (|| #body)())
            };
            function = quote_spanned! {span=>
                #head {
                    let (returned, expected) = (#returned, #core::__private::text());
                    #convert
                }
            };
        }
        // What a half-typed `e.` returns is not a second mistake.
        let convert = if closure.body.last().is_punct('.') {
            quote!(::core::unreachable!())
        } else {
            convert
        };
        let (core, span) = (core_at(keyword), hidden(keyword));
        let input = match kind {
            "knowledge" => TokenStream::new(),
            _ if closure.takes_run => quote_spanned!(span=> __input, __run),
            _ => quote_spanned!(span=> __input),
        };
        let adapter = if closure.is_async {
            quote_spanned! {span=>
                |function, expected, #input| #core::__private::Box::pin(async move {
                    let returned = function(#input).await;
                    #convert
                })
            }
        } else {
            quote_spanned!(span=> |returned, expected| { #convert })
        };
        // The user's own span, so that `#[track_caller]` names the clause's line and not the
        // macro's.
        let method = Ident::new(
            if closure.is_async {
                "bind_async"
            } else {
                "bind"
            },
            keyword,
        );
        quote_spanned!(keyword=> #receiver.#method(#function, #adapter))
    }

    pub(super) fn handler(&self, keyword: &Ident, slot: &Slot) -> TokenStream {
        let name = slot.hook.as_ref().unwrap_or(keyword).to_string();
        let (input, kind) = match name.as_str() {
            "on_error" => ("AgentError", "listener"),
            "on_tool_use" => ("ToolUse", "listener"),
            "on_event" => ("Event", "listener"),
            "on_skill_chosen" => ("SkillChoice", "listener"),
            "on_knowledge_used" => ("KnowledgeUse", "listener"),
            "on_tool_error" => ("ToolFailure", "recovery"),
            "input" => ("PendingInput", "hook"),
            "model_request" => ("PendingRequest", "hook"),
            "tool_call" => ("PendingCall", "hook"),
            "tool_result" => ("PendingResult", "hook"),
            _ => ("PendingOutput", "hook"),
        };
        let (core, span) = (core_at(keyword.span()), hidden(keyword.span()));
        let input = Ident::new(input, span);
        let receiver = quote_spanned!(span=> #core::__private::slot::<#core::#input>());
        let handler = self.bind(&receiver, keyword.span(), &slot.closure, kind, false);
        if slot.filter.is_empty() {
            return handler;
        }
        let filter = slot.filter.iter().map(|reference| {
            let table = match name.as_str() {
                "on_error" => quote!(Stage),
                "on_event" => quote!(EventKind),
                _ => return reference.name.to_token_stream(),
            };
            let variant = Ident::new(&upper_camel(&reference.name), reference.span);
            quote!(#core::#table::#variant)
        });
        quote_spanned!(span=> #handler.only([#(#filter),*]))
    }

    pub(super) fn knowledge(
        &self,
        name: &Ident,
        description: &TokenStream,
        closure: &Closure,
    ) -> TokenStream {
        let (core, text) = (core_at(name.span()), plain(name));
        let receiver = quote_spanned! {hidden(name.span())=>
            #core::__private::KnowledgeClause(#text, #description)
        };
        self.bind(&receiver, name.span(), closure, "knowledge", true)
    }

    pub(super) fn route(&self, built: &Ident, keyword: &Ident, closure: &Closure) -> TokenStream {
        let core = core_at(keyword.span());
        let receiver =
            quote_spanned!(hidden(keyword.span())=> #core::__private::RouteClause(#built));
        self.bind(&receiver, keyword.span(), closure, "route", true)
    }

    pub(super) fn prompt(&self, built: &Ident, keyword: &Ident, closure: &Closure) -> TokenStream {
        let core = core_at(keyword.span());
        let receiver =
            quote_spanned!(hidden(keyword.span())=> #core::__private::PromptClause(#built));
        self.bind(&receiver, keyword.span(), closure, "prompt", true)
    }

    pub(super) fn validator(
        &self,
        built: &Ident,
        keyword: &Ident,
        closure: &Closure,
    ) -> TokenStream {
        let (core, span) = (core_at(keyword.span()), hidden(keyword.span()));
        let clause = match closure.takes_run {
            true => Ident::new("ValidateWithRunClause", span),
            false => Ident::new("ValidateClause", span),
        };
        let receiver = quote_spanned!(span=> #core::__private::#clause(#built));
        self.bind(&receiver, keyword.span(), closure, "verdict", false)
    }

    pub(super) fn rust_skill(
        &self,
        built: &Ident,
        name: &Ident,
        docs: &TokenStream,
        closure: &Closure,
    ) -> TokenStream {
        let (core, text) = (core_at(name.span()), plain(name));
        let receiver = quote_spanned! {hidden(name.span())=>
            #core::__private::SkillClause(#built, #text, #docs)
        };
        // Trying the output type first lets `.into()` infer. With no type to try, it would take a
        // `Result` for the output and hide its error.
        let has_types = self
            .block
            .header
            .as_ref()
            .is_some_and(|header| header.types.is_some());
        self.bind(
            &receiver,
            name.span(),
            closure,
            "skill",
            has_types || infers_from_context(&tail(&closure.body)),
        )
    }
}

fn infers_from_context(tail: &[TokenTree]) -> bool {
    let method = tail.iter().nth_back(1);
    ["into", "collect", "default", "sum", "unwrap", "expect"]
        .iter()
        .any(|name| method.is_word(name))
}
