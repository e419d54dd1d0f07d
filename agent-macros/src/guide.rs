//! Makes rustdoc's pages from the manual's Markdown, whose links name files and not modules.

use std::path::{Component, Path};

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::LitStr;

/// A module for the page, which is in the calling crate's `docs`, without `.md`. A folder of the
/// same name has the pages inside it.
pub(crate) fn page(name: &LitStr) -> syn::Result<TokenStream> {
    let docs = Path::new(&std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default()).join("docs");
    module(&docs, Path::new(&name.value())).map_err(|error| syn::Error::new(name.span(), error))
}

fn module(docs: &Path, page: &Path) -> std::io::Result<TokenStream> {
    let file = docs.join(page).with_extension("md");
    let folder = page.parent().unwrap_or(Path::new(""));
    let text = with_module_links(&std::fs::read_to_string(&file)?, folder);
    let mut inner = Vec::new();
    for entry in std::fs::read_dir(docs.join(page)).into_iter().flatten() {
        let name = Path::new(&entry?.file_name()).with_extension("");
        inner.push(module(docs, &page.join(name))?);
    }
    let name = module_name(&page.file_name().unwrap_or_default().to_string_lossy());
    let file = LitStr::new(&file.to_string_lossy(), Span::call_site());
    Ok(quote! {
        #[doc = #text]
        pub mod #name {
            // So that cargo sees an edit.
            const _: &str = include_str!(#file);
            #(#inner)*
        }
    })
}

fn module_name(page: &str) -> Ident {
    format_ident!("{}", page.trim_end_matches(".md").replace('-', "_"))
}

/// `[text](../errors.md#listeners)` becomes `[text](crate::guide::errors#listeners)`.
fn with_module_links(text: &str, folder: &Path) -> String {
    let mut pieces = text.split("](");
    let mut linked = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (target, rest) = piece.split_at(piece.find(['#', ')']).unwrap_or(0));
        let target = match target.ends_with(".md") && !target.contains("://") {
            true => module_path(&folder.join(target)),
            false => target.to_owned(),
        };
        linked.extend(["](", &target, rest]);
    }
    linked
}

fn module_path(file: &Path) -> String {
    let mut path = vec!["crate::guide".to_owned()];
    for part in file.components() {
        match part {
            Component::ParentDir => drop(path.pop()),
            part => path.push(module_name(&part.as_os_str().to_string_lossy()).to_string()),
        }
    }
    path.join("::")
}

#[test]
fn links_to_pages_become_links_to_modules_and_others_stay() {
    let text = "[a](../hook-files.md#groups) [b](batch.md) [c](#here) [d](https://x.test/e.md)";
    assert_eq!(
        with_module_links(text, Path::new("recipes")),
        "[a](crate::guide::hook_files#groups) [b](crate::guide::recipes::batch) \
         [c](#here) [d](https://x.test/e.md)"
    );
}
