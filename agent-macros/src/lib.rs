//! The macros of `agent-core`. Depend on that crate, which wraps and documents them.
//!
//! Each macro parses, checks and expands. A mistake is recorded and parsing goes on, so that one
//! build shows them all and editors still see the types in a half-typed block.

mod check;
mod errors;
mod expand;
mod guide;
#[cfg(test)]
mod mangling;
mod names;
#[cfg(test)]
mod ordinary_words;
mod parse;
mod syntax;
mod tokens;

use proc_macro2::TokenStream;
use syntax::BlockKind;

/// The body of `agent_core::agent!`, whose `$crate` comes first.
#[proc_macro]
pub fn agent(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    translate(BlockKind::Agent, input.into()).into()
}

/// The body of `agent_core::listeners!`, whose `$crate` comes first.
#[proc_macro]
pub fn listeners(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    translate(BlockKind::Listeners, input.into()).into()
}

/// The body of `agent_core::tools!`, whose `$crate` comes first.
#[proc_macro]
pub fn tools(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    translate(BlockKind::Tools, input.into()).into()
}

/// A page of `agent_core::guide`.
#[doc(hidden)]
#[proc_macro]
pub fn guide_page(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let page = syn::parse(input).and_then(|name| guide::page(&name));
    page.unwrap_or_else(syn::Error::into_compile_error).into()
}

fn translate(kind: BlockKind, input: TokenStream) -> TokenStream {
    let mut input = input.into_iter();
    let Some(core) = input.next() else {
        return TokenStream::new();
    };
    let mut errors = errors::Errors::default();
    let block = parse::block(kind, input.collect(), &mut errors);
    check::block(&block, &mut errors);
    expand::block(core, &block, errors)
}
