//! Images, PDFs and other content that is not text.

mod forms;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
#[cfg(feature = "hook-file")]
pub(crate) use forms::outlined;
pub(crate) use forms::{MediaTable, outline, refuse_media_as_json};

use super::ids::new_id;
use super::text::{Name, one_line};

/// No provider takes a larger request.
const MAX_FILE_BYTES: u64 = 512 << 20;

static WAS_EVER_MADE: AtomicBool = AtomicBool::new(false);

/// An image, a PDF or other content that is not text. It is cheap to clone, and prints as its type
/// and size.
///
/// It can be an agent's input or a tool's result, or stand anywhere inside one. The model gets the
/// JSON with a marker in its place, and the media beside that. Anywhere else it serializes whole,
/// so do not put it through `json!` on its way to a model.
///
/// ```no_run
/// # use agent_core::{Media, prelude::*};
/// #[derive(serde::Serialize)]
/// struct Claim { note: String, photo: Media }
///
/// let claim = Claim { note: "The roof.".into(), photo: Media::read("roof.jpg")? };
/// # Ok::<(), BoxError>(())
/// ```
#[derive(Clone)]
pub struct Media(Arc<Shared>);

struct Shared {
    /// Its clones share it, so that a file can hold them once.
    id: Name,
    media_type: Name,
    source: Source,
}

enum Source {
    Url(String),
    Bytes {
        size: usize,
        /// Empty in one that was read from an outline, or from a reference that is not filled yet.
        bytes: OnceLock<Vec<u8>>,
        base64: OnceLock<String>,
    },
}

impl Media {
    /// These bytes, of a type such as `image/png` or `application/pdf`.
    pub fn new(bytes: impl Into<Vec<u8>>, media_type: &str) -> Self {
        let bytes = bytes.into();
        let media = Self::without_bytes(media_type, bytes.len());
        media.fill(bytes);
        media
    }

    /// Reads a file, and knows its type from its bytes, whatever it is named. It blocks meanwhile.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is over 512 MiB, or is of no known type.
    pub fn read(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let named =
            |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        let bytes = read_up_to_limit(path).map_err(named)?;
        match infer::get(&bytes) {
            Some(kind) => Ok(Self::new(bytes, kind.mime_type())),
            None if bytes.is_empty() => Err(named(invalid("the file is empty"))),
            None => Err(named(invalid(
                "it is not an image, a PDF or other known media",
            ))),
        }
    }

    /// What is at this URL. The provider fetches it, and this library never does.
    pub fn url(url: impl Into<String>, media_type: &str) -> Self {
        Self::of(media_type, Source::Url(url.into()))
    }

    fn without_bytes(media_type: &str, size: usize) -> Self {
        Self::of(
            media_type,
            Source::Bytes {
                size,
                bytes: OnceLock::new(),
                base64: OnceLock::new(),
            },
        )
    }

    fn of(media_type: &str, source: Source) -> Self {
        WAS_EVER_MADE.store(true, Ordering::Relaxed);
        // As it may come from a `Content-Type` header.
        let bare = media_type.split(';').next().unwrap_or_default();
        let media_type = match &*bare.trim().to_ascii_lowercase() {
            "image/jpg" => "image/jpeg".into(),
            other => other.into(),
        };
        Self(Arc::new(Shared {
            id: new_id(),
            media_type,
            source,
        }))
    }

    /// Its type, in lower case.
    pub fn media_type(&self) -> &str {
        &self.0.media_type
    }

    /// Its size in bytes, or `None` for a URL.
    pub fn size(&self) -> Option<usize> {
        match self.0.source {
            Source::Url(_) => None,
            Source::Bytes { size, .. } => Some(size),
        }
    }

    /// Its bytes. A URL has none, and nor has media that was read from an event's JSON.
    pub fn bytes(&self) -> Option<&[u8]> {
        match &self.0.source {
            Source::Url(_) => None,
            Source::Bytes { bytes, .. } => bytes.get().map(Vec::as_slice),
        }
    }

    /// Its bytes in standard base64. They are encoded once, however many requests send them.
    pub fn base64(&self) -> Option<&str> {
        let (Source::Bytes { base64, .. }, Some(bytes)) = (&self.0.source, self.bytes()) else {
            return None;
        };
        Some(base64.get_or_init(|| BASE64_STANDARD.encode(bytes)))
    }

    /// Its URL, if it is one.
    pub fn as_url(&self) -> Option<&str> {
        match &self.0.source {
            Source::Url(url) => Some(url),
            Source::Bytes { .. } => None,
        }
    }

    pub(crate) fn id(&self) -> &Name {
        &self.0.id
    }

    pub(crate) fn is_image(&self) -> bool {
        self.media_type().starts_with("image/")
    }

    /// False if only its type and size are known.
    pub(crate) fn is_whole(&self) -> bool {
        self.bytes().is_some() || self.as_url().is_some()
    }

    /// Gives a reference its bytes, unless they are not of its size.
    pub(crate) fn fill(&self, whole: Vec<u8>) {
        if let Source::Bytes { size, bytes, .. } = &self.0.source
            && *size == whole.len()
        {
            let _ = bytes.set(whole);
        }
    }

    /// False in a program that has none. Searching each request for it would make the 500th turn of
    /// a run cost twice the 50th.
    pub(crate) fn may_exist() -> bool {
        WAS_EVER_MADE.load(Ordering::Relaxed)
    }
}

fn read_up_to_limit(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let (length, mut bytes) = (file.metadata()?.len(), Vec::new());
    if length <= MAX_FILE_BYTES {
        bytes.reserve_exact(length as usize);
        // A pipe or a device has no length.
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    }
    if length.max(bytes.len() as u64) > MAX_FILE_BYTES {
        return Err(invalid("the file is over the limit of 512 MiB"));
    }
    Ok(bytes)
}

fn invalid(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

impl PartialEq for Media {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || (self.media_type(), self.size(), self.as_url(), self.bytes())
                == (
                    other.media_type(),
                    other.size(),
                    other.as_url(),
                    other.bytes(),
                )
    }
}

impl Eq for Media {}

/// A URL is left out, since a signed one is a secret.
impl fmt::Display for Media {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let media_type = one_line(self.media_type());
        match self.size() {
            Some(size) => write!(f, "{media_type}, {size} bytes"),
            None => write!(f, "{media_type}, at a URL"),
        }
    }
}

impl fmt::Debug for Media {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Media({self})")
    }
}
