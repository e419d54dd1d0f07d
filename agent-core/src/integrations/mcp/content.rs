//! A result for the model. What is not text is passed on as media, or named and left out.

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::{Content, Media};

/// The types whose first bytes count for more than a server's label, since a provider refuses an
/// image that is labelled wrongly. Other signatures are too short, or are shared by several types.
const UNMISTAKABLE: [&str; 5] = [
    "image/png",
    "image/jpeg",
    "image/gif",
    "image/webp",
    "application/pdf",
];

pub(super) fn text_of(result: &CallToolResult) -> String {
    joined(result, result.content.iter().map(text_of_block).collect())
}

/// With a marker in the text where each media stood.
pub(super) fn with_media(result: &CallToolResult) -> Content {
    let mut all = Vec::new();
    let parts = result.content.iter().map(|block| match media_of(block) {
        Some(media) => {
            all.push(media.clone());
            media.marker(all.len())
        }
        None => text_of_block(block),
    });
    Content::from(joined(result, parts.collect())).with_all(all)
}

fn media_of(block: &ContentBlock) -> Option<Media> {
    let (base64, label) = match block {
        ContentBlock::Image(image) => (&image.data, Some(&*image.mime_type)),
        ContentBlock::Audio(audio) => (&audio.data, Some(&*audio.mime_type)),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::BlobResourceContents {
                blob, mime_type, ..
            } => (blob, mime_type.as_deref()),
            _ => return None,
        },
        _ => return None,
    };
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    let found = infer::get(&bytes).map(|kind| kind.mime_type());
    let media_type = found
        .filter(|found| UNMISTAKABLE.contains(found))
        .or(label)?;
    Some(Media::new(bytes, media_type))
}

fn joined(result: &CallToolResult, parts: Vec<String>) -> String {
    match &result.structured_content {
        // Not beside an image, whose base64 it may repeat.
        Some(json) if parts.iter().all(|part| part.trim().is_empty()) => json.to_string(),
        _ => parts.join("\n"),
    }
}

fn text_of_block(block: &ContentBlock) -> String {
    match block {
        ContentBlock::Text(block) => block.text.clone(),
        ContentBlock::Image(image) => left_out("an image", Some(&image.mime_type)),
        ContentBlock::Audio(audio) => left_out("audio", Some(&audio.mime_type)),
        ContentBlock::ResourceLink(link) if holds_data(&link.uri) => {
            left_out("a resource", link.mime_type.as_deref())
        }
        ContentBlock::ResourceLink(link) => link.uri.clone(),
        ContentBlock::Resource(embedded) => text_of_resource(&embedded.resource),
        _ => left_out("content that is not text", None),
    }
}

fn text_of_resource(resource: &ResourceContents) -> String {
    match resource {
        ResourceContents::TextResourceContents { text, .. } => text.clone(),
        ResourceContents::BlobResourceContents { uri, mime_type, .. } if !holds_data(uri) => {
            left_out(&format!("the binary resource {uri}"), mime_type.as_deref())
        }
        _ => left_out("a binary resource", None),
    }
}

fn holds_data(uri: &str) -> bool {
    uri.get(..5)
        .is_some_and(|scheme| scheme.eq_ignore_ascii_case("data:"))
}

fn left_out(what: &str, media_type: Option<&str>) -> String {
    match media_type {
        Some(media_type) => format!("({what} of type {media_type} is left out)"),
        None => format!("({what} is left out)"),
    }
}
