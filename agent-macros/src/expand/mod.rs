//! A `Block` to calls of the builder.

mod callable;
mod tool;

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Expr, ExprLit, Lit};

use crate::check::belongs;
use crate::errors::Errors;
use crate::syntax::{Attributes, Block, BlockKind, Body, Clause, plain};
use crate::tokens::{mentions, parses};

/// Generated code that errors should point from to `span`. Its variables cannot meet the user's,
/// and lints skip it.
///
/// The user's unit structs and constants do reach them, so none is named as a keyword is.
fn hidden(span: Span) -> Span {
    Span::mixed_site().located_at(span)
}

/// The expansion's name for agent-core. `$crate` itself would stretch an underline over the whole
/// macro call.
fn core_at(span: Span) -> Ident {
    Ident::new("__agent_core", hidden(span))
}

struct Expander<'a> {
    block: &'a Block,
}

pub(crate) fn block(dollar_crate: TokenTree, block: &Block, errors: Errors) -> TokenStream {
    let expander = Expander { block };
    let (core, built) = (
        core_at(Span::call_site()),
        Ident::new("built", Span::mixed_site()),
    );
    let steps = expander.steps(block, &built);
    let cloned = expander.cloned().map(|(attributes, name)| {
        let conditions = attributes.conditions();
        quote!(#(#conditions)* let _ = &#name;)
    });
    let value = match block.kind {
        BlockKind::Agent => {
            let name = block
                .header
                .as_ref()
                .map_or(quote!("agent"), |header| header.name.to_token_stream());
            let types = expander.types();
            let probe = expander.input_probe(&built);
            // The dead branch carries the type that the caller expects down to the closures.
            quote! {
                let #built = #core::Agent::<#types>::builder(#name);
                if false {
                    #core::__private::build(#built)
                } else {
                    #probe
                    #steps
                    #core::__private::build(#built)
                }
            }
        }
        BlockKind::Tools => quote!(let #built = #core::Tools::new(); #steps #built),
        _ => quote!(let #built = #core::Listeners::new(); #steps #built),
    };
    let completions = expander.completions(block);
    // The errors come after the steps, so that an editor's trial edit moves nothing before the
    // cursor.
    let errors = (!errors.is_empty()).then(|| errors.into_statements());
    let (prelude, value) = (
        quote!(use #dollar_crate::__private::root as #core; #completions #(#cloned)*),
        quote!({ #value }),
    );
    match errors {
        None => quote!({ #prelude #value }),
        Some(errors) => quote!({ #prelude let #built = #value; #errors #built }),
    }
}

impl Expander<'_> {
    fn types(&self) -> TokenStream {
        let types = self
            .block
            .header
            .as_ref()
            .and_then(|header| header.types.as_ref());
        types.map_or(quote!(_, _), |(input, output)| quote!(#input, #output))
    }

    /// An input type that is still to be inferred would pass the probe for `Serialize`, and then
    /// have to be so. An agent with a model needs no probe.
    fn input_probe(&self, built: &Ident) -> Option<TokenStream> {
        let (input, _) = self.block.header.as_ref()?.types.as_ref()?;
        let mut clauses = self.block.clauses.iter();
        let has_model = clauses.any(|clause| clause.keyword == "model");
        if has_model || mentions(input.to_token_stream(), "_") {
            return None;
        }
        let core = core_at(Span::call_site());
        Some(quote!(let #built = #core::__private::input_probe(&#built).compare_in(#built);))
    }

    fn cloned(&self) -> impl Iterator<Item = (&Attributes, &Ident)> {
        self.block.clauses.iter().flat_map(|clause| {
            let names = if let Body::Clone(names) = &clause.body {
                names.as_slice()
            } else {
                &[]
            };
            names.iter().map(|name| (&clause.attributes, name))
        })
    }

    /// Only rust-analyzer sees these, and it completes a half-typed keyword from the module's
    /// items.
    fn completions(&self, block: &Block) -> TokenStream {
        let core = core_at(Span::call_site());
        let words = block
            .unknown
            .iter()
            .filter(|word| syn::parse2::<Ident>(word.to_token_stream()).is_ok());
        quote! {#(
            #[allow(unexpected_cfgs)]
            { #[cfg(rust_analyzer)] use #core::__private::clauses::#words as _; }
        )*}
    }

    fn steps(&self, block: &Block, built: &Ident) -> TokenStream {
        let clauses = block
            .clauses
            .iter()
            .filter(|clause| belongs(block.kind, &clause.keyword));
        let steps = clauses.map(|clause| {
            let Clause {
                keyword,
                attributes,
                ..
            } = clause;
            let (core, span) = (core_at(Span::call_site()), hidden(keyword.span()));
            // Hovering the keyword or an attribute shows these items' documentation.
            let options = attributes.options.iter().map(|option| &option.name);
            let hover = quote! {
                let _ = (
                    #core::__private::clauses::#keyword,
                    #(#core::__private::attributes::#options),*
                );
            };
            let Some(step) = self.step(block.kind, clause, built) else {
                return hover;
            };
            let is_nested = matches!(clause.body, Body::ModelSkill { .. });
            let needed = self
                .cloned()
                .filter(|(_, name)| !is_nested && mentions(step.clone(), &plain(name)));
            let clones = needed.map(|(attributes, name)| {
                let (conditions, again) = (attributes.conditions(), attributes.conditions());
                let clone = Ident::new("clone", hidden(name.span()));
                quote!(#(#conditions)* let #name = #name.#clone(); #(#again)* let _ = &#name;)
            });
            let forwarded = &attributes.forwarded;
            let step = quote_spanned!(span=> { #(#clones)* let #built = #step; #built });
            quote!(#hover #(#forwarded)* let #built = #step;)
        });
        steps.collect()
    }

    fn step(&self, kind: BlockKind, clause: &Clause, built: &Ident) -> Option<TokenStream> {
        let Clause {
            keyword,
            attributes,
            body,
        } = clause;
        let (core, span) = (core_at(keyword.span()), hidden(keyword.span()));
        let method = Ident::new(&keyword.to_string(), span);
        let add_tools = Ident::new(
            if kind == BlockKind::Tools {
                "and"
            } else {
                "tools"
            },
            span,
        );
        let (options, description) = (self.options(keyword, attributes), description(attributes));
        Some(match body {
            Body::Broken { .. } | Body::Clone(_) => return None,
            Body::Setting(value) => {
                let value = self.verbatim::<Expr>(value);
                match keyword.to_string().as_str() {
                    "tools" => {
                        quote_spanned! {span=>
                            #built.#add_tools(#core::__private::tools(#value) #options)
                        }
                    }
                    "model" => {
                        let (input, output) = self.formats(keyword.span());
                        quote_spanned! {span=>
                            #core::__private::model(#built, #value, #input, #output)
                        }
                    }
                    _ => quote_spanned!(span=> #built.#method(#value)),
                }
            }
            Body::Uses(tools) => {
                let tools = tools.iter().map(|tool| &tool.name);
                quote_spanned!(span=> #built #(.uses([#tools]))*)
            }
            Body::Tool(tool) => {
                let finishes = kind == BlockKind::Agent && attributes.option("finishes").is_some();
                let tool = self.tool(tool, &description, finishes.then_some(built));
                quote_spanned!(span=> { let __tools = #tool #options; #built.#add_tools(__tools) })
            }
            Body::Slot(slot) => {
                let handler = self.handler(keyword, slot);
                quote_spanned!(span=> #built.attach(#handler #options))
            }
            Body::Knowledge { name, closure } => {
                let knowledge = self.knowledge(name, &description, closure);
                quote_spanned!(span=> #built.knowledge(#knowledge #options))
            }
            Body::Route(closure) => self.route(built, keyword, closure),
            Body::Prompt(closure) => {
                let built = self.prompt(built, keyword, closure);
                quote!(#built #options)
            }
            Body::Validate(closure) => {
                let built = self.validator(built, keyword, closure);
                quote!(#built #options)
            }
            Body::CheckBounds => quote_spanned!(span=> #core::__private::check_bounds(#built, ())),
            Body::RustSkill { name, closure } => {
                let mut built = self.rust_skill(built, name, &description, closure);
                for option in &attributes.options {
                    let (core, span) = (core_at(option.name.span()), hidden(option.name.span()));
                    built = if option.name == "recorded" {
                        quote_spanned!(span=>
                            #core::__private::recorded(#built, #core::__private::storable())
                        )
                    } else {
                        quote_spanned!(span=> #built.skill_repeatable())
                    };
                }
                built
            }
            Body::ModelSkill { name, block } => {
                let skill = Ident::new("__skill", Span::mixed_site());
                let (name, steps, completions) = (
                    plain(name),
                    self.steps(block, &skill),
                    self.completions(block),
                );
                quote_spanned! {span=>
                    #built.skill({
                        #completions
                        let #skill = #core::ModelSkill::new(#name, #description);
                        #steps
                        #skill
                    })
                }
            }
        })
    }

    /// The bounds that a model puts on the input and output, each reported on the user's own type.
    fn formats(&self, keyword: Span) -> (TokenStream, TokenStream) {
        let (core, span) = (core_at(keyword), hidden(keyword));
        let types = self
            .block
            .header
            .as_ref()
            .and_then(|header| header.types.as_ref());
        let (input, output) = types
            .map(|(input, output)| (quote!(::<#input>), quote!(::<#output>)))
            .unzip();
        (
            quote_spanned!(span=> #core::__private::input #input()),
            quote_spanned!(span=> #core::__private::output #output()),
        )
    }

    fn options(&self, keyword: &Ident, attributes: &Attributes) -> TokenStream {
        let calls = attributes.options.iter().map(|option| {
            let (span, word) = (hidden(option.name.span()), option.name.to_string());
            let method = match word.as_str() {
                "name" => "named".to_owned(),
                // These are set on the builder, which has more than one thing to time.
                _ if keyword == "prompt" || keyword == "validate" => format!("{keyword}_{word}"),
                _ => word.clone(),
            };
            let method = Ident::new(&method, span);
            let value = match (word.as_str(), option.value.to_string().as_str()) {
                ("timeout", "none" | "None") => quote_spanned!(span=> ::core::option::Option::None),
                ("timeout", _) => {
                    let (core, value) = (
                        core_at(option.name.span()),
                        self.verbatim::<Expr>(&option.value),
                    );
                    quote_spanned!(span=> #core::__private::timeout(#value))
                }
                (_, "") => TokenStream::new(),
                _ => self.verbatim::<Expr>(&option.value),
            };
            quote_spanned!(span=> .#method(#value))
        });
        calls.collect()
    }

    /// The user's tokens. If they do not parse they go through a macro, so that the compiler
    /// reports them in its own words while the rest of the block still compiles.
    fn verbatim<T: syn::parse::Parse>(&self, tokens: &TokenStream) -> TokenStream {
        if parses::<T>(tokens.clone()) {
            return tokens.clone();
        }
        let core = core_at(Span::call_site());
        // The parser blames the closing parenthesis for an unfinished end, so that gets the last
        // token's place.
        let end = tokens
            .clone()
            .into_iter()
            .last()
            .map_or_else(Span::call_site, |last| last.span());
        let wrapped = quote_spanned!(end=> (#tokens));
        quote!(#core::__private::verbatim!(#wrapped))
    }
}

/// The doc comment as one string.
fn description(attributes: &Attributes) -> TokenStream {
    let lines = attributes.docs.iter().map(|doc| match doc {
        Expr::Lit(ExprLit {
            lit: Lit::Str(line),
            ..
        }) => {
            let line = line.value();
            line.strip_prefix(' ').unwrap_or(&line).to_token_stream()
        }
        computed => computed.to_token_stream(),
    });
    quote!(::core::concat!(#(#lines, "\n"),*).trim_ascii())
}
