//! What media each API takes.

use crate::vocabulary::message::media_in;
use crate::{Media, Message, ModelError, ModelErrorKind};

const MB: usize = 1_000_000;
const PDF: &str = "application/pdf";

/// Sizes are of the base64, unless they are a file's.
#[derive(Clone, Copy)]
pub(crate) struct MediaRules {
    types: &'static [&'static str],
    /// The types that may be given by URL.
    by_url: fn(&Media) -> bool,
    image: usize,
    pdf_file: usize,
    all_pdf_files: usize,
    request: usize,
    images: usize,
}

#[allow(dead_code, reason = "each provider's feature uses some of them")]
impl MediaRules {
    pub(crate) const RESPONSES: Self = Self {
        types: &["image/png", "image/jpeg", "image/webp", "image/gif", PDF],
        by_url: |_| true,
        image: 512 * MB,
        pdf_file: 50 * MB,
        all_pdf_files: 50 * MB,
        request: 512 * MB,
        images: 1_500,
    };
    pub(crate) const CHAT: Self = Self {
        by_url: Media::is_image,
        ..Self::RESPONSES
    };
    pub(crate) const ANTHROPIC: Self = Self {
        image: 10 * MB,
        request: 32 * MB,
        images: 600,
        ..Self::RESPONSES
    };
    pub(crate) const GEMINI: Self = Self {
        types: &[
            "image/png",
            "image/jpeg",
            "image/webp",
            "image/heic",
            "image/heif",
            PDF,
        ],
        all_pdf_files: usize::MAX,
        request: 100 * MB,
        images: usize::MAX,
        ..Self::RESPONSES
    };
    /// Claude on Bedrock and Vertex.
    pub(crate) const HOSTED_CLAUDE: Self = Self {
        image: 5 * MB,
        by_url: |_| false,
        ..Self::ANTHROPIC
    };
    pub(crate) const IMAGES_ONLY: Self = Self {
        types: &["image/png", "image/jpeg", "image/webp"],
        by_url: |_| false,
        ..Self::RESPONSES
    };
    pub(crate) const NONE: Self = Self {
        types: &[],
        ..Self::RESPONSES
    };

    pub(crate) const fn with_urls_for(self, by_url: fn(&Media) -> bool) -> Self {
        Self { by_url, ..self }
    }

    pub(crate) fn accepts(&self, media_type: &str) -> bool {
        self.types.contains(&media_type)
    }

    /// One that can never be sent is a bad request. Too many together are an overflow, which
    /// compaction may mend.
    pub(crate) fn check(&self, messages: &[Message]) -> Result<(), ModelError> {
        let all = media_in(messages);
        if let Some(why) = all
            .clone()
            .find_map(|media| Some(format!("{} ({media})", self.fault(media)?)))
        {
            return Err(ModelError::new(ModelErrorKind::BadRequest, why));
        }
        let pdfs = all.clone().filter(|media| !media.is_image());
        let totals = [
            (
                all.clone().map(encoded_size).sum(),
                self.request,
                "bytes of media in base64",
            ),
            (
                pdfs.filter_map(Media::size).sum(),
                self.all_pdf_files,
                "bytes of PDFs",
            ),
            (
                all.filter(|media| media.is_image()).count(),
                self.images,
                "images",
            ),
        ];
        match totals.into_iter().find(|(total, limit, _)| total > limit) {
            Some((total, limit, what)) => Err(ModelError::new(
                ModelErrorKind::ContextOverflow,
                format!("the request has {total} {what}, and the API takes {limit}"),
            )),
            None => Ok(()),
        }
    }

    fn fault(&self, media: &Media) -> Option<String> {
        let limit = if media.is_image() {
            self.image / 4 * 3
        } else {
            self.pdf_file
        };
        let limit = limit.min(self.request / 4 * 3);
        match media.size() {
            _ if !self.accepts(media.media_type()) => {
                Some("the API does not take this kind of media".to_owned())
            }
            None if !(self.by_url)(media) => {
                Some("this kind of media cannot be sent by URL here; give its bytes".to_owned())
            }
            Some(0) => Some("an attachment is empty".to_owned()),
            Some(size) if size > limit => Some(format!(
                "an attachment is over the API's limit of {limit} bytes"
            )),
            _ => None,
        }
    }
}

fn encoded_size(media: &Media) -> usize {
    media.size().unwrap_or(0).div_ceil(3) * 4
}
