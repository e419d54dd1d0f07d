//! A `tool` clause. Its schema is built from the parameters at run time.

use proc_macro2::{Delimiter, Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};

use super::{Expander, core_at, description, hidden};
use crate::syntax::{Parameter, Tool, plain};
use crate::tokens::{TokenExt, ends, parses, trees};

impl Expander<'_> {
    /// `finishes` is the builder of the agent whose output the tool must return, if there is one.
    pub(super) fn tool(
        &self,
        tool: &Tool,
        docs: &TokenStream,
        finishes: Option<&Ident>,
    ) -> TokenStream {
        let Tool {
            name,
            parameters,
            returns,
            body,
        } = tool;
        let (core, span) = (core_at(name.span()), hidden(name.span()));
        let is_context = |parameter: &&Parameter| parameter.attributes.option("context").is_some();
        let arguments: Vec<_> = parameters
            .iter()
            .filter(|parameter| !is_context(parameter))
            .collect();
        let readers: Vec<_> = (0..arguments.len())
            .map(|place| format_ident!("parameter{place}", span = Span::mixed_site()))
            .collect();
        let declarations = arguments.iter().copied().map(declaration);
        let patterns = arguments
            .iter()
            .map(|Parameter { mutable, name, .. }| quote!(#mutable #name));
        let types = arguments.iter().map(|parameter| &parameter.ty);
        let contexts = parameters.iter().filter(is_context).map(
            |Parameter {
                 mutable, name, ty, ..
             }| quote_spanned!(span=> let #mutable #name: #ty = cx;),
        );
        let lints = parameters
            .iter()
            .flat_map(|parameter| &parameter.attributes.forwarded);

        let result = returns
            .as_ref()
            .and_then(|ty| ends(&trees(ty.to_token_stream())));
        let result = result.unwrap_or((name.span(), name.span()));
        let mut normalized = self.normalized(result);
        let (mut make, mut agent, mut expected) = (quote_spanned!(span=> tool), None, None);
        if let Some(built) = finishes {
            let (core, no_arguments) = (core_at(result.0), quote_spanned!(hidden(result.1)=> ()));
            normalized = quote_spanned! {hidden(result.0)=>
                #core::__private::answer(#normalized, expected.here #no_arguments)
            };
            make = quote_spanned!(span=> finishing_tool);
            agent = Some(quote!(&#built,));
            expected = Some(quote_spanned!(span=> expected,));
        }
        let returns = returns
            .as_ref()
            .map_or(quote_spanned!(span=> ()), ToTokens::to_token_stream);
        // Gives the body its type at once, so that a mismatch is shown on the last line and not on
        // the whole block.
        let start = quote_spanned! {span=>
            if let ::core::option::Option::Some(early) = ::core::option::Option::None::<#returns> {
                return early;
            }
            #(#contexts)*
        };
        let body = match Some(body).group(Delimiter::Brace) {
            // The user's own braces, so that an error about the body's value points at them.
            Some(braces) if parses::<syn::Block>(body.to_token_stream()) => {
                let statements = braces.stream();
                quote_spanned!(braces.span()=> { #start #statements })
            }
            _ => {
                let body = self.verbatim::<syn::Block>(&body.to_token_stream());
                quote_spanned!(span=> { #start let returned = #body; returned })
            }
        };
        let text = plain(name);
        quote_spanned! {span=> {
            #(let #readers = #declarations;)*
            #(#lints)*
            let __tool = #core::__private::#make(
                #agent
                #core::__private::signature(#text, #docs, &[#(#readers.describe()),*]),
                (#(#readers,)*),
                async move |(#(#patterns,)*): (#(#types,)*), cx: &#core::ToolContext|
                    -> #returns #body,
                |((#(#readers,)*), function), #expected arguments, cx|
                #core::__private::Box::pin(async move {
                    let returned = function((#(#readers.read(arguments)?,)*), cx).await;
                    let probe = #core::__private::probe(&returned, ());
                    #core::__private::tool_result(#normalized)
                }),
            );
            __tool
        }}
    }
}

fn declaration(parameter: &Parameter) -> TokenStream {
    let Parameter {
        attributes,
        name,
        ty,
        faulty,
        ..
    } = parameter;
    let (core, span) = (core_at(name.span()), hidden(name.span()));
    if *faulty {
        return quote!(#core::__private::unchecked_parameter::<#ty>());
    }
    let (text, docs, schema) = (plain(name), description(attributes), &attributes.schema);
    let declared = quote_spanned!(span=> #core::__private::parameter::<#ty>(#text, #docs));
    if schema.is_empty() {
        return declared;
    }
    // schemars reads its own attributes, so they mean here what they mean on a field.
    quote_spanned! {span=> {
        #[derive(#core::__private::schemars::JsonSchema)]
        #[schemars(crate = "__agent_core::__private::schemars", transparent)]
        #[allow(dead_code)]
        struct __Described(#(#schema)* #ty);
        #declared.described_by::<__Described>()
    }}
}
